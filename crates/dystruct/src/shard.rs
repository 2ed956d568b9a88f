//! Holds blocks of loci and their trajectories in memory, and runs tasks on them.

mod rereading;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use serde_bytes::ByteBuf;

pub use self::rereading::Rereading;
use crate::{
    backend::{Backend, BlockSource, Error, InFlight},
    kernel::{
        block::{Block, RawBlock},
        holdout::Masks,
        smoother::Trajectories,
        sums::sum_over,
    },
    model::rows::RowOrder,
    task::{FitId, Reply, Resident, Runner, Task, Work},
};

/// A worker's share of the loci, or all of them. Tasks of different fits, or on different blocks, may run
/// at once. They run on rayon's pool, and no reply depends on its size.
pub struct Shard {
    row_order: RowOrder,
    in_flight: InFlight,
    blocks: RwLock<HashMap<u32, Arc<Block>>>,
    trajectories: Mutex<HashMap<(FitId, u32), Trajectories>>,
    masks: Masks,
}

impl Shard {
    /// One with no blocks yet.
    pub fn new(row_order: RowOrder) -> Self {
        let (blocks, trajectories, masks) = Default::default();
        Self { row_order, in_flight: InFlight::LEAST, blocks, trajectories, masks }
    }

    /// One with every block, and the memory for so much `in_flight`.
    pub fn whole(row_order: &RowOrder, source: &dyn BlockSource, in_flight: InFlight) -> Result<Self, Error> {
        Self::first(source.n_blocks(), row_order, source, in_flight)
    }

    fn first(
        n_blocks: u32,
        row_order: &RowOrder,
        source: &dyn BlockSource,
        in_flight: InFlight,
    ) -> Result<Self, Error> {
        let shard = Self { in_flight, ..Self::new(row_order.clone()) };
        (0..n_blocks).into_par_iter().try_for_each(|index| shard.load(&source.read(index)?))?;
        Ok(shard)
    }

    /// Packs a block and keeps it.
    pub fn load(&self, raw: &RawBlock) -> Result<(), Error> {
        let block = Block::pack(raw, &self.row_order).ok_or(Error::WrongShape("block"))?;
        self.blocks.write().insert(raw.index, Arc::new(block));
        Ok(())
    }

    /// One that shares these blocks, if it has them all, and has no trajectories.
    pub fn excerpt(&self, indices: &[u32]) -> Option<Self> {
        let blocks = self.blocks.read();
        let shared = indices.iter().map(|index| Some((*index, Arc::clone(blocks.get(index)?))));
        Some(Self {
            blocks: RwLock::new(shared.collect::<Option<_>>()?),
            ..Self::new(self.row_order.clone())
        })
    }

    /// Drops a block, and returns its trajectories for the shard that takes it over.
    pub fn release(&self, index: u32) -> Vec<(FitId, ByteBuf)> {
        self.blocks.write().remove(&index);
        let mut stored = self.trajectories.lock();
        let released = stored.extract_if(|&(_, block), _| block == index);
        released.map(|((fit, _), kept)| (fit, kept.to_bytes().into())).collect()
    }

    /// Takes over what another shard released.
    pub fn adopt(&self, index: u32, fits: Vec<(FitId, ByteBuf)>) -> Result<(), Error> {
        for (fit, bytes) in fits {
            let kept = Trajectories::from_bytes(&bytes).ok_or(Error::WrongShape("block"))?;
            self.trajectories.lock().insert((fit, index), kept);
        }
        Ok(())
    }
}

impl Backend for Shard {
    fn run(&self, task: Arc<Task>, indices: &[u32]) -> Result<Reply, Error> {
        let resident = self.blocks.read();
        let find = |index: &u32| resident.get(index).cloned().ok_or(Error::AbsentBlock(*index));
        let blocks: Vec<_> = indices.iter().map(find).collect::<Result<_, _>>()?;
        drop(resident);
        task.run_with(OnBlocks { shard: self, indices, lender: &blocks })
    }

    fn forget(&self, fit: FitId) {
        self.trajectories.lock().retain(|&(owner, _), _| owner != fit);
    }

    fn in_flight(&self) -> InFlight {
        self.in_flight
    }
}

/// Whoever has the blocks of one task.
trait Lender: Sync {
    /// Shows `visit` the block at a `slot` of the task's list. It may be an outline unless it is asked for `with_calls`.
    fn lend(&self, slot: usize, with_calls: bool, visit: &mut dyn FnMut(&Block)) -> Result<(), Error>;
}

impl Lender for Vec<Arc<Block>> {
    fn lend(&self, slot: usize, _: bool, visit: &mut dyn FnMut(&Block)) -> Result<(), Error> {
        visit(&self[slot]);
        Ok(())
    }
}

struct OnBlocks<'a> {
    shard: &'a Shard,
    indices: &'a [u32],
    lender: &'a dyn Lender,
}

impl Runner for OnBlocks<'_> {
    type Error = Error;

    fn run<W: Work>(self, work: &W) -> Result<W::Sums, Error> {
        let Shard { row_order, masks, trajectories: stored, .. } = self.shard;
        if !work.is_valid(row_order) {
            return Err(Error::WrongShape("task"));
        }
        let failure = OnceLock::new();
        let sums = sum_over(self.indices.len(), |slot, scratch, sums| {
            if failure.get().is_some() {
                return;
            }
            let key = work.fit().map(|fit| (fit, self.indices[slot]));
            let mut kept = key.and_then(|key| stored.lock().remove(&key));
            let lent = self.lender.lend(slot, work.reads_calls() || kept.is_none(), &mut |block| {
                work.run(Resident { block, row_order, masks, trajectories: &mut kept }, scratch, sums)
            });
            _ = lent.map_err(|error| failure.set(error));
            stored.lock().extend(key.zip(kept));
        });
        failure.into_inner().map_or(Ok(sums), Err)
    }
}
