//! What every kind of task can do.

use serde::{Deserialize, Serialize};

use crate::{
    kernel::{block::Block, holdout::Masks, smoother::Trajectories, tile::Scratch, totals::Merge},
    model::rows::RowOrder,
};

/// Names one of the fits that share the resident genotypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FitId(pub u64);

/// One block, as work finds it.
pub struct Resident<'a> {
    pub(crate) block: &'a Block,
    pub(crate) row_order: &'a RowOrder,
    pub(crate) masks: &'a Masks,
    /// Those of [`Work::fit`]. They follow from the block's genotypes and the tasks that it has seen,
    /// so any worker can make them again.
    pub(crate) trajectories: &'a mut Option<Trajectories>,
}

/// One kind of task.
pub trait Work: Sync {
    /// What it returns.
    type Sums: Merge;

    /// The fit whose trajectories it uses.
    fn fit(&self) -> Option<FitId>;

    /// Whether it reads the genotypes of a block that has its trajectories.
    fn reads_calls(&self) -> bool {
        true
    }

    /// Whether its sizes agree with each other and with the samples.
    fn is_valid(&self, row_order: &RowOrder) -> bool;

    /// Whether these have the sizes that the `blocks`, which ascend, would give.
    fn accepts(&self, sums: &Self::Sums, blocks: &[u32]) -> bool;

    /// Adds what one block gives to `sums`.
    fn run(&self, resident: Resident, scratch: &mut Scratch, sums: &mut Self::Sums);
}
