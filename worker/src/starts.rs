//! A whole start of a global fit, on this worker alone.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use dystruct::{
    Backend, Error, InFlight, Screened, Shard, WholeStart,
    task::{FitId, Reply, Task},
};

/// Fits it, unless a block has been moved away meanwhile or the link `is_closed` first.
pub(crate) fn run(start: WholeStart, shard: &Shard, is_closed: &AtomicBool) -> Option<Screened> {
    let backend = Own { blocks: shard.excerpt(start.blocks())?, is_closed };
    start.run(&backend).ok()
}

struct Own<'a> {
    blocks: Shard,
    is_closed: &'a AtomicBool,
}

impl Backend for Own<'_> {
    fn run(&self, task: Arc<Task>, blocks: &[u32]) -> Result<Reply, Error> {
        if self.is_closed.load(Relaxed) {
            return Err(Error::Outside(link::Error::Closed.into()));
        }
        self.blocks.run(task, blocks)
    }

    fn forget(&self, fit: FitId) {
        self.blocks.forget(fit);
    }

    fn in_flight(&self) -> InFlight {
        InFlight::LEAST
    }
}
