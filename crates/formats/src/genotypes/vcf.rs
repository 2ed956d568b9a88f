//! VCF text (specification 4.0 to 4.5). GT is checked against the depth and phase set.

pub(super) mod evidence;
mod short_calls;
pub(super) mod values;

use std::path::Path;

use fearless_simd::{Level, dispatch};

use self::evidence::{PhaseSets, Zeros};
use self::values::{BadValues, PANEL_FREQUENCY_KEY, Plan};
use super::{Body, Opened, ReadSites, UsedSamples, number};
use crate::error::{InFile, excerpt};
use crate::field::Field;
use crate::limits::{self, MAX_SAMPLES};
use crate::sample::{Sample, Sex};
use crate::sites::{ABSENT, MISSING, Site, Weights};
use crate::text::{self, Line, Lines, Stream};
use crate::variant::{self, Notes};
use crate::{Error, Result};

/// Columns before the first sample.
pub(crate) const FIXED_COLUMNS: usize = 9;

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("there is no #CHROM line before the first record, so this is not a VCF file")]
    NoHeader,
    #[error(
        "the #CHROM line names no samples; it needs tabs between its columns, and genotypes after FORMAT"
    )]
    NoSamples,
    #[error(
        "the record ends before its genotypes; the file is truncated, or has no tabs between its columns"
    )]
    ShortRecord,
    #[error("the chromosome, ID or alleles are not UTF-8 text; the file is damaged")]
    NotText,
    #[error(
        "the record has {found} genotypes, but the header names {expected} samples; the file is truncated or damaged"
    )]
    SampleCount { found: usize, expected: usize },
    #[error("the record has no GT field, nor PL, GL, AD, GP or DS")]
    NoGenotypes,
    #[error("sample {sample} has the genotype '{text}', which is not a call such as 0/1, 1|0, 1 or ./.")]
    BadCall { sample: usize, text: String },
    #[error(
        "sample {0} has more than two alleles; only haploid and diploid calls can be read, so leave polyploid samples out with --remove"
    )]
    Polyploid(usize),
    #[error("sample {sample} has allele {allele}, which REF and ALT do not list")]
    UnlistedAllele { sample: usize, allele: usize },
    #[error("sample {sample} has the {field} values '{text}', {cause}")]
    BadValues { sample: usize, field: Field, text: String, cause: BadValues },
    #[error("the last line ends in a haploid call and has no newline, so the file seems to be truncated")]
    CutShort,
    #[error("{cause} (sample {number} is '{id}')")]
    OfSample { cause: Box<Problem>, number: usize, id: String },
}

impl Problem {
    /// Adds the ID of the sample at fault, which is what `--remove` takes. `heading` is the `#CHROM` line.
    pub(super) fn with_id(self, heading: &str) -> Self {
        let (Self::Polyploid(number)
        | Self::BadValues { sample: number, .. }
        | Self::BadCall { sample: number, .. }
        | Self::UnlistedAllele { sample: number, .. }) = self
        else {
            return self;
        };
        let id = excerpt(heading.split('\t').nth(FIXED_COLUMNS + number - 1).unwrap_or_default());
        Self::OfSample { cause: Box::new(self), number, id }
    }
}

pub(super) fn open(path: &Path, stream: Stream) -> Result<Opened> {
    let (mut lines, mut header) = (Lines::new(path, stream), Header::default());
    let heading = loop {
        match lines.next()? {
            Some(line) if line.bytes.starts_with(b"#CHROM") => break line.text().into_owned(),
            Some(line) if line.bytes.starts_with(b"#") => header.read(&line.text()),
            _ => return Err(Error::in_file(path, Problem::NoHeader)),
        }
    };
    let samples = header.samples(path, &heading)?;
    // A header need not declare the fields.
    if let Some(line) = lines.next()? {
        let format = line.bytes.split(|&byte| byte == b'\t').nth(FIXED_COLUMNS - 1).unwrap_or_default();
        format.split(|&byte| byte == b':').for_each(|key| header.declare(key));
        lines.put_back();
    }
    let decoder = Decoder::new(header.notes);
    Ok(Opened {
        samples,
        body: Body::Sites(Box::new(Reader { lines, heading, fields: header.fields, decoder })),
    })
}

/// The records of a `stream` that starts at one. Its errors know neither the line nor the sample's ID.
pub(crate) fn resume(path: &Path, stream: Stream) -> Body {
    let (lines, decoder) = (Lines::new(path, stream), Decoder::new(Notes::default()));
    Body::Sites(Box::new(Reader { lines, heading: String::new(), fields: Vec::new(), decoder }))
}

/// Sets the site's variant from the columns before the samples. `None` unless the record is sound, and can be read
/// without the others: a gVCF block stands for other sites, and a phase set is compared with the sample's first.
pub(crate) fn read_lone_variant(path: &Path, head: &[u8], site: &mut Site) -> Option<()> {
    let record = read_fixed_columns(Line::unnumbered(path, head), site).ok()?;
    (site.remarks.fault.is_none() && site.block_end.is_none() && record.find(PhaseSets::KEY).is_none())
        .then_some(())
}

/// What is read of the lines that start with `##`. Poseidon's trident puts groups and sexes there.
#[derive(Default)]
pub(super) struct Header {
    pub notes: Notes,
    /// Those that are declared.
    pub fields: Vec<Field>,
    groups: String,
    sexes: String,
}

impl Header {
    pub(super) fn read(&mut self, line: &str) {
        match line.split_once('=') {
            Some(("##group_names", list)) => list.clone_into(&mut self.groups),
            Some(("##genetic_sex", list)) => list.clone_into(&mut self.sexes),
            Some(("##FORMAT", entries)) => {
                let id = entries.split(['<', ',', '>']).find_map(|entry| entry.strip_prefix("ID="));
                self.declare(id.unwrap_or_default().as_bytes());
            }
            _ => self.notes.read_header(line),
        }
    }

    fn declare(&mut self, key: &[u8]) {
        let field = Field::ALL.into_iter().find(|field| field.key().as_bytes() == key);
        self.fields.extend(field.filter(|field| !self.fields.contains(field)));
    }

    /// The samples of the `#CHROM` line.
    pub(super) fn samples(&self, path: &Path, line: &str) -> Result<Vec<Sample>> {
        let n_samples = (text::count(b'\t', line.as_bytes()) + 1).saturating_sub(FIXED_COLUMNS);
        limits::check(n_samples, MAX_SAMPLES, "samples").in_file(path)?;
        if n_samples == 0 {
            return Err(Error::in_file(path, Problem::NoSamples));
        }
        let mut samples: Vec<Sample> = line.split('\t').skip(FIXED_COLUMNS).map(Sample::named).collect();
        // bcftools keeps these lists as they are when it takes samples out, and then they say nothing.
        let fits = |list: &str| !list.is_empty() && list.split(',').count() == n_samples;
        if fits(&self.groups) {
            samples
                .iter_mut()
                .zip(self.groups.split(','))
                .for_each(|(sample, group)| sample.group = group.into());
        }
        if fits(&self.sexes) {
            samples
                .iter_mut()
                .zip(self.sexes.split(','))
                .for_each(|(sample, sex)| sample.sex = Sex::parse(sex));
        }
        Ok(samples)
    }
}

/// Whether a record without a known alternate allele could be a gVCF block.
pub(super) fn is_invariant(site: &Site) -> bool {
    site.alternate.split(',').all(variant::is_placeholder)
}

/// The alleles that calls may use: `.` in ALT stands for none, unless the `plan` has values that overrule the calls.
pub(super) fn n_callable_alleles(site: &Site, plan: Option<Plan>) -> usize {
    if site.alternate == "." && plan.is_none_or(|plan| plan.source.is_none()) {
        1
    } else {
        site.variant().n_alleles()
    }
}

struct Reader {
    lines: Lines,
    heading: String,
    fields: Vec<Field>,
    decoder: Decoder,
}

struct Decoder {
    level: Level,
    field: Field,
    starts: Vec<[u8; 4]>,
    values: Vec<f32>,
    weights: Vec<Weights>,
    used: UsedSamples,
    phase_sets: PhaseSets,
    notes: Notes,
}

impl ReadSites for Reader {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn restrict(&mut self, used: &UsedSamples, field: Field) {
        (self.decoder.used, self.decoder.field) = (used.clone(), field);
    }

    fn notes(&self) -> Notes {
        self.decoder.notes
    }

    fn read_variant(&mut self, site: &mut Site) -> Result<bool> {
        self.lines.next()?.map_or(Ok(false), |line| read_fixed_columns(line, site).map(|_| true))
    }

    fn read(&mut self, site: &mut Site) -> Result<bool> {
        let Some(line) = self.lines.next()? else { return Ok(false) };
        let record = read_fixed_columns(line, site)?;
        match self.decoder.read(record, site) {
            // The rest of the file may be lost, whether or not this record is used.
            Err(cause) if !line.ended => return Err(line.error(cause)),
            Err(cause) => site.fail(line.error(cause.with_id(&self.heading))),
            Ok(())
                if !line.ended
                    && matches!(site.calls[..], [.., [_, ..ABSENT], [_, ABSENT]])
                    && record.format == b"GT" =>
            {
                return Err(line.error(Problem::CutShort));
            }
            Ok(()) => {}
        }
        Ok(true)
    }
}

/// The columns of a record from INFO on.
#[derive(Clone, Copy)]
struct Record<'a> {
    info: &'a [u8],
    format: &'a [u8],
    /// Those of the samples, which may be empty.
    text: &'a [u8],
}

impl Record<'_> {
    /// The place of a key in FORMAT.
    fn find(self, key: &str) -> Option<usize> {
        self.format.split(|&byte| byte == b':').position(|own| own == key.as_bytes())
    }

    /// The frequency of all alternate alleles in the panel of an imputation.
    fn panel_frequency(self) -> Option<f32> {
        let mut entries = self.info.split(|&byte| byte == b';');
        let list = entries
            .find_map(|entry| entry.strip_prefix(PANEL_FREQUENCY_KEY.as_bytes())?.strip_prefix(b"="))?;
        list.split(|&byte| byte == b',').map(|text| number::next(text, &mut 0)).sum()
    }
}

impl Decoder {
    fn new(notes: Notes) -> Self {
        Self {
            field: Field::Gt,
            values: Vec::new(),
            weights: Vec::new(),
            level: Level::new(),
            starts: Vec::new(),
            used: UsedSamples::default(),
            phase_sets: PhaseSets::default(),
            notes,
        }
    }

    fn read(&mut self, record: Record<'_>, site: &mut Site) -> std::result::Result<(), Problem> {
        let has = |field: Field| record.find(field.key()).is_some();
        let plan = Plan::new(self.field, n_callable_alleles(site, None), has);
        if let Some(field) = record.find(Field::Gt.key()) {
            self.read_calls(record, field, plan, site)?;
        } else if record.text.is_empty() {
            return Err(Problem::ShortRecord);
        } else if !Field::ALL.into_iter().any(has) {
            return Err(Problem::NoGenotypes);
        } else {
            let (found, expected) = (text::count(b'\t', record.text) + 1, site.calls.len());
            if found != expected {
                return Err(Problem::SampleCount { found, expected });
            }
            site.calls.fill([MISSING; 2]);
            site.phased.fill(true);
        }
        plan.map_or(Ok(()), |plan| self.read_values(record, plan, site))
    }

    /// Sets the site's likelihoods. The record has a column for each sample.
    fn read_values(
        &mut self,
        record: Record<'_>,
        plan: Plan,
        site: &mut Site,
    ) -> std::result::Result<(), Problem> {
        let (text, index) = (record.text, plan.source.and_then(|field| record.find(field.key())));
        let zeros = Zeros::KEYS.map(|key| record.find(key));
        let imputed = [Field::Gp, Field::Ds].map(|field| record.find(field.key()));
        self.weights.clear();
        let mut start = 0;
        for (sample, (call, phased)) in site.calls.iter_mut().zip(&mut site.phased).enumerate() {
            let (length, are_numbers) = read_numbers(&text[start..], index, &mut self.values);
            let column = &text[start..start + length];
            start = text.len().min(start + length + 1);
            let written = *call;
            let otherwise = || {
                evidence::zeros(column, zeros).unmake(call, phased);
                let has_value =
                    |&field: &usize| evidence::subfield(column, field).iter().any(u8::is_ascii_digit);
                values::without_values(plan.evidence, *call, || imputed.iter().flatten().any(has_value))
            };
            let text = || excerpt(evidence::subfield(column, index.unwrap_or_default()));
            let values = are_numbers.then_some(&self.values[..]);
            self.weights.push(plan.of_sample((sample, &self.used), values, written, otherwise, text)?);
        }
        plan.finish(&self.weights, site, || record.panel_frequency());
        Ok(())
    }

    /// Decodes subfield `field`, and unless a `plan` weighs the reads makes the calls missing that no read supports.
    fn read_calls(
        &mut self,
        record: Record<'_>,
        field: usize,
        plan: Option<Plan>,
        site: &mut Site,
    ) -> std::result::Result<(), Problem> {
        let (Record { format, text, .. }, n_alleles) = (record, n_callable_alleles(site, plan));
        let (calls, phased, starts) = (&mut site.calls[..], &mut site.phased[..], &mut self.starts);
        let find = |key: &str| record.find(key);
        let is_read = field == 0
            && dispatch!(self.level, simd => short_calls::read_bare(text, n_alleles, calls, phased)
                || short_calls::read_leading(simd, text, starts, n_alleles, calls, phased));
        if !is_read {
            read_any_calls(text, field, n_alleles, &self.used, calls, phased)?;
        }
        if format == b"GT" {
            return Ok(());
        }
        let (fields, columns) = (Zeros::KEYS.map(find), text.split(|&byte| byte == b'\t'));
        if plan.is_none() && fields != [None; 3] && find(Zeros::IMPUTED_KEY).is_none() {
            let mut check = |sample: usize, column: &[u8]| {
                let is_unmade =
                    evidence::zeros(column, fields).unmake(&mut calls[sample], &mut phased[sample]);
                self.notes.n_unsupported_calls += u64::from(is_unmade && self.used.contains(sample));
            };
            if field == 0 {
                let mut last = usize::MAX;
                dispatch!(self.level, simd => short_calls::find_zeros(simd, text, |sample, at| {
                    if std::mem::replace(&mut last, sample) != sample {
                        let column = &text[memchr::memrchr(b'\t', &text[..at]).map_or(0, |tab| tab + 1)..];
                        check(sample, &column[..memchr::memchr(b'\t', column).unwrap_or(column.len())]);
                    }
                }));
            } else {
                columns.clone().enumerate().for_each(|(sample, column)| check(sample, column));
            }
        }
        if let Some(field) = find(PhaseSets::KEY) {
            self.phase_sets
                .apply(&site.chrom, (calls, phased), columns, |column| evidence::phase_set(column, field));
        }
        Ok(())
    }
}

/// Sets the site's variant, and returns the rest.
fn read_fixed_columns<'a>(line: Line<'a>, site: &mut Site) -> Result<Record<'a>> {
    let start = line.bytes.first_chunk();
    let mut near = start.map_or(0, |start| dispatch!(Level::new(), simd => short_calls::tabs(simd, start)));
    let (mut ends, mut from) = ([0; FIXED_COLUMNS], 0);
    let (bytes, length) = (line.bytes, line.bytes.len());
    for end in &mut ends {
        *end = match near {
            0 => memchr::memchr(b'\t', &bytes[from..]).map_or(length, |tab| from + tab),
            _ => near.trailing_zeros() as usize,
        };
        (near, from) = (near & near.wrapping_sub(1), length.min(*end + 1));
    }
    if ends[6] == length {
        return Err(line.error(Problem::ShortRecord));
    }
    let text = str::from_utf8(&bytes[..ends[4]]).map_err(|_| line.error(Problem::NotText))?;
    let span = |index: usize| length.min(ends[index - 1] + 1)..ends[index];
    let (variant, remarks) = variant::of_line(
        line,
        [&text[..ends[0]], &text[span(1)], &text[span(2)], &text[span(3)], &text[span(4)]],
    );
    site.set_variant(variant);
    site.remarks = remarks;
    let entries = |index: usize| bytes[span(index)].split(|&byte| byte == b';');
    site.remarks.failed_filter = entries(6).any(variant::is_failure);
    if is_invariant(site) {
        let end =
            entries(7).find_map(|entry| str::from_utf8(entry.strip_prefix(b"END=")?).ok()?.parse().ok());
        site.block_end = end.filter(|&end| end > site.pos);
    }
    Ok(Record { info: &bytes[span(7)], format: &bytes[span(8)], text: &bytes[from..] })
}

/// Puts the numbers of subfield `index` of the column that starts `text` in `values`. Returns the length of the column,
/// and whether all are numbers.
#[inline(always)]
fn read_numbers(text: &[u8], index: Option<usize>, values: &mut Vec<f32>) -> (usize, bool) {
    let byte = |at: usize| text.get(at).copied().unwrap_or(b'\t');
    let (mut at, mut n_before, mut are_numbers) = (0, index.unwrap_or(usize::MAX), true);
    while n_before > 0 && byte(at) != b'\t' {
        (n_before, at) = (n_before - usize::from(byte(at) == b':'), at + 1);
    }
    values.clear();
    if !matches!(byte(at), b'\t' | b':') {
        loop {
            let value = number::next(text, &mut at);
            are_numbers &= value.is_some() && byte(at) != b' ';
            values.push(value.unwrap_or_default());
            if byte(at) != b',' {
                break;
            }
            at += 1;
        }
    }
    while byte(at) != b'\t' {
        at += 1;
    }
    (at, are_numbers)
}

/// Decodes subfield `field` of each sample's column.
fn read_any_calls(
    text: &[u8],
    field: usize,
    n_alleles: usize,
    used: &UsedSamples,
    calls: &mut [[u8; 2]],
    phased: &mut [bool],
) -> std::result::Result<(), Problem> {
    let expected = calls.len();
    let wrong_count =
        || Problem::SampleCount { found: memchr::memchr_iter(b'\t', text).count() + 1, expected };
    let mut ends = memchr::memchr_iter(b'\t', text).chain([text.len()]);
    let mut start = 0;
    for ((call, phased), sample) in calls.iter_mut().zip(phased).zip(1..) {
        let end = ends.next().ok_or_else(wrong_count)?;
        let column = &text[start..end];
        start = end + 1;
        (*call, *phased) = match read_call(evidence::subfield(column, field), n_alleles, sample) {
            Err(_) if !used.contains(sample - 1) => ([MISSING; 2], true),
            call => call?,
        };
    }
    if ends.next().is_some() { Err(wrong_count()) } else { Ok(()) }
}

fn read_call(text: &[u8], n_alleles: usize, sample: usize) -> std::result::Result<([u8; 2], bool), Problem> {
    let whole = text;
    let is_mark = |byte: &u8| matches!(byte, b'/' | b'|');
    let code = |digits: &[u8]| match digits {
        b"." => Ok(MISSING),
        _ if (1..=3).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) => {
            let allele = digits.iter().fold(0, |value, digit| 10 * value + usize::from(digit - b'0'));
            if allele < n_alleles {
                Ok(allele as u8)
            } else {
                Err(Problem::UnlistedAllele { sample, allele })
            }
        }
        _ => Err(Problem::BadCall { sample, text: excerpt(whole) }),
    };
    // Since version 4.4 the first allele may have a mark of its own.
    let text = if text.first().is_some_and(is_mark) { &text[1..] } else { text };
    let Some(mark) = text.iter().position(is_mark) else {
        let allele = code(text)?;
        return Ok(([allele, if allele == MISSING { MISSING } else { ABSENT }], true));
    };
    if text[mark + 1..].iter().any(is_mark) {
        let is_blank = text.iter().all(|byte| *byte == b'.' || is_mark(byte));
        return if is_blank { Ok(([MISSING; 2], true)) } else { Err(Problem::Polyploid(sample)) };
    }
    let call = [code(&text[..mark])?, code(&text[mark + 1..])?];
    Ok((call, text[mark] == b'|' || call[0] == call[1]))
}
