//! The sweep, the spectral product and the curvature.

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{Case, assert_near, every_level};
use crate::{
    kernel::{
        curvature::{Curvature, efficiencies},
        frequency_newton,
        holdout::{CallSubset, Fold, HoldoutMask},
        information::place_of,
        profile::ProfileSums,
        spectral::{Product, ProductSums},
        sums::CallSums,
        sweep::Sweep,
        tile::Scratch,
    },
    model::rows::Row,
    simplex::dot,
    tuning::{MIN_VARIANCE, RARE_VARIANCE},
};

#[test]
fn a_sweep_gives_the_sums_of_phi_and_zeta() {
    let mask = HoldoutMask::new(CallSubset::All);
    for case in Case::awkward() {
        let (k, m) = (case.k, |index: usize, locus: usize| f64::from(case.frequencies[index][locus]));
        let expected = case.assign(m);
        let mut weights = vec![vec![0.0; case.block.n_loci]; case.frequencies.len()];
        for (row, locus, _) in case.each_call() {
            for (j, theta) in case.theta(row).iter().enumerate() {
                weights[case.row_order.time_of(Row(row)) * k + j][locus] += theta * case.ploidy(row);
            }
        }
        for mut scratch in every_level() {
            let mut sums = CallSums::default();
            case.sweep(&mask).gather(&case.frequencies, &mut scratch, Some(&mut sums));
            assert_near(sums.log_likelihood(), expected.log_likelihood, 0.02);
            assert_eq!(sums.n_calls as usize, case.each_call().count());
            let is_heterozygous = |&(row, _, x): &(usize, usize, f64)| case.ploidy(row) == 2.0 && x == 1.0;
            assert_eq!(sums.saturated_bits as usize, 2 * case.each_call().filter(is_heterozygous).count());
            for (index, loci) in expected.by_frequency.iter().enumerate() {
                for (locus, (counted, other)) in loci.iter().enumerate() {
                    let (up, down) = (counted / m(index, locus), other / (1.0 - m(index, locus)));
                    assert_near(scratch.scores[index][locus], up - down, 1e-3 * (up + down) + 1e-6);
                    assert_near(scratch.weights[index][locus], weights[index][locus], 1e-3);
                }
            }
            let mut gradient = vec![0.0; k];
            for (row, by_row) in expected.by_row.chunks(k).enumerate() {
                sums.gradient(Row(row), &mut gradient);
                let (theta, alleles) = (case.theta(row), sums.alleles(Row(row)));
                for j in 0..k {
                    assert_near(theta[j] * (gradient[j] - dot(&gradient, &theta) + alleles), by_row[j], 0.02);
                }
            }
        }
    }
}

#[test]
fn a_sweep_without_sums_has_the_same_scores() {
    let mask = HoldoutMask::new(CallSubset::All);
    for case in Case::awkward() {
        for (mut plain, mut measuring) in every_level().into_iter().zip(every_level()) {
            Sweep { exact_weights: false, ..case.sweep(&mask) }.gather(&case.frequencies, &mut plain, None);
            case.sweep(&mask).gather(&case.frequencies, &mut measuring, Some(&mut CallSums::default()));
            for (plain, measured) in plain.scores.iter().zip(&measuring.scores) {
                assert_eq!(plain.0, measured.0);
            }
            // Weights that ignore a few gaps may only shorten the step.
            for (rough, exact) in plain.weights.iter().zip(&measuring.weights) {
                assert!(rough.iter().zip(exact.iter()).all(|(rough, exact)| *rough > exact - 1e-3));
            }
        }
    }
}

#[test]
fn newtons_step_uses_the_observed_information_and_ends_at_the_maximum() {
    let mask = HoldoutMask::new(CallSubset::All);
    for (k, missing) in [(1, 0.0), (3, 0.5), (6, 0.05), (12, 0.05)] {
        let mut case = Case::new(k, &[150], 201, missing, 1);
        if k == 12 {
            // Few notable shares.
            for theta in case.ancestry.chunks_exact_mut(k) {
                let total: f32 = theta.iter().map(|share| share.powi(8)).sum();
                theta.iter_mut().for_each(|share| *share = share.powi(8) / total);
            }
        }
        let mut expected = vec![[0.0; 201]; k * (k + 1) / 2];
        for (row, locus, x) in case.each_call() {
            let (theta, n) = (case.theta(row), case.ploidy(row));
            let p: f64 = (0..k).map(|j| theta[j] * f64::from(case.frequencies[j][locus])).sum();
            let curvature = x / (p * p) + (n - x) / (1.0 - p).powi(2);
            for (i, j) in (0..k).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                expected[place_of(i, j, k)][locus] += theta[i] * theta[j] * curvature;
            }
        }
        for mut scratch in every_level() {
            let (sweep, mut frequencies) = (case.sweep(&mask), case.frequencies.clone());
            sweep.gather_information(&frequencies, &mut scratch);
            // Pairs may move to the diagonal, which keeps each row's sum.
            for (j, locus) in (0..k).flat_map(|j| (0..201).map(move |locus| (j, locus))) {
                let got = |i: usize| f64::from(scratch.weights[place_of(i, j, k)][locus]);
                let expected = |i: usize| expected[place_of(i, j, k)][locus];
                let ratio = (0..k).map(got).sum::<f64>() / (0..k).map(expected).sum::<f64>();
                assert!((ratio - 1.0).abs() < 0.005 && got(j) > 0.995 * expected(j));
                assert!(k == 12 || got(j) < 1.005 * expected(j));
                assert!((0..k).all(|i| i == j || got(i) < 1.005 * expected(i)));
            }
            (0..12).for_each(|_| frequency_newton::step(&sweep, &mut frequencies, &mut scratch));
            let assigned = case.assign(|j, locus| frequencies[j][locus].into());
            for (frequencies, loci) in frequencies.iter().zip(assigned.by_frequency) {
                // EM would leave them where they are.
                for (&m, (counted, other)) in frequencies.iter().zip(loci) {
                    assert_near(m, counted / (counted + other), 1e-3);
                }
            }
        }
    }
}

#[test]
fn the_profile_holds_the_free_frequencies_covariance_and_the_others_resistance() {
    let mask = HoldoutMask::new(CallSubset::All);
    for k in [2, 3, 6] {
        let (case, width) = (Case::new(k, &[40], 201, 0.1, 1), k * (k - 1) / 2);
        for mut scratch in every_level() {
            let (mut frequencies, mut squares) = (case.frequencies.clone(), [0.0; 201]);
            (0..3).for_each(|_| frequency_newton::step(&case.sweep(&mask), &mut frequencies, &mut scratch));
            for (row, locus, x) in case.each_call() {
                let p: f64 = (0..k).map(|j| case.theta(row)[j] * f64::from(frequencies[j][locus])).sum();
                squares[locus] += ((x - case.ploidy(row) * p) / (p * (1.0 - p))).powi(2);
            }
            frequency_newton::step(&case.sweep(&mask), &mut frequencies, &mut scratch);
            let (mut information, mut noise) = (DMatrix::zeros(k - 1, k - 1), DMatrix::zeros(k, k));
            let mut resistance = DMatrix::zeros(k * (k - 1), k * (k - 1));
            for (locus, squares) in squares.into_iter().enumerate() {
                let whole =
                    DMatrix::from_fn(k, k, |a, b| f64::from(scratch.weights[place_of(a, b, k)][locus]));
                let free =
                    DMatrix::from_fn(k, k, |a, b| f64::from(a == b) * f64::from(scratch.free[a][locus]));
                let padded = &free * &whole * &free + DMatrix::identity(k, k) - &free;
                let covariance = &free * padded.try_inverse().unwrap() * &free;
                let contrasts = DVector::from_fn(k - 1, |j, _| {
                    f64::from(frequencies[j][locus] - frequencies[k - 1][locus])
                });
                let pairs = &contrasts * contrasts.transpose();
                resistance += (&whole - &whole * &covariance * &whole).kronecker(&pairs);
                (information, noise) = (information + pairs * whole.sum(), noise + covariance * squares);
            }
            let mut sums = ProfileSums::default();
            sums.add(&frequencies, &mut scratch);
            assert!(sums.fits(k) && !sums.fits(k + 1) && resistance.amax() > 1.0);
            for (a, b) in (0..k).flat_map(|a| (0..k).map(move |b| (a, b))) {
                assert_near(sums.noise.get(place_of(a, b, k)), noise[(a, b)], 0.01 * noise.amax());
                for (i, j) in (0..k - 1).flat_map(|i| (0..k - 1).map(move |j| (i, j))) {
                    let (place, at) = (place_of(i, j, k - 1), (a * (k - 1) + i, b * (k - 1) + j));
                    assert_near(sums.information.get(place), information[(i, j)], 1e-4 * information.amax());
                    let got = sums.resistance.get(place_of(a, b, k) * width + place);
                    assert_near(got, resistance[at], 1e-3 * resistance.amax());
                }
            }
        }
    }
}

#[test]
fn folds_split_the_calls_between_them() {
    let case = Case::new(3, &[40, 60], 256, 0.1, 1);
    let measure = |calls| {
        let mut sums = CallSums::default();
        case.sweep(&HoldoutMask::new(calls)).gather(
            &case.frequencies,
            &mut Scratch::default(),
            Some(&mut sums),
        );
        (sums.n_calls as f64, sums.log_likelihood())
    };
    let fold = |from, to| Fold { seed: 7, from, to };
    let (all, hidden) = (measure(CallSubset::All), measure(CallSubset::Only(fold(0.0, 0.2))));
    assert_near(hidden.0 / all.0, 0.2, 0.01);
    for rest in [CallSubset::Without(fold(0.0, 0.2)), CallSubset::Only(fold(0.2, 1.0))].map(measure) {
        assert_eq!(hidden.0 + rest.0, all.0);
        assert_near(hidden.1 + rest.1, all.1, 0.01);
    }
}

#[test]
fn the_product_multiplies_by_the_covariance() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for case in Case::awkward() {
        let (width, n_rows) = (case.k, case.row_order.n_rows());
        let vectors: Vec<f32> = (0..n_rows * width).map(|_| rng.random_range(-1.0..1.0)).collect();
        let standardised = |(row, locus, x): (usize, usize, f64)| {
            let mean = f64::from(case.block.mean[locus]);
            (
                row,
                locus,
                (x - case.ploidy(row) * mean) / (mean * (1.0 - mean) + f64::from(RARE_VARIANCE)).sqrt(),
            )
        };
        let mut loadings = vec![0.0; case.block.n_loci * width];
        let (mut products, mut norms) = (vec![0.0; n_rows * width], vec![0.0; n_rows]);
        for (row, locus, z) in case.each_call().map(standardised) {
            (0..width).for_each(|j| loadings[locus * width + j] += z * f64::from(vectors[row * width + j]));
        }
        for (row, locus, z) in case.each_call().map(standardised) {
            (0..width).for_each(|j| products[row * width + j] += z * loadings[locus * width + j]);
            norms[row] += z * z;
        }
        let (block, row_order, mask) = (&case.block, &case.row_order, &HoldoutMask::new(CallSubset::All));
        for mut scratch in every_level() {
            let mut sums = ProductSums::default();
            Product { block, row_order, mask, vectors: &vectors, width }.run(&mut scratch, &mut sums);
            products
                .iter()
                .enumerate()
                .for_each(|(i, &product)| assert_near(sums.products.get(i), product, 0.05));
            norms.iter().enumerate().for_each(|(row, &norm)| assert_near(sums.norms.get(row), norm, 0.01));
        }
    }
}

#[test]
fn the_curvature_is_the_fisher_information() {
    for case in Case::awkward().filter(|case| case.k < 64) {
        let (k, n_loci) = (case.k, case.block.n_loci);
        let sentinels: Vec<f32> =
            (0..n_loci).flat_map(|locus| case.frequencies.iter().map(move |lanes| lanes[locus])).collect();
        let ancestry: Vec<f64> = case.ancestry.iter().map(|&entry| entry.into()).collect();
        let curvature = Curvature::new(&case.row_order, &ancestry, &sentinels);
        let efficiencies = efficiencies(&case.row_order, &ancestry, &sentinels);
        for row in 0..case.row_order.n_rows() {
            let (mut expected, mut got) = (vec![0.0; k * k], vec![0.0; k * k]);
            let (mut weighted, mut plain) = (0.0, 0.0);
            for locus in sentinels.chunks(case.frequencies.len()) {
                let m: Vec<f64> =
                    locus[case.row_order.time_of(Row(row)) * k..][..k].iter().map(|&m| m.into()).collect();
                let p = dot(&m, &case.theta(row));
                let variance = (p * (1.0 - p)).max(MIN_VARIANCE.into());
                let spread = dot(&Vec::from_iter(m.iter().map(|m| m * (1.0 - m))), &case.theta(row));
                (weighted, plain) = (weighted + spread * spread / variance, plain + spread);
                for (index, entry) in expected.iter_mut().enumerate() {
                    *entry += (m[index / k] - m[k - 1]) * (m[index % k] - m[k - 1]) / variance;
                }
            }
            assert_near(efficiencies[Row(row)], weighted / plain, 1e-3);
            curvature.information(Row(row), n_loci as f64, &mut got);
            let mut product = vec![0.0; k];
            curvature.multiply(Row(row), n_loci as f64, &case.theta(row), &mut product);
            got.chunks(k)
                .zip(product)
                .for_each(|(got, entry)| assert_near(entry, dot(got, &case.theta(row)), 1e-6));
            got.iter().zip(expected).for_each(|(&got, expected)| assert_near(got, expected, 0.01));
        }
    }
}
