//! The results along the genome, in stripes that hold a stretch of a chromosome for the whole cohort.

use std::ops::Range;

use alloy::{LikelihoodWord, WORD};
use anyhow::{Result, ensure};
use formats::cell::text_cell;
use stripes::{Marker, Seat, Stripe, Table, Window};

use super::results::Results;

/// A stripe makes at least so much text, which fills its compressed blocks and repays sending it,
const TEXT_BYTES: usize = 2 << 20;
/// and has so much of each batch, since smaller reads would be slow.
const BATCH_BYTES: usize = 1 << 10;
/// Rows of genotypes shrink at least so many times.
const COMPRESSION: usize = 4;
/// A person's seat, and their call and cells at one marker.
const PERSON_BYTES: usize = 64;
/// The rows of one file that wait to be compressed, and its compressor.
const FILE_BYTES: usize = 256 << 10;

/// Where a stripe lies. That follows from the data and the tables alone.
pub struct Span {
    /// The index of the chromosome.
    pub chromosome: usize,
    windows: Range<usize>,
    /// About the memory that it takes to read, send and format.
    pub(crate) bytes: usize,
}

impl Results {
    /// Cuts the genome into stripes for these tables.
    pub fn spans(&self, tables: &[Table]) -> Vec<Span> {
        let (cohort, n_populations) = (&self.inputs.cohort, self.inputs.populations.len());
        let (extras, n_people) = (Table::extras(tables), cohort.people.len());
        let [window_bytes, word_bytes] = self.calls.row_bytes(extras);
        let word_bytes = word_bytes
            + usize::from(extras.alleles && cohort.has_likelihoods()) * size_of::<LikelihoodWord>();
        let text_bytes =
            |part: usize| tables.iter().map(|table| table.text_bytes(n_people, n_populations)[part]).sum();
        let [window_text, marker_text]: [usize; 2] = std::array::from_fn(text_bytes);
        let shrinking = if tables.iter().all(|table| table.is_compressed()) { COMPRESSION } else { 1 };
        let n_files: usize = tables.iter().map(|table| table.n_files(n_populations)).sum();

        let mut spans = Vec::new();
        for (index, chromosome) in self.inputs.genome.chromosomes.iter().enumerate() {
            let (n_windows, mut start) = (self.model.chromosomes()[index].windows().len(), 0);
            for end in 1..=n_windows {
                let n_markers = chromosome.markers_at(self.sites(index, start..end)).len();
                let stored = (end - start) * window_bytes + n_markers.div_ceil(WORD) * word_bytes;
                let text = (end - start) * window_text + n_markers * marker_text;
                if n_markers > 0 && (end == n_windows || stored >= BATCH_BYTES && text >= TEXT_BYTES) {
                    let both_ways = (stored + word_bytes) * cohort.n_batches() + text / shrinking;
                    let bytes = 2 * both_ways + n_people * PERSON_BYTES + n_files * FILE_BYTES;
                    spans.push(Span {
                        chromosome: index,
                        windows: std::mem::replace(&mut start, end)..end,
                        bytes,
                    });
                }
            }
        }
        spans
    }

    /// Reads a stripe for some of the tables that the configuration asked for.
    pub fn stripe(
        &self,
        &Span { chromosome: index, windows: ref range, .. }: &Span,
        tables: &[Table],
    ) -> Result<Stripe> {
        let kept = self.config.tables();
        ensure!(tables.iter().all(|table| kept.contains(table)), "the run kept only what {kept:?} need");
        let (query, cohort) = (&self.inputs.query, &self.inputs.cohort);
        let (chromosome, extras) = (&self.inputs.genome.chromosomes[index], Table::extras(tables));
        let all = &chromosome.markers[chromosome.markers_at(self.sites(index, range.clone()))];
        let words = all[0].columns.start / WORD..all[all.len() - 1].columns.end.div_ceil(WORD);

        let (mut windows, mut markers, first_column) = (Vec::new(), Vec::new(), words.start * WORD);
        for (nth, sites) in range.clone().map(|window| self.sites(index, window..window + 1)).enumerate() {
            let Some(first) = chromosome.sites[sites.clone()].first() else { continue };
            let (bp, own) = ([first.pos, chromosome.last_pos(&sites)], chromosome.markers_at(sites));
            for marker in chromosome.markers[own.clone()].iter().filter(|_| extras.alleles) {
                if query.dropped.variants[marker.in_query].is_none() {
                    let columns = marker.columns.start - first_column..marker.columns.end - first_column;
                    let variant = query.variants.get(marker.in_query);
                    markers.push(Marker::new(variant, nth, columns, |code| marker.recoding.apply(code)));
                }
            }
            windows.push(Window { index: nth, bp, cm: first.cm, markers: own });
        }
        let mut likelihoods = Vec::new();
        for batch in (0..cohort.n_batches()).filter(|_| extras.alleles) {
            likelihoods.extend(cohort.likelihoods(batch, index, words.clone())?);
        }
        let mut ids = String::new();
        cohort
            .people
            .iter()
            .filter(|_| extras.pairs)
            .for_each(|person| ids.extend([&*text_cell(&person.id), "\n"]));
        let seat = |person: &cohort::local::Person| {
            Seat::new(person.batch, person.lane, person.kinds[index], person.doubt)
        };
        Ok(Stripe {
            tables: tables.to_vec(),
            chromosome: chromosome.name.clone(),
            n_populations: self.inputs.populations.len(),
            people: cohort.people.iter().map(seat).collect(),
            ids,
            windows,
            markers,
            n_windows: range.len(),
            n_words: words.len(),
            calls: self.calls.stripe(index, range, &words, extras)?,
            likelihoods,
        })
    }
}
