//! Holds blocks of loci and their trajectories in memory, and runs tasks on them.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use serde_bytes::ByteBuf;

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
        let block = self.pack(raw)?;
        self.blocks.write().insert(raw.index, block);
        Ok(())
    }

    fn pack(&self, raw: &RawBlock) -> Result<Arc<Block>, Error> {
        Block::pack(raw, &self.row_order).map(Arc::new).ok_or(Error::WrongShape("block"))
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
        task.run_with(OnBlocks { shard: self, indices, find: &|slot, _| Ok(Arc::clone(&blocks[slot])) })
    }

    fn forget(&self, fit: FitId) {
        self.trajectories.lock().retain(|&(owner, _), _| owner != fit);
    }

    fn in_flight(&self) -> InFlight {
        self.in_flight
    }
}

/// A shard of all the loci that holds the genotypes of only some, and reads the others whenever a task needs them.
pub struct Rereading<'a> {
    shard: Shard,
    source: &'a dyn BlockSource,
}

impl<'a> Rereading<'a> {
    /// One that holds `n_held` blocks, and has the memory for so much `in_flight`.
    pub fn new(
        row_order: &RowOrder,
        source: &'a dyn BlockSource,
        n_held: u32,
        in_flight: InFlight,
    ) -> Result<Self, Error> {
        Ok(Self { shard: Shard::first(n_held, row_order, source, in_flight)?, source })
    }

    fn block(&self, index: u32, with_calls: bool) -> Result<Arc<Block>, Error> {
        let Self { shard, source } = self;
        if let Some(block) =
            shard.blocks.read().get(&index).filter(|block| !(with_calls && block.is_outline()))
        {
            return Ok(Arc::clone(block));
        }
        let block = shard.pack(&source.read(index)?)?;
        shard.blocks.write().entry(index).or_insert_with(|| Arc::new(block.outline()));
        Ok(block)
    }
}

impl Backend for Rereading<'_> {
    fn run(&self, task: Arc<Task>, indices: &[u32]) -> Result<Reply, Error> {
        let find = &|slot: usize, with_calls| self.block(indices[slot], with_calls);
        task.run_with(OnBlocks { shard: &self.shard, indices, find })
    }

    fn forget(&self, fit: FitId) {
        self.shard.forget(fit);
    }

    fn in_flight(&self) -> InFlight {
        self.shard.in_flight
    }
}

struct OnBlocks<'a> {
    shard: &'a Shard,
    indices: &'a [u32],
    /// The block at a place in `indices`, which may be an outline unless its calls are asked for.
    find: &'a (dyn Fn(usize, bool) -> Result<Arc<Block>, Error> + Sync),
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
            match (self.find)(slot, work.reads_calls() || kept.is_none()) {
                Ok(block) => work.run(
                    Resident { block: &block, row_order, masks, trajectories: &mut kept },
                    scratch,
                    sums,
                ),
                Err(error) => _ = failure.set(error),
            }
            stored.lock().extend(key.zip(kept));
        });
        failure.into_inner().map_or(Ok(sums), Err)
    }
}
