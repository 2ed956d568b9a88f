//! Large files whose records any thread or process can read from any one on: VCF text, plain or bgzipped, and `.bed`.
//!
//! Only ordinary files are read so. At a fault, or where a record depends on those before it, every method here gives
//! `None`. The files are then read in order by a [`SiteReader`](super::SiteReader), which can name the line.

mod catalog;
mod cursor;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::catalog::{Catalog, Listing, Stretch};
use self::cursor::Cursor;
use super::{HELD_BYTES, Site, unpack_row};
use crate::field::Field;
use crate::genotypes::{Body, FileSet, GenotypeFile, Layout, ReadSites, RowFile, Wanted, vcf};
use crate::proof::Proof;
use crate::variant::Notes;
use crate::{Result, packed};

/// Smaller files are read sooner than their work is shared out.
const LEAST_BYTES: u64 = 8 << 20;
/// The bytes of a file that one task lists.
const STRETCH_BYTES: u64 = 4 << 20;
/// Those that show how many records a compressed file has.
const PROBE_BYTES: u64 = 1 << 18;
/// Up to so many bytes of unwanted records are passed over, since a seek may inflate a block again.
const SKIPPED_BYTES: u64 = 1 << 17;

/// The files, the proof of each, and what is wanted from them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Whereabouts {
    files: Vec<(Proof, Kind)>,
    is_used: Vec<bool>,
    field: Field,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Kind {
    Text { is_compressed: bool },
    Rows(Layout),
}

/// Where a record starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    file: u32,
    /// That of the byte, of the compressed block, or of the row.
    offset: u64,
    /// The bytes of a block that come before it.
    within: u32,
}

impl Address {
    /// Whether a `later` record is best reached by reading on, past `n_between` others.
    pub fn leads_to(self, later: Address, n_between: usize) -> bool {
        self.file == later.file && (n_between == 0 || later.offset - self.offset <= SKIPPED_BYTES)
    }
}

/// Such files, open.
pub struct Seekable {
    whereabouts: Whereabouts,
    files: Vec<Arc<File>>,
    wanted: Wanted,
}

impl Whereabouts {
    /// Opens the files, and refuses any that differs in size, time of modification or hash.
    pub fn open(self) -> Result<Seekable> {
        let files = self.files.iter().map(|(proof, _)| proof.open().map(Arc::new)).collect::<Result<_>>()?;
        let wanted = Wanted {
            samples: self.is_used.iter().copied().collect(),
            field: self.field,
            ..Wanted::default()
        };
        Ok(Seekable { whereabouts: self, files, wanted })
    }
}

impl Seekable {
    /// The files of a `set`, if they are of this kind and large enough, and the start of their catalog. The choice
    /// follows from the files alone.
    pub fn find(set: &FileSet, wanted: &Wanted) -> Option<(Self, Catalog)> {
        let size =
            |file: &GenotypeFile| Some(file.path().metadata().ok().filter(|facts| facts.is_file())?.len());
        let size = set.files.iter().map(size).sum::<Option<u64>>().filter(|&size| size >= LEAST_BYTES)?;
        let (files, catalog) = Self::of_any_size(set, wanted, STRETCH_BYTES)?;
        // Calls that can be held are inflated once, and here they would be twice.
        if let Kind::Text { is_compressed: true } = files.whereabouts.files[0].1 {
            let n_records = files.list(&catalog.stretches()[0].first(PROBE_BYTES))?.n_records_in(size);
            let likelihood_bytes =
                usize::from(wanted.field != Field::Gt) * size_of::<evidence::Likelihoods>();
            let row_bytes = packed::row_bytes(set.samples.len()) + set.samples.len() * likelihood_bytes;
            (n_records * row_bytes > HELD_BYTES).then_some(())?;
        }
        Some((files, catalog))
    }

    fn of_any_size(set: &FileSet, wanted: &Wanted, stretch_bytes: u64) -> Option<(Self, Catalog)> {
        let mut described = vec![describe(0, &set.files[0], &set.first, wanted.field, stretch_bytes)?];
        let (files, samples) = (&set.files, &set.samples);
        let other = |index: usize| {
            let body = Wanted::default().open(files, index, samples).ok()?;
            describe(index as u32, &files[index], &body, wanted.field, stretch_bytes)
        };
        described.extend((1..files.len()).into_par_iter().map(other).collect::<Option<Vec<_>>>()?);
        let (files, catalogs): (Vec<_>, Vec<_>) = described.into_iter().unzip();
        let is_used = (0..samples.len()).map(|sample| wanted.samples.contains(sample)).collect();
        Some((Whereabouts { files, is_used, field: wanted.field }.open().ok()?, Catalog::join(catalogs)?))
    }

    /// What another process needs to open them.
    pub fn whereabouts(&self) -> &Whereabouts {
        &self.whereabouts
    }

    /// For each sample, whether it is used.
    pub fn is_used(&self) -> &[bool] {
        &self.whereabouts.is_used
    }

    /// What is read of each genotype.
    pub fn field(&self) -> Field {
        self.wanted.field
    }

    /// Fails if any file has changed since it was first opened.
    pub fn check(&self) -> Result<()> {
        self.whereabouts.files.iter().zip(&self.files).try_for_each(|((proof, _), file)| proof.check(file))
    }

    /// The records from an `address` to the end of its file.
    pub fn read_from(&self, address: Address) -> Option<Records> {
        let ((proof, kind), n_samples) =
            (self.whereabouts.files.get(address.file as usize)?, self.is_used().len());
        let file = &self.files[address.file as usize];
        let source: Box<dyn ReadSites> = match *kind {
            Kind::Rows(layout) => {
                let rows = RowFile { path: proof.path.clone(), file: file.try_clone().ok()?, layout };
                Box::new(Rows {
                    rows,
                    next: address.offset as usize,
                    row: vec![0; packed::row_bytes(n_samples)],
                })
            }
            Kind::Text { is_compressed } => {
                let body = vcf::resume(&proof.path, Cursor::at(file, is_compressed, address)?.into_stream());
                super::into_sites(self.wanted.apply(body, n_samples), n_samples)
            }
        };
        Some(Records { source, site: Site::with_calls(n_samples) })
    }
}

fn describe(
    index: u32,
    input: &GenotypeFile,
    body: &Body,
    field: Field,
    stretch_bytes: u64,
) -> Option<((Proof, Kind), Catalog)> {
    let file = Arc::new(File::open(input.path()).ok()?);
    let proof = Proof::of(input.path(), &file)?;
    let (kind, catalog) = match body {
        Body::Rows { variants, in_place: Some(rows), .. }
            if rows.is_input() && field == Field::Gt && !input.has_reference_second() =>
        {
            (Kind::Rows(rows.layout), Catalog::of_rows(index, variants)?)
        }
        Body::Sites(sites) if input.is_vcf_or_bcf() => {
            let (is_compressed, first) = Cursor::first_record(&file, index)?;
            (
                Kind::Text { is_compressed },
                Catalog::of_text(first, proof.size(), stretch_bytes, sites.notes()),
            )
        }
        _ => return None,
    };
    Some(((proof, kind), catalog))
}

/// Records in order.
pub struct Records {
    source: Box<dyn ReadSites>,
    site: Site,
}

impl Records {
    /// Passes over `n_skipped` records, and reads the next. Rows of a `.bed` have calls, and no variant.
    pub fn read_after(&mut self, n_skipped: usize) -> Option<&mut Site> {
        for _ in 0..n_skipped {
            self.source.read_variant(&mut self.site).ok()?.then_some(())?;
        }
        (self.source.read(&mut self.site).ok()? && self.site.remarks.fault.is_none())
            .then_some(&mut self.site)
    }

    /// What is known of those that were read.
    pub fn notes(&self) -> Notes {
        self.source.notes()
    }
}

struct Rows {
    rows: RowFile,
    next: usize,
    row: Vec<u8>,
}

impl ReadSites for Rows {
    fn read_variant(&mut self, _site: &mut Site) -> Result<bool> {
        self.next += 1;
        Ok(true)
    }

    fn read(&mut self, site: &mut Site) -> Result<bool> {
        self.rows.read(self.next, &mut self.row)?;
        unpack_row(&self.row, site);
        self.read_variant(site)
    }
}
