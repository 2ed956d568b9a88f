//! The files that run along the genome, with everyone on each row.

mod headers;
mod msp;
mod sink;

use anyhow::Result;
use coordinator::{Engine, memory::ChoreNeeds};
use stripes::Table;

use self::sink::Sink;
use crate::{
    local::{Large, Output, Results},
    output::OutputFolder,
};

pub fn write(out: &OutputFolder, results: &Results, engine: &Engine) -> Result<()> {
    if !results.config.skip.contains(&Large::Msp) {
        msp::write(out, results)?;
    }
    if results.config.write.contains(&Output::Fb) {
        write_rfmix_shares(out, results)?;
    }
    let (compressed, plain): (Vec<_>, Vec<_>) =
        results.config.tables().into_iter().partition(|table| table.is_compressed());
    write_tables(out, results, engine, &plain)?;
    write_tables(out, results, engine, &compressed)
}

/// Writes tables together, from the same stripes.
fn write_tables(out: &OutputFolder, results: &Results, engine: &Engine, tables: &[Table]) -> Result<()> {
    let Some(first) = tables.first() else { return Ok(()) };
    let files = tables.iter().flat_map(|&table| headers::files(table, &results.inputs));
    let mut sinks =
        files.map(|(name, header)| Sink::create(out, &name, &header)).collect::<Result<Vec<_>>>()?;
    let spans = results.spans(tables);
    let needs =
        ChoreNeeds::new(spans.iter().map(|span| span.bytes).max().unwrap_or(0), results.model.bytes());
    // Plain text takes longer to receive than to make.
    let (helpers, mut done) = (engine.formatters(needs, first.is_compressed()), 0);
    let format = |span: &_| Ok(helpers.format(results.stripe(span, tables)?));
    threads::streamed(&spans, helpers.width(), format, |rows| {
        done += 1;
        tracing::info!(target: "progress", done, total = spans.len(), "stripes written");
        sinks.iter_mut().zip(rows).try_for_each(|(sink, rows)| sink.write(&rows.0))
    })?;
    sinks.into_iter().try_for_each(Sink::finish)
}

/// RFMix's `.rfmix.Q`, which readers of its posteriors look for.
fn write_rfmix_shares(out: &OutputFolder, results: &Results) -> Result<()> {
    let names = headers::plain_names(&results.inputs).join("\t");
    let header = format!("#rfmix diploid global ancestry .Q format output\n#sample\t{names}\n");
    let mut sink = Sink::create(out, "ancestry.rfmix.Q", &header)?;
    results.for_each_person(|painting| {
        let cells: String = painting.shares.iter().map(|share| format!("\t{share:.5}")).collect();
        sink.write(format!("{}{cells}\n", painting.person.id).as_bytes())
    })?;
    sink.finish()
}
