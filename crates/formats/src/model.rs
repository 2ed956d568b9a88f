//! The `.model` file of a global fit: what `driftmix project` needs.
//!
//! Version 2 is, in order:
//! 1. the line `driftmix model 2`;
//! 2. a line of JSON, the [`Header`];
//! 3. a line for each variant: chromosome, position, ID, counted allele and other alleles, between tabs;
//! 4. for each variant, time points × K frequencies of the counted allele and then [`Pools::per_variant`] numbers, all
//!    from 0 to 1, as little-endian 16-bit integers in which 65,535 is one;
//! 5. the XXH3 hash of all the above, as a little-endian 64-bit integer.
//!
//! Version 1 is the same without [`Header::pools`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{
    Error, Result,
    variant::{Variant, Variants},
};

const MAGIC: &str = "driftmix model ";
/// The list of variants is written in pieces of about this size.
const TEXT_BYTES: usize = 1 << 18;
const SCALE: f32 = u16::MAX as f32;

/// Why a model cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// It is some other file.
    #[error("not a driftmix model; give a K*.model file that `driftmix global` wrote")]
    NotAModel,
    /// A later release wrote it.
    #[error("the model has format version {0}, which this release does not know; upgrade driftmix")]
    Version(String),
    /// Its hash or its sizes are wrong.
    #[error("the model is cut short or damaged; copy it again, or rerun `driftmix global`")]
    Damaged,
}

/// What a model says besides its variants and frequencies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The number of components.
    pub k: usize,
    /// The number of variants.
    pub n_variants: usize,
    /// The time points in years before present, oldest first; `None` for a fit without dates.
    pub years_bp: Option<Vec<f64>>,
    /// The years in a generation.
    pub generation_years: f64,
    /// Each component's effective size, if there are several time points.
    pub ne: Option<Vec<f64>>,
    /// The components' names, in a supervised fit.
    pub populations: Option<Vec<String>>,
    /// About the frequency of an allele that the fitted samples happen to lack.
    pub unseen_frequency: f64,
    /// K × time points × K: a variant's frequencies for new samples are its stored ones, plus this
    /// times those at the first time point. Empty if they are the same, or if the `pools` place them.
    pub shrinkage: Vec<f32>,
    /// The samples of a likelihood fit, if its frequencies are too noisy to suit others.
    pub fitted_samples: SampleHashes,
    /// What new samples are placed on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pools: Option<Pools>,
}

/// The pools of samples that stand for the components.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pools {
    /// The numbers that describe them at one variant.
    pub per_variant: usize,
    /// The estimator's own account of them.
    pub sources: serde_json::Value,
    /// The pool and weight of each member, by [`hash_id`].
    pub members: BTreeMap<u32, (usize, f64)>,
    /// Whether the likelihood suits all samples, so that the pools only give the errors.
    pub errors_only: bool,
}

/// The low 32 bits of the XXH3 hash of a sample's ID, so that a shared model lists no names.
pub fn hash_id(id: &str) -> u32 {
    xxh3_64(id.as_bytes()) as u32
}

/// Samples, by [`hash_id`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleHashes(BTreeSet<u32>);

impl SampleHashes {
    /// For these IDs.
    pub fn of<'a>(ids: impl Iterator<Item = &'a str>) -> Self {
        Self(ids.map(hash_id).collect())
    }

    /// Whether the ID is among them.
    pub fn contains(&self, id: &str) -> bool {
        self.0.contains(&hash_id(id))
    }
}

impl Header {
    /// The frequencies of one variant: time points × K.
    pub fn per_variant(&self) -> usize {
        self.years_bp.as_ref().map_or(1, Vec::len).saturating_mul(self.k)
    }

    /// All the numbers of one variant.
    fn width(&self) -> usize {
        self.per_variant().saturating_add(self.pools.as_ref().map_or(0, |pools| pools.per_variant))
    }
}

/// The frequencies of some variants and their pools' numbers, as the file has them.
pub struct Encoded(Vec<u8>);

impl Encoded {
    /// Takes `per_variant` frequencies for each variant.
    pub fn new(frequencies: &[f32], pools: &[f32], per_variant: usize) -> Self {
        // Adding 2²³ rounds to an integer in the low bits, in a loop that vectorises.
        let encode =
            |value: &f32| ((value.clamp(0.0, 1.0) * SCALE + 8_388_608.0).to_bits() as u16).to_le_bytes();
        let [frequencies, pools] =
            [frequencies, pools].map(|values| Vec::from_iter(values.iter().map(encode)));
        let per_pool = pools.len() * per_variant / frequencies.len().max(1);
        let mut values = Vec::with_capacity(frequencies.len() + pools.len());
        for (variant, frequencies) in frequencies.chunks_exact(per_variant).enumerate() {
            values.extend_from_slice(frequencies);
            values.extend_from_slice(&pools[variant * per_pool..][..per_pool]);
        }
        Self(values.into_flattened())
    }
}

/// Streams a model out.
pub struct Writer<W> {
    out: W,
    hash: Xxh3,
}

impl<W: Write> Writer<W> {
    /// Writes all that precedes the frequencies.
    pub fn new<'a>(out: W, header: &Header, variants: impl Iterator<Item = Variant<'a>>) -> io::Result<Self> {
        let mut writer = Self { out, hash: Xxh3::new() };
        let version = if header.pools.is_some() { 2 } else { 1 };
        let mut text = format!("{MAGIC}{version}\n{}\n", serde_json::to_string(header)?).into_bytes();
        for Variant { chrom, pos, id, reference, alternate } in variants {
            text.extend_from_slice(chrom.as_bytes());
            write!(text, "\t{pos}")?;
            for field in [id, reference, alternate] {
                text.push(b'\t');
                text.extend_from_slice(field.as_bytes());
            }
            text.push(b'\n');
            if text.len() >= TEXT_BYTES {
                writer.put(&text)?;
                text.clear();
            }
        }
        writer.put(&text)?;
        Ok(writer)
    }

    /// Appends the next variants' numbers.
    pub fn write(&mut self, Encoded(bytes): &Encoded) -> io::Result<()> {
        self.put(bytes)
    }

    /// Writes the hash, and flushes.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(&self.hash.digest().to_le_bytes())?;
        self.out.flush()
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.out.write_all(bytes)
    }
}

/// A model that has been read.
pub struct Model {
    /// Its sizes and clock.
    pub header: Header,
    /// The variants that were fitted.
    pub variants: Variants,
    frequencies: Vec<u8>,
}

impl Model {
    /// Reads and checks a model.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|cause| Error::in_file(path, cause))?;
        Self::parse(bytes).map_err(|fault| Error::in_file(path, fault))
    }

    /// Checks and decodes the bytes of a model.
    pub fn parse(mut bytes: Vec<u8>) -> std::result::Result<Self, Fault> {
        let mut rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(Fault::NotAModel)?;
        match take_line(&mut rest).ok_or(Fault::Damaged)? {
            "1" | "2" => {}
            other => {
                return Err(other
                    .parse::<u32>()
                    .map_or(Fault::Damaged, |later| Fault::Version(later.to_string())));
            }
        }
        let (body, hash) = bytes.split_last_chunk().ok_or(Fault::Damaged)?;
        if xxh3_64(body) != u64::from_le_bytes(*hash) {
            return Err(Fault::Damaged);
        }
        let (header, variants) = take_text(&mut rest).ok_or(Fault::Damaged)?;
        let n_bytes = header.width().saturating_mul(variants.len()).saturating_mul(2);
        if rest.len().checked_sub(hash.len()) != Some(n_bytes) {
            return Err(Fault::Damaged);
        }
        let start = bytes.len() - rest.len();
        bytes.drain(..start);
        Ok(Self { header, variants, frequencies: bytes })
    }

    /// A variant's frequencies: time points × K.
    pub fn frequencies(&self, variant: usize) -> impl Iterator<Item = f32> + Clone {
        self.values(variant).take(self.header.per_variant())
    }

    /// The numbers that describe the pools at a variant.
    pub fn pools(&self, variant: usize) -> impl Iterator<Item = f32> {
        self.values(variant).skip(self.header.per_variant())
    }

    fn values(&self, variant: usize) -> impl Iterator<Item = f32> + Clone {
        let width = self.header.width();
        let values = &self.frequencies.as_chunks().0[variant * width..][..width];
        values.iter().map(|&bytes| f32::from(u16::from_le_bytes(bytes)) / SCALE)
    }
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let (line, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
    *rest = &after[1..];
    str::from_utf8(line).ok()
}

fn take_text(rest: &mut &[u8]) -> Option<(Header, Variants)> {
    let header: Header = serde_json::from_str(take_line(rest)?).ok()?;
    let is_ordered = header.years_bp.as_ref().is_none_or(|years| years.is_sorted_by(|a, b| a > b));
    let is_whole = [0, header.per_variant().saturating_mul(header.k)].contains(&header.shrinkage.len());
    if header.per_variant() == 0 || !is_ordered || !is_whole || !(0.0..0.5).contains(&header.unseen_frequency)
    {
        return None;
    }
    let variants = (0..header.n_variants).map(|_| {
        let mut fields = take_line(rest)?.split('\t');
        let (chrom, pos) = (fields.next()?, fields.next()?.parse().ok()?);
        Some(Variant { chrom, pos, id: fields.next()?, reference: fields.next()?, alternate: fields.next()? })
            .filter(|variant| variant.check_alleles().is_ok())
    });
    let variants = variants.collect::<Option<Variants>>()?;
    Some((header, variants))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Version 1, spelt out: later releases must go on reading these bytes.
    fn version_1() -> Vec<u8> {
        let mut bytes = concat!(
            "driftmix model 1\n",
            r#"{"k":2,"n_variants":1,"years_bp":[500.0,0.0],"generation_years":25.0,"ne":[900.0,800.0],"#,
            r#""populations":null,"unseen_frequency":0.01,"shrinkage":[-0.25,0.5,0.0,0.0,0.25,-0.5,0.0,0.0],"#,
 r#""fitted_samples":[3789960999]}"#,
            "\nchr1\t77\trs7\tA\tC,G\n"
        )
        .as_bytes()
        .to_vec();
        bytes.extend([0x00, 0x00, 0x33, 0x33, 0xcc, 0xcc, 0xff, 0xff]);
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    #[test]
    fn version_1_is_read_and_written() {
        let model = Model::parse(version_1()).unwrap();
        let frequencies: Vec<f32> = model.frequencies(0).collect();
        assert_eq!(frequencies, [0.0, 0.2, 0.8, 1.0]);
        assert_eq!((model.variants.get(0).pos, model.variants.get(0).alternate), (77, "C,G"));
        assert_eq!(["I0001", "I0002"].map(|id| model.header.fitted_samples.contains(id)), [true, false]);
        let mut written = Vec::new();
        let mut writer = Writer::new(&mut written, &model.header, model.variants.iter()).unwrap();
        writer.write(&Encoded::new(&frequencies, &[], model.header.per_variant())).unwrap();
        writer.finish().unwrap();
        assert_eq!(written, version_1());
    }

    #[test]
    fn version_2_is_read_and_written() {
        let mut bytes = concat!(
            "driftmix model 2\n",
            r#"{"k":1,"n_variants":2,"years_bp":null,"generation_years":25.0,"ne":null,"populations":null,"#,
            r#""unseen_frequency":0.01,"shrinkage":[],"fitted_samples":[],"pools":{"per_variant":2,"#,
            r#""sources":{"n_axes":0},"members":{"3789960999":[0,0.5]},"errors_only":false}}"#,
            "\nchr1\t77\trs7\tA\tC\nchr1\t78\trs8\tA\tC\n"
        )
        .as_bytes()
        .to_vec();
        bytes.extend([0x00, 0x00, 0x33, 0x33, 0xcc, 0xcc, 0xff, 0xff, 0xcc, 0xcc, 0x33, 0x33]);
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        let model = Model::parse(bytes.clone()).unwrap();
        assert_eq!(
            (Vec::from_iter(model.frequencies(1)), Vec::from_iter(model.pools(1))),
            (vec![1.0], vec![0.8, 0.2])
        );
        assert_eq!(model.header.pools.as_ref().unwrap().members[&hash_id("I0001")], (0, 0.5));
        let mut written = Vec::new();
        let mut writer = Writer::new(&mut written, &model.header, model.variants.iter()).unwrap();
        writer.write(&Encoded::new(&[0.0, 1.0], &[0.2, 0.8, 0.8, 0.2], model.header.per_variant())).unwrap();
        writer.finish().unwrap();
        assert_eq!(written, bytes);
    }

    #[test]
    fn every_truncation_and_flipped_bit_is_refused() {
        for index in 0..version_1().len() {
            assert!(Model::parse(version_1()[..index].to_vec()).is_err());
            let mut flipped = version_1();
            flipped[index] ^= 2;
            assert!(Model::parse(flipped).is_err());
        }
    }
}
