//! Sends out the work that the coordinator could also do itself.

use std::sync::atomic::Ordering::Relaxed;

use proto::header::Kind;
use worker::chores::{Chore, Outcome};

use super::{Cluster, roster::Member};
use crate::memory::ChoreNeeds;

/// After so many workers were lost over one chore, it may be the cause, and is not sent again.
pub(super) const MAX_CHORE_ATTEMPTS: usize = 3;

impl Cluster {
    /// Waits for the workers, and returns how many such chores keep them busy.
    pub(crate) fn chores_at_once(&self, needs: ChoreNeeds) -> usize {
        // If none came, the job says so when it has batches for them.
        _ = self.assemble();
        self.roster.members().iter().map(|member| capacity(needs, member)).sum()
    }

    /// `None` if no worker did it.
    pub(crate) fn delegate(&self, chore: &Chore, needs: ChoreNeeds) -> Option<Outcome> {
        let payload = link::encode(chore);
        for _ in 0..MAX_CHORE_ATTEMPTS {
            let turn = self.turns.take(|| self.roster.members(), |member| capacity(needs, member))?;
            let call = turn.member.caller.call(Kind::Chore(proto::Chore {}), payload.clone());
            let outcome = self.runtime.block_on(call).ok().and_then(|(_, payload)| link::decode(&payload));
            if let Some(outcome) = outcome.filter(|outcome| chore.accepts(outcome)) {
                self.counts.chores.fetch_add(1, Relaxed);
                return Some(outcome);
            }
            turn.member.caller.end(link::Error::Malformed);
            self.counts.retries.fetch_add(1, Relaxed);
        }
        None
    }
}

pub(super) fn capacity(needs: ChoreNeeds, member: &Member) -> usize {
    needs.worker_tasks(member.threads, member.memory_bytes)
}
