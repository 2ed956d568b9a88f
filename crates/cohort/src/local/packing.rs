//! One pass over a genotype file that packs the shared markers and counts what decides each sample's ploidy
//! and phase.

use std::{io, ops::Range, path::Path};

use alloy::{BATCH, GenotypeWord, LikelihoodWord, WORD};
use bytemuck::{Pod, Zeroable};
use evidence::{Evidence, Likelihoods};
use fearless_simd::{Level, dispatch};
use formats::sites::{ABSENT, MISSING, Site, SiteReader};
use serde::{Deserialize, Serialize};

use super::{
    genome::Genome,
    spool::{Spool, SpoolWriter, Words},
};
use crate::matching::Recoding;
use crate::{Error, InputSample, Result};

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("the file changed while it was read")]
    Changed,
    #[error("the variants are not in order of position; sort them, as with bcftools sort")]
    Unsorted,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Role {
    Query,
    Reference,
}

/// One sample's calls on one chromosome.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    pub called: u32,
    pub haploid: u32,
    pub heterozygous: u32,
    /// Heterozygous calls without a phase.
    pub unphased: u32,
    /// Heterozygous calls with the alternative allele second.
    pub ascending: u32,
}

impl Tally {
    /// Takes in that of other columns.
    pub fn add(&mut self, other: Tally) {
        self.called += other.called;
        self.haploid += other.haploid;
        self.heterozygous += other.heterozygous;
        self.unphased += other.unphased;
        self.ascending += other.ascending;
    }
}

/// The copies of a column's allele, and of all alleles. A haploid call counts twice.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct AlleleCount {
    pub set: u32,
    pub called: u32,
}

pub struct Packed {
    pub spool: Spool<GenotypeWord>,
    /// Those of a query that has them.
    pub likelihoods: Option<Spool<LikelihoodWord>>,
    /// By chromosome and sample.
    pub tallies: Vec<Vec<Tally>>,
    /// By column of the genome.
    pub counts: Vec<AlleleCount>,
}

/// Where a record of the file goes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub chromosome: usize,
    /// Among those of the whole genome.
    pub columns: Range<usize>,
    recoding: Option<Recoding>,
}

impl Place {
    /// In the order of the genome, each with the index of its record.
    pub fn all(genome: &Genome, role: Role) -> impl Iterator<Item = (usize, Place)> {
        genome.markers().map(move |(chromosome, marker, columns)| {
            let index = if role == Role::Query { marker.in_query } else { marker.in_reference };
            let recoding =
                Some(&marker.recoding).filter(|recoding| role == Role::Query && !recoding.is_identity());
            (index, Place { chromosome, columns, recoding: recoding.cloned() })
        })
    }
}

/// The word that is being filled, by sample: the first allele, the second, and whether the call is missing,
/// haploid, or without a phase.
struct Planes {
    word: usize,
    chromosome: usize,
    /// The filled columns that are the first of their marker.
    leading: u32,
    bits: [Vec<u32>; 5],
}

/// Packs `samples` into lanes in that order.
pub fn pack(
    mut reader: SiteReader,
    role: Role,
    samples: &[InputSample],
    genome: &Genome,
    folder: &Path,
) -> Result<Packed> {
    let mut places = Vec::new();
    for (index, place) in Place::all(genome, role) {
        places.resize(places.len().max(index + 1), None);
        places[index] = Some(place);
    }
    let no_room = |cause| Error::Spool { folder: folder.to_owned(), cause };
    let n_batches = samples.len().div_ceil(BATCH);
    let mut writer = SpoolWriter::new(folder, n_batches, genome.n_words()).map_err(no_room)?;
    let likelihoods =
        (reader.evidence() != Evidence::Calls).then(|| SpoolWriter::new(folder, n_batches, genome.n_words()));
    let mut likelihoods = likelihoods.transpose().map_err(no_room)?;
    let mut packer =
        Packer::new(samples, reader.samples().len(), 0..genome.n_words(), 0..genome.chromosomes.len());

    let mut site = Site::default();
    for (done, place) in places.iter().enumerate() {
        if !reader.read(&mut site)? {
            return Err(Error::in_file(reader.path(), Problem::Changed));
        }
        if done % 4096 == 0 {
            tracing::info!(target: "progress", done, total = places.len(), "variants read");
        }
        let Some(place) = place else { continue };
        site.remarks.check()?;
        packer.add(&mut site, place, &mut writer, likelihoods.as_mut()).map_err(no_room)?;
        if writer.is_thrashing() {
            return Err(Error::in_file(reader.path(), Problem::Unsorted));
        }
    }
    let (tallies, counts) = packer.finish(&mut writer).map_err(no_room)?;
    crate::selection::note_unsupported_calls(reader.path(), reader.notes());
    let likelihoods = likelihoods.map(SpoolWriter::finish).transpose().map_err(no_room)?;
    Ok(Packed { spool: writer.finish().map_err(no_room)?, likelihoods, tallies, counts })
}

/// Packs and counts the columns of some words of the genome.
pub struct Packer<'a> {
    samples: &'a [InputSample],
    is_everyone: bool,
    columns: Range<usize>,
    first_chromosome: usize,
    /// By chromosome and sample.
    tallies: Vec<Vec<Tally>>,
    counts: Vec<AlleleCount>,
    planes: Planes,
    chosen: Site,
    level: Level,
}

impl<'a> Packer<'a> {
    /// For `samples` of a file with `n_in_file`, and the `chromosomes` that have these `words`.
    pub fn new(
        samples: &'a [InputSample],
        n_in_file: usize,
        words: Range<usize>,
        chromosomes: Range<usize>,
    ) -> Self {
        let bits = std::array::from_fn(|_| vec![0; samples.len().next_multiple_of(BATCH)]);
        Self {
            samples,
            is_everyone: samples.iter().map(|sample| sample.index()).eq(0..n_in_file),
            columns: words.start * WORD..words.end * WORD,
            first_chromosome: chromosomes.start,
            tallies: vec![vec![Tally::default(); samples.len()]; chromosomes.len()],
            counts: vec![AlleleCount::default(); words.len() * WORD],
            planes: Planes { word: words.start, chromosome: chromosomes.start, leading: 0, bits },
            chosen: Site::default(),
            level: Level::new(),
        }
    }

    /// A marker's columns may reach past the words at either end.
    pub fn add(
        &mut self,
        site: &mut Site,
        Place { chromosome, columns, recoding }: &Place,
        genotypes: &mut dyn Words<GenotypeWord>,
        likelihoods: Option<&mut impl Words<LikelihoodWord>>,
    ) -> io::Result<()> {
        let Self { samples, planes, tallies, counts, level, .. } = self;
        let columns = || columns.clone().zip(1..).filter(|(column, _)| self.columns.contains(column));
        if let Some(writer) = likelihoods {
            for (column, allele) in columns() {
                let of_sample = of_allele(site, recoding.as_ref(), allele);
                add_likelihoods(writer.word(column / WORD)?, column % WORD, samples, of_sample);
            }
        }
        let Site { calls, phased, .. } =
            if self.is_everyone { site } else { choose(site, samples, &mut self.chosen) };
        if let Some(recoding) = recoding {
            calls.as_flattened_mut().iter_mut().for_each(|code| *code = recoding.apply(*code));
        }
        for (column, allele) in columns() {
            if column / WORD != planes.word {
                let (words, tallies) =
                    (genotypes.word(planes.word)?, &mut tallies[planes.chromosome - self.first_chromosome]);
                dispatch!(*level, _ => planes.flush(words, tallies));
            }
            (planes.word, planes.chromosome) = (column / WORD, *chromosome);
            counts[column - self.columns.start] =
                dispatch!(*level, _ => planes.add(calls, phased, allele, column % WORD));
        }
        Ok(())
    }

    /// Returns the tallies, and the counts of each column.
    pub fn finish(
        mut self,
        genotypes: &mut dyn Words<GenotypeWord>,
    ) -> io::Result<(Vec<Vec<Tally>>, Vec<AlleleCount>)> {
        let tallies = &mut self.tallies[self.planes.chromosome - self.first_chromosome];
        self.planes.flush(genotypes.word(self.planes.word)?, tallies);
        Ok((self.tallies, self.counts))
    }
}

/// By sample, the likelihoods of copies of the reference's `allele`. A site's own count its allele 0, and so cannot
/// tell two alternative alleles apart: there, only certain calls count.
fn of_allele<'a>(
    site: &'a Site,
    recoding: Option<&'a Recoding>,
    allele: u8,
) -> impl Fn(usize) -> Likelihoods {
    let recode = move |code: u8| recoding.map_or(code, |recoding| recoding.apply(code));
    let (codes, has_two) = ([0, 1].map(recode), site.variant().n_alleles() <= 2);
    let is_certain =
        |given: Likelihoods| given.likeliest().is_some_and(|copies| given == Likelihoods::certain(copies));
    move |sample| match site.likelihoods.get(sample) {
        Some(&given) if codes[0] == allele => given,
        Some(&given) if codes[1] == allele && has_two => given.swapped(),
        Some(&given) if !is_certain(given) => Likelihoods::FLAT,
        _ => {
            let [first, second] = site.calls[sample];
            let called = [first, if second == ABSENT { first } else { second }].map(recode);
            let copies = called.iter().filter(|&&code| code == allele).count();
            if called.contains(&MISSING) { Likelihoods::FLAT } else { Likelihoods::certain(copies as u8) }
        }
    }
}

fn add_likelihoods<'a>(
    words: impl Iterator<Item = &'a mut LikelihoodWord>,
    bit: usize,
    samples: &[InputSample],
    of_sample: impl Fn(usize) -> Likelihoods,
) {
    for (word, samples) in words.zip(samples.chunks(BATCH)) {
        word[bit].iter_mut().zip(samples).for_each(|(stored, sample)| *stored = of_sample(sample.index()));
    }
}

fn choose<'a>(site: &Site, samples: &[InputSample], chosen: &'a mut Site) -> &'a mut Site {
    chosen.calls.clear();
    chosen.calls.extend(samples.iter().map(|&sample| site.calls[sample.index()]));
    chosen.phased.clear();
    chosen.phased.extend(samples.iter().map(|&sample| site.phased[sample.index()]));
    chosen
}

impl Planes {
    #[inline(always)]
    fn add(&mut self, calls: &[[u8; 2]], phased: &[bool], allele: u8, column: usize) -> AlleleCount {
        let bit = 1u32 << column;
        self.leading |= if allele == 1 { bit } else { 0 };
        let n = calls.len();
        let [first, second, missing, haploid, unphased] = &mut self.bits;
        let (first, second, missing) = (&mut first[..n], &mut second[..n], &mut missing[..n]);
        let (haploid, unphased, phased) = (&mut haploid[..n], &mut unphased[..n], &phased[..n]);
        let (mut n_set, mut n_missing) = (0, 0);
        for sample in 0..n {
            let call = u32::from(u16::from_le_bytes(calls[sample]));
            let is_haploid = call >> 8 == u32::from(ABSENT);
            let (a, b) = (call & 0xff, if is_haploid { call & 0xff } else { call >> 8 });
            let is_missing = a.max(b) == u32::from(MISSING);
            let set = [a, b].map(|code| u32::from((code == u32::from(allele)) & !is_missing));
            first[sample] |= set[0] << column;
            second[sample] |= set[1] << column;
            missing[sample] |= u32::from(is_missing) << column;
            haploid[sample] |= u32::from(is_haploid) << column;
            unphased[sample] |= u32::from(!phased[sample]) << column;
            (n_set, n_missing) = (n_set + set[0] + set[1], n_missing + u32::from(is_missing));
        }
        AlleleCount { set: n_set, called: 2 * (n as u32 - n_missing) }
    }

    #[inline(always)]
    fn flush<'a>(&mut self, words: impl Iterator<Item = &'a mut GenotypeWord>, tallies: &mut [Tally]) {
        let [first, second, missing, haploid, unphased] = &self.bits;
        for (batch, (word, tallies)) in words.zip(tallies.chunks_mut(BATCH)).enumerate() {
            for (lane, tally) in tallies.iter_mut().enumerate() {
                let sample = batch * BATCH + lane;
                let (called, heterozygous) =
                    (self.leading & !missing[sample], first[sample] ^ second[sample]);
                let unordered = heterozygous & unphased[sample];
                tally.called += called.count_ones();
                tally.haploid += (called & haploid[sample]).count_ones();
                tally.heterozygous += heterozygous.count_ones();
                tally.ascending += (heterozygous & second[sample]).count_ones();
                tally.unphased += unordered.count_ones();
                word.first[lane] |= first[sample];
                word.second[lane] |= second[sample];
                word.missing[lane] |= missing[sample] | unordered;
            }
        }
        self.bits.iter_mut().for_each(|plane| plane.fill(0));
        self.leading = 0;
    }
}
