//! RFMix's `.msp.tsv`: a row for each stretch in which nobody's ancestry changes.
//!
//! Tractor's `extract_tracts.py` walks this file beside the query's VCF. It takes a row as half-open, and
//! reads on until a row of the variant's chromosome ends after the variant. One variant that no row passes
//! would so use up the file, and give all later chromosomes the ancestries of the last row.

mod rows;

use std::collections::HashMap;

use alloy::CallKind;
use anyhow::{Context, Result};
use cohort::local::Inputs;

use self::rows::Rows;
use super::headers::population_codes;
use crate::{local::Results, output::OutputFolder};

const NAME: &str = "ancestry.msp.tsv";

/// The first six columns of the empty rows that go before each painted chromosome. They end after the query's
/// unpainted variants, which the extractor then skips.
fn empty_rows(Inputs { query, genome, .. }: &Inputs) -> Vec<Vec<String>> {
    let mut last_positions = vec![0; query.variants.chromosomes().len()];
    for (index, variant) in query.variants.iter().enumerate() {
        let last = &mut last_positions[query.variants.chromosome_index(index)];
        *last = variant.pos.max(*last);
    }
    let painted: HashMap<&String, usize> =
        genome.chromosomes.iter().map(|each| &each.name).zip(0..).collect();
    let (mut rows, mut pending) = (vec![Vec::new(); painted.len()], Vec::new());
    for (name, last_pos) in query.variants.chromosomes().iter().zip(last_positions) {
        let last_painted = painted.get(name).and_then(|&index| {
            rows[index] = std::mem::take(&mut pending);
            genome.chromosomes[index].sites.last()
        });
        if last_painted.is_none_or(|site| site.pos < last_pos) {
            let (end, cm) = (u64::from(last_pos) + 1, last_painted.map_or(0.0, |site| site.cm));
            pending.push(format!("{name}\t{end}\t{end}\t{cm:.2}\t{cm:.2}\t0"));
        }
    }
    rows
}

pub fn write(out: &OutputFolder, results @ Results { inputs, .. }: &Results) -> Result<()> {
    let (people, chromosomes) = (&inputs.cohort.people, &inputs.genome.chromosomes);
    let haplotypes: String = people.iter().map(|person| format!("\t{0}.0\t{0}.1", person.id)).collect();
    let header = format!(
        "#Subpopulation order/codes: {}\n#chm\tspos\tepos\tsgpos\tegpos\tn snps{haplotypes}\n",
        population_codes(inputs, "\t")
    );
    // The extractor needs phase. A file of one chosen chromosome is for readers that take no other.
    let is_phased = people.iter().any(|person| person.kinds.contains(&CallKind::Phased));
    let is_one_chosen = !results.config.selection.chromosomes.is_empty() && chromosomes.len() == 1;
    let empty_rows = if is_phased && !is_one_chosen { empty_rows(inputs) } else { Vec::new() };

    let unwritable = || format!("{}: cannot write", out.path().join(NAME).display());
    let mut rows =
        Rows::new(out.create_in_blocks(NAME)?, &header, 2 * people.len()).with_context(unwritable)?;
    for (index, chromosome) in chromosomes.iter().enumerate() {
        tracing::info!(target: "progress", done = index, total = chromosomes.len(), "chromosomes written");
        results.for_each_stretch(index, |sites, mut changes| {
            for place in empty_rows.get(index).filter(|_| sites.start == 0).into_iter().flatten() {
                // An empty row repeats the row before it, or else the first.
                let changes = if index == 0 { std::mem::take(&mut changes) } else { Vec::new() };
                rows.push(place.clone(), changes).with_context(unwritable)?;
            }
            let (first, end_cm) = (&chromosome.sites[sites.start], chromosome.end_of(&sites).cm);
            let (end, n_markers) =
                (u64::from(chromosome.last_pos(&sites)) + 1, chromosome.markers_at(sites).len());
            let place = format!(
                "{}\t{}\t{end}\t{:.2}\t{end_cm:.2}\t{n_markers}",
                chromosome.name, first.pos, first.cm
            );
            rows.push(place, changes).with_context(unwritable)
        })?;
    }
    rows.finish().with_context(unwritable)
}
