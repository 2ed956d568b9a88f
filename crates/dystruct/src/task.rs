//! What is asked of blocks of loci, and the replies.
//!
//! A new kind of task is a struct that implements [`Work`], and a line in the list at the end of this file.

mod covariances;
mod product;
mod round;
mod storage;
mod work;

use serde::{Deserialize, Serialize};

pub use self::{
    covariances::{PairCovariances, PoolCovariances, Pools},
    product::CovarianceProduct,
    round::{Export, Exported, Parameters, Score, Step, StepSums},
    storage::{Restore, Save, Saved},
    work::{FitId, Resident, Work},
};
pub use crate::kernel::{
    holdout::{CallSubset, Fold},
    sums::CallSums,
    totals::Merge,
};

/// Work that [`Task`] lists.
pub trait Listed: Work + Into<Task> {
    /// The sums in a reply, or `None` if it is to another kind of task.
    fn sums(reply: Reply) -> Option<Self::Sums>;
}

/// Runs any kind of work on some blocks.
pub(crate) trait Runner {
    type Error;

    fn run<W: Work>(self, work: &W) -> Result<W::Sums, Self::Error>;
}

macro_rules! tasks {
    ($($kind:ident),+) => {
        /// Work that is done on each of a list of blocks, and answered with one [`Reply`].
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Task {
            $(#[doc = concat!("See [`", stringify!($kind), "`].")] $kind($kind)),+
        }

        /// What a [`Task`] gave on some blocks.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub enum Reply {
            /// What no blocks give.
            #[default]
            Empty,
            $(#[doc = concat!("To a [`", stringify!($kind), "`].")] $kind(<$kind as Work>::Sums)),+
        }

        impl Task {
            /// The fit whose trajectories it uses.
            pub fn fit(&self) -> Option<FitId> {
                match self { $(Self::$kind(work) => work.fit()),+ }
            }

            /// Whether this could be the reply of the `blocks`, which ascend.
            pub fn accepts(&self, reply: &Reply, blocks: &[u32]) -> bool {
                match (self, reply) {
                    $((Self::$kind(work), Reply::$kind(sums)) => work.accepts(sums, blocks),)+
                    _ => blocks.is_empty() && *reply == Reply::Empty,
                }
            }

            pub(crate) fn run_with<R: Runner>(&self, runner: R) -> Result<Reply, R::Error> {
                match self { $(Self::$kind(work) => runner.run(work).map(Reply::$kind)),+ }
            }
        }

        impl Reply {
            /// Adds the reply of other blocks to the same task. The order of merging does not matter.
            pub fn merge(&mut self, other: Self) {
                match (self, other) {
                    (_, Self::Empty) => {}
                    $((Self::$kind(sums), Self::$kind(other)) => Merge::merge(sums, other),)+
                    (empty, other) => *empty = other,
                }
            }
        }

        $(impl From<$kind> for Task {
            fn from(work: $kind) -> Self {
                Self::$kind(work)
            }
        }

        impl Listed for $kind {
            fn sums(reply: Reply) -> Option<Self::Sums> {
                match reply {
                    Reply::$kind(sums) => Some(sums),
                    other => (other == Reply::Empty).then(Default::default),
                }
            }
        })+
    };
}

tasks!(Step, Score, Export, CovarianceProduct, PairCovariances, PoolCovariances, Save, Restore);

impl Task {
    /// The number of components, if it is a step of a fit.
    pub fn stepped_k(&self) -> Option<usize> {
        if let Self::Step(step) = self { Some(step.parameters.drift.k) } else { None }
    }

    /// Whether it is a step that returns no sums the size of θ, which cost time to make and to merge.
    pub fn is_light_step(&self) -> bool {
        matches!(self, Self::Step(step) if !step.with_gradients)
    }

    /// Whether it may make or move trajectories, so that lost ones need it again.
    pub fn is_replayed(&self) -> bool {
        self.fit().is_some() && !matches!(self, Self::Save(_) | Self::Restore(_))
    }
}
