//! Each sample's maximum-likelihood shares on a model's frequencies at its date.

use super::batch::Batch;
use crate::{
    estimate::{newton::Newton, posterior::PassStatistics, standard_error::StandardErrors},
    kernel::{
        block::{BLOCK_LOCI, Block, Lanes},
        curvature::Curvature,
        holdout::{CallSubset, HoldoutMask},
        sums::{CallSums, sum_over},
        sweep::Sweep,
    },
    model::rows::ByRow,
    tuning::{SEGMENTS, SENTINELS},
};

const MAX_PASSES: usize = 200;
/// A sample is finished when none of its proportions moves by this much.
const TOLERANCE: f64 = 2e-6;

impl Batch<'_> {
    /// A locus's frequencies: bases × K.
    fn frequencies(&self, locus: usize, per_locus: usize) -> impl Iterator<Item = f32> {
        self.bases.iter().flat_map(move |basis| {
            let trajectories = &if basis.is_new { self.shrunk } else { self.fitted }[locus * per_locus..];
            (0..self.k).map(move |j| basis.moment.frequency(trajectories, self.k, j))
        })
    }

    fn curvature(&self, ancestry: &[f64]) -> Curvature {
        let n_loci = self.n_loci();
        let loci = (0..n_loci).step_by(n_loci.div_ceil(SENTINELS));
        let sentinels: Vec<f32> =
            loci.flat_map(|locus| self.frequencies(locus, self.fitted.len() / n_loci)).collect();
        Curvature::new(self.row_order, ancestry, &sentinels)
    }

    /// Moves the rows of `ancestry` (rows × K) that are not `finished` to their maxima. Returns whether all came to rest.
    pub(super) fn maximise(&self, mut finished: ByRow<bool>, ancestry: &mut [f64]) -> bool {
        let (k, mut newton) = (self.k, Newton::new(self.row_order.n_rows(), self.k));
        for _ in 0..MAX_PASSES {
            if !finished.contains(&false) {
                break;
            }
            let (before, sums) = (ancestry.to_vec(), &self.measure(self.blocks, ancestry));
            let curvature = &self.curvature(ancestry);
            let statistics = PassStatistics { row_order: self.row_order, sums, curvature };
            let steps = newton.steps(&statistics, None, &finished, ancestry);
            newton.take(&steps, ancestry);
            for ((finished, before), after) in
                finished.0.iter_mut().zip(before.chunks(k)).zip(ancestry.chunks(k))
            {
                *finished =
                    before.iter().zip(after).all(|(before, after)| (before - after).abs() < TOLERANCE);
            }
        }
        !finished.contains(&false)
    }

    /// The standard errors (rows × K) that take the frequencies as known, for rows with so many `alleles`.
    pub(super) fn errors(&self, ancestry: &[f64], alleles: &[f64]) -> Vec<f64> {
        let mut errors = StandardErrors::new(&self.curvature(ancestry), alleles, self.k);
        for segment in self.blocks.chunks(self.blocks.len().div_ceil(SEGMENTS)) {
            errors.add(&self.measure(segment, ancestry));
        }
        errors.finish()
    }

    pub(super) fn measure(&self, blocks: &[Block], ancestry: &[f64]) -> CallSums {
        let (k, mask) = (self.k, HoldoutMask::new(CallSubset::All));
        let ancestry: Vec<f32> = ancestry.iter().map(|&entry| entry as f32).collect();
        let per_locus = self.fitted.len() / self.n_loci();
        sum_over(blocks.len(), |slot, scratch, sums| {
            let block = &blocks[slot];
            let mut frequencies = vec![Lanes([0.5; BLOCK_LOCI]); self.bases.len() * k];
            for slot in 0..block.n_loci {
                let values = self.frequencies(block.index as usize * BLOCK_LOCI + slot, per_locus);
                frequencies.iter_mut().zip(values).for_each(|(lanes, value)| lanes[slot] = value);
            }
            Sweep::new(block, self.row_order, &mask, &ancestry).measure(
                &frequencies,
                self.margin,
                scratch,
                sums,
            );
        })
    }
}
