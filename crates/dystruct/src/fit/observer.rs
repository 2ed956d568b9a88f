//! What a caller may watch and save of a running job. `()` does neither.

use std::fmt;

use super::state::FitState;
use crate::{backend::Error, task::FitId};

/// Is told how a job goes. Calls come from several threads at once.
pub trait Observer: Sync {
    /// A pass has ended, when `done` of the job's `total` starts, folds and values of K were finished.
    fn show_progress(&self, _done: usize, _total: usize, _activity: fmt::Arguments) {}

    /// Waits until the sources of `k` components are to be found, which keeps a thread busy until the turn is dropped.
    fn await_turn(&self, _k: usize) -> Option<threads::Turn<'_>> {
        None
    }

    /// The fit of `k` components to all loci begins.
    fn begin(&self, _k: usize, _fit: FitId) -> Box<dyn SnapshotWriter + '_> {
        Box::new(())
    }
}

/// Saves one fit between its passes, as often as it sees fit.
pub trait SnapshotWriter {
    /// If there is a snapshot, gives its trajectories to the backend and returns the rest.
    fn restore(&mut self) -> Result<Option<FitState>, Error> {
        Ok(None)
    }

    /// A pass has ended.
    fn after_pass(&mut self, _state: &FitState) -> Result<(), Error> {
        Ok(())
    }

    /// No passes follow.
    fn finish(self: Box<Self>, _state: &FitState) -> Result<(), Error> {
        Ok(())
    }
}

impl Observer for () {}

impl SnapshotWriter for () {}
