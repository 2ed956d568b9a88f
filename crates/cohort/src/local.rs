//! Reads and checks the query, the reference, its labels and the map.

mod genome;
mod input;
mod kinds;
mod packing;
mod panel;
mod people;
pub mod pieces;
mod saved;
mod scaffolds;
mod spool;

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use alloy::{Learned, Reference, WORD};
use formats::chromosome::Kind;
use formats::field::Field;
use formats::genetic_map::GeneticMap;
use formats::genotypes::{FileSet, Purpose, Wanted};
use formats::labels::Labels;
use formats::sample::Sample;
use formats::sites::SiteReader;
use formats::variant::Variants;

pub use self::genome::{Chromosome, Genome, Marker, Site};
pub use self::input::{Input, LabelSource, MapSource, QueryPloidy};
use self::packing::{Packed, Role, pack};
pub use self::panel::ReferencePerson;
use self::panel::{ColumnFrequencies, Panel};
pub use self::people::{People, Person};
use self::pieces::{Pieces, QueryReaders};
pub use self::saved::{BuiltChromosomes, SavedModel};
use crate::dropped::{Cause, Dropped};
use crate::matching::{Matcher, SiteFrequencies};
use crate::{Error, InputSample, Result, selection};

/// What a file holds, and what was left out of it.
#[derive(Default)]
pub struct Contents {
    /// Every sample.
    pub samples: Vec<Sample>,
    /// Every variant.
    pub variants: Variants,
    /// Why each was left out.
    pub dropped: Dropped,
}

impl Contents {
    /// `causes` says why each sample is left out.
    fn list(set: FileSet, causes: Vec<Option<Cause>>, wanted: Wanted) -> Result<(Contents, SiteReader)> {
        let (variants, reader) = SiteReader::survey_for(set, wanted)?;
        Self::new(variants, reader, causes)
    }

    fn new(
        variants: Variants,
        reader: SiteReader,
        causes: Vec<Option<Cause>>,
    ) -> Result<(Contents, SiteReader)> {
        if variants.is_empty() {
            return Err(formats::Error::in_file(reader.path(), "there are no variants").into());
        }
        Ok((
            Contents {
                samples: reader.samples().to_vec(),
                variants,
                dropped: Dropped { samples: causes, variants: Vec::new() },
            },
            reader,
        ))
    }
}

/// The checked input of local ancestry.
pub struct Inputs {
    /// The query.
    pub query: Contents,
    /// The reference's file, without its variants. Empty for a saved model.
    pub reference: Contents,
    /// The source populations.
    pub populations: Vec<String>,
    /// The people of each population.
    pub panel_sizes: Vec<usize>,
    /// The labelled people of the reference, by population.
    pub reference_people: Vec<ReferencePerson>,
    /// The heterozygous calls of reference samples with one allele at a site, which were left out.
    pub n_stray_calls: u64,
    /// What a saved model has learned, if that holds for these markers.
    pub learned: Option<Learned>,
    /// The chromosomes that it built with that, where they have these markers.
    pub built: BuiltChromosomes,
    /// The markers that both share.
    pub genome: Genome,
    /// The query's people and their calls.
    pub cohort: People,
}

impl Inputs {
    /// Writes `dropped.tsv`.
    pub fn write_dropped(&self, out: &mut dyn Write) -> io::Result<()> {
        let Inputs { query, reference, .. } = self;
        query.dropped.write(out, &query.samples, &query.variants)?;
        reference.dropped.write_rows(out, "reference_", &reference.samples, &reference.variants)
    }
}

/// The files of a reference, listed and labelled.
struct Labelled {
    contents: Contents,
    reader: SiteReader,
    populations: Vec<String>,
    members: Vec<Vec<InputSample>>,
}

impl Labelled {
    fn new(input: &Input) -> Result<Self> {
        let set = input.reference.open(&input.selection)?;
        let samples = &set.samples;
        let (labels, path) = match &input.labels {
            LabelSource::Groups => (Labels::of_groups(samples), input.reference.name()),
            LabelSource::Table { path, column } => {
                (Labels::read_column(path, samples, column.as_deref())?, &**path)
            }
        };
        let labels = labels.sorted();
        let members = panel::members(&labels).map_err(|cause| Error::in_file(path, cause))?;
        set.check_distinct(|index| labels.of_sample[index].is_some())?;
        let unlabelled: Vec<_> =
            labels.of_sample.iter().map(|label| label.is_none().then_some(Cause::Unlabelled)).collect();
        let wanted = Wanted { samples: selection::used(&unlabelled), ..Wanted::default() };
        let (contents, reader) = Contents::list(set, unlabelled, wanted)?;
        Ok(Self { contents, reader, populations: labels.populations, members })
    }

    fn people(&self) -> Vec<ReferencePerson> {
        let person = |population, sample: &InputSample| ReferencePerson {
            id: self.contents.samples[sample.index()].id.clone(),
            population,
        };
        self.members
            .iter()
            .enumerate()
            .flat_map(|(population, all)| all.iter().map(move |one| person(population, one)))
            .collect()
    }

    fn pack(self, input: &Input, genome: &Genome, folder: &Path) -> Result<(Contents, Panel)> {
        let packed = pack(self.reader, Role::Reference, &self.members.concat(), genome, folder)?;
        let panel = Panel::new(&packed, &self.members, &self.populations, &self.contents.samples, genome);
        Ok((self.contents, panel.map_err(|cause| Error::in_file(input.reference.name(), cause))?))
    }
}

/// Where the reference comes from.
enum Origin {
    Files(Box<Labelled>),
    Saved(Box<SavedModel>),
}

/// Input whose samples, variants and labels are known, and whose calls are still to be packed.
pub struct Survey<'a> {
    input: &'a Input,
    query: (Contents, SiteReader),
    /// Those of a large query.
    pieces: Option<Pieces<'a>>,
    origin: Origin,
    populations: Vec<String>,
    people: Vec<ReferencePerson>,
}

impl<'a> Survey<'a> {
    /// Lists the query and the reference, and reads the labels. A `model` takes the place of the input's reference,
    /// labels and map.
    pub fn new(input: &'a Input, model: Option<SavedModel>, readers: &'a dyn QueryReaders) -> Result<Self> {
        let list_query = || -> Result<_> {
            let mut query = input.query()?.open(&input.selection)?;
            let causes = input.selection.choose_samples(&mut query.samples)?;
            query.check_distinct(|index| causes[index].is_none())?;
            input.selection.check_field(std::slice::from_ref(&query))?;
            let wanted = input.selection.wanted(&query, &causes, Purpose::Haplotypes)?;
            if wanted.field != Field::Gt {
                tracing::info!(
                    "reading the query's {} ({}); see --field",
                    wanted.field.describe(),
                    wanted.field
                );
            }
            Ok(match Pieces::list(&query, &wanted, readers) {
                Some((variants, pieces)) => {
                    (Contents::new(variants, SiteReader::new(query, wanted), causes)?, Some(pieces))
                }
                None => (Contents::list(query, causes, wanted)?, None),
            })
        };
        let (query, origin) = rayon::join(list_query, || match model {
            Some(model) => Ok(Origin::Saved(Box::new(model))),
            None => Labelled::new(input).map(|labelled| Origin::Files(Box::new(labelled))),
        });
        let ((query, pieces), origin) = (query?, origin?);
        let (populations, people) = match &origin {
            Origin::Files(labelled) => (labelled.populations.clone(), labelled.people()),
            Origin::Saved(model) => (model.populations.clone(), model.people.clone()),
        };
        Ok(Self { input, query, pieces, origin, populations, people })
    }

    /// The source populations.
    pub fn populations(&self) -> &[String] {
        &self.populations
    }

    /// The people of each population.
    pub fn panel_sizes(&self) -> Vec<usize> {
        let size = |population| self.people.iter().filter(|person| person.population == population).count();
        (0..self.populations.len()).map(size).collect()
    }

    /// Matches and packs the calls. Also returns the reference haplotypes of each chromosome. Temporary files
    /// go in `folder`.
    pub fn pack(self, folder: &Path) -> Result<(Inputs, Vec<Reference>)> {
        let panel_sizes = self.panel_sizes();
        let Self { input, query: (mut query, mut query_reader), mut pieces, mut origin, populations, people } =
            self;
        let reference_name = input.model.as_deref().unwrap_or(input.reference.name());
        let files = format!("{} against {}", input.query()?.name().display(), reference_name.display());
        let matcher = Matcher { rules: input.matching, keep_filtered: input.selection.keep_filtered, files };
        let is_saved = matches!(origin, Origin::Saved(_));
        // A model has its own genetic positions, which take the place of these.
        let map = if is_saved { GeneticMap::constant(1.0) } else { input.genetic_map()? };
        let variants = match &mut origin {
            Origin::Files(labelled) => &labelled.contents.variants,
            Origin::Saved(model) => &model.variants,
        };
        let (n_reference, karyotype) = (variants.len(), input.selection.karyotype(&query.variants));
        if let Some(targets) = matcher.targets(&query.variants, variants, karyotype)? {
            let mut set = input.query()?.open(&input.selection)?;
            set.samples = query.samples;
            let (samples, field) = (selection::used(&query.dropped.samples), query_reader.field());
            let wanted = Wanted { samples, field, targets: Some(targets), ..Wanted::default() };
            (query, query_reader) = Contents::list(set, query.dropped.samples, wanted)?;
            pieces = None;
        }
        let mut genome =
            shared_genome(input, &matcher, &map, [&query.variants, variants], &mut query.dropped)?;

        let kept = InputSample::kept(&query.dropped.samples);
        let (learned, built) = match &mut origin {
            Origin::Saved(model) => (model.learned_for(&genome), model.built_for(&genome)),
            Origin::Files(_) => Default::default(),
        };
        let pack_query =
            |genome: &Genome| match pieces.map(|pieces| pieces.pack(genome, folder)).transpose()?.flatten() {
                Some((packed, notes)) => {
                    selection::note_unsupported_calls(query_reader.path(), notes);
                    Ok(packed)
                }
                None => pack(query_reader, Role::Query, &kept, genome, folder),
            };
        let (reference, packed) = match origin {
            Origin::Files(mut labelled) => {
                labelled.contents.variants = Variants::default();
                rayon::join(|| labelled.pack(input, &genome, folder), || pack_query(&genome))
            }
            Origin::Saved(model) => {
                let panel = model.at_markers(&mut genome);
                (Ok((Contents::default(), panel)), pack_query(&genome))
            }
        };
        let ((reference, panel), packed) = (reference?, packed?);
        let frequencies = panel.frequencies();
        let mut masked = vec![0; genome.n_words()];
        // A marker that the query's frequencies contradict is left out, unless people must not depend on each other.
        let inverted = find_inverted(&matcher, &genome, &frequencies, &packed, &query, n_reference)?;
        for (variant, columns, cause) in inverted.into_iter().filter(|_| !is_saved) {
            query.dropped.variants[variant] = Some(cause);
            columns.for_each(|column| masked[column / WORD] |= 1 << (column % WORD));
        }
        let heterozygosities = panel::heterozygosities(&genome, |column| frequencies[column].pooled.into());
        let cohort = People::new(packed, masked, &mut query, &genome, &heterozygosities, input.ploidy);
        if cohort.people.is_empty() {
            return Err(formats::Error::in_file(
                input.query()?.name(),
                "every call at the shared markers is missing",
            )
            .into());
        }
        let Panel { references, n_stray_calls } = panel;
        let inputs = Inputs {
            query,
            reference,
            populations,
            panel_sizes,
            reference_people: people,
            n_stray_calls,
            learned,
            built,
            genome,
            cohort,
        };
        Ok((inputs, references))
    }
}

/// `dropped` gets a cause for each of the query's variants that is left out.
fn shared_genome(
    input: &Input,
    matcher: &Matcher,
    map: &GeneticMap,
    [variants, reference]: [&Variants; 2],
    dropped: &mut Dropped,
) -> Result<Genome> {
    let karyotype = input.selection.karyotype(variants);
    dropped.variants = input.selection.variants(variants, |kind| matches!(kind, Kind::Autosome | Kind::X))?;
    let mut matches = matcher.pair(variants, &mut dropped.variants, reference, karyotype)?;
    scaffolds::leave_out_unusable([variants, reference], &matches, map, karyotype, &mut dropped.variants);
    matches.retain(|(index, _)| dropped.variants[*index].is_none());
    dropped.check_not_empty(input.query.as_ref().unwrap_or(&input.reference).name())?;
    Genome::new(variants, reference, matches, map, karyotype)
}

/// Refuses a query whose alleles contradict the reference's. Returns the few variants that do, with their columns.
fn find_inverted(
    matcher: &Matcher,
    genome: &Genome,
    frequencies: &[ColumnFrequencies],
    query: &Packed,
    contents: &Contents,
    n_reference: usize,
) -> Result<Vec<(usize, Range<usize>, Cause)>> {
    let markers: Vec<_> = genome.markers().collect();
    let sites = markers.iter().map(|(_, marker, columns)| {
        let (count, ColumnFrequencies { lowest, highest, .. }) =
            (query.counts[columns.start], frequencies[columns.start]);
        let query = count.set as f32 / count.called.max(1) as f32;
        let is_palindromic = contents.variants.get(marker.in_query).is_palindromic();
        SiteFrequencies {
            query,
            n_query_alleles: count.called,
            lowest,
            highest,
            is_palindromic,
            is_of_query_reference: marker.recoding.apply(0) == 1,
        }
    });
    let found = |(index, cause): (usize, Cause)| (markers[index].1.in_query, markers[index].2.clone(), cause);
    Ok(matcher.screen(sites, n_reference)?.into_iter().map(found).collect())
}
