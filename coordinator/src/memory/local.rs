//! The memory of a local job: of its model before that is built, and of all of it after.

use alloy::{BATCH, GenotypeWord, LikelihoodWord, Reference, Settings};

use super::{Bytes, Error, Process, Remedy, figure_bytes, limits, worker_base_bytes};
use crate::local::{Job, layout, n_fitted_batches};

/// The figures that may be drawn at once.
const N_FIGURES: usize = 8;
/// What the tables and figures keep of each person, and of each of their populations.
const PERSON_BYTES: [usize; 2] = [480, 24];
/// A coordinator's connections: the buffers of TLS and HTTP/2, and the runtime's stacks.
const LINK_BYTES: usize = 4 << 20;

/// No model is more than so many times as large as the alleles of its reference.
const MOST_OVER_ALLELES: usize = 256;

/// Refuses references whose model would not fit in this process.
pub fn check_model(references: &[Reference], settings: &Settings, limit: u64) -> Result<(), Error> {
    let alleles: usize = references.iter().map(|reference| size_of_val(&reference.alleles[..])).sum();
    // The model takes the place of the alleles, and of as many marks of missing ones.
    let need = |model: usize| limits::resident_bytes() + model.saturating_sub(2 * alleles) as u64;
    let foreseen =
        (need(MOST_OVER_ALLELES * alleles) > limit).then(|| alloy::foreseen_bytes(references, settings));
    match foreseen.flatten().filter(|&model| need(model) > limit) {
        Some(model) => {
            Err(Error::Model { need: Bytes(need(model)), model: Bytes(model as u64), limit: Bytes(limit) })
        }
        None => Ok(()),
    }
}

/// The sizes of a local job.
#[derive(Clone, Copy, Debug)]
pub struct LocalNeeds {
    model: usize,
    /// A batch that is worked on, with its evidence and its calls.
    per_task: usize,
    /// One that is on its way, or whose answer is.
    per_message: usize,
    per_thread: usize,
    /// The coordinator, with its inputs and the model.
    process: Process,
    /// The evidence that it holds while it finds the cohort's histories.
    held: usize,
    figures: usize,
    worker_base: usize,
    n_batches: usize,
}

impl LocalNeeds {
    /// For this process.
    pub fn new(&Job { model, assumptions, extras, source, .. }: &Job) -> Self {
        let n_batches = source.n_batches();
        let word_bytes =
            size_of::<GenotypeWord>() + usize::from(source.has_likelihoods()) * size_of::<LikelihoodWord>();
        let n_words: usize = model.chromosomes().iter().map(|chromosome| chromosome.n_words()).sum();
        let n_held = n_fitted_batches(model, n_batches);
        let travelling = n_words * word_bytes + n_held.min(1) * model.evidence_bytes();
        Self {
            per_message: 3 * (travelling + layout(model, extras).1),
            model: model.bytes(),
            per_task: 4 * (model.evidence_bytes() + n_words * word_bytes),
            per_thread: model.scratch_bytes(assumptions.n_states(model.most_listed()), extras),
            process: Process::now(),
            figures: figure_bytes(N_FIGURES)
                + n_batches * BATCH * (PERSON_BYTES[0] + model.n_populations() * PERSON_BYTES[1]),
            worker_base: worker_base_bytes(),
            held: n_held * model.evidence_bytes(),
            n_batches,
        }
    }

    /// Chooses how many batches one process works on at once, or refuses.
    pub fn check_alone(&self, threads: usize, limit: u64) -> Result<usize, Error> {
        let need = |n_tasks: usize| self.peak(threads * self.per_thread + n_tasks * self.per_task);
        let Some(n_tasks) =
            (1..=threads.min(self.n_batches.max(1))).rev().find(|&n_tasks| need(n_tasks) <= limit)
        else {
            let least = self.coordinator(1).max(self.worker(1, 1));
            let remedy = match () {
                () if self.peak(self.per_thread + self.per_task) <= limit => Remedy::FewerThreads,
                () if least <= limit => Remedy::Workers(1),
                () => Remedy::Larger(Bytes(least)),
            };
            return Err(Error::Process { need: Bytes(need(1)), limit: Bytes(limit), remedy });
        };
        tracing::info!("memory needed: {}", Bytes(need(n_tasks)));
        Ok(n_tasks)
    }

    /// Returns the most batches that the coordinator has room to have out, or refuses.
    pub(crate) fn check_coordinator(&self, limit: u64) -> Result<usize, Error> {
        let room = (1..=self.n_batches.max(1)).rev().find(|&n_tasks| self.coordinator(n_tasks) <= limit);
        room.ok_or(Error::Coordinator { need: Bytes(self.coordinator(1)), limit: Bytes(limit) })
    }

    pub(crate) fn coordinator(&self, n_tasks: usize) -> u64 {
        self.peak(self.encoded_model() + n_tasks * self.per_message) + LINK_BYTES as u64
    }

    pub(crate) fn worker(&self, threads: usize, n_tasks: usize) -> u64 {
        let running = n_tasks.min(threads);
        let working =
            threads * self.per_thread + running * self.per_task + (n_tasks - running) * self.per_message;
        (self.worker_base + self.model + self.encoded_model().max(working)) as u64
    }

    /// The most batches to give a worker: one for each thread, and one on its way.
    pub(crate) fn worker_tasks(&self, threads: usize, limit: u64) -> usize {
        (1..=threads + 1).rev().find(|&n_tasks| self.worker(threads, n_tasks) <= limit).unwrap_or(0)
    }

    /// What the stated memory leaves for rows to be formatted in, which is done after the calls and before the figures.
    pub(crate) fn writing(&self, n_tasks: usize) -> usize {
        self.figures.max(n_tasks * self.per_message)
    }

    /// The allocator keeps up to about two thirds of the `working` bytes while the figures are drawn.
    fn peak(&self, working: usize) -> u64 {
        let calling = self.held + working;
        self.process.with(calling.max(2 * calling / 3 + self.figures))
    }

    /// MessagePack adds a byte to each number.
    fn encoded_model(&self) -> usize {
        self.model * 3 / 2
    }
}
