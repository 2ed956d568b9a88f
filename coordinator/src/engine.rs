//! Where an analysis runs, in this process or on workers.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use cohort::delegated::Readers;
use dystruct::{
    Backend, Design, InFlight, Rereading, Screened, Settings, WholeStart,
    task::{FitId, Reply, Task},
};

use crate::{
    checkpoint::Snapshot,
    cluster::{self, Cluster, Pool, Record, Remote},
    execution::{Execution, Stop},
    global::{Genotypes, Workers},
    helpers::Helpers,
    local,
    memory::{self, ChoreNeeds, GlobalNeeds, LocalNeeds, Outputs, limits},
};

/// The hardware of one analysis. Dropping it unfinished tells the workers that the job failed.
pub struct Engine {
    pub(crate) cluster: Option<Cluster>,
    memory_limit: u64,
    writing_bytes: AtomicUsize,
    stop: Stop,
}

impl Engine {
    /// Lets workers in from now on, if there are to be any, so that they can start while the input is read.
    pub fn start(execution: &Execution) -> Result<Self, cluster::Error> {
        let cluster = execution.cluster.clone().map(Cluster::start).transpose()?;
        Ok(Self {
            cluster,
            memory_limit: limits::memory_limit(execution.memory),
            writing_bytes: AtomicUsize::new(0),
            stop: execution.stop.clone(),
        })
    }

    /// Those who can help to read the input.
    pub fn readers(&self) -> &dyn Readers {
        self.cluster.as_ref().map_or(&(), |cluster| cluster)
    }

    /// Checks that a global job fits in memory, and loads its genotypes where they will be used.
    pub fn load_global<'a>(
        &'a self,
        design: &'a Design,
        settings: &Settings,
        outputs: Outputs,
        source: &'a dyn Genotypes,
        folder: &'a Path,
    ) -> Result<Box<dyn Workers + 'a>, dystruct::Error> {
        let needs = GlobalNeeds::new(design, settings, outputs, source.are_quick_to_read());
        let workers: Box<dyn Workers> = match &self.cluster {
            Some(cluster) => {
                Box::new(Remote::load(cluster, &design.row_order, source, needs, self.memory_limit, folder)?)
            }
            None => {
                let in_flight = needs.check_alone(rayon::current_num_threads(), self.memory_limit);
                let (in_flight, n_held) = (in_flight.map_err(cluster::Error::from)?, needs.n_held as u32);
                Box::new(Rereading::new(&design.row_order, source, n_held, in_flight)?)
            }
        };
        Ok(Box::new(Stoppable { workers, stop: &self.stop }))
    }

    /// Checks that the model of a local job will fit in memory.
    pub fn check_model(
        &self,
        references: &[alloy::Reference],
        settings: &alloy::Settings,
    ) -> Result<(), memory::Error> {
        memory::check_model(references, settings, self.memory_limit)
    }

    /// Checks that a local job fits in memory, and returns whoever will call its batches.
    pub fn load_local<'a>(
        &'a self,
        job: &local::Job<'a>,
    ) -> Result<Box<dyn local::Workers + 'a>, cluster::Error> {
        let needs = LocalNeeds::new(job);
        let workers: Box<dyn local::Workers> = match &self.cluster {
            Some(cluster) => Box::new(Pool::new(cluster, job.model, needs, self.memory_limit)?),
            None => {
                let width = needs.check_alone(rayon::current_num_threads(), self.memory_limit)?;
                Box::new(local::InProcess { model: job.model, width })
            }
        };
        self.writing_bytes.store(needs.writing(workers.width()), Relaxed);
        Ok(Box::new(Stoppable { workers, stop: &self.stop }))
    }

    /// Whoever formats the results of that job, within the memory that was stated for it.
    pub fn formatters(&self, needs: ChoreNeeds, is_worth_sending: bool) -> Helpers<'_> {
        Helpers::new(
            self.cluster.as_ref().filter(|_| is_worth_sending),
            needs,
            self.writing_bytes.load(Relaxed),
        )
    }

    /// The memory for work that comes before a job is sized. Most is left for what that work makes.
    pub(crate) fn spare_bytes(&self) -> usize {
        self.memory_limit.saturating_sub(limits::resident_bytes()) as usize / 4
    }

    /// The `cluster` entry of `run.json`.
    pub fn record(&self) -> Option<Record> {
        self.cluster.as_ref().map(Cluster::record)
    }

    /// Tells the workers that the job succeeded.
    pub fn finish(self) {
        self.cluster.into_iter().for_each(Cluster::finish);
    }
}

/// Workers that take no more tasks once the run is stopped.
struct Stoppable<'a, W: ?Sized> {
    workers: Box<W>,
    stop: &'a Stop,
}

impl Backend for Stoppable<'_, dyn Workers + '_> {
    fn run(&self, task: Arc<Task>, blocks: &[u32]) -> Result<Reply, dystruct::Error> {
        self.stop.check().map_err(|stopped| dystruct::Error::Outside(stopped.into()))?;
        self.workers.run(task, blocks)
    }

    fn run_whole(&self, start: &WholeStart, n_at_once: usize) -> Result<Option<Screened>, dystruct::Error> {
        self.stop.check().map_err(|stopped| dystruct::Error::Outside(stopped.into()))?;
        self.workers.run_whole(start, n_at_once)
    }

    fn forget(&self, fit: FitId) {
        self.workers.forget(fit);
    }

    fn in_flight(&self) -> InFlight {
        self.workers.in_flight()
    }
}

impl Workers for Stoppable<'_, dyn Workers + '_> {
    fn note_saved(&self, fit: FitId, snapshot: Arc<Snapshot>) {
        self.workers.note_saved(fit, snapshot);
    }

    fn count(&self) -> Option<usize> {
        self.workers.count()
    }
}

impl local::Workers for Stoppable<'_, dyn local::Workers + '_> {
    fn run(&self, task: worker::local::Task) -> Result<worker::local::Answer, local::Error> {
        self.stop.check().map_err(|stopped| local::Error::Outside(stopped.into()))?;
        self.workers.run(task)
    }

    fn width(&self) -> usize {
        self.workers.width()
    }

    fn count(&self) -> Option<usize> {
        self.workers.count()
    }
}
