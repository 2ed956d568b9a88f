//! Which worker holds each block, and how that is mended when workers come, go or fall behind.

use std::{
    collections::BTreeMap,
    future, mem,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use dystruct::Error;
use link::{Answer, Bytes, Caller};
use parking_lot::Mutex;
use proto::{Adopt, Listen, Load, Release, Run, Settle, StartGlobal, header::Kind};
use tokio::{sync::Semaphore, task::JoinSet};

use super::{
    Cluster,
    roster::Member,
    shares::{self, Offer},
    speeds::{self, Span, Timing},
};
use crate::global::Genotypes;

/// So many blocks at once keep a worker packing.
const LOADS_PER_TAKER: usize = 2;

/// The blocks, or their trajectories, on their way at once. Twelve fill the coordinator's link.
pub(super) fn n_loaders(n_takers: usize) -> usize {
    (LOADS_PER_TAKER * n_takers).min(12)
}

/// A block that has changed hands.
struct Moved {
    block: u32,
    taker: usize,
    has_trajectories: bool,
}

struct Holder {
    member: Arc<Member>,
    /// Where it listens for other workers, if it does.
    address: String,
    /// That of one of its threads, against the other workers'.
    speed: f64,
    /// When the span began: see [`Timing`].
    busy_before: f64,
    /// For each thread.
    blocks_in_span: AtomicU64,
}

impl Holder {
    fn timing(&self) -> Timing {
        let busy_seconds = self.member.busy_seconds() - self.busy_before;
        Timing { work: self.blocks_in_span.load(Relaxed) as f64, busy_seconds, speed: self.speed }
    }

    /// Of the equal parts of the file that it counted, before it had any block.
    fn timing_of_counts(&self) -> Timing {
        Timing { work: self.member.sight.n_passes() as f64 / self.member.threads as f64, ..self.timing() }
    }

    fn offer(&self, speed: f64, max_blocks: impl Fn(&Member) -> usize) -> Offer {
        let member = &self.member;
        Offer { id: member.id, speed: speed * member.threads as f64, max_blocks: max_blocks(member) }
    }
}

/// It changes only while no request is under way.
pub(super) struct Placement {
    /// Counts the repairs.
    pub epoch: u64,
    /// Whether tasks may be passed from worker to worker.
    pub relays: bool,
    holders: BTreeMap<usize, Holder>,
    owners: Vec<Option<usize>>,
    /// For each block, the epoch in which it last came to a worker without its trajectories.
    emptied_in: Vec<u64>,
    span: Span,
}

impl Placement {
    pub fn new(n_blocks: usize, relays: bool) -> Self {
        Self {
            epoch: 0,
            relays,
            holders: BTreeMap::new(),
            owners: vec![None; n_blocks],
            emptied_in: vec![0; n_blocks],
            span: Span::FIRST,
        }
    }

    pub fn emptied_in(&self, block: u32) -> u64 {
        self.emptied_in[block as usize]
    }

    /// Whether the blocks are all held, and shared among just these members.
    pub fn is_for(&self, members: &[Arc<Member>]) -> bool {
        self.holders.keys().eq(members.iter().map(|member| &member.id)) && !self.owners.contains(&None)
    }

    pub fn callers(&self) -> impl Iterator<Item = &Caller> {
        self.holders.values().map(|holder| &*holder.member.caller)
    }

    fn by_owner(&self, blocks: &[u32]) -> BTreeMap<usize, Vec<u32>> {
        let mut shares: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for &block in blocks {
            shares.entry(self.owners[block as usize].expect("all are held")).or_default().push(block);
        }
        shares
    }

    /// Counts a finished task towards the speeds of its workers.
    pub fn note_work(&self, blocks: &[u32]) {
        for (id, blocks) in self.by_owner(blocks) {
            let Holder { member, blocks_in_span, .. } = &self.holders[&id];
            blocks_in_span.fetch_add(blocks.len().div_ceil(member.threads) as u64, Relaxed);
        }
    }

    /// Whether the speeds have been measured for long enough.
    pub fn is_review_due(&self) -> bool {
        self.holders.len() > 1
            && self.holders.values().any(|holder| holder.timing().busy_seconds >= self.span.0)
    }

    /// Takes the measured speeds, and returns `true`, if moving blocks by them would pay.
    pub fn review_speeds(&mut self, max_blocks: impl Fn(&Member) -> usize) -> bool {
        if !self.is_review_due() {
            return false;
        }
        let pays = self.weigh_speeds(Holder::timing, self.span, &self.owners.clone(), max_blocks);
        self.span = self.span.next();
        self.begin_span();
        pays
    }

    /// Takes the measured speeds if they would give other `owners`, and much faster passes.
    fn weigh_speeds(
        &mut self,
        timing: fn(&Holder) -> Timing,
        span: Span,
        owners: &[Option<usize>],
        max_blocks: impl Fn(&Member) -> usize,
    ) -> bool {
        let speeds = speeds::relative(&self.holders.values().map(timing).collect::<Vec<_>>());
        let offers =
            self.holders.values().zip(&speeds).map(|(holder, &speed)| holder.offer(speed, &max_blocks));
        let speedup = shares::speedup(owners, &offers.collect::<Vec<_>>());
        let pays = speedup >= span.least_speedup();
        if pays {
            tracing::info!("moving blocks to the faster workers, for passes {speedup:.1} times as fast");
            self.holders.values_mut().zip(speeds).for_each(|(holder, speed)| holder.speed = speed);
        }
        pays
    }

    fn begin_span(&mut self) {
        for holder in self.holders.values_mut() {
            (holder.busy_before, holder.blocks_in_span) = (holder.member.busy_seconds(), AtomicU64::new(0));
        }
    }

    /// The orders that cover `blocks`, for at most `fan_out` workers if there are relays.
    pub fn orders(&self, blocks: &[u32], fan_out: usize) -> Vec<(future::Ready<Option<Arc<Caller>>>, Run)> {
        let orders = self.by_owner(blocks).into_iter().map(|(id, blocks)| {
            let Holder { member, address, .. } = &self.holders[&id];
            let order = Run { blocks, branches: Vec::new(), address: address.clone(), epoch: self.epoch };
            (future::ready(Some(Arc::clone(&member.caller))), order)
        });
        shares::trees(orders.collect(), if self.relays { fan_out } else { usize::MAX })
    }

    /// Waits out the tasks that lost workers had passed on. Returns whether every holder is still there.
    pub fn settle(&mut self, cluster: &Cluster) -> bool {
        self.epoch += 1;
        let mut answers = JoinSet::new();
        for holder in self.holders.values() {
            let (caller, settle) =
                (Arc::clone(&holder.member.caller), Kind::Settle(Settle { epoch: self.epoch }));
            answers.spawn_on(
                async move { caller.call(settle, Bytes::new()).await.is_ok() },
                cluster.runtime.handle(),
            );
        }
        cluster.runtime.block_on(answers.join_all()).into_iter().all(|answered| answered)
    }

    /// Makes these members the holders. Those that are lost meanwhile show in [`Self::is_for`].
    pub fn enrol(&mut self, cluster: &Cluster, members: &[Arc<Member>], layout: &Bytes) {
        let mut earlier = mem::take(&mut self.holders);
        for member in members {
            let holder = earlier.remove(&member.id).unwrap_or_else(|| {
                call(cluster, member, Kind::StartGlobal(StartGlobal {}), layout.clone());
                call(cluster, member, Kind::Settle(Settle { epoch: self.epoch }), Bytes::new());
                let listen = Kind::Listen(Listen { ip: member.ip.to_string() });
                let port = self.relays.then(|| call(cluster, member, listen, Bytes::new())).flatten();
                let address = port.map(|(done, _)| SocketAddr::new(member.ip, done.port as u16).to_string());
                Holder {
                    member: Arc::clone(member),
                    address: address.unwrap_or_default(),
                    speed: 1.0,
                    busy_before: 0.0,
                    blocks_in_span: AtomicU64::new(0),
                }
            });
            self.holders.insert(member.id, holder);
        }
        self.owners.iter_mut().for_each(|owner| *owner = owner.filter(|id| self.holders.contains_key(id)));
    }

    /// Loads blocks until each holder has its share.
    pub fn share_out(
        &mut self,
        cluster: &Cluster,
        source: &dyn Genotypes,
        max_blocks: impl Fn(&Member) -> usize,
    ) -> Result<(), Error> {
        let plan = |placement: &Self| {
            let offer = |holder: &Holder| holder.offer(holder.speed, &max_blocks);
            shares::moves(&placement.owners, &placement.holders.values().map(offer).collect::<Vec<_>>())
        };
        // Counting the genotypes has shown a very slow worker, before it holds up a pass.
        if self.owners.iter().all(Option::is_none) {
            let span =
                Span(self.holders.values().map(|holder| holder.timing().busy_seconds).fold(0.0, f64::max));
            let mut planned = self.owners.clone();
            plan(self).into_iter().for_each(|(block, taker)| planned[block as usize] = Some(taker));
            self.weigh_speeds(Holder::timing_of_counts, span, &planned, &max_blocks);
        }
        let moves = plan(self);
        // Takers take turns, so that all of them pack blocks at once.
        let runs = moves.chunk_by(|a, b| a.1 == b.1);
        let mut in_turns: Vec<_> = runs.clone().flat_map(|run| run.iter().enumerate()).collect();
        in_turns.sort_by_key(|&(turn, _)| turn);
        let (total, moved) = (moves.len(), Mutex::new(Vec::new()));
        let n_takers = runs.count();
        let lanes = Semaphore::new(n_loaders(n_takers));
        threads::for_each(
            in_turns.into_iter().enumerate(),
            LOADS_PER_TAKER * n_takers,
            |(done, (_, &(block, taker)))| {
                tracing::info!(target: "progress", done, total, workers = self.holders.len(), "loading blocks of loci");
                self.transfer(cluster, source, &lanes, block, &self.holders[&taker].member)
                    .map(|block| moved.lock().extend(block))
            },
        )?;
        for Moved { block, taker, has_trajectories } in moved.into_inner() {
            self.owners[block as usize] = Some(taker);
            if !has_trajectories {
                self.emptied_in[block as usize] = self.epoch;
            }
        }
        // Packing blocks is no measure of speed.
        self.begin_span();
        Ok(())
    }

    /// Each holder, the speed of its threads, and the blocks that it has.
    pub fn holdings(&self) -> impl Iterator<Item = (&Arc<Member>, f64, usize)> {
        let n_held = |id| self.owners.iter().filter(|&&owner| owner == Some(id)).count();
        self.holders.iter().map(move |(&id, holder)| (&holder.member, holder.speed, n_held(id)))
    }

    /// Those of the `blocks` that are not a member's own.
    fn foreign(&self, member: &Member, blocks: &[u32]) -> Vec<u32> {
        blocks.iter().copied().filter(|&block| self.owners[block as usize] != Some(member.id)).collect()
    }

    /// Gives a member copies of the `blocks` that others own.
    pub fn lend(
        &self,
        cluster: &Cluster,
        source: &dyn Genotypes,
        member: &Member,
        blocks: &[u32],
    ) -> Result<(), Error> {
        threads::for_each(self.foreign(member, blocks), LOADS_PER_TAKER, |block| {
            if cluster.load_in_place(member, source, block) {
                Ok(())
            } else {
                send(cluster, source, member, block).map(drop)
            }
        })
    }

    /// Has it drop those copies. The time that it spent on them says nothing of its speed.
    pub fn take_back(&mut self, cluster: &Cluster, member: &Member, blocks: &[u32]) {
        for block in self.foreign(member, blocks) {
            call(cluster, member, Kind::Release(Release { block }), Bytes::new());
        }
        self.begin_span();
    }

    /// `None` if the taker is lost first. A live owner's trajectories go with the block. Whatever passes through
    /// the coordinator takes one of the `lanes`.
    fn transfer(
        &self,
        cluster: &Cluster,
        source: &dyn Genotypes,
        lanes: &Semaphore,
        block: u32,
        member: &Member,
    ) -> Result<Option<Moved>, Error> {
        let is_loaded = cluster.load_in_place(member, source, block);
        let _lane = cluster.runtime.block_on(lanes.acquire());
        if !member.caller.is_open() || !is_loaded && !send(cluster, source, member, block)? {
            return Ok(None);
        }
        let release =
            |id| call(cluster, &self.holders[&id].member, Kind::Release(Release { block }), Bytes::new());
        let adopt = |(_, state): Answer| call(cluster, member, Kind::Adopt(Adopt { block }), state.into());
        let has_trajectories = self.owners[block as usize].and_then(release).and_then(adopt).is_some();
        Ok(Some(Moved { block, taker: member.id, has_trajectories }))
    }
}

/// Reads a block for a member, and returns whether it took it.
fn send(cluster: &Cluster, source: &dyn Genotypes, member: &Member, block: u32) -> Result<bool, Error> {
    let is_taken = call(cluster, member, Kind::Load(Load {}), link::encode(&source.read(block)?)).is_some();
    cluster.counts.blocks_loaded.fetch_add(is_taken.into(), Relaxed);
    Ok(is_taken)
}

fn call(cluster: &Cluster, member: &Member, kind: Kind, payload: Bytes) -> Option<Answer> {
    cluster.runtime.block_on(member.caller.call(kind, payload)).ok()
}
