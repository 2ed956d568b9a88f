//! The workers of a global job, over the network.

use std::{
    collections::HashMap,
    io, mem,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use dystruct::{
    Backend, InFlight, RowOrder, Screened, WholeStart,
    task::{FitId, Reply, Task},
};
use link::Bytes;
use parking_lot::{Mutex, RwLock};
use proto::{Forget, Screen, header::Kind};
use worker::fan_out::{self, Gathered, Request};

use super::{
    Cluster, Error, MAX_ATTEMPTS,
    history::History,
    placement::{self, Placement},
    roster::{self, Member},
    starts,
    turns::Turn,
};
use crate::{
    checkpoint::Snapshot,
    global::{Genotypes, Workers},
    memory::{self, Bytes as Size, GlobalNeeds},
};

/// A tree of workers has this many branches at a node, unless the user chooses.
const FAN_OUT: usize = 4;
/// A tree pays from this many workers on,
const TREE_MIN_WORKERS: usize = 9;
/// once the copies of a task for all of them come to this many bytes.
const TREE_MIN_BYTES: usize = 8 << 20;

impl From<Error> for dystruct::Error {
    fn from(error: Error) -> Self {
        Self::Outside(error.into())
    }
}

/// Blocks of loci, shared among a cluster's workers.
pub struct Remote<'a> {
    cluster: &'a Cluster,
    encoded_row_order: Bytes,
    source: &'a dyn Genotypes,
    needs: GlobalNeeds,
    in_flight: InFlight,
    /// Requests share it, and a repair has it alone. Once a repair has failed, it holds the reason.
    placement: RwLock<Result<Placement, String>>,
    /// Where the histories are kept.
    folder: &'a Path,
    histories: Mutex<HashMap<FitId, Arc<Mutex<History>>>>,
}

impl<'a> Remote<'a> {
    /// Waits for the workers, checks their memory and the coordinator's `limit`, and has them load the blocks.
    pub fn load(
        cluster: &'a Cluster,
        row_order: &RowOrder,
        source: &'a dyn Genotypes,
        needs: GlobalNeeds,
        limit: u64,
        folder: &'a Path,
    ) -> Result<Self, dystruct::Error> {
        let n_workers = cluster.options.n_workers;
        let n_loads = placement::n_loaders(n_workers);
        let own_need = |in_flight| needs.coordinator(in_flight, n_loads);
        if own_need(InFlight::LEAST) > limit {
            return Err(Error::from(memory::Error::Coordinator {
                need: Size(own_need(InFlight::LEAST)),
                limit: Size(limit),
            })
            .into());
        }
        cluster.assemble()?;
        let members = cluster.roster.members();
        let room =
            |in_flight| members.iter().map(|member| max_blocks(&needs, in_flight, member)).sum::<usize>();
        if members.len() >= n_workers && room(InFlight::LEAST) < needs.n_blocks {
            return Err(too_little_memory(&needs, InFlight::LEAST, &members).into());
        }
        // More in flight is only taken from memory that would still be spare with a third of the workers lost.
        let is_affordable =
            |&more: &InFlight| own_need(more) <= limit && 2 * room(more) >= 3 * needs.n_blocks;
        let in_flight = needs.choices(n_workers).find(is_affordable).unwrap_or(InFlight::LEAST);
        let threads = members.iter().map(|member| member.threads).max().unwrap_or(1);
        tracing::info!(
            "memory needed: {} for the coordinator, and {} for each of {n_workers} workers",
            Size(own_need(in_flight)),
            Size(needs.worker(in_flight, threads, needs.n_blocks.div_ceil(n_workers)))
        );
        let relays = cluster.options.fan_out.is_some()
            || (n_workers >= TREE_MIN_WORKERS && n_workers * needs.task_bytes() >= TREE_MIN_BYTES);
        let placement = RwLock::new(Ok(Placement::new(needs.n_blocks, relays)));
        let encoded_row_order = link::encode(row_order);
        let remote = Self {
            cluster,
            encoded_row_order,
            source,
            needs,
            in_flight,
            placement,
            folder,
            histories: Mutex::default(),
        };
        cluster.offer_blocks(source);
        remote.repair(0, false)?;
        Ok(remote)
    }

    fn history(&self, fit: FitId) -> Result<Arc<Mutex<History>>, Error> {
        let mut histories = self.histories.lock();
        if let Some(history) = histories.get(&fit) {
            return Ok(Arc::clone(history));
        }
        let history = History::new(fit, self.folder).map_err(|cause| self.disk_error(cause))?;
        self.cluster.counts.note_fit(fit);
        Ok(Arc::clone(histories.entry(fit).or_insert(Arc::new(Mutex::new(history)))))
    }

    fn disk_error(&self, cause: io::Error) -> Error {
        Error::History { folder: self.folder.to_owned(), cause }
    }

    fn send(&self, placement: &Placement, request: Request, blocks: &[u32]) -> Gathered {
        let orders = placement.orders(blocks, self.cluster.options.fan_out.unwrap_or(FAN_OUT));
        let gathered = self.cluster.runtime.block_on(fan_out::gather(orders, request));
        placement.note_work(blocks);
        gathered
    }

    /// Sends a fit's request, once the trajectories that it needs are right.
    fn send_in_turn(
        &self,
        placement: &Placement,
        history: &Mutex<History>,
        request: Request,
        blocks: &[u32],
    ) -> Result<Gathered, Error> {
        let mut mending = history.lock();
        let stale = mending.stale(blocks, placement);
        if !stale.is_empty() {
            let send_again = |request, blocks: &[u32]| {
                self.cluster.counts.replays.fetch_add(1, Relaxed);
                self.send(placement, request, blocks).missed
            };
            let missed = mending.replay(&stale, send_again).map_err(|cause| self.disk_error(cause))?;
            mending.note(&stale, &missed, placement);
            if !missed.is_empty() {
                return Ok(Gathered { missed: blocks.to_vec(), ..Gathered::default() });
            }
        }
        drop(mending);
        let gathered = self.send(placement, request, blocks);
        history.lock().note(blocks, &gathered.missed, placement);
        Ok(gathered)
    }

    /// Shares the blocks among the workers that there are now, by their speeds, unless that has been done since `epoch`.
    fn repair(&self, epoch: u64, after_miss: bool) -> Result<(), dystruct::Error> {
        let mut state = self.placement.write();
        let Some(placement) = state.as_mut().ok().filter(|placement| placement.epoch == epoch) else {
            return Ok(());
        };
        if placement.settle(self.cluster) && after_miss && mem::take(&mut placement.relays) {
            tracing::warn!("workers cannot reach each other, so the coordinator sends every task itself");
        }
        self.share_out(placement).inspect_err(|error| *state = Err(error.to_string()))
    }

    fn have_room(&self, members: &[Arc<Member>]) -> bool {
        let room = members.iter().map(|member| max_blocks(&self.needs, self.in_flight, member));
        room.sum::<usize>() >= self.needs.n_blocks
    }

    fn at_work(&self) -> Vec<Arc<Member>> {
        roster::at_work(self.cluster.roster.members(), |members| self.have_room(members))
    }

    /// The workers that take whole starts on so many blocks: none, unless that is faster. With several K in flight it is
    /// not, since one K's rounds fill another's pauses and would wait for a worker that is busy with a start.
    fn takers(&self, n_blocks: usize, n_at_once: usize) -> Vec<Arc<Member>> {
        let state = self.placement.read();
        let Some(placement) = state.as_ref().ok().filter(|_| self.in_flight.ks == 1) else {
            return Vec::new();
        };
        let (mut takers, mut n_threads) = (Vec::new(), 0.0);
        for (member, speed, n_held) in placement.holdings() {
            n_threads += speed * member.threads as f64;
            let need =
                self.needs.worker(self.in_flight, member.threads, n_held) + self.needs.whole_start(n_blocks);
            takers.extend(
                (speed >= starts::LEAST_SPEED && need <= member.memory_bytes).then(|| Arc::clone(member)),
            );
        }
        let threads = Vec::from_iter(takers.iter().map(|member| member.threads));
        if starts::are_sooner_whole(n_at_once, n_blocks, &threads, n_threads) { takers } else { Vec::new() }
    }

    fn share_out(&self, placement: &mut Placement) -> Result<(), dystruct::Error> {
        let max_blocks = |member: &Member| max_blocks(&self.needs, self.in_flight, member);
        let mut is_uneven = placement.is_for(&self.at_work()) && placement.review_speeds(max_blocks);
        for _ in 0..MAX_ATTEMPTS {
            let mut members = self.at_work();
            if !mem::take(&mut is_uneven) && placement.is_for(&members) {
                return Ok(());
            }
            if !self.have_room(&members) {
                tracing::warn!("waiting for workers: {} cannot hold the data", members.len());
                self.cluster.roster.wait_until(self.cluster.options.wait, |members| self.have_room(members));
                members = self.at_work();
            }
            if members.is_empty() {
                return Err(self.cluster.no_workers().into());
            } else if !self.have_room(&members) {
                return Err(too_little_memory(&self.needs, self.in_flight, &members).into());
            }
            placement.enrol(self.cluster, &members, &self.encoded_row_order);
            placement.share_out(self.cluster, self.source, max_blocks)?;
        }
        Err(Error::KeepsFailing.into())
    }
}

impl Backend for Remote<'_> {
    fn run(&self, task: Arc<Task>, blocks: &[u32]) -> Result<Reply, dystruct::Error> {
        let counts = &self.cluster.counts;
        counts.requests.fetch_add(1, Relaxed);
        let history = task.fit().map(|fit| self.history(fit)).transpose()?;
        let request = Request::new(task);
        let (mut reply, mut remaining) = (Reply::default(), blocks.to_vec());
        for _ in 0..MAX_ATTEMPTS {
            let state = self.placement.read();
            let placement = state.as_ref().map_err(|reason| Error::Earlier(reason.clone()))?;
            let is_current = placement.is_for(&self.at_work()) && !placement.is_review_due();
            let epoch = placement.epoch;
            if is_current {
                let gathered = match &history {
                    Some(history) => self.send_in_turn(placement, history, request.clone(), &remaining)?,
                    None => self.send(placement, request.clone(), &remaining),
                };
                reply.merge(gathered.reply);
                remaining = gathered.missed;
                if remaining.is_empty() {
                    if let Some(history) = history.filter(|_| request.task.is_replayed()) {
                        history.lock().push(&request, blocks).map_err(|cause| self.disk_error(cause))?;
                    }
                    return Ok(reply);
                }
                counts.retries.fetch_add(1, Relaxed);
            }
            drop(state);
            self.repair(epoch, is_current)?;
        }
        Err(Error::KeepsFailing.into())
    }

    fn run_whole(&self, start: &WholeStart, n_at_once: usize) -> Result<Option<Screened>, dystruct::Error> {
        let takers = self.takers(start.blocks().len(), n_at_once);
        let open = || Vec::from_iter(takers.iter().filter(|member| member.caller.is_open()).cloned());
        let Some(Turn { member, .. }) = &self.cluster.turns.take(open, |_| 1) else { return Ok(None) };
        if let Ok(placement) = &*self.placement.read() {
            placement.lend(self.cluster, self.source, member, start.blocks())?;
        }
        let call = member.caller.call(Kind::Screen(Screen {}), link::encode(start));
        let Ok((_, payload)) = self.cluster.runtime.block_on(call) else { return Ok(None) };
        let screened = link::decode::<Option<Screened>>(&payload)
            .filter(|last| last.iter().all(|last| start.accepts(last)));
        let Some(screened) = screened else {
            member.caller.end(link::Error::Malformed);
            return Ok(None);
        };
        if let Ok(placement) = &mut *self.placement.write() {
            placement.take_back(self.cluster, member, start.blocks());
        }
        self.cluster.counts.whole_starts.fetch_add(screened.is_some().into(), Relaxed);
        Ok(screened)
    }

    fn forget(&self, fit: FitId) {
        self.histories.lock().remove(&fit);
        self.cluster.counts.forget_fit(fit);
        if let Ok(placement) = &*self.placement.read() {
            placement.callers().for_each(|caller| caller.tell(Kind::Forget(Forget { fit: fit.0 })));
        }
    }

    fn in_flight(&self) -> InFlight {
        self.in_flight
    }
}

impl Workers for Remote<'_> {
    fn note_saved(&self, fit: FitId, snapshot: Arc<Snapshot>) {
        let history = self.histories.lock().get(&fit).cloned();
        history.expect("it was saved or restored through here").lock().rebase(snapshot);
    }

    fn count(&self) -> Option<usize> {
        Some(self.cluster.roster.members().len())
    }
}

fn max_blocks(needs: &GlobalNeeds, in_flight: InFlight, member: &Member) -> usize {
    needs.max_blocks(in_flight, member.threads, member.memory_bytes)
}

fn too_little_memory(needs: &GlobalNeeds, in_flight: InFlight, members: &[Arc<Member>]) -> Error {
    let largest = members.iter().max_by_key(|member| member.memory_bytes).expect("there is a worker");
    Error::Memory(memory::Error::Workers {
        n_workers: members.len(),
        need: Size(needs.worker(in_flight, largest.threads, needs.n_blocks.div_ceil(members.len()))),
        limit: Size(members.iter().map(|member| member.memory_bytes).min().unwrap_or(0)),
        remedy: needs.remedy(in_flight, largest.threads, largest.memory_bytes),
    })
}
