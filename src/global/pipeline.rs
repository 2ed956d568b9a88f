//! The steps of a global fit, from its configuration to its results.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use cohort::{Cohort, delegated::Readers};
use coordinator::{CheckpointWriter, Engine, Execution, checkpoint::Checkpoint, global::Preparations};
use dystruct::{Design, Fitted, Frequencies, Progress, Settings, TimePoints, task::Pools};
use formats::{fingerprint::Fingerprint, labels::Labels, model};

use super::{
    config::Config,
    diagnose::{self, Diagnostics},
    findings,
    frequencies::FrequencyStream,
    memory,
    results::{Fit, Results},
    source::{self, Blocks, Reread},
};
use crate::{unchanged::Unchanged, warnings};

/// A model lists no member of a pool with less weight. Placed again, such a sample meets too little of itself to move.
const LEAST_LISTED_WEIGHT: f64 = 1e-3;

/// The workers and checkpoint of a job whose results are not yet safe. Dropping it keeps the checkpoint.
pub struct OpenJob {
    checkpoints: CheckpointWriter<Progress>,
    engine: Engine,
}

impl OpenJob {
    /// Removes the checkpoint, and tells the workers that the job succeeded.
    pub fn finish(self) {
        self.checkpoints.finish();
        self.engine.finish();
    }
}

/// Fits each K on the current pool, with the checkpoint and temporary files in `folder`.
///
/// The frequencies of all K need not fit in memory, so those of each are lent to `store`, which must read them.
pub fn fit_in(
    config: &Config,
    execution: &Execution,
    folder: &Path,
    mut store: impl FnMut(&mut FrequencyStream) -> Result<()> + Send,
) -> Result<(Results, OpenJob)> {
    let engine = Engine::start(execution)?;
    // Release 0.1.0 hashed all the genotypes, however few were selected.
    let reads_all =
        execution.resume && Checkpoint::new(folder, "global", Default::default()).mentions("the genotypes");
    let config = &Config { input: cohort::Input { reads_all, ..config.input.clone() }, ..config.clone() };
    let files = Unchanged::from_now(config.paths()?);
    let study = Study::load(config, folder, engine.readers())?;
    let Study { cohort, settings, times, design, .. } = &study;
    let checkpoint = Checkpoint::new(
        folder,
        "global",
        config.identity(settings, cohort.years_bp.as_deref().unwrap_or_default(), &study.fingerprints()),
    );
    let checkpoints =
        CheckpointWriter::start(checkpoint.with_defaults(Config::default_identity()), execution)?;
    let plan = || diagnose::plan(cohort, &times.of_sample, settings.ks.len(), config);
    let plan = config.diagnostics.then(plan).transpose()?;
    let outputs = memory::outputs(plan.as_ref().map(|(plan, _)| plan), design, settings, config.trajectories);

    let blocks = Reread::new(Blocks(Arc::clone(cohort)), Unchanged::from_now(config.genotype_paths()?));
    let workers = engine.load_global(design, settings, outputs, &blocks, folder)?;
    blocks.check_from_now();
    let preparations = Preparations::new(&*workers);
    let examine = || {
        let _turn = preparations.await_diagnostics();
        let new = |(plan, groups)| Diagnostics::new(cohort, plan, groups, &design.gaps, engine.readers());
        let diagnostics = plan.map(new).transpose()?;
        files.check().map(|()| diagnostics)
    };
    let mut fits: Vec<Fit> = Vec::new();
    let mut deliver =
        |fitted: Fitted, frequencies: &Frequencies, diagnostics: Option<&mut Option<Diagnostics>>| {
            let diagnostics = diagnostics.context("the diagnostics failed")?;
            let fit = study.finish(fitted, fits.last());
            let header = study.model_header(config, &fit, frequencies);
            let sample = diagnostics.as_ref().map(|diagnostics| diagnostics.frequency_sample(fit.k()));
            let mut stream = FrequencyStream { cohort, header, frequencies, order: &fit.order, sample };
            store(&mut stream)?;
            if let Some((diagnostics, sample)) = diagnostics.as_mut().zip(stream.sample) {
                diagnostics.add_fit(&fit.estimate, sample);
            }
            fits.push(fit);
            anyhow::Ok(())
        };
    let (progress, snapshots) = (checkpoints.progress(), checkpoints.snapshots());
    // Workers would have nothing to do while the coordinator examines the samples.
    let overlap = workers.count().is_some() || outputs.overlaps_fits(rayon::current_num_threads());
    let diagnostics = threads::with_prepared(overlap, examine, |diagnostics| {
        Ok(coordinator::global::run(
            design,
            settings,
            &*workers,
            progress,
            snapshots,
            &preparations,
            |fitted, frequencies| {
                deliver(fitted, frequencies, diagnostics.get())
                    .map_err(|error| dystruct::Error::Outside(error.into()))
            },
        )?)
    })?;
    drop(workers);

    let best_k = dystruct::best_k(fits.iter().map(|fit| &fit.estimate));
    findings::warn(&fits, best_k);
    let Study { cohort, labels, settings, times, .. } = study;
    let (populations, cluster) = (labels.map(|labels| labels.populations), engine.record());
    let warnings = warnings::so_far();
    let results =
        Results { cohort, settings, times, populations, fits, best_k, diagnostics, cluster, warnings };
    Ok((results, OpenJob { checkpoints, engine }))
}

/// The checked data, and the settings that follow from it.
struct Study {
    cohort: Arc<Cohort>,
    labels: Option<Labels>,
    settings: Settings,
    times: TimePoints,
    design: Design,
}

impl Study {
    fn load(config: &Config, spool_folder: &Path, readers: &dyn Readers) -> Result<Self> {
        let cohort =
            Arc::new(Cohort::load_with(&config.input, spool_folder, config.generation_years, readers)?);
        let read_labels = |path| cohort.read_labels(path, config.label_column.as_deref());
        let labels = config.supervised.as_deref().map(read_labels).transpose()?;
        let n_informed = cohort.n_calls.iter().filter(|&&n_calls| n_calls > 0).count();
        let settings = config.settings(n_informed, labels.as_ref().map(|labels| labels.populations.len()))?;
        let times = match &cohort.years_bp {
            Some(years_bp) => TimePoints::pool(years_bp, config.window_years(years_bp)),
            None => TimePoints::single(cohort.n_samples()),
        };
        let design = source::describe(&cohort, &times, config.generation_years, labels.as_ref());
        let (n_samples, n_variants, n_times) =
            (cohort.n_samples(), cohort.n_variants(), times.years_bp.len());
        let threads = rayon::current_num_threads();
        tracing::info!(
            "samples: {n_samples}; variants: {n_variants}; time points: {n_times}; threads: {threads}"
        );
        Ok(Self { cohort, labels, settings, times, design })
    }

    fn fingerprints(&self) -> Vec<Fingerprint> {
        let Self { cohort, labels, .. } = self;
        let of_sample = labels.iter().flat_map(|labels| &labels.of_sample);
        let labels = of_sample.map(|label| label.map_or(u64::MAX, |label| label as u64).to_le_bytes());
        let derived = [
            Fingerprint::of_values(
                "samples kept",
                cohort.kept_samples.iter().map(|index| index.0.to_le_bytes()),
            ),
            Fingerprint::of_values(
                "variants kept",
                cohort.kept_variants.iter().map(|index| index.to_le_bytes()),
            ),
            Fingerprint::of_values("labels", labels),
        ];
        [&cohort.fingerprints[..], &derived].concat()
    }

    fn finish(&self, fitted: Fitted, previous: Option<&Fit>) -> Fit {
        let mut fit = Fit::new(fitted, previous, self.labels.is_some());
        tracing::info!("K = {} is fitted", fit.k());
        let populations = self.labels.as_ref().map(|labels| &labels.populations[..]);
        fit.findings = findings::of_fit(&self.cohort, &fit.estimate, populations);
        fit
    }

    fn model_header(&self, config: &Config, fit: &Fit, frequencies: &Frequencies) -> model::Header {
        let cohort = &self.cohort;
        let estimate = &fit.estimate;
        let shrinkage = frequencies.shrinkage.as_ref().map(|shrinkage| shrinkage.reordered(&fit.order).0);
        let are_all_alike = estimate.by_moments || shrinkage.as_ref().is_some_and(Vec::is_empty);
        let n_listed = if are_all_alike { 0 } else { cohort.n_samples() };
        let member = |(sample, pool): (usize, &Option<(usize, f64)>)| {
            Some((
                model::hash_id(&cohort.sample(sample).id),
                pool.filter(|&(_, weight)| weight > LEAST_LISTED_WEIGHT)?,
            ))
        };
        let pools = model::Pools {
            per_variant: Pools::per_locus(fit.k()),
            sources: serde_json::json!(estimate.sources),
            members: estimate.pool_of.iter().enumerate().filter_map(member).collect(),
            errors_only: shrinkage.is_some(),
        };
        model::Header {
            k: fit.k(),
            n_variants: cohort.n_variants(),
            years_bp: cohort.years_bp.is_some().then(|| self.times.years_bp.clone()),
            generation_years: config.generation_years,
            ne: fit.estimate.ne.clone(),
            populations: self.labels.as_ref().map(|labels| labels.populations.clone()),
            unseen_frequency: self.design.unseen_frequency(),
            shrinkage: shrinkage.unwrap_or_default(),
            pools: Some(pools),
            fitted_samples: model::SampleHashes::of((0..n_listed).map(|sample| &*cohort.sample(sample).id)),
        }
    }
}
