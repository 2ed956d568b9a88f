//! How much memory a job needs, before it starts.

mod chores;
mod global;
pub mod limits;
mod local;

use std::fmt;

pub use self::{
    chores::ChoreNeeds,
    global::{GlobalNeeds, Outputs},
    local::{LocalNeeds, check_model},
};

/// The code that a run has yet to page in when it is sized, and its stacks and small buffers.
const GROWTH_BYTES: usize = 12 << 20;
/// A thread that draws a figure holds its marks, a strip of its pixels and its file.
const DRAWING_BYTES: usize = 3 << 20;

/// What a worker takes before it holds any data. It runs the same program as this process.
fn worker_base_bytes() -> usize {
    limits::code_bytes() as usize + GROWTH_BYTES / 2
}

/// What drawing `n_figures` on the current pool takes.
fn figure_bytes(n_figures: usize) -> usize {
    DRAWING_BYTES * rayon::current_num_threads().min(n_figures)
}

/// This process when a run is sized, with its inputs open.
#[derive(Clone, Copy, Debug)]
struct Process {
    resident: usize,
    /// Reading the inputs may have taken more than all that follows.
    peak: usize,
}

impl Process {
    fn now() -> Self {
        Self { resident: limits::resident_bytes() as usize, peak: limits::peak_bytes() as usize }
    }

    /// Its peak, if it goes on to take so many `more` bytes.
    fn with(self, more: usize) -> u64 {
        (self.resident + more).max(self.peak).saturating_add(GROWTH_BYTES) as u64
    }
}

/// Checks a run without workers that will take `working` bytes and then draw figures, and says what it needs.
pub fn check_simple(working: usize, n_figures: usize, setting: Option<u64>) -> Result<(), Error> {
    let need = Bytes(Process::now().with(working.max(working / 2 + figure_bytes(n_figures))));
    let limit = Bytes(limits::memory_limit(setting));
    if need.0 > limit.0 {
        return Err(Error::Process { need, limit, remedy: Remedy::FewerSamples });
    }
    tracing::info!("memory needed: {need}");
    Ok(())
}

/// A size, shown in decimal units. It is rounded up, so that a need that is given back as `--memory` is enough.
/// `{:#}` rounds down, for a limit.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let round = if f.alternate() { f64::floor } else { f64::ceil };
        match self.0 as f64 {
            bytes if bytes < 1e9 => write!(f, "{:.0} MB", round(bytes / 1e6)),
            bytes => write!(f, "{:.2} GB", round(bytes / 1e7) / 100.0),
        }
    }
}

/// A job that does not fit.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(
        "this run needs {need} of memory, and the limit is {limit:#}; raise it (--memory, or the job's), {remedy}"
    )]
    Process { need: Bytes, limit: Bytes, remedy: Remedy },
    #[error(
        "this run needs over {need} of memory, of which the reference's model will take about {model}, and the limit is \
         {limit:#}; raise it (--memory, or the job's), or run fewer chromosomes at a time with --chromosomes"
    )]
    Model { need: Bytes, model: Bytes, limit: Bytes },
    #[error(
        "the coordinator needs {need} of memory, and the limit is {limit:#}; raise it (--memory, or the job's), since \
         more workers would not help"
    )]
    Coordinator { need: Bytes, limit: Bytes },
    #[error(
        "with --workers {n_workers}, each needs {need} of memory, and their limit is {limit:#}; raise it (--memory, \
         or the job's), {remedy}"
    )]
    Workers { n_workers: usize, need: Bytes, limit: Bytes, remedy: Remedy },
}

/// How many workers would do, within the same limit.
#[derive(Debug)]
pub enum Remedy {
    /// So many.
    Workers(usize),
    /// None are needed: one process fits with fewer threads.
    FewerThreads,
    /// The command has no workers.
    FewerSamples,
    /// None: each needs at least this much.
    Larger(Bytes),
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Workers(count) => write!(f, "or use --workers {count}, which would fit that limit"),
            Self::FewerThreads => write!(f, "or lower --threads"),
            Self::FewerSamples => write!(f, "or use fewer samples or variants in one run"),
            Self::Larger(least) => write!(f, "since any number of workers would need {least} each"),
        }
    }
}
