//! The memory of a global job.
//!
//! A job has phases: the diagnostics' panel, the covariances of the estimator's panel, the fits, and the figures.
//! Its peak is what lasts through them, and the largest of what each holds alone. The multiples are counts of
//! arrays, which `verify/checks/test_memory.py` holds against measured peaks.

use dystruct::{
    BLOCK_LOCI, Block, Design, InFlight, Settings, kept_segment_bytes, panel_size,
    task::Pools,
    tuning::{SPARE_AXES, n_secants},
};
use worker::TASKS_AT_ONCE;

use super::{Bytes, Error, Process, Remedy, figure_bytes, worker_base_bytes};
use crate::{checkpoint::WAVE_BYTES, global::Waves};

/// The most starts, or pieces of a last pass, that are worth having in flight.
const MAX_REQUESTS: usize = 16;
/// Two values of K fill each other's pauses, and a third covers the writing of results.
const MAX_KS: usize = 3;
/// Three starts keep both ends busy.
const CHEAP_STARTS: usize = 3;
/// A coordinator takes on more only while they all fit in these bytes.
const CHEAP_START_BYTES: usize = 200 << 20;
/// Starts may hold the trajectories of this many loci between them, however few the data have.
const SCREENING_LOCI: usize = 100_000;
/// The curvature is found from the trajectories of about this many loci.
const SENTINEL_LOCI: usize = 5_000;

/// A fit of few passes holds this much of genotypes that are four times as large, and reads the rest again for each pass. That
/// takes about a tenth longer.
const HELD_BYTES: usize = 64 << 20;

/// See [`Outputs::overlaps_fits`].
const OVERLAPPING_BYTES: usize = 32 << 20;

/// What arrays of so many bytes take, with the gaps that the allocator leaves between them.
fn with_gaps(bytes: usize) -> usize {
    bytes + bytes / 25
}

/// The bytes that the caller takes for a job's diagnostics and files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outputs {
    /// For a while, once the genotypes are loaded.
    pub before_fits: usize,
    /// From then on.
    pub held: usize,
    /// For a while, beside a finished fit.
    pub after_each_fit: usize,
    /// Whether it fetches the frequencies' variances too.
    pub with_variances: bool,
    /// The figures that it draws at the end.
    pub n_figures: usize,
    /// What they take besides what each thread draws with.
    pub at_end: usize,
}

impl Outputs {
    /// Whether one process of so many `threads` does what comes before the fits beside them, to fill their serial stretches.
    /// Those only count in a small job, which has the memory for both.
    pub fn overlaps_fits(&self, threads: usize) -> bool {
        threads > 1 && self.before_fits < OVERLAPPING_BYTES
    }
}

/// The sizes of a global job, for its largest K.
#[derive(Clone, Copy, Debug)]
pub struct GlobalNeeds {
    pub(crate) n_blocks: usize,
    /// Those whose genotypes one process holds.
    pub(crate) n_held: usize,
    n_rows: usize,
    /// The genotypes of one block.
    block_bytes: usize,
    /// What a thread holds of its likelihoods while it reads one. The allocator may keep that.
    reading_bytes: usize,
    n_times: usize,
    k: usize,
    /// The sum of all K.
    all_k: usize,
    n_ks: usize,
    restarts: usize,
    /// The starts that are fitted to genotypes.
    n_screened: usize,
    /// A fit gains one secant in a pass.
    max_passes: usize,
    has_momentum: bool,
    cross_validates: bool,
    outputs: Outputs,
    figures: usize,
    process: Process,
    worker_base: usize,
}

impl GlobalNeeds {
    /// For this process, with its inputs open.
    pub fn new(design: &Design, settings: &Settings, outputs: Outputs, are_quick_to_read: bool) -> Self {
        let uses_moments = settings.uses_moments(design.dates.is_some(), design.labels.is_some());
        let (n_blocks, block_bytes) = (design.n_loci.div_ceil(BLOCK_LOCI), Block::bytes(&design.row_order));
        let makes_few_passes =
            uses_moments && settings.ks.len() == 1 && settings.cv_folds == 0 && settings.holdout == 0.0;
        let rereads = makes_few_passes && are_quick_to_read && n_blocks * block_bytes > 4 * HELD_BYTES;
        Self {
            n_blocks,
            n_held: if rereads { HELD_BYTES / block_bytes } else { n_blocks },
            n_rows: design.row_order.n_rows(),
            block_bytes,
            reading_bytes: 2 * design.row_order.n_uncertain() * BLOCK_LOCI * size_of::<u16>(),
            n_times: design.row_order.n_times(),
            k: settings.ks.iter().copied().max().unwrap_or(1),
            all_k: settings.ks.iter().sum(),
            n_ks: settings.ks.len(),
            restarts: settings.restarts,
            n_screened: if uses_moments { 0 } else { settings.restarts },
            max_passes: settings.max_passes,
            has_momentum: uses_moments,
            cross_validates: settings.cv_folds > 0,
            outputs,
            figures: figure_bytes(outputs.n_figures) + outputs.at_end,
            process: Process::now(),
            worker_base: worker_base_bytes(),
        }
    }

    /// Chooses what one process runs side by side, or refuses.
    pub fn check_alone(&self, threads: usize, limit: u64) -> Result<InFlight, Error> {
        let need = |in_flight: InFlight| {
            let n_threads = threads.min(self.n_blocks);
            // A thread holds a block that it reads again both as rows and packed.
            let n_absent = (self.n_blocks - self.n_held).saturating_sub(2 * n_threads);
            let genotypes = (self.n_blocks - n_absent) * self.block_bytes;
            let sums = n_threads * (self.sums() + self.scratch());
            let blocks = self.n_blocks * self.per_block(in_flight) - n_absent * with_gaps(self.block_bytes);
            let fitting = blocks + self.fitting(in_flight, sums);
            let panel = self.pairs() * (2 + n_threads).max(6) + self.beside_panel(in_flight);
            let held = self.outputs.held + n_threads * self.reading_bytes;
            let (working, before) = (fitting.max(genotypes + panel), self.outputs.before_fits);
            let most = if self.outputs.overlaps_fits(threads) {
                working + before
            } else {
                working.max(genotypes + before)
            };
            self.process.with(held + most)
        };
        let choices =
            (1..=threads.min(8)).rev().map(|requests| InFlight { ks: 1, requests, starts: requests });
        let Some(in_flight) = choices.into_iter().find(|&in_flight| need(in_flight) <= limit) else {
            let least = self.coordinator(InFlight::LEAST, 2).max(self.worker(InFlight::LEAST, threads, 1));
            let remedy = if least > limit {
                Remedy::Larger(Bytes(least))
            } else {
                self.remedy(InFlight::LEAST, threads, limit)
            };
            return Err(Error::Process { need: Bytes(need(InFlight::LEAST)), limit: Bytes(limit), remedy });
        };
        tracing::info!("memory needed: {}", Bytes(need(in_flight)));
        Ok(in_flight)
    }

    /// What a cluster might run side by side, from the most down.
    pub(crate) fn choices(&self, n_workers: usize) -> impl Iterator<Item = InFlight> {
        let (most_ks, most_requests) = (self.n_ks.min(MAX_KS), (n_workers + 1).clamp(5, MAX_REQUESTS));
        let most_starts = CHEAP_STARTS.max(CHEAP_START_BYTES / self.per_fit());
        (1..=most_ks).rev().flat_map(move |ks| {
            let requests = (ks.min(2)..=most_requests).rev();
            requests.map(move |requests| InFlight { ks, requests, starts: requests.min(most_starts) })
        })
    }

    pub(crate) fn coordinator(&self, in_flight: InFlight, n_loads: usize) -> u64 {
        let in_requests = self.messages(in_flight) + self.wave();
        // The diagnostics are made while the fits begin.
        let beginning = (7 * self.pairs() + self.beside_panel(in_flight))
            .max(2 * self.pairs() + self.fits(in_flight) + in_requests);
        let before = (self.outputs.before_fits + beginning).max(2 * n_loads * self.block_bytes);
        self.process.with(self.outputs.held + self.fitting(in_flight, in_requests).max(before))
    }

    pub(crate) fn worker(&self, in_flight: InFlight, threads: usize, n_blocks: usize) -> u64 {
        let n_threads = threads.min(self.n_blocks);
        let sums = n_threads * TASKS_AT_ONCE as usize * (self.sums() + self.scratch());
        let fitting = sums + self.messages(in_flight) + 2 * self.wave();
        let passing = fitting.max((n_threads + 1) * self.pairs()).max(6 * self.block_bytes);
        (self.worker_base + passing + n_blocks * self.per_worker_block(in_flight)) as u64
    }

    /// The most blocks that a worker has room for.
    pub(crate) fn max_blocks(&self, in_flight: InFlight, threads: usize, limit: u64) -> usize {
        let spare = limit.saturating_sub(self.worker(in_flight, threads, 0));
        (spare as usize / self.per_worker_block(in_flight)).min(self.n_blocks)
    }

    /// What a worker takes for a whole start on so many blocks, besides its share.
    pub(crate) fn whole_start(&self, n_blocks: usize) -> u64 {
        (n_blocks * self.per_block(InFlight::LEAST) + 2 * self.per_fit()) as u64
    }

    pub(crate) fn remedy(&self, in_flight: InFlight, threads: usize, limit: u64) -> Remedy {
        match self.max_blocks(in_flight, threads, limit) {
            0 => Remedy::Larger(Bytes(self.worker(in_flight, threads, 1))),
            each => Remedy::Workers(self.n_blocks.div_ceil(each)),
        }
    }

    /// θ on the wire.
    pub(crate) fn task_bytes(&self) -> usize {
        self.n_rows * self.k * size_of::<f32>()
    }

    /// The largest sums, which are those of the principal components.
    fn sums(&self) -> usize {
        self.n_rows * (self.k + 1 + SPARE_AXES) * size_of::<i64>()
    }

    /// The sums over each two samples of the panel, or one matrix of them.
    fn pairs(&self) -> usize {
        panel_size(self.n_rows).pow(2) * size_of::<f64>()
    }

    /// For each request of a fit that is out, a task, encoded and not, and an answer.
    fn messages(&self, in_flight: InFlight) -> usize {
        in_flight.ks * self.n_fits(in_flight) * 4 * self.task_bytes()
    }

    /// The frequencies of one locus.
    fn per_locus(&self) -> usize {
        self.n_times * self.k * size_of::<f32>()
    }

    /// A thread's scores and weights or information for one block, and its copies of the weights and the frequencies.
    fn scratch(&self) -> usize {
        let n_pairs = if self.n_screened > 0 { self.k * self.k + 3 * self.k } else { 0 };
        BLOCK_LOCI * (4 * self.per_locus() + n_pairs * size_of::<f32>())
    }

    /// The frequencies that travel at once, of at most so many bytes.
    fn travelling(&self, most: usize) -> usize {
        let per_locus = self.per_locus() + Pools::per_locus(self.k) * size_of::<f32>();
        most.min(self.n_blocks * BLOCK_LOCI * per_locus) * (1 + usize::from(self.outputs.with_variances))
    }

    /// Those in one request, for a snapshot or a file.
    fn wave(&self) -> usize {
        self.travelling(WAVE_BYTES)
    }

    /// Those on their way to the files.
    fn exported(&self, in_flight: InFlight) -> usize {
        let waves = Waves::new(self.n_rows, self.n_times, self.k, in_flight.requests);
        self.travelling(waves.width * waves.n_values * size_of::<f32>())
    }

    /// Those that the curvature is found from, as they come from the blocks and once they are joined.
    fn sentinels(&self) -> usize {
        2 * (self.n_blocks * BLOCK_LOCI).min(SENTINEL_LOCI) * self.per_locus()
    }

    /// A worker also returns the block's share of the sentinels.
    fn per_worker_block(&self, in_flight: InFlight) -> usize {
        self.per_block(in_flight) + self.sentinels() / self.n_blocks
    }

    fn per_block(&self, in_flight: InFlight) -> usize {
        let screening = (SCREENING_LOCI / (self.n_blocks * BLOCK_LOCI)).min(self.n_fits(in_flight));
        let n_fits = in_flight.ks * screening.max(1 + usize::from(self.cross_validates));
        // Momentum keeps the step before.
        let trajectories = (1 + usize::from(self.has_momentum)) * BLOCK_LOCI * self.per_locus();
        with_gaps(self.block_bytes + BLOCK_LOCI * size_of::<f32>() + n_fits * trajectories)
    }

    /// The fits of one K that run at once.
    fn n_fits(&self, in_flight: InFlight) -> usize {
        in_flight.starts.min(self.n_screened).max(1)
    }

    fn theta(&self) -> usize {
        self.n_rows * self.k * size_of::<f64>()
    }

    /// θ and a round's sums. If θ is stepped, also the memory of its steps, and the curvature while it is renewed.
    fn per_fit(&self) -> usize {
        let n_secants = n_secants(self.n_rows * self.k).min(self.max_passes) + 3;
        let stepping = 3 * n_secants * self.theta() + self.n_rows * self.k * self.k * size_of::<f32>();
        6 * self.theta() + if self.n_screened > 0 { stepping } else { 0 }
    }

    /// The starts that are screened while the panel is measured.
    fn beside_panel(&self, in_flight: InFlight) -> usize {
        let n_starts = if in_flight.requests > 1 { in_flight.starts.min(self.n_screened) } else { 0 };
        in_flight.ks * n_starts * self.per_fit()
    }

    /// The fits that run at once, until their results are written.
    fn fits(&self, in_flight: InFlight) -> usize {
        let assessing =
            self.per_fit() + self.pairs() + 12 * self.theta() + kept_segment_bytes(self.n_rows, self.k);
        in_flight.ks * assessing.max(self.n_fits(in_flight) * self.per_fit())
    }

    /// The coordinator's part from the first fit to the last figure, where requests take `in_requests` more.
    fn fitting(&self, in_flight: InFlight, in_requests: usize) -> usize {
        let (fit, fits) = (self.per_fit(), self.fits(in_flight));
        let writing =
            fit + (3 * self.exported(in_flight) + self.outputs.after_each_fit).max(self.sentinels());
        // A start is in the result, and one that was screened is in the progress too.
        let kept = (self.restarts + self.n_screened + 4) * self.n_rows * self.all_k * size_of::<f64>();
        let figures = self.figures + self.n_rows * (400 + 16 * self.all_k);
        // The moment estimator's starts come into being only once their K has been assessed.
        let n_due = usize::from(self.has_momentum) * in_flight.ks * self.restarts;
        let fits = fits
            .saturating_sub(n_due * self.n_rows * (self.all_k / self.n_ks) * size_of::<f64>())
            .max(in_flight.ks * fit);
        kept + (2 * self.pairs() + fits.max(writing) + in_requests).max(figures + self.wave())
    }
}
