//! Which of the work that waits goes next.
//!
//! Fits of several K that shared a worker evenly would end together, and it would then idle while the coordinator
//! wrote their results and prepared the next. So the smallest K goes first, and whatever the coordinator is waiting on
//! between passes goes before any.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A semaphore whose lowest rank goes first, and then whoever came first.
pub(crate) struct Precedence(Mutex<State>);

struct State {
    n_free: usize,
    n_come: u64,
    waiting: BTreeMap<(usize, u64), oneshot::Sender<Place>>,
}

/// Goes to the next in line when it is dropped.
pub(crate) struct Place(Option<Arc<Precedence>>);

impl Precedence {
    pub fn new(n_places: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { n_free: n_places, n_come: 0, waiting: BTreeMap::new() })))
    }

    /// Joins the line now, and gives a place when its turn comes.
    pub fn join(self: &Arc<Self>, rank: usize) -> oneshot::Receiver<Place> {
        let ((sender, place), mut state) = (oneshot::channel(), self.0.lock());
        if state.n_free > 0 {
            state.n_free -= 1;
            _ = sender.send(Place(Some(Arc::clone(self))));
        } else {
            let key = (rank, state.n_come);
            state.waiting.insert(key, sender);
            state.n_come += 1;
        }
        place
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Some(line) = self.0.take() else { return };
        let mut state = line.0.lock();
        while let Some((_, next)) = state.waiting.pop_first() {
            match next.send(Place(Some(Arc::clone(&line)))) {
                Ok(()) => return,
                // Its order went with its link.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
        state.n_free += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_rank_goes_first_and_those_who_left_are_passed_over() {
        let line = Precedence::new(1);
        let mut waiting = Vec::from([9, 7, 3, 7, 0].map(|rank| line.join(rank)));
        drop(waiting.pop());
        for next in [0, 2, 1, 3] {
            let mut come = Vec::from_iter(waiting.iter_mut().map(|place| place.try_recv().ok()));
            assert!(come.remove(next).is_some() && come.iter().all(Option::is_none));
        }
        assert!(line.join(5).try_recv().is_ok());
    }
}
