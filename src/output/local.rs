//! The files of a local analysis.

mod cohort_tables;
mod figures;
mod indexed;
mod people;
pub mod simulated;
mod sites;
pub mod summary;

use std::io::{self, Write};

use alloy::{Screened, Status};
use anyhow::Result;
use cohort::{
    dropped,
    local::{ReferencePerson, SavedModel},
};
use coordinator::Engine;
use formats::{cell::text_cell, fingerprint::Fingerprint};
use serde_json::{Map, Value, json};

use super::run_record;
use crate::{
    Destination,
    local::{Large, Output, Results},
    output::{Kept, OutputFolder},
};

/// Writes every file, and moves them into the folder.
pub(crate) fn write(
    out: OutputFolder,
    destination: &Destination,
    results: &Results,
    engine: &Engine,
) -> Result<Vec<Kept>> {
    sites::write(&out, results, engine)?;
    tracing::debug!("the rows along the genome are written");
    out.write("reference_check.tsv", |file| write_confusion(file, results))?;
    out.write("reference_samples.tsv", |file| {
        write_reference_samples(
            file,
            &results.inputs.populations,
            &results.inputs.reference_people,
            &results.screened,
        )
    })?;
    out.write("group_dates.tsv", |file| people::write_group_dates(file, results))?;
    people::write(&out, results)?;
    out.write("dropped.tsv", |file| results.inputs.write_dropped(file))?;
    if results.config.write.contains(&Output::Indexed) {
        indexed::write(&out, results)?;
    }
    if !results.config.skip.contains(&Large::Chromosomes) {
        cohort_tables::write_by_chromosome(&out, results)?;
    }
    let (scan, means) = (results.scan()?, results.chromosome_means()?);
    out.write("scan.tsv", |file| cohort_tables::write_scan(file, results, &scan))?;
    out.write("chromosomes.means.tsv", |file| cohort_tables::write_means(file, results, &means))?;
    figures::write(&out, destination, results, &scan, &means)?;
    let mut record = record(results, engine);
    record["scan"] = json!({ "threshold": scan.threshold });
    run_record::commit(out, destination, &results.fingerprints, record)
}

/// The same for a run that only saved a model.
pub(crate) fn write_for_model(
    out: OutputFolder,
    destination: &Destination,
    model: &SavedModel,
    fingerprints: &[Fingerprint],
) -> Result<Vec<Kept>> {
    out.write("reference_samples.tsv", |file| {
        write_reference_samples(file, &model.populations, &model.people, &model.screened)
    })?;
    run_record::commit(out, destination, fingerprints, json!({ "populations": model.populations }))
}

fn write_confusion(file: &mut dyn Write, Results { inputs, confusion, .. }: &Results) -> io::Result<()> {
    let names: Vec<_> = inputs.populations.iter().map(|name| text_cell(name)).collect();
    writeln!(file, "population\tstretch_cm\t{}", names.join("\t"))?;
    names.iter().zip(&confusion.shares).try_for_each(|(name, shares)| {
        let cells: String = shares.iter().map(|share| format!("\t{share:.4}")).collect();
        writeln!(file, "{name}\t{}{cells}", confusion.cm)
    })
}

fn write_reference_samples(
    file: &mut dyn Write,
    populations: &[String],
    people: &[ReferencePerson],
    screened: &[Screened],
) -> io::Result<()> {
    writeln!(file, "sample\tpopulation\town_share\tstatus\tresembles")?;
    let name = |population: usize| text_cell(&populations[population]);
    people.iter().zip(screened).try_for_each(|(person, screened)| {
        let status = match screened.status {
            Status::Used => "used",
            Status::Masked => "masked",
            Status::Dropped => "dropped",
        };
        let resembles =
            screened.resembles.filter(|_| screened.status != Status::Used).map_or("NA".into(), name);
        let (id, population) = (text_cell(&person.id), name(person.population));
        writeln!(file, "{id}\t{population}\t{:.4}\t{status}\t{resembles}", screened.own_share)
    })
}

fn record(results: &Results, engine: &Engine) -> Value {
    let Results { inputs, totals, .. } = results;
    let date = totals.everyone.date();
    let by_population = |values: Value| -> Map<String, Value> {
        inputs.populations.iter().cloned().zip(values.as_array().into_iter().flatten().cloned()).collect()
    };
    json!({
        "settings": results.settings,
        "assumptions": results.assumptions,
        "samples": inputs.cohort.people.len(),
        "variants": dropped::kept(&inputs.query.dropped.variants).len(),
        "chromosomes": inputs.genome.chromosomes.iter().map(|chromosome| &chromosome.name).collect::<Vec<_>>(),
        "dropped": {
            "samples": dropped::counts(&inputs.query.dropped.samples),
            "variants": dropped::counts(&inputs.query.dropped.variants),
            "reference_calls": inputs.n_stray_calls,
            "reference_samples": dropped::counts(&inputs.reference.dropped.samples),
        },
        "populations": inputs.populations,
        "reference_samples": by_population(json!(inputs.panel_sizes)),
        "generations": results.generations(),
        "generations_low": date.map(|date| date.low),
        "generations_high": date.map(|date| date.high),
        "dated_samples": totals.everyone.n_dated,
        "proportions": by_population(json!(results.proportions())),
        "fit": results.model.calibration(),
        "mean_clusters": results.model.mean_clusters(),
        "reference_check": { "stretch_cm": results.confusion.cm, "assigned": by_population(json!(results.confusion.shares)) },
        "cluster": engine.record(),
    })
}
