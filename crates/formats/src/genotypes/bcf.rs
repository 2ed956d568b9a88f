//! BCF 2.1 and 2.2 (VCF specification, section 6). GT is checked against the depth and phase set.

use std::collections::HashMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use fearless_simd::{Level, dispatch};

use super::bytes::{Cursor, little_endian, read_exactly};
use super::vcf::evidence::{PhaseSets, Zeros};
use super::vcf::values::{self, PANEL_FREQUENCY_KEY, Plan};
use super::{Body, Opened, ReadSites, UsedSamples, vcf};
use crate::error::{InFile, excerpt};
use crate::field::Field;
use crate::limits::{self, MAX_LINE_BYTES};
use crate::sites::{ABSENT, MISSING, Site, Weights};
use crate::text::Stream;
use crate::variant::{self, Notes};
use crate::{Error, Result};

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("this is not version 2 of BCF; rewrite it with a current bcftools")]
    Version,
    #[error("record {0} is damaged; copy or write the file again")]
    Damaged(u64),
    #[error("at {chrom}:{pos}, {cause}")]
    AtSite { chrom: String, pos: u32, cause: vcf::Problem },
}

pub(super) fn open(path: &Path, mut stream: Stream) -> Result<Opened> {
    let mut bytes = Vec::new();
    read_exactly(path, &mut stream, 9, &mut bytes)?;
    if !matches!(bytes[3..5], [2, 1 | 2]) {
        return Err(Error::in_file(path, Problem::Version));
    }
    let length = little_endian(&bytes[5..]);
    limits::check(length, MAX_LINE_BYTES, "bytes in a header").in_file(path)?;
    read_exactly(path, &mut stream, length, &mut bytes)?;
    let header = String::from_utf8_lossy(&bytes);
    let columns = header.lines().find(|line| line.starts_with("#CHROM"));
    let columns = columns.ok_or(vcf::Problem::NoHeader).in_file(path)?;
    let mut meta = vcf::Header::default();
    header.lines().take_while(|line| line.starts_with("##")).for_each(|line| meta.read(line));
    let keys = dictionary(&header, &["##FILTER=<", "##INFO=<", "##FORMAT=<"], &["PASS"]);
    let key = |name: &str| keys.get(name).copied();
    let heading = columns.trim_end_matches('\0').to_owned();
    let samples = meta.samples(path, &heading)?;
    let contigs =
        dictionary(&header, &["##contig=<"], &[]).into_iter().map(|(name, index)| (index, name.to_owned()));
    let reader = Reader {
        path: path.to_owned(),
        stream,
        heading,
        contigs: contigs.collect(),
        keys: Keys {
            fields: Field::ALL.map(|field| key(field.key())),
            panel_frequency: key(PANEL_FREQUENCY_KEY),
            zeros: Zeros::KEYS.map(key),
            imputed: key(Zeros::IMPUTED_KEY),
            phase_set: key(PhaseSets::KEY),
            passes: keys
                .iter()
                .filter(|(name, _)| !variant::is_failure(name.as_bytes()))
                .map(|(_, &key)| key)
                .collect(),
        },
        used: UsedSamples::default(),
        phase_sets: PhaseSets::default(),
        notes: meta.notes,
        fields: meta.fields,
        field: Field::Gt,
        weights: Vec::new(),
        record: Vec::new(),
        n_records: 0,
    };
    Ok(Opened { samples, body: Body::Sites(Box::new(reader)) })
}

/// The number that stands for each ID of some kinds of header line: its IDX, or else its order.
fn dictionary<'a>(header: &'a str, kinds: &[&str], implicit: &[&'a str]) -> HashMap<&'a str, usize> {
    let mut indices: HashMap<&str, usize> = implicit.iter().copied().zip(0..).collect();
    for fields in header.lines().filter_map(|line| kinds.iter().find_map(|kind| line.strip_prefix(kind))) {
        // Quoted descriptions may hold anything.
        let value = |key| {
            fields
                .split('"')
                .step_by(2)
                .flat_map(|part| part.split([',', '>']))
                .find_map(|field| field.strip_prefix(key))
        };
        if let Some(id) = value("ID=") {
            let index = value("IDX=").and_then(|index| index.parse().ok()).unwrap_or(indices.len());
            indices.entry(id).or_insert(index);
        }
    }
    indices
}

struct Reader {
    path: PathBuf,
    stream: Stream,
    /// The `#CHROM` line.
    heading: String,
    contigs: HashMap<usize, String>,
    keys: Keys,
    used: UsedSamples,
    phase_sets: PhaseSets,
    notes: Notes,
    fields: Vec<Field>,
    field: Field,
    weights: Vec<Weights>,
    record: Vec<u8>,
    n_records: u64,
}

/// The numbers that stand for the fields that are read, and for the filters that are no failure.
struct Keys {
    /// Of [`Field::ALL`].
    fields: [Option<usize>; Field::ALL.len()],
    panel_frequency: Option<usize>,
    zeros: [Option<usize>; 3],
    imputed: Option<usize>,
    phase_set: Option<usize>,
    passes: Vec<usize>,
}

/// One FORMAT field of all samples, or one INFO field.
#[derive(Clone, Copy)]
struct Values<'a> {
    key: usize,
    values: &'a [u8],
    /// The values of each sample, and the bytes in each.
    count: usize,
    width: usize,
    is_float: bool,
}

impl<'a> Values<'a> {
    fn take(cursor: &mut Cursor<'a>, n_samples: usize) -> Option<Self> {
        let key = typed_integer(cursor)?;
        let is_float = cursor.0.first()? & 15 == 5;
        let (count, width) = descriptor(cursor)?;
        Some(Self {
            key,
            values: cursor.take((n_samples * width).checked_mul(count)?)?,
            count,
            width,
            is_float,
        })
    }

    /// A sample's numbers, of which NaN is a missing one.
    #[inline(always)]
    fn numbers(self, sample: usize) -> impl Iterator<Item = f32> + use<'a> {
        let missing = if self.is_float { 0x7f80_0001 } else { 1 << (8 * self.width - 1) };
        let values = self.values[sample * self.count * self.width..].chunks(self.width).take(self.count);
        values.map(little_endian).take_while(move |&value| value != missing + 1).map(move |value| match () {
            () if value == missing => f32::NAN,
            () if self.is_float => f32::from_bits(value as u32),
            () => ((value ^ missing) as i64 - missing as i64) as f32,
        })
    }

    /// Whether a sample's values are all zero, if it has any.
    fn is_zero(&self, sample: usize) -> Option<bool> {
        let values = self.values[sample * self.count * self.width..].chunks(self.width).take(self.count);
        // The two lowest integers mark a missing value and the end of a vector.
        let known = values.map(little_endian).filter(|value| value & !1 != 1 << (8 * self.width - 1));
        known.max().map(|highest| highest == 0)
    }
}

/// What the shared part of a record says of the rest.
struct Shape {
    shared_bytes: usize,
    n_samples: usize,
    n_fields: u8,
    /// Where INFO starts.
    info_start: usize,
}

/// A count of values and the bytes in each.
fn descriptor(cursor: &mut Cursor<'_>) -> Option<(usize, usize)> {
    let byte = cursor.byte()?;
    let count = if byte >> 4 == 15 { typed_integer(cursor)? } else { usize::from(byte >> 4) };
    Some((count, width(byte)?))
}

fn width(descriptor: u8) -> Option<usize> {
    match descriptor & 15 {
        0 => Some(0),
        1 | 7 => Some(1),
        2 => Some(2),
        3 | 5 => Some(4),
        _ => None,
    }
}

fn typed_integer(cursor: &mut Cursor<'_>) -> Option<usize> {
    let width = width(cursor.byte()?)?;
    cursor.unsigned(width)
}

/// Appends a typed string; `.` if it is empty.
fn push_string(cursor: &mut Cursor<'_>, out: &mut String) -> Option<()> {
    let (count, width) = descriptor(cursor)?;
    let bytes = cursor.take(count * width)?;
    out.push_str(&String::from_utf8_lossy(if bytes.is_empty() { b"." } else { bytes }));
    Some(())
}

impl Reader {
    fn damaged(&self) -> Error {
        Error::in_file(&self.path, Problem::Damaged(self.n_records))
    }

    fn next_record(&mut self, site: &mut Site) -> Result<Option<Shape>> {
        if self.stream.fill_buf().in_file(&self.path)?.is_empty() {
            return Ok(None);
        }
        self.n_records += 1;
        read_exactly(&self.path, &mut self.stream, 8, &mut self.record)?;
        let shared_bytes = little_endian(&self.record[..4]);
        let length = shared_bytes + little_endian(&self.record[4..]);
        limits::check(length, MAX_LINE_BYTES, "bytes in a record").in_file(&self.path)?;
        read_exactly(&self.path, &mut self.stream, length, &mut self.record)?;
        let shape = self.read_shared(shared_bytes, site).ok_or_else(|| self.damaged())?;
        if let Err(error) = site.variant().check_alleles().in_file(&self.path) {
            ".".clone_into(&mut site.alternate);
            site.fail(error);
        }
        Ok(Some(shape))
    }

    fn read_shared(&self, shared_bytes: usize, site: &mut Site) -> Option<Shape> {
        let mut cursor = Cursor(&self.record[..shared_bytes]);
        site.chrom.clone_from(self.contigs.get(&cursor.unsigned(4)?)?);
        site.pos = (cursor.unsigned(4)? as u32).wrapping_add(1);
        let end = site.pos.saturating_add(cursor.unsigned(4)? as u32).saturating_sub(1);
        // QUAL, and the number of INFO fields.
        cursor.take(6)?;
        let (n_alleles, n_samples, n_fields) = (cursor.unsigned(2)?, cursor.unsigned(3)?, cursor.byte()?);
        for text in [&mut site.id, &mut site.reference, &mut site.alternate] {
            text.clear();
        }
        push_string(&mut cursor, &mut site.id)?;
        push_string(&mut cursor, &mut site.reference)?;
        for allele in 1..n_alleles {
            if allele > 1 {
                site.alternate.push(',');
            }
            push_string(&mut cursor, &mut site.alternate)?;
        }
        if n_alleles < 2 {
            site.alternate.push('.');
        }
        let (count, width) = descriptor(&mut cursor)?;
        let mut filters = cursor.take(count * width)?.chunks(width.max(1)).map(little_endian);
        site.remarks = variant::Remarks {
            failed_filter: filters.any(|key| !self.keys.passes.contains(&key)),
            ..Default::default()
        };
        site.block_end = (end > site.pos && vcf::is_invariant(site)).then_some(end);
        Some(Shape { shared_bytes, n_samples, n_fields, info_start: shared_bytes - cursor.0.len() })
    }
}

/// The fields that have values. `None` means damage.
fn fields<'a>(record: &'a [u8], shape: &Shape) -> Option<Vec<Values<'a>>> {
    let (mut cursor, mut fields) = (Cursor(&record[shape.shared_bytes..]), Vec::new());
    for _ in 0..shape.n_fields {
        fields.extend(
            Some(Values::take(&mut cursor, shape.n_samples)?).filter(|field| !field.values.is_empty()),
        );
    }
    Some(fields)
}

/// The sum of the INFO field with this `key`.
fn info_sum(record: &[u8], shape: &Shape, key: usize) -> Option<f32> {
    let mut cursor = Cursor(&record[shape.info_start..shape.shared_bytes]);
    let found = std::iter::from_fn(|| Values::take(&mut cursor, 1)).find(|field| field.key == key)?;
    (!found.values.is_empty()).then(|| found.numbers(0).sum())
}

/// Fills `weights` from the fields that `find` gives.
fn read_values<'a>(
    plan: Plan,
    find: impl Fn(Field) -> Option<Values<'a>>,
    used: &UsedSamples,
    calls: &[[u8; 2]],
    weights: &mut Vec<Weights>,
) -> std::result::Result<(), vcf::Problem> {
    let (source, imputed) = (plan.source.and_then(&find), [Field::Gp, Field::Ds].map(&find));
    let mut numbers = Vec::new();
    weights.clear();
    for (sample, &call) in calls.iter().enumerate() {
        numbers.clear();
        source.inspect(|source| numbers.extend(source.numbers(sample)));
        let has_value = |field: &Values<'_>| field.numbers(sample).any(|value| !value.is_nan());
        let otherwise =
            || values::without_values(plan.evidence, call, || imputed.iter().flatten().any(has_value));
        let text = || excerpt(Vec::from_iter(numbers.iter().take(30).map(f32::to_string)).join(","));
        weights.push(plan.of_sample((sample, used), Some(&numbers), call, otherwise, text)?);
    }
    Ok(())
}

impl ReadSites for Reader {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn restrict(&mut self, used: &UsedSamples, field: Field) {
        (self.used, self.field) = (used.clone(), field);
    }

    fn notes(&self) -> Notes {
        self.notes
    }

    fn read_variant(&mut self, site: &mut Site) -> Result<bool> {
        Ok(self.next_record(site)?.is_some())
    }

    fn read(&mut self, site: &mut Site) -> Result<bool> {
        let Some(shape) = self.next_record(site)? else { return Ok(false) };
        let fields = fields(&self.record, &shape).filter(|_| shape.n_samples == site.calls.len());
        let fields = fields.ok_or_else(|| self.damaged())?;
        let find = |key: Option<usize>| fields.iter().find(|field| Some(field.key) == key).copied();
        let values_of = |field: Field| find(self.keys.fields[field as usize]);
        let plan =
            Plan::new(self.field, vcf::n_callable_alleles(site, None), |field| values_of(field).is_some());
        let n_alleles = vcf::n_callable_alleles(site, plan);
        let (calls, phased) = (&mut site.calls[..], &mut site.phased[..]);
        let mut outcome = match values_of(Field::Gt) {
            None if Field::ALL.into_iter().any(|field| values_of(field).is_some()) => {
                calls.fill([MISSING; 2]);
                phased.fill(true);
                Ok(())
            }
            None => Err(vcf::Problem::NoGenotypes),
            Some(Values { values, count: 2, width: 1, .. }) if dispatch!(Level::new(), _ => read_byte_pairs(values, n_alleles, calls, phased)) => {
                Ok(())
            }
            Some(field) => read_any_calls(field, n_alleles, &self.used, calls, phased),
        };
        let checked = self.keys.zeros.map(find);
        if checked.iter().any(Option::is_some) && find(self.keys.imputed).is_none() {
            for (sample, (call, phased)) in calls.iter_mut().zip(&mut *phased).enumerate() {
                // A zero has a zero first byte, and few other values do.
                if checked.iter().flatten().any(|field| field.values[sample * field.count * field.width] == 0)
                {
                    let [depth, allele_depths, quality] = checked.map(|field| field?.is_zero(sample));
                    let is_unmade = Zeros { depth, allele_depths, quality }.unmake(call, phased);
                    self.notes.n_unsupported_calls +=
                        u64::from(is_unmade && plan.is_none() && self.used.contains(sample));
                }
            }
        }
        if let Some(Values { values, count, width, .. }) = find(self.keys.phase_set) {
            // An integer's width may change from record to record.
            let value = |bytes: &[u8]| match little_endian(bytes) {
                missing if missing == 1 << (8 * width - 1) => u64::MAX,
                value => value as u64,
            };
            self.phase_sets.apply(&site.chrom, (calls, phased), values.chunks(count * width), value);
        }
        if let Some(plan) = plan.filter(|_| outcome.is_ok()) {
            outcome = read_values(plan, values_of, &self.used, &site.calls, &mut self.weights);
            let panel_frequency = || info_sum(&self.record, &shape, self.keys.panel_frequency?);
            plan.finish(&self.weights, site, panel_frequency);
        }
        if let Err(cause) = outcome {
            site.fail(Error::in_file(
                &self.path,
                Problem::AtSite {
                    chrom: site.chrom.clone(),
                    pos: site.pos,
                    cause: cause.with_id(&self.heading),
                },
            ));
        }
        Ok(true)
    }
}

/// Decodes diploid calls of a byte for each allele, without branches. Returns false for anything else.
#[inline(always)]
fn read_byte_pairs(values: &[u8], n_alleles: usize, calls: &mut [[u8; 2]], phased: &mut [bool]) -> bool {
    let mut highest = 0;
    for ((&[first, second], call), phased) in values.as_chunks().0.iter().zip(calls).zip(phased) {
        highest = highest.max(first).max(second);
        // A value is twice one more than the allele, plus one if phased; so a missing allele wraps to 255.
        *call = [(first >> 1).wrapping_sub(1), (second >> 1).wrapping_sub(1)];
        *phased = (second & 1 == 1) | (call[0] == call[1]);
    }
    highest < 0x80 && usize::from(highest >> 1) <= n_alleles
}

fn read_any_calls(
    Values { values, count, width, .. }: Values<'_>,
    n_alleles: usize,
    used: &UsedSamples,
    calls: &mut [[u8; 2]],
    phased: &mut [bool],
) -> std::result::Result<(), vcf::Problem> {
    let missing_value = 1 << (8 * width - 1);
    let end_of_vector = missing_value + 1;
    for (((values, call), phased), sample) in
        values.chunks_exact(count * width).zip(calls).zip(phased).zip(1..)
    {
        if !used.contains(sample - 1) {
            (*call, *phased) = ([MISSING; 2], true);
            continue;
        }
        let code = |value: usize| match (value >> 1).checked_sub(1).filter(|_| value != missing_value) {
            None => Ok(MISSING),
            Some(allele) if allele < n_alleles => Ok(allele as u8),
            Some(allele) => Err(vcf::Problem::UnlistedAllele { sample, allele }),
        };
        let mut values =
            values.chunks_exact(width).map(little_endian).take_while(|&value| value != end_of_vector);
        let first = values.next().map_or(Ok(MISSING), code)?;
        (*call, *phased) = match (values.next(), values.next()) {
            (None, _) => ([first, if first == MISSING { MISSING } else { ABSENT }], true),
            (Some(second), None) => ([first, code(second)?], second & 1 == 1 || first == code(second)?),
            (Some(..2), Some(..2)) if first == MISSING => ([MISSING; 2], true),
            _ => return Err(vcf::Problem::Polyploid(sample)),
        };
    }
    Ok(())
}
