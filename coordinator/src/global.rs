//! Runs a global job on its workers, and keeps the snapshots from which it goes on after a stop.

mod waves;

use std::{
    fmt, io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use cohort::KeptSamples;
use dystruct::{
    BLOCK_LOCI, Backend, BlockSource, Design, Error, FitState, Fitted, Frequencies, Observer, Progress,
    RawBlock, Rereading, Settings, SnapshotWriter,
    task::{FitId, Save},
};
use formats::matrix::Whereabouts;
use parking_lot::Mutex;
use threads::{Queue, Turn};

pub use self::waves::Waves;
use crate::checkpoint::{Running, Snapshot, Snapshots, WAVE_BYTES};

/// A finished fit is saved only if this share of the interval would be lost, so that short jobs write nothing.
const FINISHED_SHARE: f64 = 0.25;

/// A worker's part of a snapshot comes in pieces of about this size, which fit in memory that is used again.
const REPLY_BYTES: usize = 1 << 19;

/// Blocks whose rows a worker may be able to read for itself.
pub trait Genotypes: BlockSource {
    /// The files, and their samples that the blocks hold. `None` if the input had to be decoded.
    fn in_place(&self) -> Option<(Whereabouts, KeptSamples)>;

    /// Whether reading a block takes a small part of the time of a pass over it.
    fn are_quick_to_read(&self) -> bool;

    /// A block without its genotypes, and the files' variants that it holds.
    fn outline(&self, index: u32) -> (RawBlock, Vec<u32>);
}

/// A backend whose parts may fail.
pub trait Workers: Backend {
    /// Says that a fit's trajectories are now those of a snapshot, from which lost ones can be made again.
    fn note_saved(&self, _fit: FitId, _snapshot: Arc<Snapshot>) {}

    /// The worker processes connected now, for progress to show. `None` in one process.
    fn count(&self) -> Option<usize> {
        None
    }
}

impl Workers for Rereading<'_> {}

/// The order of the work that keeps a thread of the coordinator busy before a fit's passes over all loci.
///
/// With too few threads for all of it at once, all would end late, and the workers would wait until then. So the first
/// K's sources or starts come first, and the diagnostics and the other K's sources follow during its passes.
pub struct Preparations(Queue);

impl Preparations {
    /// On the current pool.
    pub fn new(workers: &dyn Workers) -> Self {
        Self(Queue::new(workers.count().map_or(usize::MAX, |_| rayon::current_num_threads())))
    }

    /// Waits for the diagnostics' turn, which must be taken beside [`run`] even if there are none.
    pub fn await_diagnostics(&self) -> Turn<'_> {
        self.0.wait(1)
    }
}

/// [`dystruct::fit`], from where `progress` and `snapshots` stand.
pub fn run(
    design: &Design,
    settings: &Settings,
    workers: &dyn Workers,
    progress: &Progress,
    snapshots: &Snapshots,
    Preparations(queue): &Preparations,
    deliver: impl FnMut(Fitted, &Frequencies) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    let blocks = (0..design.n_loci.div_ceil(BLOCK_LOCI) as u32).collect();
    let has_starts = !settings.uses_moments(design.dates.is_some(), design.labels.is_some());
    let job = Job {
        screening: Mutex::new(has_starts.then(|| queue.wait(0))),
        workers,
        snapshots,
        queue,
        ks: &settings.ks,
        next_ticket: 2.into(),
        blocks,
        n_times: design.row_order.n_times(),
    };
    dystruct::fit(design, settings, workers, progress, &job, deliver)
}

/// A job that fails leaves nobody waiting for a turn.
impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.queue.open();
    }
}

struct Job<'a> {
    workers: &'a dyn Workers,
    snapshots: &'a Snapshots,
    queue: &'a Queue,
    /// The first turn, while starts are screened.
    screening: Mutex<Option<Turn<'a>>>,
    ks: &'a [usize],
    /// For any other K. Those of the first and of the diagnostics come before.
    next_ticket: AtomicUsize,
    blocks: Vec<u32>,
    n_times: usize,
}

impl Observer for Job<'_> {
    fn show_progress(&self, done: usize, total: usize, activity: fmt::Arguments) {
        tracing::info!(target: "progress", done, total, workers = self.workers.count(), "{activity}");
    }

    fn await_turn(&self, k: usize) -> Option<Turn<'_>> {
        Some(self.queue.wait(if k == self.ks[0] { 0 } else { self.next_ticket.fetch_add(1, Relaxed) }))
    }

    fn begin(&self, k: usize, fit: FitId) -> Box<dyn SnapshotWriter + '_> {
        self.screening.lock().take();
        let running = Some(self.snapshots.note_running());
        Box::new(FitSnapshots { job: self, k, fit, saved_at: Instant::now(), has_news: false, running })
    }
}

/// Keeps the snapshot of one K.
struct FitSnapshots<'a, 'job> {
    job: &'a Job<'job>,
    k: usize,
    fit: FitId,
    saved_at: Instant,
    has_news: bool,
    /// `None` once a stop has nothing to wait for.
    running: Option<Running<'a>>,
}

impl SnapshotWriter for FitSnapshots<'_, '_> {
    fn restore(&mut self) -> Result<Option<FitState>, Error> {
        let Job { workers, snapshots, blocks, .. } = self.job;
        let Some((state, snapshot)) = snapshots.open::<FitState>(self.k) else { return Ok(None) };
        tracing::info!("K = {} goes on after pass {}", self.k, state.n_passes());
        for restoration in snapshot.restorations(self.fit, blocks) {
            let (task, blocks) = restoration.map_err(|cause| {
                Error::Outside(
                    format!("{}: cannot be read ({cause})", snapshots.path(self.k).display()).into(),
                )
            })?;
            workers.run(Arc::new(task), blocks)?;
        }
        workers.note_saved(self.fit, snapshot);
        Ok(Some(state))
    }

    fn after_pass(&mut self, state: &FitState) -> Result<(), Error> {
        self.has_news = true;
        let is_awaited = self.running.is_some() && self.job.snapshots.is_stopping();
        if is_awaited || self.job.snapshots.is_due(self.saved_at, 1.0) {
            self.save(state)?;
        }
        self.running.take_if(|_| is_awaited);
        Ok(())
    }

    fn finish(mut self: Box<Self>, state: &FitState) -> Result<(), Error> {
        // After the last K only its files are left to make, which takes no longer than saving it.
        let share = if Some(&self.k) == self.job.ks.last() { 1.0 } else { FINISHED_SHARE };
        if self.has_news && self.job.snapshots.is_due(self.saved_at, share) {
            self.save(state)?;
        }
        Ok(())
    }
}

/// What kept a snapshot from being written.
enum Unsaved {
    Workers(Error),
    Disk(io::Error),
}

impl FitSnapshots<'_, '_> {
    /// A disk that fails is no reason to end a job that may yet finish.
    fn save(&mut self, state: &FitState) -> Result<(), Error> {
        match self.write(state) {
            Ok(snapshot) => self.job.workers.note_saved(self.fit, snapshot),
            Err(Unsaved::Workers(error)) => return Err(error),
            Err(Unsaved::Disk(cause)) => {
                let path = self.job.snapshots.path(self.k);
                tracing::warn!("{}: cannot write the checkpoint ({cause})", path.display());
            }
        }
        (self.saved_at, self.has_news) = (Instant::now(), false);
        Ok(())
    }

    fn write(&self, state: &FitState) -> Result<Arc<Snapshot>, Unsaved> {
        let backend: &dyn Backend = self.job.workers;
        let block_bytes = 2 * self.job.n_times * self.k * BLOCK_LOCI * size_of::<f32>();
        let (blocks, fit) = (&self.job.blocks, self.fit);
        let wave_bytes = WAVE_BYTES.min(REPLY_BYTES * self.job.workers.count().unwrap_or(1).max(1));
        let n_waves = blocks.len().div_ceil(wave_bytes.div_ceil(block_bytes));
        // Each waits for the work of other fits that is under way, so small ones go several at once.
        let width = (WAVE_BYTES / wave_bytes).min(backend.in_flight().requests);
        // A run of blocks would be one worker's, and the others would wait.
        let fetch = |&first: &usize| {
            backend
                .ask(Save(fit), &Vec::from_iter(blocks[first..].iter().step_by(n_waves).copied()))
                .map_err(Unsaved::Workers)
        };
        let mut draft = self.job.snapshots.draft(self.k).map_err(Unsaved::Disk)?;
        threads::in_order(&Vec::from_iter(0..n_waves), width, fetch, |saved| {
            draft.add(saved).map_err(Unsaved::Disk)
        })?;
        draft.finish(state).map_err(Unsaved::Disk)
    }
}
