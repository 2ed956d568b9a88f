//! A large query, listed and packed in pieces: on all threads, or by other processes that see the same files.

use std::{ops::Range, path::Path};

use alloy::{BATCH, GenotypeWord, LikelihoodWord, WORD};
use evidence::Evidence;
use formats::genotypes::{FileSet, Wanted};
use formats::sites::seekable::{Address, Listing, Seekable, Stretch, Whereabouts};
use formats::variant::{Notes, Variants};
use serde::{Deserialize, Serialize};

use super::genome::Genome;
use super::packing::{AlleleCount, Packed, Packer, Place, Role, Tally};
use super::spool::{self, Spool, Tile};
use crate::{Error, InputSample, Result};

/// The memory of listing a stretch, which is most where records are short.
const LISTING_BYTES: usize = 8 << 20;
/// What packing takes for each sample, besides its tile: its planes, its tally, and its cell in a line.
const SAMPLE_BYTES: usize = 64;

/// Whoever reads the pieces of a query.
pub trait QueryReaders: Sync {
    /// Has other processes open the files, if there are any.
    fn offer(&self, files: &Whereabouts);

    /// How many orders keep them busy, if each takes so many `bytes`. It never changes a result.
    fn width(&self, bytes: usize) -> usize;

    /// Gives an order to another process. `None` if none carried it out.
    fn ask(&self, order: &Order, bytes: usize) -> Option<Answer>;
}

/// The threads of this process.
impl QueryReaders for () {
    fn offer(&self, _files: &Whereabouts) {}

    fn width(&self, _bytes: usize) -> usize {
        rayon::current_num_threads()
    }

    fn ask(&self, _order: &Order, _bytes: usize) -> Option<Answer> {
        None
    }
}

/// Work on a piece of the query.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Finds records.
    List(Stretch),
    /// Packs one tile.
    Pack(Packing),
}

/// The records that have columns in some words of the genome.
#[derive(Serialize, Deserialize)]
pub struct Packing {
    words: Range<usize>,
    /// The words that a tile has room for.
    tile_words: usize,
    n_batches: usize,
    n_samples: usize,
    has_likelihoods: bool,
    chromosomes: Range<usize>,
    /// Each is read from its address on, and has the records to skip before each place.
    runs: Vec<(Address, Vec<(usize, Place)>)>,
}

/// What an [`Order`] gives.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// For [`Order::List`].
    Listed(Listing),
    /// For [`Order::Pack`].
    Packed(Piece),
    /// The files must be read in order.
    Irregular,
}

/// One tile, and what was counted in it.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    #[serde(with = "compact")]
    genotypes: Vec<GenotypeWord>,
    #[serde(with = "compact")]
    likelihoods: Vec<LikelihoodWord>,
    /// By chromosome and sample.
    #[serde(with = "compact")]
    tallies: Vec<Tally>,
    #[serde(with = "compact")]
    counts: Vec<AlleleCount>,
    n_unsupported_calls: u64,
}

impl Order {
    /// Carries it out, on one thread.
    pub fn run(&self, files: &Seekable) -> Answer {
        let answer = match self {
            Order::List(stretch) => files.list(stretch).map(Answer::Listed),
            Order::Pack(packing) => packing.run(files).map(Answer::Packed),
        };
        answer.unwrap_or(Answer::Irregular)
    }

    /// Whether this has the shape of its answer.
    pub fn accepts(&self, answer: &Answer) -> bool {
        match (self, answer) {
            (_, Answer::Irregular) | (Order::List(_), Answer::Listed(_)) => true,
            (Order::Pack(order), Answer::Packed(Piece { genotypes, likelihoods, tallies, counts, .. })) => {
                let n_words = order.n_batches * order.tile_words;
                (genotypes.len(), likelihoods.len())
                    == (n_words, usize::from(order.has_likelihoods) * n_words)
                    && tallies.len() == order.chromosomes.len() * order.n_samples
                    && counts.len() == order.words.len() * WORD
            }
            _ => false,
        }
    }
}

impl Packing {
    fn run(&self, files: &Seekable) -> Option<Piece> {
        let used = files.is_used().iter().zip(0..).filter(|(is_used, _)| **is_used);
        let samples = Vec::from_iter(used.map(|(_, index)| InputSample(index)));
        let mut packer =
            Packer::new(&samples, files.is_used().len(), self.words.clone(), self.chromosomes.clone());
        let mut genotypes = Tile::new(self.words.start, self.tile_words, self.n_batches);
        let mut likelihoods =
            self.has_likelihoods.then(|| Tile::new(self.words.start, self.tile_words, self.n_batches));
        let mut n_unsupported_calls = 0;
        for (address, places) in &self.runs {
            let mut records = files.read_from(*address)?;
            for (n_skipped, place) in places {
                packer
                    .add(records.read_after(*n_skipped)?, place, &mut genotypes, likelihoods.as_mut())
                    .ok()?;
            }
            n_unsupported_calls += records.notes().n_unsupported_calls;
        }
        let (tallies, counts) = packer.finish(&mut genotypes).ok()?;
        let likelihoods = likelihoods.map_or_else(Vec::new, |tile| tile.words);
        Some(Piece {
            genotypes: genotypes.words,
            likelihoods,
            tallies: tallies.concat(),
            counts,
            n_unsupported_calls,
        })
    }
}

/// A query that has been listed in pieces.
pub(super) struct Pieces<'a> {
    files: Seekable,
    readers: &'a dyn QueryReaders,
    /// By variant.
    addresses: Vec<Address>,
}

impl<'a> Pieces<'a> {
    /// `None` if the files are to be read in order.
    pub fn list(set: &FileSet, wanted: &Wanted, readers: &'a dyn QueryReaders) -> Option<(Variants, Self)> {
        let (files, mut catalog) = Seekable::find(set, wanted)?;
        readers.offer(files.whereabouts());
        let pieces = Self { files, readers, addresses: Vec::new() };
        let list = |&stretch: &Stretch| match pieces.run(&Order::List(stretch), LISTING_BYTES) {
            Answer::Listed(listing) => Ok(listing),
            _ => Err(()),
        };
        let stretches = catalog.stretches().to_vec();
        threads::streamed(&stretches, readers.width(LISTING_BYTES), list, |listing| {
            catalog.add(listing).ok_or(())
        })
        .ok()?;
        let (variants, addresses) = catalog.finish();
        Some((variants, Self { addresses, ..pieces }))
    }

    fn run(&self, order: &Order, bytes: usize) -> Answer {
        self.readers.ask(order, bytes).unwrap_or_else(|| order.run(&self.files))
    }

    /// As [`super::packing::pack`]. `None` if the files are to be read in order after all.
    pub fn pack(&self, genome: &Genome, folder: &Path) -> Result<Option<(Packed, Notes)>> {
        let n_samples = self.files.is_used().iter().filter(|&&is_used| is_used).count();
        let (n_batches, n_words) = (n_samples.div_ceil(BATCH), genome.n_words());
        let has_likelihoods = self.files.field().evidence() != Evidence::Calls;
        let word_bytes =
            size_of::<GenotypeWord>() + usize::from(has_likelihoods) * size_of::<LikelihoodWord>();
        let tile_words = spool::tile_words(word_bytes, n_batches, n_words);
        // A tile is held twice over while it is encoded or decoded.
        let bytes = 2 * n_batches * tile_words * word_bytes + self.files.is_used().len() * SAMPLE_BYTES;
        let width = self.readers.width(bytes);

        let no_room = |cause| Error::Spool { folder: folder.to_owned(), cause };
        let spool = Spool::new(folder, n_batches, n_words, tile_words, width).map_err(no_room)?;
        let likelihoods = has_likelihoods.then(|| Spool::new(folder, n_batches, n_words, tile_words, width));
        let likelihoods = likelihoods.transpose().map_err(no_room)?;
        let places = Vec::from_iter(Place::all(genome, Role::Query));
        let pack = |&tile: &usize| {
            let words = tile * tile_words..n_words.min((tile + 1) * tile_words);
            let first = places.partition_point(|(_, place)| place.columns.end <= words.start * WORD);
            let own =
                &places[first..places.partition_point(|(_, place)| place.columns.start < words.end * WORD)];
            let chromosomes = own[0].1.chromosome..own[own.len() - 1].1.chromosome + 1;
            let packing = Packing {
                words,
                tile_words,
                n_batches,
                n_samples,
                has_likelihoods,
                chromosomes: chromosomes.clone(),
                runs: self.runs(own),
            };
            let Answer::Packed(piece) = self.run(&Order::Pack(packing), bytes) else { return Err(None) };
            spool.write(tile, &piece.genotypes).map_err(Some)?;
            likelihoods.iter().try_for_each(|spool| spool.write(tile, &piece.likelihoods)).map_err(Some)?;
            Ok((chromosomes, piece.tallies, piece.counts, piece.n_unsupported_calls))
        };

        let mut tallies = vec![vec![Tally::default(); n_samples]; genome.chromosomes.len()];
        let (mut counts, mut notes) = (Vec::new(), Notes::default());
        let tiles = Vec::from_iter(0..n_words.div_ceil(tile_words));
        let outcome = threads::streamed(
            &tiles,
            width,
            pack,
            |(chromosomes, own, own_counts, n_unsupported_calls)| {
                tallies[chromosomes].iter_mut().flatten().zip(own).for_each(|(sum, tally)| sum.add(tally));
                counts.extend(own_counts);
                notes.n_unsupported_calls += n_unsupported_calls;
                tracing::info!(target: "progress", done = counts.len(), total = n_words * WORD, "variants read");
                Ok(())
            },
        );
        match outcome {
            Ok(()) => Ok(Some((Packed { spool, likelihoods, tallies, counts }, notes))),
            Err(cause) => cause.map_or(Ok(None), |cause| Err(no_room(cause))),
        }
    }

    /// Joins the places of variants that follow each other closely in a file.
    fn runs(&self, places: &[(usize, Place)]) -> Vec<(Address, Vec<(usize, Place)>)> {
        let (mut runs, mut last) = (Vec::<(_, Vec<_>)>::new(), None::<usize>);
        for (index, place) in places.iter().cloned() {
            let gap = |last: usize| {
                let n_between = index.checked_sub(last + 1)?;
                self.addresses[last].leads_to(self.addresses[index], n_between).then_some(n_between)
            };
            match (last.replace(index).and_then(gap), runs.last_mut()) {
                (Some(n_between), Some((_, run))) => run.push((n_between, place)),
                _ => runs.push((self.addresses[index], vec![(0, place)])),
            }
        }
        runs
    }
}
