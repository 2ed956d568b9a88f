//! The workers of a local job, over the network. Each batch goes to whoever has the least to do.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use alloy::Model;
use link::Bytes;
use proto::{Batch, StartLocal, header::Kind};
use worker::local::{Answer, Task};

use super::{Cluster, Error, MAX_ATTEMPTS, roster::Member, turns::Turn};
use crate::{
    local::{self, Workers},
    memory::{self, Bytes as Size, LocalNeeds},
};

/// A model, and the workers that have been sent it.
pub struct Pool<'a> {
    cluster: &'a Cluster,
    model: Bytes,
    needs: LocalNeeds,
    width: usize,
}

impl<'a> Pool<'a> {
    /// Waits for the workers, and checks their memory and the coordinator's `limit`.
    pub fn new(cluster: &'a Cluster, model: &Model, needs: LocalNeeds, limit: u64) -> Result<Self, Error> {
        let room = needs.check_coordinator(limit)?;
        cluster.assemble()?;
        let members = cluster.roster.members();
        let threads = members.iter().map(|member| member.threads).max().unwrap_or(1);
        let n_tasks = members.iter().map(|member| capacity(&needs, member)).max().unwrap_or(0).max(1);
        let width = (n_tasks * cluster.options.n_workers.max(members.len())).min(room);
        tracing::info!(
            "memory needed: {} for the coordinator, and {} for each worker",
            Size(needs.coordinator(width)),
            Size(needs.worker(threads, n_tasks))
        );
        let pool = Self { cluster, model: link::encode(model), needs, width };
        if members.len() >= cluster.options.n_workers && !pool.any_fits(&members) {
            return Err(pool.none_fits(&members));
        }
        Ok(pool)
    }

    fn any_fits(&self, members: &[Arc<Member>]) -> bool {
        members.iter().any(|member| capacity(&self.needs, member) > 0)
    }

    fn none_fits(&self, members: &[Arc<Member>]) -> Error {
        let Some(largest) = members.iter().max_by_key(|member| member.memory_bytes) else {
            return self.cluster.no_workers();
        };
        let need = Size(self.needs.worker(largest.threads, 1));
        let (n_workers, limit) = (members.len(), Size(largest.memory_bytes));
        memory::Error::Workers { n_workers, need, limit, remedy: memory::Remedy::Larger(need) }.into()
    }

    /// Waits for a worker with room.
    fn reserve(&self) -> Result<Turn<'a>, Error> {
        let Cluster { roster, turns, options, .. } = self.cluster;
        let members = || roster.wait_until(options.wait, |members| self.any_fits(members));
        turns
            .take(members, |member| capacity(&self.needs, member))
            .ok_or_else(|| self.none_fits(&roster.members()))
    }

    /// `None` if the worker is lost first.
    fn attempt(&self, task: &Bytes) -> Result<Option<Answer>, Error> {
        let Turn { member, .. } = &self.reserve()?;
        let call =
            |kind, payload: &Bytes| self.cluster.runtime.block_on(member.caller.call(kind, payload.clone()));
        member.model_sent.call_once(|| drop(call(Kind::StartLocal(StartLocal {}), &self.model)));
        let answer = call(Kind::Batch(Batch {}), task).ok().and_then(|(_, payload)| link::decode(&payload));
        if answer.is_none() {
            member.caller.end(link::Error::Malformed);
        }
        Ok(answer)
    }
}

impl Workers for Pool<'_> {
    fn run(&self, task: Task) -> Result<Answer, local::Error> {
        let outside = |error: Error| local::Error::Outside(error.into());
        let payload = link::encode(&task);
        drop(task);
        self.cluster.counts.requests.fetch_add(1, Relaxed);
        for _ in 0..MAX_ATTEMPTS {
            if let Some(answer) = self.attempt(&payload).map_err(outside)? {
                return Ok(answer);
            }
            self.cluster.counts.retries.fetch_add(1, Relaxed);
        }
        Err(outside(Error::KeepsFailing))
    }

    fn width(&self) -> usize {
        self.width
    }

    fn count(&self) -> Option<usize> {
        Some(self.cluster.roster.members().len())
    }
}

fn capacity(needs: &LocalNeeds, member: &Member) -> usize {
    needs.worker_tasks(member.threads, member.memory_bytes)
}
