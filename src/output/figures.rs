//! What the reports of all commands share.

use std::{io::Write, path::Path};

use anyhow::Result;
use cohort::dropped::{self, Cause};
use rayon::prelude::*;
use report::Run;

use crate::output::{Destination, OutputFolder};

/// The program, as a methods paragraph names it.
pub const PROGRAM: &str = concat!("driftmix ", env!("CARGO_PKG_VERSION"));

/// Stages the page and the figures, and what `plot` needs to draw them again.
pub fn write(out: &OutputFolder, destination: &Destination, run: Run) -> Result<()> {
    stage(out, &run.store())?;
    draw(out, run, [destination.warnings.clone(), crate::warnings::so_far()].concat())
}

/// Stages the page, with the run's warnings at its top, and the figures.
pub fn draw(out: &OutputFolder, mut run: Run, warnings: Vec<String>) -> Result<()> {
    let narrative = run.narrative();
    narrative.warnings.retain(|note| !warnings.contains(note));
    narrative.warnings.splice(0..0, warnings);
    run.draw().par_iter().try_for_each(|file| stage(out, file))
}

fn stage(out: &OutputFolder, file: &report::File) -> Result<()> {
    out.write(&file.path, |writer| writer.write_all(&file.bytes))
}

/// The heading of a page on this input.
pub fn title(data: &Path) -> String {
    data.file_name().unwrap_or(data.as_os_str()).to_string_lossy().into_owned()
}

/// A row for each cause, such as `Variants: not autosomal`.
pub fn dropped(noun: &str, causes: &[Option<Cause>]) -> Vec<(String, u64)> {
    let row = |(cause, count): (&str, usize)| (format!("{noun}: {}", cause.replace('_', " ")), count as u64);
    dropped::counts(causes).into_iter().map(row).collect()
}
