//! A saved model: the reference at all its markers, phased and screened, with its labels and genetic positions.

mod built;
mod file;

use std::path::Path;

use alloy::{ForeignSegment, Learned, Reference, Screened, WORD};
use formats::chromosome::Kind;
use formats::variant::Variants;

pub use self::built::BuiltChromosomes;
use super::genome::{Chromosome, Genome};
use super::panel::{Panel, ReferencePerson, blank_reference};
use super::{Input, Labelled, shared_genome};
use crate::matching::Matcher;
use crate::{Result, Selection};

/// All that local ancestry needs of a reference. It holds the haplotypes of the reference's people.
#[derive(Debug)]
pub struct SavedModel {
    /// The source populations.
    pub populations: Vec<String>,
    /// Their people.
    pub people: Vec<ReferencePerson>,
    /// The verdict of [`alloy::prepare`] on each.
    pub screened: Vec<Screened>,
    /// What was learned from all its markers.
    pub learned: Option<Learned>,
    /// By chromosome.
    pub references: Vec<Reference>,
    /// By chromosome and position. Each has a column for every alternative allele.
    pub(super) variants: Variants,
    built: BuiltChromosomes,
}

impl SavedModel {
    /// Reads the reference of `input`, on the chromosomes that it selects, and never looks at its query. The result
    /// has still to go through [`alloy::prepare`].
    pub fn of_reference(input: &Input, folder: &Path) -> Result<SavedModel> {
        let Selection { autosomes, chromosomes, keep_filtered, no_hash_check, .. } = input.selection.clone();
        let selection =
            Selection { autosomes, chromosomes, keep_filtered, no_hash_check, ..Selection::default() };
        let input = Input { query: None, selection, ..input.clone() };
        let mut labelled = Labelled::new(&input)?;
        let matcher = Matcher {
            rules: input.matching,
            keep_filtered,
            files: input.reference.name().display().to_string(),
        };
        let all = std::mem::take(&mut labelled.contents.variants);
        let genome = shared_genome(
            &input,
            &matcher,
            &input.genetic_map()?,
            [&all, &all],
            &mut labelled.contents.dropped,
        )?;
        let variants = genome.markers().map(|(_, marker, _)| all.get(marker.in_reference)).collect();
        let (populations, people) = (labelled.populations.clone(), labelled.people());
        let (_, Panel { references, .. }) = labelled.pack(&input, &genome, folder)?;
        Ok(SavedModel {
            populations,
            people,
            screened: Vec::new(),
            learned: None,
            references,
            variants,
            built: BuiltChromosomes::default(),
        })
    }

    /// What was learned, if `genome` has nearly all the model's markers on its chromosomes. Sparser ones behave
    /// otherwise, and are learned from anew.
    pub(super) fn learned_for(&self, genome: &Genome) -> Option<Learned> {
        const NEARLY_ALL: f64 = 0.9;
        let columns = |chromosome: &Chromosome| {
            let whole = &self.references[self.variants.chromosome_index(chromosome.markers[0].in_reference)];
            (chromosome.markers[chromosome.markers.len() - 1].columns.end, whole.cm.len())
        };
        let (shared, all) =
            genome.chromosomes.iter().map(columns).fold((0, 0), |sums, one| (sums.0 + one.0, sums.1 + one.1));
        self.learned.clone().filter(|_| shared as f64 >= NEARLY_ALL * all as f64)
    }

    /// The chromosomes as they were built, for those of `genome` that have exactly the model's markers.
    pub(super) fn built_for(&mut self, genome: &Genome) -> BuiltChromosomes {
        let same = |Chromosome { markers, kind, .. }: &Chromosome| {
            let index = self.variants.chromosome_index(markers[0].in_reference);
            let whole = &self.references[index];
            let is_same = markers.is_sorted_by_key(|marker| marker.in_reference)
                && markers[markers.len() - 1].columns.end == whole.cm.len()
                && whole.is_x == (*kind == Kind::X);
            is_same.then_some(index)
        };
        let indices = Vec::from_iter(genome.chromosomes.iter().map(same));
        std::mem::take(&mut self.built).only(&indices)
    }

    /// The reference at the markers of `genome`, whose genetic positions are set from the model's.
    pub(super) fn at_markers(&self, genome: &mut Genome) -> Panel {
        let mut next = vec![0; self.references.len()];
        let first_column = |index: usize| {
            let next = &mut next[self.variants.chromosome_index(index)];
            std::mem::replace(next, *next + self.variants.get(index).n_alleles() - 1)
        };
        let first_columns = Vec::from_iter((0..self.variants.len()).map(first_column));
        let mut references = Vec::new();
        for chromosome in &mut genome.chromosomes {
            let whole = &self.references[self.variants.chromosome_index(chromosome.markers[0].in_reference)];
            for site in &mut chromosome.sites {
                site.cm = whole.cm[first_columns[chromosome.markers[site.first_marker].in_reference]];
            }
            let columns = chromosome
                .markers
                .iter()
                .flat_map(|marker| (first_columns[marker.in_reference]..).take(marker.columns.len()));
            let (columns, n) = (Vec::from_iter(columns), whole.n_haplotypes());
            let mut part = blank_reference(chromosome, whole.members.clone());
            for (to, from) in [(&mut part.alleles, &whole.alleles), (&mut part.missing, &whole.missing)] {
                let mut column = 0;
                // Neighbouring columns of one word move together, as far as they also land in one.
                for run in
                    columns.chunks(WORD).flat_map(|word| word.chunk_by(|a, b| a + 1 == *b && b % WORD > 0))
                {
                    let (source, mask) = (run[0], u32::MAX >> (WORD - run.len()));
                    for (to, from) in to[column / WORD * n..][..n].iter_mut().zip(&from[source / WORD * n..])
                    {
                        *to |= (from >> (source % WORD) & mask) << (column % WORD);
                    }
                    column += run.len();
                }
            }
            let place = |column: u32| columns.partition_point(|&source| source < column as usize) as u32;
            let moved = |segment: &ForeignSegment| ForeignSegment {
                haplotype: segment.haplotype,
                columns: place(segment.columns.start)..place(segment.columns.end),
            };
            part.foreign =
                whole.foreign.iter().map(moved).filter(|segment| !segment.columns.is_empty()).collect();
            references.push(part);
        }
        Panel { references, n_stray_calls: 0 }
    }
}
