//! What the workers have done: for Prometheus while the job runs, and for `run.json` at its end.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use dystruct::task::FitId;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
    },
    registry::Registry,
};
use serde::Serialize;

use super::roster::{Member, Roster};

#[derive(Default)]
pub(super) struct Counts {
    pub requests: AtomicU64,
    pub retries: AtomicU64,
    pub replays: AtomicU64,
    pub blocks_loaded: AtomicU64,
    pub blocks_read: AtomicU64,
    pub whole_starts: AtomicU64,
    pub pieces_read: AtomicU64,
    pub chores: AtomicU64,
    fits: Mutex<HashSet<FitId>>,
    most_fits: AtomicU64,
}

impl Counts {
    pub fn note_fit(&self, fit: FitId) {
        let mut fits = self.fits.lock();
        fits.insert(fit);
        self.most_fits.fetch_max(fits.len() as u64, Relaxed);
    }

    pub fn forget_fit(&self, fit: FitId) {
        self.fits.lock().remove(&fit);
    }
}

/// The totals of a job.
#[derive(Debug, Serialize)]
pub struct Record {
    workers_joined: usize,
    workers_lost: usize,
    requests: u64,
    retries: u64,
    replays: u64,
    most_fits_in_flight: u64,
    blocks_sent: u64,
    blocks_read_by_workers: u64,
    whole_starts: u64,
    pieces_read_by_workers: u64,
    chores: u64,
    bytes_sent: u64,
    bytes_received: u64,
    worker_busy_seconds: f64,
    worker_available_seconds: f64,
}

impl Record {
    pub(super) fn new(roster: &Roster, counts: &Counts) -> Self {
        let all = roster.ever_joined();
        Self {
            workers_joined: all.len(),
            workers_lost: all.iter().filter(|member| !member.caller.is_open()).count(),
            requests: counts.requests.load(Relaxed),
            retries: counts.retries.load(Relaxed),
            replays: counts.replays.load(Relaxed),
            most_fits_in_flight: counts.most_fits.load(Relaxed),
            blocks_sent: counts.blocks_loaded.load(Relaxed),
            blocks_read_by_workers: counts.blocks_read.load(Relaxed),
            whole_starts: counts.whole_starts.load(Relaxed),
            pieces_read_by_workers: counts.pieces_read.load(Relaxed),
            chores: counts.chores.load(Relaxed),
            bytes_sent: all.iter().map(|member| member.caller.meter.sent.load(Relaxed)).sum(),
            bytes_received: all.iter().map(|member| member.caller.meter.received.load(Relaxed)).sum(),
            worker_busy_seconds: all.iter().map(|member| member.busy_seconds()).sum(),
            worker_available_seconds: all.iter().map(|member| roster.available_seconds(member)).sum(),
        }
    }
}

pub(super) fn describe(roster: &Roster, counts: &Counts, registry: &mut Registry) {
    let (record, members, n_fits) = (Record::new(roster, counts), roster.members(), counts.fits.lock().len());
    registry.register("workers", "Workers connected", ConstGauge::new(members.len()));
    registry.register("fits_in_flight", "Global fits that hold trajectories", ConstGauge::new(n_fits));
    for (name, help, total) in [
        ("workers_lost", "Workers that died, fell silent or were refused", record.workers_lost as u64),
        ("requests", "Rounds of global fits, or batches of local ancestry", record.requests),
        ("retries", "Requests sent again after a loss", record.retries),
        ("replays", "Requests that made lost trajectories again", record.replays),
        ("blocks_loaded", "Blocks of loci sent to workers", record.blocks_sent),
        ("blocks_read", "Blocks of loci that workers read for themselves", record.blocks_read_by_workers),
        (
            "pieces_read",
            "Pieces of a local query that workers listed or packed",
            record.pieces_read_by_workers,
        ),
        ("chores", "Chromosomes that workers built, and stripes that they formatted", record.chores),
        ("whole_starts", "Starts that a worker fitted by itself", record.whole_starts),
        ("sent_bytes", "Payload sent to workers", record.bytes_sent),
        ("received_bytes", "Payload received from workers", record.bytes_received),
    ] {
        registry.register(name, help, ConstCounter::new(total));
    }
    let mut by_worker = |name, help, seconds: &dyn Fn(&Member) -> f64| {
        let family = Family::<_, Counter<f64>>::default();
        for member in &members {
            family.get_or_create(&[("worker", member.id)]).inc_by(seconds(member));
        }
        registry.register(name, help, family);
    };
    by_worker("worker_busy_seconds", "Time with work running", &Member::busy_seconds);
    by_worker("worker_available_seconds", "Time connected since work began", &|member| {
        roster.available_seconds(member)
    });
}
