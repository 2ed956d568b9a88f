//! Which blocks each stage uses. It follows from the data's size alone, never from the hardware.

use crate::{kernel::block::BLOCK_LOCI, tuning};

/// Blocks that are fitted together.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Loci {
    pub blocks: Vec<u32>,
    pub count: usize,
}

impl Loci {
    /// About `wanted` of the `n_loci` loci, in blocks spread evenly over the genome. If that is
    /// over half of them, all.
    pub fn spread(n_loci: usize, wanted: usize) -> Self {
        Self::at_most(n_loci, if wanted > n_loci / 2 { n_loci } else { wanted })
    }

    /// The same however many they are, for work that gains nothing else by being on all.
    pub fn at_most(n_loci: usize, wanted: usize) -> Self {
        let (n_blocks, taken) = (n_loci.div_ceil(BLOCK_LOCI), wanted.min(n_loci).div_ceil(BLOCK_LOCI));
        let blocks: Vec<u32> =
            (0..taken).map(|slot| ((2 * slot + 1) * n_blocks / (2 * taken)) as u32).collect();
        let count = blocks.iter().map(|&block| BLOCK_LOCI.min(n_loci - block as usize * BLOCK_LOCI)).sum();
        Self { blocks, count }
    }

    /// Every locus.
    pub fn all(n_loci: usize) -> Self {
        Self::spread(n_loci, n_loci)
    }

    /// At most `count` interleaved minibatches.
    pub fn minibatches(&self, count: usize) -> Vec<Vec<u32>> {
        let count = count.min(self.blocks.len());
        (0..count).map(|first| self.blocks.iter().copied().skip(first).step_by(count).collect()).collect()
    }

    /// At most `count` runs of neighbouring blocks, in an order in which runs that follow each other
    /// lie far apart, and so on different workers.
    pub fn segments(&self, count: usize) -> Vec<&[u32]> {
        let (n_blocks, count) = (self.blocks.len(), count.min(self.blocks.len()));
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_key(|index| index.reverse_bits());
        order
            .into_iter()
            .map(|index| &self.blocks[index * n_blocks / count..(index + 1) * n_blocks / count])
            .collect()
    }

    /// Every other one of `count` runs of neighbouring blocks, and the rest.
    pub fn halves(&self, count: usize) -> [Vec<u32>; 2] {
        let mut halves = [Vec::new(), Vec::new()];
        let runs = self.blocks.chunks(self.blocks.len().div_ceil(count).max(1));
        runs.enumerate().for_each(|(index, run)| halves[index % 2].extend(run));
        halves
    }

    /// Evenly spread blocks that are enough to tell how the frequencies follow θ.
    pub fn profiled(&self) -> Vec<u32> {
        let stride = (self.blocks.len() / tuning::PROFILED_BLOCKS).clamp(1, tuning::MAX_PROFILE_STRIDE);
        self.blocks.iter().copied().step_by(stride).collect()
    }

    /// The stride that leaves about `wanted` of these loci. It is odd, so that it does not fall on
    /// the same places in each block.
    pub fn stride_for(&self, wanted: usize) -> u32 {
        ((self.count / wanted).saturating_sub(1) | 1) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minibatches_and_segments_cover_each_block_once() {
        for (n_loci, wanted) in [(1, 1), (257, 257), (10_000, 10_000), (293_130, 4096), (9000, 4096)] {
            let loci = Loci::spread(n_loci, wanted);
            assert!(loci.count + BLOCK_LOCI > wanted && loci.count <= n_loci);
            assert!(loci.blocks.is_sorted_by(|a, b| a < b));
            for mut parts in
                [loci.minibatches(4).concat(), loci.segments(50).concat(), loci.halves(48).concat()]
            {
                parts.sort_unstable();
                assert_eq!(parts, loci.blocks);
            }
        }
        assert_eq!(Loci::all(293_130).count, 293_130);
    }
}
