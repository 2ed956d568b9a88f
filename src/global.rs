//! Admixture proportions, with allele frequencies that drift between the samples' dates.
//!
//! ```no_run
//! use driftmix::{Execution, global, input::{Dates, Input, Source}};
//!
//! let data = Source::Files(vec!["study.bed".into()]);
//! let input = Input { data, dates: Dates::Tables(vec!["dates.tsv".into()]), ..Input::default() };
//! let config = global::Config { restarts: 10, ..global::Config::new(input, 2..=6) };
//! let results = global::fit(&config, &Execution::default())?;
//! for (index, shares) in results.best().estimate.assessment.ancestry.rows().into_iter().enumerate() {
//!     println!("{}: {shares:.3}", results.cohort.sample(index).id);
//! }
//! # Ok::<(), driftmix::Error>(())
//! ```

mod config;
mod diagnose;
mod findings;
mod frequencies;
mod memory;
mod pipeline;
mod results;
pub(crate) mod source;

use std::sync::Arc;

use anyhow::{Context, Result};
use coordinator::Execution;
pub use dystruct::{
    Assessment, Caution, DriftVariance, Fitted as Estimate, GroupFit, MAX_K, Method, Settings, Status,
    TimePoints, simulate,
};
use formats::model;
pub use formats::model::Model;

pub use self::{
    config::{Config, HOLDOUT_RANGE, NE_RANGE},
    diagnose::{Diagnostics, FitDiagnostics},
    findings::Finding,
    results::{Fit, Mode, Results},
};
pub(crate) use self::{
    findings::of_samples as findings_of_samples, frequencies::FrequencyStream, pipeline::fit_in,
};
use crate::warnings;

/// Fits each K of `config`, and returns the results with each [`Fit::model`] in memory.
///
/// Nothing is written but temporary files, so there is no checkpoint to resume from. [`crate::run::global`] keeps
/// one, and streams the frequencies to disk.
pub fn fit(config: &Config, execution: &Execution) -> Result<Results> {
    config.check()?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut models = Vec::new();
    let keep_model = |frequencies: &mut FrequencyStream| {
        let mut bytes = Vec::new();
        let mut writer = model::Writer::new(&mut bytes, &frequencies.header, frequencies.variants())?;
        let per_variant = frequencies.header.per_variant();
        frequencies.map(
            false,
            |_, wave, pools| model::Encoded::new(&wave.means, pools, per_variant),
            |encoded| Ok(writer.write(&encoded)?),
        )?;
        writer.finish()?;
        models.push(Arc::new(Model::parse(bytes)?));
        Ok(())
    };
    let (mut results, job) =
        warnings::in_own_pool(execution, || fit_in(config, execution, folder.path(), keep_model))?;
    job.finish();
    results.fits.iter_mut().zip(models).for_each(|(fit, model)| fit.model = Some(model));
    Ok(results)
}
