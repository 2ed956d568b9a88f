//! Global ancestry through time: the model of Joseph & Pe'er (2019), and its fit.
//!
//! Sample `d` lives at time point `t` and has ancestry `θ_d`; component `k` has frequency `m_tk` at each
//! locus; the sample carries `x ~ Binomial(n, p)` copies of the counted allele, with `p = Σ_k θ_dk·m_tk`. Where
//! `x` is uncertain, its likelihoods are summed over.
//!
//! Each layer uses only those before it:
//!
//! 1. `model`: the samples, their time points and the drift between those.
//! 2. `kernel`: vectorised work on one block of loci, reduced to exact sums.
//! 3. [`task`]: what is asked of blocks, and the replies. A [`Backend`] runs tasks; a [`Shard`] is one in memory.
//! 4. `estimate`: what follows from the sums: starts, steps on θ and N, and errors.
//! 5. `moments`: the shares of dated and supervised fits, and the errors of all, from covariances between samples.
//! 6. [`fit()`] and [`project`]: the loops around these.

mod backend;
mod estimate;
mod fit;
mod kernel;
pub mod kinship;
pub mod matching;
mod model;
mod moments;
pub mod project;
mod shard;
mod simplex;
pub mod simulate;
pub mod task;
pub mod tuning;

pub use self::{
    backend::{Backend, BlockSource, Error, InFlight},
    estimate::{covariance::FrequencyCovariance, subspace::Subspace},
    fit::{
        choice::best_k,
        fit,
        observer::{Observer, SnapshotWriter},
        progress::Progress,
        result::{Fitted, Frequencies, Start},
        settings::{Method, Settings},
        solution::TracePoint,
        state::FitState,
        whole_start::{Screened, WholeStart},
    },
    kernel::block::{BLOCK_LOCI, Block, RawBlock},
    model::{
        design::{Component, Design},
        drift::DriftVariance,
        rows::{ByRow, Calling, Row, RowOrder},
        shrinkage::Shrinkage,
        time_points::TimePoints,
    },
    moments::{
        assessment::{Assessment, GroupFit},
        estimator::kept_segment_bytes,
        recruitment::panel_size,
        sources::Sources,
        status::{Caution, Status},
    },
    shard::{Rereading, Shard},
};

/// The largest number of components.
pub const MAX_K: usize = 64;

/// Proportions and frequencies stay this far from 0 and 1, as ADMIXTURE's do.
pub const FLOOR: f64 = 1e-5;
