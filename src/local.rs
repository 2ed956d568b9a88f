//! Local ancestry: the source population of each stretch of each person's genome.

mod by_chromosome;
mod concerns;
mod config;
mod dates;
pub(crate) mod reference;
mod results;
mod scan;
mod spans;
mod stretches;

use std::path::Path;

use alloy::{Genotypes, Model};
use anyhow::Result;
use cohort::local::{Inputs, People, Survey};
use coordinator::{
    CheckpointWriter, Engine,
    checkpoint::Checkpoint,
    local::{self as calling, BatchSource, Job, Progress},
    memory::Bytes,
};

pub use alloy::{CallKind, Date, Doubt, GeneFlow, MarkerChoice, Status, Undated};
pub use cohort::local::QueryPloidy;
pub use stripes::{Stripe, Table};

pub use self::{
    by_chromosome::{ChromosomeMeans, Mean, Part},
    config::{Config, Large, Method, Output},
    dates::{DatedGroup, DatedGroups},
    results::{Painting, PhaseUse, Results, Totals, Tract},
    scan::{Place, Scan, Test},
    spans::Span,
    stretches::Change,
};
use crate::{Execution, identity, unchanged::Unchanged, warnings};

const COMMAND: &str = "local";

/// Calls ancestry, and writes nothing but temporary files.
pub fn fit(config: &Config, execution: &Execution) -> Result<Results> {
    let folder = tempfile::tempdir()?;
    let (results, running) = warnings::in_own_pool(execution, || fit_in(config, execution, folder.path()))?;
    running.finish(&results);
    Ok(results)
}

/// The workers and the checkpoint of a job, which last until its results are safe.
pub(crate) struct Running {
    pub engine: Engine,
    checkpoint: CheckpointWriter<Progress>,
}

impl Running {
    pub fn finish(self, results: &Results) {
        self.checkpoint.finish();
        results.calls.discard();
        self.engine.finish();
    }
}

/// Calls ancestry, with the checkpoint and the temporary files in `folder`.
pub(crate) fn fit_in(config: &Config, execution: &Execution, folder: &Path) -> Result<(Results, Running)> {
    let (settings, input) = (config.settings()?, config.input()?);
    let engine = Engine::start(execution)?;
    let files = Unchanged::from_now(input.paths()?);
    let fingerprints = input.fingerprints()?;
    let checkpoint =
        Checkpoint::new(folder, COMMAND, identity::of(config, Config::NOT_IN_IDENTITY, &fingerprints))
            .with_defaults(identity::of(&Config::default(), Config::NOT_IN_IDENTITY, &[]));
    let checkpoint = CheckpointWriter::start(checkpoint, execution)?;
    let saved = reference::saved_model(config, &input, &settings, folder, &engine)?;
    let screened = saved.as_ref().map(|model| model.screened.clone());
    let survey = Survey::new(&input, saved, &engine)?;
    let assumptions = config.assumptions(survey.populations(), &survey.panel_sizes())?;
    let (mut inputs, mut references) = survey.pack(folder)?;
    files.check()?;
    let years_bp = config.dates.as_deref().map(|path| read_dates(path, &mut inputs)).transpose()?;
    tracing::info!(
        "people: {}; markers: {}; populations: {}; threads: {}",
        inputs.cohort.people.len(),
        inputs.genome.n_markers(),
        inputs.populations.len(),
        rayon::current_num_threads()
    );

    engine.check_model(&references, &settings)?;
    // With a saved model, a person's calls depend on nobody else in the file.
    let pools_histories = screened.is_none();
    let screened = screened.unwrap_or_else(|| {
        reference::prepare(&mut references, inputs.reference_people.len(), config, &settings, &engine)
    });
    let built = std::mem::take(&mut inputs.built).read();
    let (model, learned) = Model::build_on(built, references, &settings, inputs.learned.take(), &engine);
    tracing::info!("the model is built, and takes {}", Bytes(model.bytes() as u64));
    let source = &Batches(&inputs.cohort);
    let job = Job {
        model: &model,
        assumptions: &assumptions,
        pools_histories,
        extras: config.extras(),
        source,
        folder,
    };
    let calls = calling::run(&job, &*engine.load_local(&job)?, checkpoint.progress())?;

    let (config, totals) = (config.clone(), Totals::default());
    let mut results = Results {
        config,
        settings,
        fingerprints,
        inputs,
        model,
        assumptions,
        screened,
        years_bp,
        confusion: Default::default(),
        totals,
        calls,
        edges: Vec::new(),
        warnings: Vec::new(),
    };
    results.edges = results.find_edges();
    results.settle_kinds()?;
    results.totals = Totals::of(&results)?;
    tracing::info!("ancestry is called");
    results.confusion = learned.confusion(results.generations());
    concerns::of(&results).iter().for_each(|warning| tracing::warn!("{warning}"));
    results.warnings = warnings::so_far();
    Ok((results, Running { engine, checkpoint }))
}

/// The age of each of the query's samples. A sample without a group takes the table's.
fn read_dates(path: &Path, Inputs { query, cohort, .. }: &mut Inputs) -> Result<Vec<f64>> {
    let wanted =
        Vec::from_iter(cohort.people.iter().map(|person| query.samples[person.sample.index()].clone()));
    let mut years_bp = vec![f64::NAN; query.samples.len()];
    for (person, date) in cohort.people.iter().zip(formats::dates::read_dates(path, &wanted)?) {
        years_bp[person.sample.index()] = date.years_bp;
        let group = &mut query.samples[person.sample.index()].group;
        if group.is_empty() {
            *group = date.group;
        }
    }
    Ok(years_bp)
}

struct Batches<'a>(&'a People);

impl BatchSource for Batches<'_> {
    fn n_batches(&self) -> usize {
        self.0.n_batches()
    }

    fn has_likelihoods(&self) -> bool {
        self.0.has_likelihoods()
    }

    fn read(&self, index: usize) -> Result<Vec<Genotypes>, calling::Error> {
        let unreadable = |cause| format!("cannot read the temporary genotypes back ({cause})").into();
        self.0.read(index).map_err(|cause| calling::Error::Outside(unreadable(cause)))
    }
}
