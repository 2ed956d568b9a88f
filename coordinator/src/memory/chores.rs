//! The memory of work that is done a piece at a time, here or on workers.

use super::worker_base_bytes;

/// The sizes of one kind of chore.
#[derive(Clone, Copy, Debug)]
pub struct ChoreNeeds {
    /// One chore and its result, each encoded and not.
    each: usize,
    /// A worker before it takes any.
    worker_base: usize,
}

impl ChoreNeeds {
    /// Workers hold `held` bytes besides.
    pub fn new(each: usize, held: usize) -> Self {
        Self { each: each.max(1), worker_base: worker_base_bytes() + held }
    }

    /// The most to give a worker: one for each thread, and one on its way.
    pub(crate) fn worker_tasks(self, threads: usize, limit: u64) -> usize {
        (threads + 1).min((limit as usize).saturating_sub(self.worker_base) / self.each)
    }

    /// How many keep the workers busy, who take `helped` at once, or else this process's threads. They must fit in
    /// `room` bytes, but there is at least one.
    pub(crate) fn at_once(self, helped: usize, room: usize) -> usize {
        if helped > 0 { helped } else { rayon::current_num_threads() }.min(room / self.each).max(1)
    }
}
