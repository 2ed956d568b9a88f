//! The variants of seekable files and their addresses, which for text are found a stretch at a time.

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::{Address, Kind, Seekable};
use crate::genotypes::vcf;
use crate::sites::Site;
use crate::variant::{Notes, Remarks, Variant, Variants};

/// A record whose columns before the samples are longer than this is no ordinary one.
const MAX_HEAD_BYTES: usize = 1 << 20;

/// The lines of a file whose addresses lie in a range.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stretch {
    start: Address,
    /// Whether a line is known to start there.
    is_exact: bool,
    end: u64,
}

impl Stretch {
    /// Its first bytes.
    pub(super) fn first(self, n_bytes: u64) -> Self {
        Self { end: self.end.min(self.start.offset + n_bytes), ..self }
    }
}

/// The records of a [`Stretch`].
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// Those of its first line, and of the line after its last.
    ends: [Address; 2],
    records: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    address: Address,
    pos: u32,
    /// CHROM, ID, REF and ALT.
    names: [String; 4],
    failed_filter: bool,
    has_negative_position: bool,
}

impl Listing {
    /// The records in so many bytes of a file like this.
    pub(super) fn n_records_in(&self, n_bytes: u64) -> usize {
        (self.records.len() as u64 * n_bytes / (self.ends[1].offset - self.ends[0].offset).max(1)) as usize
    }
}

/// Variants and their addresses.
#[derive(Default)]
pub struct Catalog {
    variants: Variants,
    addresses: Vec<Address>,
    stretches: Vec<Stretch>,
    /// Where the last listing ended.
    reached: Option<Address>,
}

impl Catalog {
    pub(super) fn of_rows(file: u32, variants: &Variants) -> Option<Self> {
        variants.check(|_| true).ok()?;
        let addresses =
            (0..variants.len() as u64).map(|offset| Address { file, offset, within: 0 }).collect();
        Some(Self { variants: variants.clone(), addresses, ..Self::default() })
    }

    /// The last stretch takes the remainder too, so that a block starts in each.
    pub(super) fn of_text(first: Address, size: u64, stretch_bytes: u64, notes: Notes) -> Self {
        let n = ((size - first.offset) / stretch_bytes).max(1);
        let stretch = |nth: u64| {
            let start = Address { offset: first.offset + nth * stretch_bytes, ..first };
            Stretch {
                start,
                is_exact: nth == 0,
                end: if nth + 1 == n { size } else { start.offset + stretch_bytes },
            }
        };
        let mut catalog = Self { stretches: (0..n).map(stretch).collect(), ..Self::default() };
        catalog.variants.notes = notes;
        catalog
    }

    /// Those of several files, which must all be text or all rows.
    pub(super) fn join(catalogs: Vec<Self>) -> Option<Self> {
        let mut all = Self::default();
        for Self { variants, addresses, stretches, .. } in catalogs {
            all.variants.append(&variants);
            all.addresses.extend(addresses);
            all.stretches.extend(stretches);
        }
        (all.addresses.is_empty() || all.stretches.is_empty()).then_some(all)
    }

    /// What must be listed.
    pub fn stretches(&self) -> &[Stretch] {
        &self.stretches
    }

    /// Takes the listing of the next stretch, if that goes on from where the last one in its file ended.
    pub fn add(&mut self, Listing { ends: [first, next], records }: Listing) -> Option<()> {
        self.reached
            .replace(next)
            .is_none_or(|reached| reached == first || reached.file != first.file)
            .then_some(())?;
        for Listed {
            address,
            pos,
            names: [chrom, id, reference, alternate],
            failed_filter,
            has_negative_position,
        } in &records
        {
            let remarks = Remarks {
                failed_filter: *failed_filter,
                has_negative_position: *has_negative_position,
                ..Remarks::default()
            };
            self.variants.push_with(Variant { chrom, pos: *pos, id, reference, alternate }, remarks);
            self.addresses.push(*address);
        }
        Some(())
    }

    /// The variants, and the address of each.
    pub fn finish(self) -> (Variants, Vec<Address>) {
        (self.variants, self.addresses)
    }
}

impl Seekable {
    /// Finds the records of a stretch, without reading their samples.
    pub fn list(&self, &Stretch { start, is_exact, end }: &Stretch) -> Option<Listing> {
        let (proof, Kind::Text { is_compressed }) = self.whereabouts.files.get(start.file as usize)? else {
            return None;
        };
        let file = &self.files[start.file as usize];
        let mut cursor = if is_exact {
            Cursor::at(file, *is_compressed, start)
        } else {
            Cursor::after(file, *is_compressed, start.offset)
        }?;
        let first = cursor.address(start.file);
        let (mut address, mut records, mut head, mut site) = (first, Vec::new(), Vec::new(), Site::default());
        while address.offset < end && !cursor.text().fill_buf().ok()?.is_empty() {
            read_head(&mut cursor, &mut head)?;
            if !head.trim_ascii().is_empty() {
                vcf::read_lone_variant(&proof.path, &head, &mut site)?;
                let Site { chrom, pos, id, reference, alternate, remarks, .. } = &site;
                let Remarks { failed_filter, has_negative_position, .. } = *remarks;
                let names = [chrom, id, reference, alternate].map(String::clone);
                records.push(Listed { address, pos: *pos, names, failed_filter, has_negative_position });
            }
            address = cursor.address(start.file);
        }
        Some(Listing { ends: [first, address], records })
    }
}

/// Passes over a line, which must end, and keeps its columns before the samples.
fn read_head(cursor: &mut Cursor, head: &mut Vec<u8>) -> Option<()> {
    let (text, mut n_tabs) = (cursor.text(), 0);
    head.clear();
    loop {
        let buffer =
            text.fill_buf().ok().filter(|buffer| !buffer.is_empty() && head.len() <= MAX_HEAD_BYTES)?;
        let newline = memchr::memchr(b'\n', buffer);
        let line = &buffer[..newline.unwrap_or(buffer.len())];
        if n_tabs < vcf::FIXED_COLUMNS {
            let last = memchr::memchr_iter(b'\t', line).find(|_| {
                n_tabs += 1;
                n_tabs == vcf::FIXED_COLUMNS
            });
            head.extend_from_slice(&line[..last.unwrap_or(line.len())]);
        }
        let n_read = newline.map_or(line.len(), |at| at + 1);
        text.consume(n_read);
        if newline.is_some() {
            return Some(());
        }
    }
}
