//! The file of a saved model. `docs/reference/local.md` gives its layout.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::Path;

use alloy::{CallKind, ForeignSegment, Learned, MAX_POPULATIONS, Member, Reference, Screened, Status, WORD};
use formats::variant::{Variant, Variants};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{BuiltChromosomes, ReferencePerson, SavedModel};
use crate::{Error, Result};

const MAGIC: &str = "driftmix local model ";
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("cannot read the model ({0})")]
    Unreadable(io::Error),
    #[error("cannot write the model ({0})")]
    Unwritable(io::Error),
    #[error("this is not a model of local ancestry; give a file that `driftmix local --save-model` wrote")]
    NotAModel,
    #[error("the model has version {0}, from a later driftmix; use that, or save the model again")]
    Later(u32),
    #[error("the model is cut short or damaged; copy it again, or save it again")]
    Damaged,
    #[error("--save-model would replace this file, which is not a model; give another name")]
    InTheWay,
}

#[derive(Deserialize, Serialize)]
struct Header {
    release: String,
    populations: Vec<String>,
    people: Vec<Person>,
    chromosomes: Vec<Chromosome>,
    /// It only saves time, so another release finds its own.
    #[serde(default)]
    learned: serde_json::Value,
    /// The bytes of each chromosome as it was built, which is also for this release alone.
    #[serde(default)]
    built: Vec<u64>,
}

#[derive(Deserialize, Serialize)]
struct Person {
    id: String,
    population: usize,
    own_share: f64,
    resembles: Option<usize>,
    status: Status,
}

#[derive(Deserialize, Serialize)]
struct Chromosome {
    name: String,
    is_x: bool,
    n_variants: usize,
    /// Each person's number of haplotypes, from 0 to 2.
    ploidies: Vec<usize>,
    /// The haplotype, first column and end of each foreign segment.
    foreign: Vec<[u32; 3]>,
    has_gaps: bool,
}

impl SavedModel {
    /// Refuses a path that holds any other file.
    pub fn check_replaceable(path: &Path) -> Result<()> {
        let is_model = |file: std::fs::File| {
            let mut start = Vec::new();
            file.take(MAGIC.len() as u64).read_to_end(&mut start).is_ok()
                && MAGIC.as_bytes().starts_with(&start)
        };
        let is_free = !path.exists() || path.is_file() && std::fs::File::open(path).is_ok_and(is_model);
        if is_free { Ok(()) } else { Err(Error::in_file(path, Problem::InTheWay)) }
    }

    /// Writes a file that only its owner can read, in one step. `built` has the chromosomes that go with what was
    /// learned.
    pub fn write(&self, built: &[alloy::Chromosome], path: &Path) -> Result<()> {
        Self::check_replaceable(path)?;
        let write = || -> io::Result<()> {
            let folder =
                path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            std::fs::create_dir_all(folder)?;
            let (mut file, mut hash) =
                (BufWriter::new(tempfile::NamedTempFile::new_in(folder)?), Xxh3::new());
            self.encode(built, &mut |bytes| {
                hash.update(bytes);
                file.write_all(bytes)
            })?;
            file.write_all(&hash.digest().to_le_bytes())?;
            file.into_inner().map_err(io::IntoInnerError::into_error)?.persist(path)?;
            Ok(())
        };
        write().map_err(|cause| Error::in_file(path, Problem::Unwritable(cause)))
    }

    fn encode(
        &self,
        built: &[alloy::Chromosome],
        put: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let variants = Vec::from_iter(self.variants.iter());
        let by_chromosome =
            Vec::from_iter(variants.chunk_by(|a, b| a.chrom == b.chrom).zip(&self.references));
        let chromosome = |&(variants, reference): &(&[Variant], &Reference)| {
            let mut ploidies = vec![0; self.people.len()];
            reference
                .people()
                .for_each(|(_, member, haplotypes)| ploidies[member.index as usize] = haplotypes.len());
            Chromosome {
                name: variants[0].chrom.to_owned(),
                is_x: reference.is_x,
                n_variants: variants.len(),
                ploidies,
                foreign: reference
                    .foreign
                    .iter()
                    .map(|one| [one.haplotype, one.columns.start, one.columns.end])
                    .collect(),
                has_gaps: reference.missing.iter().any(|&gaps| gaps != 0),
            }
        };
        let person = |(person, &Screened { own_share, resembles, status }): (&ReferencePerson, _)| Person {
            id: person.id.clone(),
            population: person.population,
            own_share,
            resembles,
            status,
        };
        // Each is encoded twice, so that no more than one is held twice.
        let encoded = || built.iter().map(|one| rmp_serde::to_vec(one).map_err(io::Error::other));
        let header = Header {
            release: env!("CARGO_PKG_VERSION").to_owned(),
            populations: self.populations.clone(),
            people: self.people.iter().zip(&self.screened).map(person).collect(),
            chromosomes: by_chromosome.iter().map(chromosome).collect(),
            learned: serde_json::to_value(&self.learned)?,
            built: encoded().map(|bytes| Ok(bytes?.len() as u64)).collect::<io::Result<_>>()?,
        };
        put(format!("{MAGIC}{VERSION}\n{}\n", serde_json::to_string(&header)?).as_bytes())?;
        for ((variants, whole), Chromosome { has_gaps, .. }) in
            by_chromosome.into_iter().zip(header.chromosomes)
        {
            let mut column = 0;
            for variant @ Variant { pos, id, reference, alternate, .. } in variants {
                put(format!("{pos}\t{}\t{id}\t{reference}\t{alternate}\n", whole.cm[column]).as_bytes())?;
                column += variant.n_alleles() - 1;
            }
            for words in
                whole.alleles.chunks(1 << 16).chain(whole.missing.chunks(1 << 16).filter(|_| has_gaps))
            {
                put(&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))?;
            }
        }
        encoded().try_for_each(|bytes| put(&bytes?))
    }

    /// Reads a file that [`Self::write`] wrote.
    pub fn read(path: &Path) -> Result<SavedModel> {
        let read = || {
            let mut file = io::BufReader::with_capacity(
                1 << 16,
                std::fs::File::open(path).map_err(Problem::Unreadable)?,
            );
            let mut bytes = Vec::new();
            file.by_ref().take(64).read_until(b'\n', &mut bytes).map_err(Problem::Unreadable)?;
            let version = std::str::from_utf8(&bytes)
                .ok()
                .and_then(|line| line.strip_prefix(MAGIC)?.trim().parse().ok());
            let version: u32 = version.ok_or(Problem::NotAModel)?;
            if version > VERSION {
                return Err(Problem::Later(version));
            }
            read_checked(file, bytes).map_err(Problem::Unreadable)?.ok_or(Problem::Damaged)
        };
        read().map_err(|problem| Error::in_file(path, problem))
    }
}

/// The rest of a `file`, after the `bytes` of its first line. `None` if it is damaged.
fn read_checked(
    mut file: io::BufReader<std::fs::File>,
    mut bytes: Vec<u8>,
) -> io::Result<Option<SavedModel>> {
    let (start, length) = (bytes.len(), file.get_ref().metadata()?.len());
    file.read_until(b'\n', &mut bytes)?;
    let Ok(header) = serde_json::from_slice::<Header>(&bytes[start..]) else { return Ok(None) };
    let (body, lengths) = (bytes.len(), header.built.clone());
    let n_body =
        lengths.iter().chain(&[body as u64, 8]).try_fold(length, |left, &part| left.checked_sub(part));
    let Some(n_body) = n_body else { return Ok(None) };
    bytes.resize(body + n_body as usize, 0);
    file.read_exact(&mut bytes[body..])?;

    let (mut hash, mut stored) = (Xxh3::new(), [0; 8]);
    hash.update(&bytes);
    let mut rest = file.by_ref().take(lengths.iter().sum());
    while let part @ [_, ..] = rest.fill_buf()? {
        hash.update(part);
        let n = part.len();
        rest.consume(n);
    }
    file.read_exact(&mut stored)?;
    let built = BuiltChromosomes::new(file.into_inner(), bytes.len() as u64, &lengths);
    Ok((hash.digest().to_le_bytes() == stored).then(|| decode(header, &bytes[body..], built)).flatten())
}

fn line<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let line = rest.split_off(..=rest.iter().position(|&byte| byte == b'\n')?)?;
    std::str::from_utf8(&line[..line.len() - 1]).ok()
}

fn decode(header: Header, mut rest: &[u8], built: BuiltChromosomes) -> Option<SavedModel> {
    let Header { release, populations, people, chromosomes, learned, .. } = header;
    let n = populations.len();
    let is_known = |person: &Person| person.population < n && person.resembles.is_none_or(|other| other < n);
    ((2..=MAX_POPULATIONS).contains(&n) && people.iter().all(is_known)).then_some(())?;
    let (mut variants, mut references) = (Variants::default(), Vec::new());
    for chromosome in chromosomes {
        let mut whole =
            Reference { is_x: chromosome.is_x, members: vec![Vec::new(); n], ..Reference::default() };
        for _ in 0..chromosome.n_variants {
            let [pos, cm, id, reference, alternate] =
                Vec::from_iter(line(&mut rest)?.split('\t')).try_into().ok()?;
            let variant =
                Variant { chrom: &chromosome.name, pos: pos.parse().ok()?, id, reference, alternate };
            whole.cm.resize(
                whole.cm.len() + variant.n_alleles() - 1,
                cm.parse().ok().filter(|cm: &f64| cm.is_finite())?,
            );
            variants.push(variant);
        }
        for ((person, &ploidy), index) in
            people.iter().zip(&chromosome.ploidies).zip(0..).filter(|((_, ploidy), _)| **ploidy > 0)
        {
            let kind = if ploidy == 1 { CallKind::Homozygous } else { CallKind::Phased };
            whole.members[person.population].push(Member { index, kind });
        }
        let n_haplotypes = whole.people().last()?.2.end;
        let len = whole.cm.len().div_ceil(WORD) * n_haplotypes;
        let mut words = || {
            Some(Vec::from_iter(
                rest.split_off(..4 * len)?.as_chunks::<4>().0.iter().map(|bytes| u32::from_le_bytes(*bytes)),
            ))
        };
        whole.alleles = words()?;
        whole.missing = if chromosome.has_gaps { words()? } else { vec![0; len] };
        whole.foreign = chromosome
            .foreign
            .iter()
            .map(|&[haplotype, start, end]| ForeignSegment { haplotype, columns: start..end })
            .collect();
        let is_whole = len > 0
            && whole.members.iter().all(|members| members.len() > 1)
            && whole.foreign.iter().all(|segment| (segment.haplotype as usize) < n_haplotypes);
        references.push(is_whole.then_some(whole)?);
    }
    let screened = people
        .iter()
        .map(|&Person { own_share, resembles, status, .. }| Screened { own_share, resembles, status })
        .collect();
    let people =
        people.into_iter().map(|Person { id, population, .. }| ReferencePerson { id, population }).collect();
    (variants.chromosomes().len() == references.len()).then_some(SavedModel {
        populations,
        people,
        screened,
        learned: Learned::deserialize(learned).ok().filter(|_| release == env!("CARGO_PKG_VERSION")),
        references,
        variants,
        built,
    })
}
