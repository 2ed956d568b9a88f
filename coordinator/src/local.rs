//! Local ancestry: finds the histories in a sample of the cohort, then hands out every batch and stores its
//! results on disk.

mod results;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use alloy::{Assumptions, BATCH, CohortPrior, Extras, Genotypes, Measured, Model};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use worker::local::{Answer, Goal, Task};

use self::results::Entry;
pub use self::results::Results;
pub(crate) use self::results::layout;

/// A cohort of up to this many batches is its own sample,
const MAX_HELD_BATCHES: usize = 16;
/// if its evidence, which is then kept for the calls, is no larger than this.
const MAX_HELD_BYTES: usize = 256 << 20;
/// Otherwise up to this many batches are drawn from the whole file, and fewer of long genomes, which need the
/// cohort less.
const MAX_DRAWN_BATCHES: usize = 4;

/// Why a job failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{}: cannot keep the finished batches ({cause})", path.display())]
    Results { path: PathBuf, cause: io::Error },
    #[error("a worker answered another task than it was given")]
    WrongAnswer,
    /// From the source of batches or the transport.
    #[error(transparent)]
    Outside(Box<dyn std::error::Error + Send + Sync>),
}

/// Random access to the genotypes, one batch of people at a time.
pub trait BatchSource: Sync {
    /// The number of batches.
    fn n_batches(&self) -> usize;

    /// Whether they have genotype likelihoods besides their calls.
    fn has_likelihoods(&self) -> bool;

    /// Reads every chromosome of one batch.
    fn read(&self, index: usize) -> Result<Vec<Genotypes>, Error>;
}

/// Whoever holds the model. Calls come from several threads at once.
pub trait Workers: Sync {
    /// Runs the task somewhere, and waits for its answer.
    fn run(&self, task: Task) -> Result<Answer, Error>;

    /// How many tasks keep the workers busy. It never changes a result.
    fn width(&self) -> usize;

    /// The worker processes connected now, for progress to show. `None` in one process.
    fn count(&self) -> Option<usize>;
}

/// One worker in the coordinator's own process.
pub struct InProcess<'a> {
    /// The model.
    pub model: &'a Model,
    /// The tasks that there is memory for.
    pub width: usize,
}

impl Workers for InProcess<'_> {
    fn run(&self, task: Task) -> Result<Answer, Error> {
        Ok(task.run(self.model))
    }

    fn width(&self) -> usize {
        self.width
    }

    fn count(&self) -> Option<usize> {
        None
    }
}

/// How far a job has come: all that a checkpoint needs. It can be serialised at any moment.
#[derive(Default, Deserialize, Serialize)]
pub struct Progress(Mutex<State>);

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct State {
    prior: Option<CohortPrior>,
    called: BTreeMap<usize, Entry>,
    /// The batches of release 55afd34. They came from another model, so they are called again.
    #[serde(skip_serializing)]
    finished: BTreeMap<usize, Entry>,
}

/// What is to be called, and how.
pub struct Job<'a> {
    /// The model that the workers hold.
    pub model: &'a Model,
    /// What is not fitted.
    pub assumptions: &'a Assumptions,
    /// Whether people draw on the histories of others.
    pub pools_histories: bool,
    /// The results that are wanted besides the calls.
    pub extras: Extras,
    /// The genotypes.
    pub source: &'a dyn BatchSource,
    /// The output folder, where finished batches are kept.
    pub folder: &'a Path,
}

/// Calls every batch that `progress` does not have yet.
pub fn run(job: &Job, workers: &dyn Workers, Progress(state): &Progress) -> Result<Results, Error> {
    let Job { model, assumptions, extras, source, folder, .. } = *job;
    let (earlier, fitted) = {
        let state = state.lock();
        if !state.finished.is_empty() {
            tracing::info!("the checkpoint's batches came from an earlier model, so they are called again");
        }
        (state.called.clone(), state.prior.clone())
    };
    let results = Results::open(folder.join("local.batches"), model, extras, earlier)?;
    let total = source.n_batches();
    let pending: Vec<usize> = (0..total).filter(|&index| !results.has(index)).collect();
    let (prior, measured) = match fitted {
        Some(prior) => {
            tracing::info!("{} of {total} batches are already finished", total - pending.len());
            (prior, BTreeMap::new())
        }
        None if job.pools_histories => fit(job, workers)?,
        None => Default::default(),
    };
    state.lock().prior = Some(prior.clone());

    let measured = Mutex::new(measured);
    threads::for_each(pending, workers.width(), |index| {
        let goal = Goal::Call { measured: measured.lock().remove(&index), prior: prior.clone(), extras };
        let task = Task { batch: source.read(index)?, assumptions: assumptions.clone(), goal };
        let Answer::Called(calls) = workers.run(task)? else { return Err(Error::WrongAnswer) };
        let entry = results.add(index, &calls)?;
        let mut state = state.lock();
        state.called.insert(index, entry);
        tracing::info!(target: "progress", done = state.called.len(), total, workers = workers.count(), "batches called");
        Ok(())
    })?;
    Ok(results)
}

/// The number of batches whose evidence the coordinator holds while it finds the cohort's histories: all or none.
pub fn n_fitted_batches(model: &Model, n_batches: usize) -> usize {
    let fit = n_batches == 1
        || n_batches <= MAX_HELD_BATCHES && n_batches * model.evidence_bytes() <= MAX_HELD_BYTES;
    if fit { n_batches } else { 0 }
}

/// Finds the histories in a sample of the cohort. If that is all of it, returns each batch's evidence too.
fn fit(job: &Job, workers: &dyn Workers) -> Result<(CohortPrior, BTreeMap<usize, Measured>), Error> {
    let n_batches = job.source.n_batches();
    let is_whole = n_fitted_batches(job.model, n_batches) > 0;
    let n_drawn = (MAX_HELD_BYTES / job.model.evidence_bytes()).clamp(1, MAX_DRAWN_BATCHES);
    let measure = |&nth: &usize| {
        let (batch, goal) = match is_whole {
            true => (job.source.read(nth)?, Goal::Measure),
            false => (draw(job.source, nth, n_drawn)?, Goal::Summarise),
        };
        workers.run(Task { batch, assumptions: job.assumptions.clone(), goal })
    };
    let (mut sample, mut held) = (Vec::new(), BTreeMap::new());
    threads::in_order(
        &Vec::from_iter(0..if is_whole { n_batches } else { n_drawn }),
        workers.width(),
        measure,
        |answer| {
            match answer {
                Answer::Summarised(summaries) => sample.extend(summaries),
                Answer::Measured(measured) => {
                    sample.extend(measured.summaries());
                    held.insert(held.len(), measured);
                }
                Answer::Called(_) => return Err(Error::WrongAnswer),
            }
            Ok(())
        },
    )?;
    Ok((CohortPrior::fit(&sample), held))
}

/// The `nth` of `n_drawn` batches of people who are evenly spaced in the file.
fn draw(source: &dyn BatchSource, nth: usize, n_drawn: usize) -> Result<Vec<Genotypes>, Error> {
    let mut drawn = Vec::new();
    for place in 0..BATCH {
        let person = (nth * BATCH + place) * source.n_batches() / n_drawn;
        let batch = source.read(person / BATCH)?;
        drawn.extend(batch[drawn.len()..].iter().map(|genotypes| Genotypes::empty(genotypes.words.len())));
        drawn
            .iter_mut()
            .zip(&batch)
            .for_each(|(drawn, genotypes)| drawn.copy_person(place, genotypes, person % BATCH));
    }
    Ok(drawn)
}
