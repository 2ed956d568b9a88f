//! The interface through which a fit reaches the genotypes.

use std::sync::Arc;

use crate::{
    fit::whole_start::{Screened, WholeStart},
    kernel::block::RawBlock,
    task::{FitId, Listed, Reply, Task},
};

/// Why a fit stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The genotypes could not be read, the backend failed, or the caller refused a result.
    #[error(transparent)]
    Outside(#[from] Box<dyn std::error::Error + Send + Sync>),
    /// The block has not been loaded.
    #[error("block {0} is not on this worker")]
    AbsentBlock(u32),
    /// The sizes in a block or task contradict the samples.
    #[error("a {0} does not fit the job's samples")]
    WrongShape(&'static str),
}

/// Random access to the genotypes, one block at a time.
pub trait BlockSource: Send + Sync {
    /// The number of blocks.
    fn n_blocks(&self) -> u32;

    /// Reads one block.
    fn read(&self, index: u32) -> Result<RawBlock, Error>;

    /// The same, and may put its rows in `room`, which spares the system from clearing new pages.
    fn read_in(&self, index: u32, _room: Vec<u8>) -> Result<RawBlock, Error> {
        self.read(index)
    }
}

/// How much of a job runs side by side. It never changes a result.
#[derive(Clone, Copy, Debug)]
pub struct InFlight {
    /// Values of K.
    pub ks: usize,
    /// Requests for each of them.
    pub requests: usize,
    /// Starts for each of them, which are no more than the requests.
    pub starts: usize,
}

impl InFlight {
    /// One thing at a time.
    pub const LEAST: Self = Self { ks: 1, requests: 1, starts: 1 };
}

/// Whoever holds the blocks. Calls come from several threads at once.
pub trait Backend: Sync {
    /// Runs the task on each of the blocks, and returns their merged reply, each block counted once.
    fn run(&self, task: Arc<Task>, blocks: &[u32]) -> Result<Reply, Error>;

    /// Has one of `n_at_once` starts fitted whole, if that is faster than its rounds through [`Self::run`] would be.
    fn run_whole(&self, _start: &WholeStart, _n_at_once: usize) -> Result<Option<Screened>, Error> {
        Ok(None)
    }

    /// Frees a fit's trajectories.
    fn forget(&self, fit: FitId);

    /// What keeps it busy, and has room in its memory.
    fn in_flight(&self) -> InFlight;
}

impl dyn Backend + '_ {
    /// [`Backend::run`], with the reply as the work's own type.
    pub fn ask<W: Listed>(&self, work: W, blocks: &[u32]) -> Result<W::Sums, Error> {
        W::sums(self.run(Arc::new(work.into()), blocks)?).ok_or(Error::WrongShape("reply"))
    }
}
