//! The tasks of the moment estimator: covariances within a panel, and with pools of samples.

use serde::{Deserialize, Serialize};

use super::work::{FitId, Resident, Work};
use crate::{
    MAX_K,
    kernel::{
        pairs::{PairSums, add_pairs, n_entries},
        pools::{Member, Pool, PoolSums, Pooling},
        tile::Scratch,
    },
    model::rows::{ByRow, RowOrder},
    tuning::moments::PANEL_SIZES,
};

/// The covariance of each two of some rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairCovariances {
    pub(crate) rows: Vec<u32>,
}

impl Work for PairCovariances {
    type Sums = PairSums;

    fn fit(&self) -> Option<FitId> {
        None
    }

    fn is_valid(&self, row_order: &RowOrder) -> bool {
        self.rows.len() <= *PANEL_SIZES.end()
            && self.rows.iter().all(|&row| (row as usize) < row_order.n_rows())
    }

    fn accepts(&self, sums: &PairSums, _: &[u32]) -> bool {
        [&sums.products, &sums.shared].iter().all(|totals| totals.len() == n_entries(self.rows.len()))
    }

    fn run(&self, resident: Resident, scratch: &mut Scratch, sums: &mut PairSums) {
        add_pairs(resident.block, resident.row_order, &self.rows, scratch, sums);
    }
}

/// The pools that stand for the sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pools {
    pub(crate) members: Vec<Vec<Member>>,
    pub(crate) softening: f32,
}

impl Pools {
    /// The numbers in [0, 1] that describe `k` pools at a locus: its mean frequency, then each pool's.
    pub const fn per_locus(k: usize) -> usize {
        1 + Pool::N_STORED * k
    }

    /// Each row's pool and its weight there.
    pub(crate) fn by_row(&self, n_rows: usize) -> ByRow<Option<(usize, f64)>> {
        let mut pool_of = vec![None; n_rows];
        for (pool, members) in self.members.iter().enumerate() {
            members
                .iter()
                .for_each(|member| pool_of[member.row as usize] = Some((pool, member.weight.into())));
        }
        ByRow(pool_of)
    }

    pub(super) fn is_valid(&self, row_order: &RowOrder) -> bool {
        (1..=MAX_K).contains(&self.members.len()) && are_rows(&self.members, row_order)
    }

    /// The block's loci × [`Self::per_locus`].
    pub(super) fn export(&self, resident: &Resident, scratch: &Scratch) -> Vec<f32> {
        let (block, pools) = (resident.block, self.pooling(resident).gather(&self.members, scratch));
        let per_locus = Self::per_locus(pools.len());
        let mut numbers = vec![0.0; block.n_loci * per_locus];
        // The baseline instructions cannot round.
        fearless_simd::dispatch!(scratch.level, _ => for (locus, values) in numbers.chunks_exact_mut(per_locus).enumerate() {
            values[0] = block.mean[locus];
            for (place, (stored, pool)) in values[1..].as_chunks_mut().0.iter_mut().zip(&pools).enumerate() {
                *stored = pool.stored(locus, place);
            }
        });
        numbers
    }

    fn pooling<'a>(&self, resident: &Resident<'a>) -> Pooling<'a> {
        Pooling { block: resident.block, row_order: resident.row_order, softening: self.softening }
    }
}

fn are_rows(pools: &[Vec<Member>], row_order: &RowOrder) -> bool {
    pools.iter().flatten().all(|member| (member.row as usize) < row_order.n_rows())
}

/// The covariance of every row with each pool, and within groups of rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolCovariances {
    pub(crate) pools: Pools,
    pub(crate) groups: Vec<Vec<Member>>,
}

impl Work for PoolCovariances {
    type Sums = PoolSums;

    fn fit(&self) -> Option<FitId> {
        None
    }

    fn is_valid(&self, row_order: &RowOrder) -> bool {
        self.pools.is_valid(row_order) && are_rows(&self.groups, row_order)
    }

    fn accepts(&self, sums: &PoolSums, _: &[u32]) -> bool {
        let (k, n_rows) = (self.pools.members.len(), sums.n_calls.len());
        sums.with_pools.has_len(n_rows * k)
            && sums.own.has_len(n_rows)
            && sums.among_pools.has_len(k * k)
            && sums.within_groups.has_len(self.groups.len())
    }

    fn run(&self, resident: Resident, scratch: &mut Scratch, sums: &mut PoolSums) {
        let pooling = self.pools.pooling(&resident);
        pooling.measure(&pooling.gather(&self.pools.members, scratch), &self.groups, scratch, sums);
    }
}
