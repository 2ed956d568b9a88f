//! Sends out the work that the coordinator could also do itself.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use proto::header::Kind;
use worker::chores::{Chore, Outcome};

use super::{Cluster, roster::Member};
use crate::memory::ChoreNeeds;

/// After so many workers were lost over one chore, it may be the cause, and is not sent again.
const MAX_CHORE_ATTEMPTS: usize = 3;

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
        self.hand_out(
            || self.roster.members(),
            needs,
            |member| {
                let answer =
                    self.runtime.block_on(member.caller.call(Kind::Chore(proto::Chore {}), payload.clone()));
                let outcome = answer.ok().and_then(|(_, payload)| link::decode(&payload));
                let outcome = outcome.filter(|outcome| chore.accepts(outcome));
                match outcome {
                    Some(_) => _ = self.counts.chores.fetch_add(1, Relaxed),
                    None => member.caller.end(link::Error::Malformed),
                }
                outcome
            },
        )
    }

    /// Makes an `attempt` on whichever of the `members` has the least to do, and on others if that fails.
    pub(super) fn hand_out<R>(
        &self,
        members: impl Fn() -> Vec<Arc<Member>>,
        needs: ChoreNeeds,
        attempt: impl Fn(&Member) -> Option<R>,
    ) -> Option<R> {
        for _ in 0..MAX_CHORE_ATTEMPTS {
            let turn = self.turns.take(&members, |member| capacity(needs, member))?;
            if let Some(result) = attempt(&turn.member) {
                return Some(result);
            }
            self.counts.retries.fetch_add(1, Relaxed);
        }
        None
    }
}

pub(super) fn capacity(needs: ChoreNeeds, member: &Member) -> usize {
    needs.worker_tasks(member.threads, member.memory_bytes)
}
