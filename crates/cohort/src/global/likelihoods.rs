//! One parallel pass over the genotype likelihoods, for each variant's frequency and each sample's reliability.

use evidence::{Evidence, Likelihoods, Uncertainty};
use fearless_simd::{Level, dispatch};
use formats::Result;
use formats::matrix::Matrix;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::scan::AlleleCounts;

/// Share of itself by which rounding the likelihoods may lower a frequency. `--maf` allows for it, so that a file
/// which ANGSD filtered at the same value stays whole.
pub(super) const FREQUENCY_ROUNDING: f64 = 0.005;
/// Genotypes that are read at once, and stay in cache while they are used.
const PIECE: usize = 1 << 16;
/// Samples that are summed side by side.
const LANES: usize = 16;
/// Newton's steps on a frequency. Each may divide it by ten, and few sites need over five.
const MAX_STEPS: usize = 30;
/// Share of `p·(1 − p)`. After a step so short, the next would be about its square.
const TOLERANCE: f32 = 0.01;
/// Copies of the rarer allele, below which a variant is fixed.
const LEAST_COPIES: f32 = 0.02;
/// Dividing by a lower reliability, or undoing more miscalls, would give mostly noise.
const LEAST_RELIABILITY: f32 = 0.05;
const MOST_MISCALLS: f32 = 0.25;
/// Sums are in units of its reciprocal, so that their order changes no bit.
const FIXED_POINT: f32 = 65_536.0;

/// What the pass found.
pub(super) struct Weighed {
    /// For each of the variants, its calls with its likelihoods.
    pub variants: Vec<AlleleCounts>,
    /// For each of the samples.
    pub samples: Vec<Uncertainty>,
    pub hash: u64,
}

/// Reads `variants` over `samples`. `called` gives what the other samples' calls count at a variant, and `prior` the
/// frequency to judge samples by, if that is not the one found here.
pub(super) fn weigh(
    matrix: &Matrix,
    (variants, samples): (&[u32], &[u32]),
    called: impl Fn(usize) -> AlleleCounts + Sync,
    prior: impl Fn(usize) -> Option<f32> + Sync,
) -> Result<Weighed> {
    let (n, level, per_piece) = (samples.len(), Level::new(), PIECE.div_ceil(samples.len()));
    let mut counts = vec![AlleleCounts::default(); variants.len()];
    let nothing = || (vec![[0_i64; 4]; n], 0_u64);
    let pieces = variants.par_chunks(per_piece).zip(counts.par_chunks_mut(per_piece));
    let (totals, hash) = pieces
        .try_fold(nothing, |(mut totals, hash), (variants, counts)| {
            let mut codes = vec![Likelihoods::FLAT; variants.len() * n];
            matrix.read_likelihoods(variants, samples, &mut codes)?;
            let mut site = Site::new(n);
            for ((codes, &variant), counts) in codes.chunks_exact(n).zip(variants).zip(counts) {
                dispatch!(level, _ => {
                    site.load(codes);
                    *counts = site.count(called(variant as usize));
                    site.judge(prior(variant as usize).unwrap_or(counts.frequency() as f32));
                });
            }
            for (sample, totals) in totals.iter_mut().enumerate() {
                let sums = site.sums[sample / LANES].map(|lanes| lanes[sample % LANES]);
                totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += (sum * FIXED_POINT) as i64);
            }
            Ok((
                totals,
                hash.wrapping_add(xxh3_64_with_seed(bytemuck::cast_slice(&codes), variants[0].into())),
            ))
        })
        .try_reduce(nothing, |(mut totals, hash), (others, other_hash)| {
            totals.as_flattened_mut().iter_mut().zip(others.as_flattened()).for_each(|(a, b)| *a += b);
            Ok((totals, hash.wrapping_add(other_hash)))
        })?;
    let kinds = matrix.evidence();
    let describe = |(totals, &sample): (&[i64; 4], &u32)| {
        let [n_sites, unexplained, homozygous, miscalled] = totals.map(|total| total as f32 / FIXED_POINT);
        // With no sites to go by, a site is taken to be worth one read.
        let reliability = (1.0 - (unexplained + 0.5) / (n_sites + 1.0)).max(LEAST_RELIABILITY);
        let miscalls = (miscalled / (homozygous + 1.0)).min(MOST_MISCALLS);
        Uncertainty { evidence: kinds[sample as usize], reliability, miscalls }
    };
    Ok(Weighed { variants: counts, samples: totals.iter().zip(samples).map(describe).collect(), hash })
}

/// The likelihoods of a call that misses a share `m` of heterozygotes, and is worth `1 / (1 + m)` of a sure one.
pub(super) fn of_calls(uncertainty: Uncertainty) -> [Likelihoods; 4] {
    let missed = (uncertainty.reliability.recip() - 1.0) / 2.0;
    let none = Likelihoods::new([1.0, missed, 0.0]);
    [none, Likelihoods::FLAT, Likelihoods::certain(1), none.swapped()]
}

/// A sample whose calls miss this share of its heterozygotes.
pub(super) fn missing_heterozygotes(share: f64) -> Uncertainty {
    Uncertainty { evidence: Evidence::Calls, reliability: (1.0 + share as f32).recip(), miscalls: 0.0 }
}

/// One variant's likelihoods, padded with flat ones, and the samples' sums over the variants so far.
struct Site {
    /// Of 0, 1 and 2 copies, and then the likeliest genotype's share of the counted allele, or −1.
    values: Vec<[[f32; LANES]; 4]>,
    /// Sites, `Var(g | data) / 2p(1 − p)`, `P(homozygote | data)`, and its miscalled alleles.
    sums: Vec<[[f32; LANES]; 4]>,
}

impl Site {
    fn new(n_samples: usize) -> Self {
        let flat = [[1.0; LANES], [1.0; LANES], [1.0; LANES], [-1.0; LANES]];
        let n_vectors = n_samples.div_ceil(LANES);
        Self { values: vec![flat; n_vectors], sums: vec![Default::default(); n_vectors] }
    }

    #[inline(always)]
    fn load(&mut self, codes: &[Likelihoods]) {
        for (values, codes) in self.values.iter_mut().zip(codes.chunks(LANES)) {
            for (lane, code) in codes.iter().enumerate().take(LANES) {
                [values[0][lane], values[1][lane], values[2][lane]] = code.values();
                values[3][lane] = code.likeliest().map_or(-1.0, |copies| f32::from(copies) / 2.0);
            }
        }
    }

    /// The counts at the frequency that maximises `Σ ln L(p)` with the `called` alleles, as ANGSD's does.
    #[inline(always)]
    fn count(&self, called: AlleleCounts) -> AlleleCounts {
        let counted = called.n_alleles() as f32 * called.frequency() as f32;
        let other = called.n_alleles() as f32 - counted;
        let (mut n_seen, mut shares) = ([0.0; LANES], [0.0; LANES]);
        for values in &self.values {
            for (lane, share) in values[3].iter().enumerate() {
                n_seen[lane] += if *share < 0.0 { 0.0 } else { 2.0 };
                shares[lane] += 2.0 * share.max(0.0);
            }
        }
        let n_alleles = counted + other + n_seen.iter().sum::<f32>();
        let mut p = (counted + shares.iter().sum::<f32>() + 0.25) / (n_alleles + 0.5);
        for _ in 0..MAX_STEPS {
            let (q, [mut slopes, mut squares, mut bends]) = (1.0 - p, [[0.0; LANES]; 3]);
            for [none, one, two, _] in &self.values {
                for lane in 0..LANES {
                    let (a, b) = (none[lane] * q + one[lane] * p, one[lane] * q + two[lane] * p);
                    let scale = 2.0 / (a * q + b * p);
                    slopes[lane] += (b - a) * scale;
                    squares[lane] += ((b - a) * scale).powi(2);
                    bends[lane] += (none[lane] - 2.0 * one[lane] + two[lane]) * scale;
                }
            }
            let [slope, squares, bends] = [slopes, squares, bends].map(|lanes| lanes.iter().sum::<f32>());
            // −ℓ″ = Σ r² − L″/L, which may be negative far from the maximum.
            let information = (squares - bends).max(0.25 * squares) + counted / (p * p) + other / (q * q);
            let step = (slope + counted / p - other / q) / information.max(f32::MIN_POSITIVE);
            p += step.clamp(-0.9 * p, 0.9 * q);
            if (p.min(1.0 - p) * n_alleles) < LEAST_COPIES.max(1e-6 * n_alleles) {
                p = p.round();
                break;
            } else if step.abs() < TOLERANCE * p * q {
                break;
            }
        }
        AlleleCounts::estimated(p, n_alleles as u32)
    }

    /// Adds to the sums, under Hardy–Weinberg proportions at `p`.
    #[inline(always)]
    fn judge(&mut self, p: f32) {
        let q = 1.0 - p;
        if p * q < evidence::MIN_SITE_VARIANCE {
            return;
        }
        for ([none, one, two, share], sums) in self.values.iter().zip(&mut self.sums) {
            for lane in 0..LANES {
                let (none, one, two) = (none[lane] * q * q, one[lane] * 2.0 * p * q, two[lane] * p * p);
                let is_seen = if share[lane] < 0.0 { 0.0 } else { 1.0 };
                let (none, two) = (none * is_seen / (none + one + two), two * is_seen / (none + one + two));
                sums[0][lane] += is_seen;
                sums[1][lane] += (none + two - (two - none).powi(2)) / (2.0 * p * q);
                sums[2][lane] += none + two;
                sums[3][lane] += none * share[lane] + two * (1.0 - share[lane]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    fn reads(rng: &mut ChaCha8Rng, p: f64, depth: i32, error: f32) -> Likelihoods {
        let rates = [error, 0.5, 1.0 - error];
        let rate = rates[(0..2).filter(|_| rng.random_bool(p)).count()];
        let n = (0..depth).filter(|_| rng.random::<f32>() < rate).count() as i32;
        Likelihoods::new(rates.map(|rate| rate.powi(n) * (1.0 - rate).powi(depth - n)))
    }

    #[test]
    fn the_frequency_is_the_best_on_a_grid() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for case in 0..300 {
            let (p, n) = (rng.random::<f64>().powi(3), 1 + case % 50);
            let codes: Vec<_> = (0..n).map(|i| reads(&mut rng, p, 1 + i as i32 % 4, 0.02)).collect();
            let (n_called, share) = [(0, 0.0), (8, 0.25)][case % 2];
            let log_likelihood = |p: f64| {
                let of = |code: &Likelihoods| {
                    let [none, one, two] = code.values().map(f64::from);
                    (none * (1.0 - p).powi(2) + 2.0 * one * p * (1.0 - p) + two * p * p).ln()
                };
                let called = f64::from(n_called) * (share * p.ln() + (1.0 - share) * (1.0 - p).ln());
                called + codes.iter().map(of).sum::<f64>()
            };
            let mut site = Site::new(n);
            site.load(&codes);
            let found = site.count(AlleleCounts::estimated(share as f32, n_called)).frequency();
            let best = (1..1000).map(|i| log_likelihood(f64::from(i) / 1000.0)).fold(f64::MIN, f64::max);
            assert!(log_likelihood(found.clamp(1e-9, 1.0 - 1e-9)) > best - 2e-3, "case {case}");
        }
    }

    #[test]
    fn one_read_is_half_reliable_and_has_its_error_rate() {
        let (mut rng, mut site) = (ChaCha8Rng::seed_from_u64(1), Site::new(2));
        for _ in 0..20_000 {
            let p = rng.random_range(0.1..0.9);
            site.load(&[reads(&mut rng, p, 1, 0.02), reads(&mut rng, p, 25, 0.02)]);
            site.judge(p as f32);
        }
        let ratio = |sample: usize, sum: usize| site.sums[0][sum + 1][sample] / site.sums[0][sum][sample];
        assert!((ratio(0, 0) - 0.55).abs() < 0.02 && (ratio(0, 2) - 0.02).abs() < 0.002);
        assert!(ratio(1, 0) < 0.01 && ratio(1, 2) < 0.001);
    }
}
