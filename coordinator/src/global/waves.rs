//! How a fit's frequencies are fetched for its files: in runs of blocks, a few at a time.

use dystruct::{BLOCK_LOCI, task::Pools};

/// The fewest and the most values in a wave. The fewest stay in the cache, and in memory that is used again.
const VALUES: [usize; 2] = [3 << 16, 1 << 20];
/// Each wave is asked for with θ, so within those bounds it has this many times as many values.
const OVER_THETA: usize = 8;
/// Waves are under way side by side while they have at most so many values between them,
const MAX_VALUES_IN_FLIGHT: usize = 2 << 20;
/// and are no more than this, since one thread writes them.
const MAX_WIDTH: usize = 4;

/// The waves of one K.
#[derive(Clone, Copy, Debug)]
pub struct Waves {
    /// In each. It follows from the data alone.
    pub n_blocks: usize,
    /// How many are under way at once.
    pub width: usize,
    /// In each: frequencies, and the pools' numbers.
    pub(crate) n_values: usize,
}

impl Waves {
    /// For a backend that takes `n_requests` at once.
    pub fn new(n_samples: usize, n_times: usize, k: usize, n_requests: usize) -> Self {
        let per_block = BLOCK_LOCI * (n_times * k + Pools::per_locus(k));
        let n_blocks = ((OVER_THETA * n_samples * k).clamp(VALUES[0], VALUES[1]) / per_block).max(1);
        let n_values = n_blocks * per_block;
        Self {
            n_blocks,
            width: (MAX_VALUES_IN_FLIGHT / n_values).clamp(1, MAX_WIDTH).min(n_requests),
            n_values,
        }
    }
}
