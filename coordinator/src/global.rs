//! Runs a global job on its workers, and keeps the snapshots from which it goes on after a stop.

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
use threads::{Queue, Turn};

use crate::checkpoint::{Running, Snapshot, Snapshots, WAVE_BYTES};

/// A finished fit is saved only if this share of the interval would be lost, so that short jobs write nothing.
const FINISHED_SHARE: f64 = 0.25;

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

/// The order of the work that keeps a thread of the coordinator busy before a dated or supervised fit's passes.
///
/// With too few threads for all of it at once, all would end late, and the workers would wait until then. So the first
/// K's sources are found first, and the diagnostics and the other K's follow during its passes.
pub struct Preparations(Queue);

impl Preparations {
    /// On the current pool.
    pub fn new(design: &Design, settings: &Settings, workers: &dyn Workers) -> Self {
        let is_ordered = workers.count().is_some()
            && settings.uses_moments(design.dates.is_some(), design.labels.is_some());
        Self(Queue::new(if is_ordered { rayon::current_num_threads() } else { usize::MAX }))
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
    let job = Job {
        workers,
        snapshots,
        queue,
        first_k: settings.ks[0],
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
    first_k: usize,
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
        Some(self.queue.wait(if k == self.first_k { 0 } else { self.next_ticket.fetch_add(1, Relaxed) }))
    }

    fn begin(&self, k: usize, fit: FitId) -> Box<dyn SnapshotWriter + '_> {
        let running = Some(self.snapshots.note_running());
        Box::new(FitSnapshots { job: self, k, fit, saved_at: Instant::now(), has_news: false, running })
    }
}

/// Keeps the snapshot of one K.
struct FitSnapshots<'a> {
    job: &'a Job<'a>,
    k: usize,
    fit: FitId,
    saved_at: Instant,
    has_news: bool,
    /// `None` once a stop has nothing to wait for.
    running: Option<Running<'a>>,
}

impl SnapshotWriter for FitSnapshots<'_> {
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
        if self.has_news && self.job.snapshots.is_due(self.saved_at, FINISHED_SHARE) {
            self.save(state)?;
        }
        Ok(())
    }
}

impl FitSnapshots<'_> {
    /// A disk that fails is no reason to end a job that may yet finish.
    fn save(&mut self, state: &FitState) -> Result<(), Error> {
        match self.write(state)? {
            Ok(snapshot) => self.job.workers.note_saved(self.fit, snapshot),
            Err(cause) => {
                let path = self.job.snapshots.path(self.k);
                tracing::warn!("{}: cannot write the checkpoint ({cause})", path.display());
            }
        }
        (self.saved_at, self.has_news) = (Instant::now(), false);
        Ok(())
    }

    /// The outer error is the workers', and the inner the disk's.
    fn write(&self, state: &FitState) -> Result<io::Result<Arc<Snapshot>>, Error> {
        let backend: &dyn Backend = self.job.workers;
        let block_bytes = 2 * self.job.n_times * self.k * BLOCK_LOCI * size_of::<f32>();
        let mut draft = self.job.snapshots.draft(self.k);
        for wave in self.job.blocks.chunks(WAVE_BYTES.div_ceil(block_bytes)) {
            let Ok(open) = &mut draft else { break };
            if let Err(cause) = open.add(backend.ask(Save(self.fit), wave)?) {
                return Ok(Err(cause));
            }
        }
        Ok(draft.and_then(|draft| draft.finish(state)))
    }
}
