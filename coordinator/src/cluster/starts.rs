//! Whether starts are screened sooner whole, each on one worker, or round by round on all.
//!
//! Times are those of one pass of every start, in units of what a thread takes for a block.

/// The step on θ, which is mostly one thread's work wherever it is taken.
const STEP: f64 = 2.0;
/// Sending θ and its sums, which every worker does for every start that goes round by round.
const LINK: f64 = 1.0;
/// A whole start must first be sent its blocks, and cannot be moved if its worker falls behind.
const LEAST_SPEEDUP: f64 = 1.2;
/// A thread that was measured as slower than this takes no whole start.
pub(super) const LEAST_SPEED: f64 = 0.75;

/// `takers` has the threads of each worker that could take one, and `n_threads` those of all, weighted by speed.
pub(super) fn are_sooner_whole(n_starts: usize, n_blocks: usize, takers: &[usize], n_threads: f64) -> bool {
    let Some(&fewest) = takers.iter().min() else { return false };
    let whole = n_starts.div_ceil(takers.len()) as f64 * (n_blocks.div_ceil(fewest) as f64 + STEP);
    let (n_starts, each) = (n_starts as f64, n_blocks as f64 / n_threads);
    LEAST_SPEEDUP * whole <= (n_starts * each).max(each.ceil() + STEP) + n_starts * LINK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_go_whole_to_workers_with_a_thread_for_each_block_but_not_to_a_few_small_ones() {
        let choice = |n_workers, threads| {
            are_sooner_whole(5, 16, &vec![threads; n_workers], (n_workers * threads) as f64)
        };
        assert!(choice(64, 32) && choice(5, 4));
        assert!(!choice(2, 1) && !choice(64, 1) && !choice(1, 32) && !choice(0, 1));
    }
}
