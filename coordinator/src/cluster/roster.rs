//! Which workers there are.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Once, OnceLock},
    time::{Duration, Instant},
};

use link::{Caller, Link, Message};
use parking_lot::{Condvar, Mutex};
use proto::{Hello, header::Kind};

use super::files::Sight;

const MAX_THREADS: u32 = 4096;
/// A worker that replaces a lost one gets no work for 2ⁿ seconds, after n losses in a row, up to this n.
/// Each loss costs a reload and a replay, so one that keeps dying must first outlive its predecessors.
const MAX_LOSSES_COUNTED: u32 = 8;
/// A worker that lived this long has paid for its loss, and the count begins again.
const LONG_LIFE: Duration = Duration::from_secs(600);

/// One link of one worker. A worker that comes back is a new member, with nothing in its memory.
pub(super) struct Member {
    /// From 1, in the order of joining.
    pub id: usize,
    pub threads: usize,
    pub memory_bytes: u64,
    pub ip: IpAddr,
    pub caller: Arc<Caller>,
    pub sight: Sight,
    pub model_sent: Once,
    joined: Instant,
    left: OnceLock<Instant>,
    /// When its probation ends.
    trusted_from: Mutex<Instant>,
    /// What it had worked before it joined.
    earlier_busy_seconds: f64,
}

impl Member {
    pub fn busy_seconds(&self) -> f64 {
        self.caller.meter.peer_busy_seconds() - self.earlier_busy_seconds
    }
}

/// The members that get work: those past their probation if they are `enough`, and otherwise all.
pub(super) fn at_work(
    members: Vec<Arc<Member>>,
    enough: impl Fn(&[Arc<Member>]) -> bool,
) -> Vec<Arc<Member>> {
    let now = Instant::now();
    let trusted: Vec<_> =
        members.iter().filter(|member| *member.trusted_from.lock() <= now).cloned().collect();
    if trusted.len() == members.len() || enough(&trusted) {
        return trusted;
    }
    // One that has been given blocks must not drop out again while it holds them.
    for member in &members {
        let mut from = member.trusted_from.lock();
        *from = from.min(member.joined);
    }
    members
}

#[derive(Default)]
pub(super) struct Roster {
    state: Mutex<State>,
    changed: Condvar,
    work_started: OnceLock<Instant>,
}

#[derive(Default)]
struct State {
    ever_joined: Vec<Arc<Member>>,
    /// By host, the losses in a row of each worker that has not been replaced.
    unreplaced: HashMap<String, Vec<u32>>,
    is_closed: bool,
}

impl State {
    fn members(&self) -> Vec<Arc<Member>> {
        self.ever_joined.iter().filter(|member| member.caller.is_open()).cloned().collect()
    }
}

impl Roster {
    /// Enrols the worker at the end of a link once it has said hello, and notes when it is lost.
    pub async fn admit(self: Arc<Self>, mut link: Link, peer: SocketAddr) {
        let Hello { name, threads, memory_bytes } = match link.receive().await {
            Ok(Message { kind: Kind::Hello(hello), .. }) if (1..=MAX_THREADS).contains(&hello.threads) => {
                hello
            }
            other => {
                return tracing::warn!("refused {peer}: {}", other.err().unwrap_or(link::Error::Malformed));
            }
        };
        let host = name.rsplit_once(':').map_or(&*name, |(host, _process)| host).to_owned();
        let (member, n_losses, probation) = {
            let mut state = self.state.lock();
            if state.is_closed {
                return;
            }
            let n_losses = state.unreplaced.get_mut(&host).and_then(Vec::pop).unwrap_or(0);
            let probation = Duration::from_secs(if n_losses == 0 { 0 } else { 1 << n_losses });
            let joined = Instant::now();
            let member = Arc::new(Member {
                id: state.ever_joined.len() + 1,
                threads: threads as usize,
                memory_bytes,
                ip: peer.ip().to_canonical(),
                earlier_busy_seconds: link.meter.peer_busy_seconds(),
                caller: Caller::start(link),
                sight: Sight::default(),
                model_sent: Once::new(),
                joined,
                trusted_from: Mutex::new(joined + probation),
                left: OnceLock::new(),
            });
            state.ever_joined.push(Arc::clone(&member));
            (member, n_losses, probation)
        };
        self.changed.notify_all();
        let (id, name) = (member.id, name.escape_debug().take(100).collect::<String>());
        tracing::info!("worker {id} ({name}) joined; threads: {threads}");
        if n_losses > 0 {
            tracing::info!(
                "worker {id} replaces a lost one, and waits {} s unless it is needed",
                probation.as_secs()
            );
        }
        let reason = member.caller.ended().await;
        member.left.get_or_init(Instant::now);
        let n_losses = if member.joined.elapsed() < LONG_LIFE { n_losses + 1 } else { 1 };
        self.state.lock().unreplaced.entry(host).or_default().push(n_losses.min(MAX_LOSSES_COUNTED));
        if !self.state.lock().is_closed {
            tracing::warn!("worker {id} ({name}) is lost, and its work goes to others: {reason}");
        }
        self.changed.notify_all();
    }

    /// The workers whose links are open, oldest first.
    pub fn members(&self) -> Vec<Arc<Member>> {
        self.state.lock().members()
    }

    pub fn ever_joined(&self) -> Vec<Arc<Member>> {
        self.state.lock().ever_joined.clone()
    }

    /// Returns the members as soon as they are `enough`, or else after `patience`.
    pub fn wait_until(
        &self,
        patience: Duration,
        enough: impl Fn(&[Arc<Member>]) -> bool,
    ) -> Vec<Arc<Member>> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !enough(&state.members()), patience);
        state.members()
    }

    /// Marks the moment from which a worker without work counts as idle.
    pub fn start_work(&self) {
        self.work_started.get_or_init(Instant::now);
    }

    /// The time for which a member could have been working.
    pub fn available_seconds(&self, member: &Member) -> f64 {
        let end = member.left.get().copied().unwrap_or_else(Instant::now);
        self.work_started.get().map_or(0.0, |&start| (end - start.max(member.joined)).as_secs_f64())
    }

    /// Lets no more in, and returns the last members.
    pub fn close(&self) -> Vec<Arc<Member>> {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.members()
    }
}
