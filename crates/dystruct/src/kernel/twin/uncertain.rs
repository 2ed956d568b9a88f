//! The kernels on rows that have likelihoods, among rows that have calls.

use evidence::{Evidence, Likelihoods, Uncertainty};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{assert_near, every_level};
use crate::{
    kernel::{
        block::{Block, Lanes, RawBlock},
        holdout::{CallSubset, Fold, HoldoutMask},
        pairs::{PairSums, add_pairs, triangle_place},
        sums::CallSums,
        sweep::Sweep,
        tile::Scratch,
    },
    model::rows::{Calling, RowOrder},
};

const K: usize = 3;
const N_LOCI: usize = 201;
const N_SAMPLES: usize = 71;

struct Case {
    times: Vec<usize>,
    row_order: RowOrder,
    block: Block,
    /// Samples × loci.
    likelihoods: Vec<Vec<Likelihoods>>,
    ancestry: Vec<f32>,
    frequencies: Vec<Lanes>,
}

impl Case {
    fn new() -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let kind = |evidence| Calling::Uncertain(Uncertainty { evidence, reliability: 0.6, miscalls: 0.02 });
        let kinds = [Calling::Diploid, kind(Evidence::Reads), kind(Evidence::Imputed)];
        let callings: Vec<_> = (0..N_SAMPLES).map(|_| kinds[rng.random_range(0..3)]).collect();
        let times: Vec<_> = (0..N_SAMPLES).map(|_| rng.random_range(0..2)).collect();
        let mut draw = |calling: Calling| match rng.random_range(0..4) {
            3 => Likelihoods::FLAT,
            _ if calling.is_uncertain() => Likelihoods::new([(); 3].map(|()| rng.random::<f32>().powi(4))),
            copies => Likelihoods::certain(copies),
        };
        let likelihoods: Vec<Vec<_>> =
            callings.iter().map(|&calling| (0..N_LOCI).map(|_| draw(calling)).collect()).collect();
        let mut raw = RawBlock::default();
        for locus in 0..N_LOCI {
            raw.frequencies.push(rng.random_range(0.05..0.95));
            let code =
                |own: &Vec<Likelihoods>| own[locus].likeliest().map_or(1, |x| [0, 2, 3][usize::from(x)]);
            raw.rows.extend(
                likelihoods
                    .chunks(4)
                    .map(|four| four.iter().rev().fold(0, |byte, own| byte << 2 | code(own))),
            );
            let uncertain = likelihoods.iter().zip(&callings).filter(|(_, calling)| calling.is_uncertain());
            raw.likelihoods.extend(uncertain.flat_map(|(own, _)| own[locus].0.to_le_bytes()));
        }
        let row_order = RowOrder::new(&times, 2, &callings);
        assert!(row_order.is_consistent());
        let shares = |[a, b]: [f32; 2]| [a * b, a * (1.0 - b), 1.0 - a];
        Self {
            block: Block::pack(&raw, &row_order).unwrap(),
            ancestry: (0..N_SAMPLES).flat_map(|_| shares(rng.random())).collect(),
            frequencies: (0..2 * K)
                .map(|_| Lanes(std::array::from_fn(|_| rng.random_range(0.01..0.99))))
                .collect(),
            times,
            row_order,
            likelihoods,
        }
    }

    fn calling(&self, sample: usize) -> Calling {
        self.row_order.calling(self.row_order.row_of(sample))
    }

    /// The probability of what was seen, as it is reported, and the derivative of its logarithm.
    fn emission(&self, sample: usize, locus: usize, p: f64) -> (f64, f64) {
        let [none, one, two] = self.likelihoods[sample][locus].values().map(f64::from);
        let at = |p: f64| none * (1.0 - p).powi(2) + 2.0 * one * p * (1.0 - p) + two * p * p;
        let divisor = match self.calling(sample) {
            Calling::Uncertain(kind) if kind.evidence == Evidence::Reads => none + one + two,
            Calling::Diploid if [none, one] == [0.0, 1.0] => 2.0,
            _ => 1.0,
        };
        (at(p) / divisor, (at(p + 1e-6).ln() - at(p - 1e-6).ln()) / 2e-6)
    }

    fn sums(&self, calls: CallSubset, scratch: &mut Scratch) -> CallSums {
        let (mut sums, mask) = (CallSums::default(), HoldoutMask::new(calls));
        let sweep = Sweep::new(&self.block, &self.row_order, &mask, &self.ancestry);
        sweep.gather(&self.frequencies, scratch, Some(&mut sums));
        sums
    }
}

#[test]
fn a_sweep_sums_over_the_genotypes() {
    let case = Case::new();
    let (mut log_likelihood, mut scores, mut gradients) =
        (0.0, [[0.0; N_LOCI]; 2 * K], [[0.0; K]; N_SAMPLES]);
    for (sample, locus) in (0..N_SAMPLES).flat_map(|sample| (0..N_LOCI).map(move |locus| (sample, locus))) {
        let theta = |j: usize| f64::from(case.row_order.row_of(sample).of(&case.ancestry, K)[j]);
        let m = |j: usize| f64::from(case.frequencies[case.times[sample] * K + j][locus]);
        let (likelihood, residual) = case.emission(sample, locus, (0..K).map(|j| theta(j) * m(j)).sum());
        log_likelihood += likelihood.ln();
        for j in 0..K {
            scores[case.times[sample] * K + j][locus] += theta(j) * residual;
            gradients[sample][j] += (m(j) - m(K - 1)) * residual;
        }
    }
    for mut scratch in every_level() {
        let sums = case.sums(CallSubset::All, &mut scratch);
        assert_near(sums.log_likelihood(), log_likelihood, 0.01);
        for (got, expected) in scratch.scores.iter().zip(&scores) {
            got.iter().zip(expected).for_each(|(&got, &expected)| assert_near(got, expected, 0.05));
        }
        for (sample, expected) in gradients.iter().enumerate() {
            let mut got = [0.0; K];
            sums.gradient(case.row_order.row_of(sample), &mut got);
            got.iter().zip(expected).for_each(|(&got, &expected)| assert_near(got, expected, 0.05));
        }
        let fold = Fold { seed: 1, from: 0.0, to: 0.3 };
        let parts =
            [CallSubset::Only(fold), CallSubset::Without(fold)].map(|calls| case.sums(calls, &mut scratch));
        let whole = parts[0].log_likelihood() + parts[1].log_likelihood() - case.block.log_normaliser;
        assert_near(whole, log_likelihood, 0.01);
    }
}

#[test]
fn covariances_are_of_estimates_with_the_bias_of_the_evidence_undone() {
    let case = Case::new();
    let z = |sample: usize, locus: usize| {
        let mean = f64::from(case.block.mean[locus]);
        let half = f64::from(case.likelihoods[sample][locus].likeliest()?) / 2.0;
        let deviation = match case.calling(sample) {
            Calling::Uncertain(kind) if kind.evidence == Evidence::Reads => (half - 0.02) / 0.96 - mean,
            Calling::Uncertain(_) => case.emission(sample, locus, mean).1 * mean * (1.0 - mean) / 2.0 / 0.6,
            _ => half - mean,
        };
        Some(deviation / (mean * (1.0 - mean)).sqrt())
    };
    let rows: Vec<u32> = (0..N_SAMPLES).map(|sample| case.row_order.row_of(sample).0 as u32).collect();
    for mut scratch in every_level() {
        let mut sums = PairSums::default();
        add_pairs(&case.block, &case.row_order, &rows, &mut scratch, &mut sums);
        for (a, b) in (0..N_SAMPLES).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let products: Vec<f64> =
                (0..N_LOCI).filter_map(|locus| Some(z(a, locus)? * z(b, locus)?)).collect();
            let size: f64 = products.iter().map(|product| product.abs()).sum();
            assert_near(sums.products.get(triangle_place(a, b)), products.iter().sum(), 1e-3 * size);
            assert_near(sums.shared.get(triangle_place(a, b)), products.len() as f64, 1e-9);
        }
    }
}
