//! RFMix's `.msp.tsv`: a row for each stretch in which nobody's ancestry changes.
//!
//! Tractor's `extract_tracts.py` walks this file beside the query's VCF. It takes a row as half-open, and
//! reads on until a row of the variant's chromosome ends after the variant. One variant that no row passes
//! would so use up the file, and give all later chromosomes the ancestries of the last row.

use std::collections::HashMap;

use alloy::CallKind;
use anyhow::Result;
use cohort::local::Inputs;
use stripes::push_code;

use super::{headers::population_codes, sink::Sink};
use crate::{
    local::{Change, Results},
    output::OutputFolder,
};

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

/// The cells of a row, which differ little from those of the row before.
struct Cells {
    codes: Vec<u8>,
    text: Vec<u8>,
    /// Whether every code has one digit, and so every cell its place.
    is_even: bool,
}

impl Cells {
    fn new(n_people: usize, n_populations: usize) -> Self {
        Self { codes: vec![0; 2 * n_people], text: b"\t0".repeat(2 * n_people), is_even: n_populations <= 10 }
    }

    fn apply(&mut self, changes: &[Change]) {
        if self.is_even {
            return changes
                .iter()
                .for_each(|change| self.text[2 * change.haplotype as usize + 1] = b'0' + change.population);
        }
        changes.iter().for_each(|change| self.codes[change.haplotype as usize] = change.population);
        self.text.clear();
        for &code in &self.codes {
            self.text.push(b'\t');
            push_code(&mut self.text, code);
        }
    }

    fn write_row(&self, sink: &mut Sink, place: &str) -> Result<()> {
        [place.as_bytes(), &self.text, b"\n"].into_iter().try_for_each(|part| sink.write(part))
    }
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

    let mut sink = Sink::create(out, "ancestry.msp.tsv", &header)?;
    let mut cells = Cells::new(people.len(), inputs.populations.len());
    for (index, chromosome) in chromosomes.iter().enumerate() {
        tracing::info!(target: "progress", done = index, total = chromosomes.len(), "chromosomes written");
        results.for_each_stretch(index, |sites, changes| {
            // An empty row repeats the row before it, or else the first.
            if (index, sites.start) == (0, 0) {
                cells.apply(changes);
            }
            let empty = empty_rows.get(index).filter(|_| sites.start == 0);
            empty.into_iter().flatten().try_for_each(|place| cells.write_row(&mut sink, place))?;
            cells.apply(changes);
            let (first, end_cm) = (&chromosome.sites[sites.start], chromosome.end_of(&sites).cm);
            let (end, n_markers) =
                (u64::from(chromosome.last_pos(&sites)) + 1, chromosome.markers_at(sites).len());
            let place = format!(
                "{}\t{}\t{end}\t{:.2}\t{end_cm:.2}\t{n_markers}",
                chromosome.name, first.pos, first.cm
            );
            cells.write_row(&mut sink, &place)
        })?;
    }
    sink.finish()
}
