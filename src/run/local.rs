//! A local analysis, from its inputs to its files.

use anyhow::{Context, Result};
use cohort::local::Input;
use coordinator::Engine;

use super::finished::Finished;
use crate::{
    Destination, Execution,
    local::{Config, Results, fit_in, reference},
    output::{self, Command, OutputFolder, local::summary},
    warnings,
};

const COMMAND: Command = Command {
    name: "local",
    results: &[
        "ancestry.msp.tsv",
        "ancestry.fb.tsv",
        "ancestry.rfmix.Q",
        "ancestry.anc.vcf.gz",
        "tractor.anc*.txt.gz",
        "tracts.tsv",
        "global.tsv",
        "samples.tsv",
        "parents.tsv",
        "pairs.tsv.gz",
        "group_dates.tsv",
        "reference_check.tsv",
        "reference_samples.tsv",
        "scan.tsv",
        "chromosomes*.tsv",
        "tracts.sorted.tsv.gz*",
        "frequencies.tsv.gz",
    ],
};

/// Calls local ancestry, and writes the results.
pub fn local(config: &Config, execution: &Execution, destination: &Destination) -> Result<Finished<Results>> {
    warnings::in_own_pool(execution, || {
        config.settings()?;
        let out = OutputFolder::open(
            &destination.folder,
            COMMAND,
            &[config.input()?.paths()?, Vec::from_iter(config.dates.clone())].concat(),
        )?;
        let (results, running) = fit_in(config, execution, out.path())?;
        let kept = output::local::write(out, destination, &results, &running.engine)?;
        running.finish(&results);
        let summary = summary::lines(&results);
        Ok(Finished::new(results, summary, kept, destination))
    })
}

/// Only saves a model of the reference, to [`Config::save_model`]. The query is not looked at.
pub fn local_model(
    config: &Config,
    execution: &Execution,
    destination: &Destination,
) -> Result<Finished<()>> {
    warnings::in_own_pool(execution, || {
        let path = config.save_model.as_deref().context("give a query, or --save-model")?;
        let (settings, input) = (config.settings()?, Input { query: None, ..config.input()? });
        let out = OutputFolder::open(&destination.folder, COMMAND, &input.paths()?)?;
        let engine = Engine::start(execution)?;
        let model = reference::save(path, config, &input, &settings, out.path(), &engine)?;
        let kept = output::local::write_for_model(out, destination, &model, &input.fingerprints()?)?;
        engine.finish();
        Ok(Finished::new((), vec![summary::model_saved(path)], kept, destination))
    })
}
