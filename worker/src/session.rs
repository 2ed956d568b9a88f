//! What a worker holds during one link to the coordinator, and how it carries out each order.

use std::{
    collections::HashMap,
    mem,
    net::IpAddr,
    panic::{self, AssertUnwindSafe},
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use alloy::Model;
use dystruct::{
    Backend, RawBlock, RowOrder, Shard,
    task::{FitId, Reply, Task},
};
use link::{BusyClock, Bytes, Caller, Link, Message, access::Access};
use parking_lot::Mutex;
use proto::{Done, Run, header::Kind};
use rayon::ThreadPool;
use serde::de::DeserializeOwned;
use tokio::{
    net::TcpListener,
    sync::{OnceCell, Semaphore, oneshot},
    task::JoinSet,
};

use crate::{
    Options,
    chores::Chore,
    fan_out::{self, Request},
    files::{self, Files},
    local,
    precedence::Precedence,
    starts,
};

/// The second task takes the threads that the end of the first leaves idle. More would only hold memory.
pub const TASKS_AT_ONCE: u32 = 2;

/// The blocks of a slice, for each thread. Making and merging its sums then costs about 1% of it.
const SLICE_BLOCKS: usize = 16;
/// The same for a step without such sums, which sweeps each block several times.
const LIGHT_SLICE_BLOCKS: usize = 4;

/// Why an order was not carried out.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the order is malformed, or came out of turn")]
    Malformed,
    #[error("the order is from an earlier epoch")]
    Stale,
    #[error("a bug stopped the task; see the worker's log")]
    Panicked,
    #[error(transparent)]
    Global(#[from] dystruct::Error),
}

type Outcome = Result<(Done, Bytes), Failure>;
type Peer = Arc<OnceCell<Option<Arc<Caller>>>>;

pub(crate) struct Session {
    access: Access,
    silence: Duration,
    pub busy: Arc<BusyClock>,
    pool: Arc<ThreadPool>,
    /// Turns for the work of a global job.
    running: Arc<Semaphore>,
    /// The line for them, among the slices of tasks.
    precedence: Arc<Precedence>,
    /// Turns for whole starts, and for the work of a local job.
    threads: Arc<Semaphore>,
    model: OnceLock<Model>,
    epoch: AtomicU64,
    is_closed: AtomicBool,
    global: OnceLock<Shard>,
    files: Files,
    /// The workers that orders are passed on to, by address. Each is dialled once in an epoch.
    peers: Mutex<HashMap<String, Peer>>,
    /// The server for other workers, and their links.
    listening: Mutex<JoinSet<()>>,
}

impl Session {
    pub fn new(access: Access, options: &Options, busy: Arc<BusyClock>, pool: Arc<ThreadPool>) -> Arc<Self> {
        Arc::new(Self {
            access,
            silence: options.silence,
            busy,
            running: Arc::new(Semaphore::new(TASKS_AT_ONCE as usize)),
            precedence: Precedence::new(TASKS_AT_ONCE as usize),
            threads: Arc::new(Semaphore::new(pool.current_num_threads())),
            pool,
            model: OnceLock::new(),
            epoch: AtomicU64::new(0),
            is_closed: AtomicBool::new(false),
            global: OnceLock::new(),
            files: Files::new(options.opens_files),
            peers: Mutex::default(),
            listening: Mutex::default(),
        })
    }

    /// Answers a link's orders until the job ends, and returns whether it succeeded.
    pub async fn serve(self: Arc<Self>, mut link: Link) -> Result<bool, link::Error> {
        let mut orders = JoinSet::new();
        loop {
            let Message { id, kind, payload } = link.receive().await?;
            while orders.try_join_next().is_some() {}
            match kind {
                Kind::Finish(finish) => return Ok(finish.succeeded),
                Kind::Forget(forget) => _ = self.global().map(|worker| worker.forget(FitId(forget.fit))),
                kind => {
                    let (outcome, outbox) = (Arc::clone(&self).carry_out(kind, payload), link.outbox.clone());
                    orders.spawn(async move {
                        match outcome.await {
                            Ok((done, payload)) => outbox.send(id, Kind::Done(done), payload),
                            Err(failure) => outbox.send(id, Kind::Failure(failure.to_string()), Bytes::new()),
                        }
                    });
                }
            }
        }
    }

    /// Ends all links with other workers, which would otherwise keep the session alive.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.listening.lock().abort_all();
        self.hang_up();
    }

    // Boxed, since serving a link can lead to serving others.
    fn carry_out(
        self: Arc<Self>,
        kind: Kind,
        payload: Vec<u8>,
    ) -> Pin<Box<dyn Future<Output = Outcome> + Send>> {
        Box::pin(async move {
            let mut done = Done::default();
            match kind {
                Kind::Run(run) => return self.run(run, payload.into()).await,
                Kind::StartGlobal(_) => {
                    let row_order =
                        link::decode(&payload).filter(RowOrder::is_consistent).ok_or(Failure::Malformed)?;
                    self.global.set(Shard::new(row_order)).map_err(|_| Failure::Malformed)?;
                }
                Kind::Load(_) => {
                    let raw: RawBlock = decode(payload)?;
                    self.compute(&self.running, move |session| Ok(session.global()?.load(&raw)?)).await?;
                }
                Kind::Read(_) => {
                    let order = decode(payload)?;
                    // A piece takes one thread, and any other order all of them.
                    let turns =
                        if matches!(order, files::Order::Piece(_)) { &self.threads } else { &self.running };
                    let answer = self.compute(turns, move |session| {
                        let found = session.files.run(order, session.global.get());
                        Ok(link::encode(&found.ok_or(Failure::Malformed)?))
                    });
                    return Ok((done, answer.await?));
                }
                Kind::Screen(_) => {
                    let screen = move |session: &Self| {
                        Ok(link::encode(&starts::run(
                            decode(payload)?,
                            session.global()?,
                            &session.is_closed,
                        )))
                    };
                    return Ok((done, self.compute(&self.threads, screen).await?));
                }
                Kind::Release(release) => {
                    return Ok((done, link::encode(&self.global()?.release(release.block))));
                }
                Kind::Adopt(adopt) => {
                    self.global()?.adopt(adopt.block, decode(payload)?)?;
                }
                Kind::Settle(settle) => {
                    self.epoch.store(settle.epoch, Ordering::SeqCst);
                    self.hang_up();
                    drop(self.running.acquire_many(TASKS_AT_ONCE).await);
                }
                Kind::Listen(listen) => {
                    let ip = listen.ip.parse().map_err(|_| Failure::Malformed)?;
                    done.port = self.listen(ip).await.unwrap_or(0).into();
                }
                Kind::StartLocal(_) => {
                    let model = self.compute(&self.threads, move |_| decode(payload));
                    self.model.set(model.await?).map_err(|_| Failure::Malformed)?;
                }
                Kind::Batch(_) => {
                    let answer = self.compute(&self.threads, move |session| session.run_batch(payload));
                    return Ok((done, answer.await?));
                }
                Kind::Chore(_) => {
                    let run = move |_: &Self| Ok(link::encode(&decode::<Chore>(payload)?.run()));
                    return Ok((done, self.compute(&self.threads, run).await?));
                }
                _ => return Err(Failure::Malformed),
            }
            Ok((done, Bytes::new()))
        })
    }

    fn global(&self) -> Result<&Shard, Failure> {
        self.global.get().ok_or(Failure::Malformed)
    }

    /// Runs `work` on the pool, so that heartbeats go on meanwhile.
    async fn compute<R: Send + 'static>(
        self: &Arc<Self>,
        turns: &Arc<Semaphore>,
        work: impl FnOnce(&Self) -> Result<R, Failure> + Send + 'static,
    ) -> Result<R, Failure> {
        let turn = Arc::clone(turns).acquire_owned().await.expect("it is never closed");
        let (session, (sender, result)) = (Arc::clone(self), oneshot::channel());
        self.pool.spawn(move || {
            let busy = session.busy.start();
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&session)));
            drop((busy, turn));
            let _ = sender.send(outcome.unwrap_or(Err(Failure::Panicked)));
        });
        result.await.unwrap_or(Err(Failure::Panicked))
    }

    async fn run(self: &Arc<Self>, order: Run, payload: Bytes) -> Outcome {
        let Run { blocks, branches, epoch, .. } = order;
        let request = Request::decode(payload).ok_or(Failure::Malformed)?;
        let own = self.run_own(Arc::clone(&request.task), &blocks, epoch);
        let orders: Vec<_> = branches
            .into_iter()
            .map(|branch| (Arc::clone(self).reach(branch.address.clone()), branch))
            .collect();
        let (own, mut all) = tokio::join!(own, fan_out::gather(orders, request));
        all.reply.merge(own?);
        Ok((Done { missed: all.missed, ..Done::default() }, link::encode(&all.reply)))
    }

    /// Runs a task a slice of blocks at a time, so that more urgent ones can come between.
    async fn run_own(
        self: &Arc<Self>,
        task: Arc<Task>,
        blocks: &[u32],
        epoch: u64,
    ) -> Result<Reply, Failure> {
        let length = if task.is_light_step() { LIGHT_SLICE_BLOCKS } else { SLICE_BLOCKS }
            * self.pool.current_num_threads();
        let n_slices = blocks.len().div_ceil(length).max(1);
        let rank = task.stepped_k().filter(|_| n_slices > 1).unwrap_or(0);
        let (mut slices, reply) = (JoinSet::new(), Arc::new(Mutex::new(Reply::default())));
        for nth in 0..n_slices {
            let blocks = blocks[nth * blocks.len() / n_slices..(nth + 1) * blocks.len() / n_slices].to_vec();
            let (session, task, reply) = (Arc::clone(self), Arc::clone(&task), Arc::clone(&reply));
            let place = self.precedence.join(rank);
            let run = move |session: &Self| {
                if session.epoch.load(Ordering::SeqCst) != epoch {
                    return Err(Failure::Stale);
                }
                let sums = session.global()?.run(task, &blocks)?;
                reply.lock().merge(sums);
                Ok(())
            };
            slices.spawn(async move {
                let _place = place.await;
                session.compute(&session.running, run).await
            });
        }
        slices.join_all().await.into_iter().collect::<Result<(), _>>()?;
        Ok(mem::take(&mut reply.lock()))
    }

    fn run_batch(&self, payload: Vec<u8>) -> Result<Bytes, Failure> {
        let task: local::Task = decode(payload)?;
        Ok(link::encode(&task.run(self.model.get().ok_or(Failure::Malformed)?)))
    }

    async fn reach(self: Arc<Self>, address: String) -> Option<Arc<Caller>> {
        let peer = Arc::clone(self.peers.lock().entry(address.clone()).or_default());
        let dial = || async {
            let link = link::dial(&self.access, &address, self.silence, Arc::default()).await;
            link.inspect_err(|error| tracing::warn!("cannot reach the worker at {address}: {error}"))
                .ok()
                .map(Caller::start)
        };
        peer.get_or_init(dial).await.clone()
    }

    fn hang_up(&self) {
        let peers = mem::take(&mut *self.peers.lock());
        peers
            .values()
            .filter_map(|peer| peer.get()?.as_ref())
            .for_each(|caller| caller.end(link::Error::Closed));
    }

    async fn listen(self: &Arc<Self>, ip: IpAddr) -> Option<u16> {
        let listener = TcpListener::bind((ip, 0)).await.ok()?;
        let port = listener.local_addr().ok()?.port();
        let (server, mut links) = link::accept(listener, &self.access, self.silence).ok()?;
        let (session, mut listening) = (Arc::clone(self), self.listening.lock());
        listening.spawn(server);
        listening.spawn(async move {
            let mut served = JoinSet::new();
            while let Some((link, _)) = links.recv().await {
                while served.try_join_next().is_some() {}
                served.spawn(Arc::clone(&session).serve(link));
            }
        });
        Some(port)
    }
}

/// Frees an owned payload as soon as it is read.
fn decode<T: DeserializeOwned>(payload: impl AsRef<[u8]>) -> Result<T, Failure> {
    link::decode(payload.as_ref()).ok_or(Failure::Malformed)
}
