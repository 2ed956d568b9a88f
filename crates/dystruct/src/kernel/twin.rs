//! The model in plain f64, one call at a time, and the tests that hold the kernels to it.

mod covariances;
mod derivatives;
mod kernels;
mod paper;
mod smoothers;
mod uncertain;

use fearless_simd::{Level, Simd};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{
    block::{BLOCK_LOCI, Block, Lanes, RawBlock},
    holdout::HoldoutMask,
    sweep::Sweep,
    tile::Scratch,
};
use crate::{
    model::rows::{Row, RowOrder},
    simplex::normalise,
};

/// One block of random calls, with the parameters that they were drawn from.
struct Case {
    k: usize,
    row_order: RowOrder,
    block: Block,
    /// Rows × loci.
    calls: Vec<Vec<Option<f64>>>,
    /// Rows × K.
    ancestry: Vec<f32>,
    /// Times × K.
    frequencies: Vec<Lanes>,
}

/// The paper's sums of `x·φ` and `(n − x)·ζ`.
struct Assigned {
    /// Times × K × loci: the counted and the other alleles of each frequency.
    by_frequency: Vec<Vec<(f64, f64)>>,
    /// Rows × K: the alleles of each proportion.
    by_row: Vec<f64>,
    log_likelihood: f64,
}

impl Case {
    /// `sizes` are the samples at each time. A third of them are pseudo-haploid, with stray heterozygotes.
    fn new(k: usize, sizes: &[usize], n_loci: usize, missing: f64, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut times: Vec<usize> = sizes.iter().enumerate().flat_map(|(t, &size)| vec![t; size]).collect();
        rand::seq::SliceRandom::shuffle(&mut times[..], &mut rng);
        let ploidy: Vec<u8> = times.iter().map(|_| if rng.random_ratio(1, 3) { 1 } else { 2 }).collect();
        let row_order = RowOrder::new(&times, sizes.len(), &ploidy);
        let mut ancestry = Vec::new();
        for _ in &times {
            let mut theta: Vec<f64> = (0..k).map(|_| rng.random::<f64>().powi(4) + 1e-4).collect();
            normalise(&mut theta);
            ancestry.extend(theta.iter().map(|&entry| entry as f32));
        }
        let frequencies: Vec<Lanes> = (0..sizes.len() * k)
            .map(|_| Lanes(std::array::from_fn(|_| rng.random_range(0.05..0.95))))
            .collect();
        let row_bytes = times.len().div_ceil(4);
        let mut raw = RawBlock {
            index: 3,
            frequencies: (0..n_loci).map(|_| rng.random_range(0.05..0.95)).collect(),
            rows: vec![0; n_loci * row_bytes],
            likelihoods: Vec::new(),
        };
        let mut calls = vec![vec![None; n_loci]; times.len()];
        for (sample, (&time, &n)) in times.iter().zip(&ploidy).enumerate() {
            let row = row_order.row_of(sample).0;
            for locus in 0..n_loci {
                let p: f32 = (0..k).map(|j| ancestry[row * k + j] * frequencies[time * k + j][locus]).sum();
                let x = (0..n).filter(|_| rng.random::<f32>() < p).count();
                let code: u8 = if rng.random_bool(missing) {
                    if n == 1 && rng.random() { 2 } else { 1 }
                } else {
                    calls[row][locus] = Some(x as f64);
                    [0, 2, 3][x * 2 / usize::from(n)]
                };
                raw.rows[locus * row_bytes + sample / 4] |= code << (2 * (sample % 4));
            }
        }
        let block = Block::pack(&raw, &row_order).unwrap();
        Self { k, row_order, block, calls, ancestry, frequencies }
    }

    /// Sizes that leave partial quads, tiles and blocks, for every way that K splits into groups.
    fn awkward() -> impl Iterator<Item = Self> {
        (0..).zip([1, 2, 3, 4, 5, 6, 7, 8, 10, 17, 64]).map(|(seed, k)| {
            let (n_loci, missing) = [(BLOCK_LOCI, 0.0), (BLOCK_LOCI, 0.05), (201, 0.5)][seed as usize % 3];
            Self::new(k, &[1, 13, 24, 55], n_loci, missing, seed)
        })
    }

    fn theta(&self, row: usize) -> Vec<f64> {
        self.ancestry[row * self.k..][..self.k].iter().map(|&entry| f64::from(entry)).collect()
    }

    fn ploidy(&self, row: usize) -> f64 {
        self.row_order.ploidy(Row(row))
    }

    /// The row, locus and value of each call.
    fn each_call(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let rows = self.calls.iter().enumerate();
        rows.flat_map(|(row, calls)| calls.iter().enumerate().filter_map(move |(l, x)| Some((row, l, (*x)?))))
    }

    /// Equations A6 and A7, summed. `frequency` takes an index into times × K, and a locus.
    fn assign(&self, frequency: impl Fn(usize, usize) -> f64) -> Assigned {
        let k = self.k;
        let mut assigned = Assigned {
            by_frequency: vec![vec![(0.0, 0.0); self.block.n_loci]; self.frequencies.len()],
            by_row: vec![0.0; self.ancestry.len()],
            log_likelihood: 0.0,
        };
        for (row, locus, x) in self.each_call() {
            let (theta, first, others) =
                (self.theta(row), self.row_order.time_of(Row(row)) * k, self.ploidy(row) - x);
            let p: f64 = (0..k).map(|j| theta[j] * frequency(first + j, locus)).sum();
            assigned.log_likelihood += x * p.ln() + others * (1.0 - p).ln();
            for (j, theta) in theta.iter().enumerate() {
                let m = frequency(first + j, locus);
                let (phi, zeta) = (theta * m / p, theta * (1.0 - m) / (1.0 - p));
                let (counted, other) = &mut assigned.by_frequency[first + j][locus];
                *counted += x * phi;
                *other += others * zeta;
                assigned.by_row[row * k + j] += x * phi + others * zeta;
            }
        }
        assigned
    }

    fn sweep<'a>(&'a self, mask: &'a HoldoutMask) -> Sweep<'a> {
        Sweep {
            exact_weights: true,
            with_deviance: true,
            ..Sweep::new(&self.block, &self.row_order, mask, &self.ancestry)
        }
    }
}

/// Buffers for each instruction set that this machine has.
fn every_level() -> Vec<Scratch> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let lesser =
        [best.as_avx2().map(Simd::level), best.as_sse4_2().map(Simd::level), Some(Level::baseline())];
    #[cfg(not(target_arch = "x86_64"))]
    let lesser = [Some(fearless_simd::dispatch!(best, simd => Simd::level(simd)))];
    lesser.into_iter().flatten().chain([best]).map(|level| Scratch { level, ..Scratch::default() }).collect()
}

#[track_caller]
fn assert_near(got: impl Into<f64>, expected: f64, tolerance: f64) {
    let got = got.into();
    assert!((got - expected).abs() <= tolerance, "{got} is not within {tolerance} of {expected}");
}
