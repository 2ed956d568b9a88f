//! Tasks that any worker can do go to whoever has the least to do.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};

use super::roster::{self, Member};

/// How soon a task that waits for a free worker sees one that has just joined.
const RECHECK: Duration = Duration::from_millis(100);

/// The tasks that each member has.
#[derive(Default)]
pub(super) struct Turns {
    n_tasks: Mutex<HashMap<usize, usize>>,
    freed: Condvar,
}

/// Counts as one task of a worker until it is dropped.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    pub member: Arc<Member>,
}

impl Turns {
    /// Waits for one of the `members` to have fewer tasks than its `capacity`. `None` if none has any.
    pub fn take(
        &self,
        members: impl Fn() -> Vec<Arc<Member>>,
        capacity: impl Fn(&Member) -> usize,
    ) -> Option<Turn<'_>> {
        loop {
            let able = Vec::from_iter(members().into_iter().filter(|member| capacity(member) > 0));
            if able.is_empty() {
                return None;
            }
            let able = roster::at_work(able, |members| !members.is_empty());
            let mut all = self.n_tasks.lock();
            let n_tasks = |member: &Member| all.get(&member.id).copied().unwrap_or(0);
            let with_room = able.into_iter().filter(|member| n_tasks(member) < capacity(member));
            if let Some(member) =
                with_room.min_by(|a, b| (n_tasks(a) * b.threads).cmp(&(n_tasks(b) * a.threads)))
            {
                *all.entry(member.id).or_default() += 1;
                return Some(Turn { turns: self, member });
            }
            self.freed.wait_for(&mut all, RECHECK);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.n_tasks.lock().entry(self.member.id).and_modify(|n_tasks| *n_tasks -= 1);
        self.turns.freed.notify_one();
    }
}
