//! The files of `global`.

pub mod ancestry_files;
mod diagnostic_files;
mod diagnostic_notes;
pub mod figures;
pub mod frequency_files;
mod groups_file;
mod pong;
pub mod summary;

use anyhow::Result;

use super::Destination;
use crate::{
    global::{Config, Results},
    output::OutputFolder,
};

/// Stages all but the files with a row for each variant, which are streamed during the fit.
pub fn write(
    out: &OutputFolder,
    destination: &Destination,
    config: &Config,
    results: &Results,
) -> Result<()> {
    let (drawn, tabled) =
        rayon::join(|| figures::write(out, destination, config, results), || write_tables(out, results));
    tabled.and(drawn)
}

fn write_tables(out: &OutputFolder, results: &Results) -> Result<()> {
    let cohort = &results.cohort;
    for fit in &results.fits {
        ancestry_files::write(out, cohort, &fit.estimate.assessment)?;
        groups_file::write_sources(out, cohort, &fit.estimate)?;
        for (index, mode) in fit.modes.iter().enumerate().skip(1) {
            ancestry_files::write_q(out, &ancestry_files::mode_file(fit.k(), index), cohort, &mode.ancestry)?;
        }
    }
    out.write("dropped.tsv", |file| cohort.write_dropped(file))?;
    results
        .diagnostics
        .iter()
        .try_for_each(|diagnostics| diagnostic_files::write(out, diagnostics, cohort))?;
    pong::write(cohort, &results.fits, out)
}
