//! A shard of all the loci that holds the genotypes of only some, and reads the others whenever a task needs them.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Lender, OnBlocks, Shard};
use crate::{
    backend::{Backend, BlockSource, Error, InFlight},
    kernel::block::{Block, Calls},
    model::rows::RowOrder,
    task::{FitId, Reply, Task},
};

/// The backend of one process.
pub struct Rereading<'a> {
    /// Has an outline of each other block that has been read.
    shard: Shard,
    source: &'a dyn BlockSource,
    /// What threads have read blocks into, and packed them into.
    rooms: Mutex<Vec<(Vec<u8>, Vec<Calls>)>>,
}

impl<'a> Rereading<'a> {
    /// One that holds `n_held` blocks, and has the memory for so much `in_flight`.
    pub fn new(
        row_order: &RowOrder,
        source: &'a dyn BlockSource,
        n_held: u32,
        in_flight: InFlight,
    ) -> Result<Self, Error> {
        Ok(Self {
            shard: Shard::first(n_held, row_order, source, in_flight)?,
            source,
            rooms: Mutex::default(),
        })
    }
}

impl Lender for (&Rereading<'_>, &[u32]) {
    fn lend(&self, slot: usize, with_calls: bool, visit: &mut dyn FnMut(&Block)) -> Result<(), Error> {
        let (Rereading { shard, source, rooms }, index) = (self.0, self.1[slot]);
        let held = shard.blocks.read().get(&index).cloned();
        if let Some(block) = held.filter(|block| !(with_calls && block.is_outline())) {
            visit(&block);
            return Ok(());
        }
        let (rows, calls) = rooms.lock().pop().unwrap_or_default();
        let raw = source.read_in(index, rows)?;
        let block = Block::pack_in(&raw, &shard.row_order, calls).ok_or(Error::WrongShape("block"))?;
        visit(&block);
        let (outline, calls) = block.into_outline();
        shard.blocks.write().insert(index, Arc::new(outline));
        rooms.lock().push((raw.rows, calls));
        Ok(())
    }
}

impl Backend for Rereading<'_> {
    fn run(&self, task: Arc<Task>, indices: &[u32]) -> Result<Reply, Error> {
        task.run_with(OnBlocks { shard: &self.shard, indices, lender: &(self, indices) })
    }

    fn forget(&self, fit: FitId) {
        self.shard.forget(fit);
    }

    fn in_flight(&self) -> InFlight {
        self.shard.in_flight
    }
}
