//! Takes a fit's trajectories out for a snapshot, and puts them back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::work::{FitId, Resident, Work};
use crate::{
    kernel::{smoother::Trajectories, tile::Scratch},
    model::rows::RowOrder,
};

/// Whole trajectories, by block.
pub type Saved = BTreeMap<u32, ByteBuf>;

/// Returns a fit's trajectories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Save(pub FitId);

impl Work for Save {
    type Sums = Saved;

    fn fit(&self) -> Option<FitId> {
        Some(self.0)
    }

    fn reads_calls(&self) -> bool {
        false
    }

    fn is_valid(&self, _: &RowOrder) -> bool {
        true
    }

    fn accepts(&self, saved: &Saved, blocks: &[u32]) -> bool {
        saved.keys().eq(blocks)
    }

    fn run(&self, resident: Resident, _: &mut Scratch, saved: &mut Saved) {
        saved.extend(
            resident.trajectories.as_ref().map(|kept| (resident.block.index, kept.to_bytes().into())),
        );
    }
}

/// Replaces a fit's trajectories with saved ones. A block that has none here is left with none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restore(pub FitId, pub Saved);

impl Work for Restore {
    type Sums = ();

    fn fit(&self) -> Option<FitId> {
        Some(self.0)
    }

    fn is_valid(&self, _: &RowOrder) -> bool {
        self.1.values().all(|bytes| Trajectories::from_bytes(bytes).is_some())
    }

    fn accepts(&self, (): &(), _: &[u32]) -> bool {
        true
    }

    fn run(&self, resident: Resident, _: &mut Scratch, (): &mut ()) {
        *resident.trajectories =
            self.1.get(&resident.block.index).and_then(|bytes| Trajectories::from_bytes(bytes));
    }
}
