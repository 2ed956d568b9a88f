//! Opens the files of a data set in their format.

mod bcf;
mod beagle;
mod bgen;
mod bytes;
mod choice;
mod consumer;
mod eigenstrat;
mod file_set;
mod fixed_rows;
mod implied;
mod in_memory;
mod locate;
mod number;
mod ped;
mod pgen;
mod plink;
mod spelled;
mod structure;
mod tped;
mod transposed;
pub(crate) mod vcf;

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use choice::Purpose;
use fearless_simd::{Level, dispatch};
pub use file_set::{FileSet, UsedSamples, Wanted};
pub(crate) use fixed_rows::{Coding, Layout, RowFile};
pub use implied::Targets;
pub use in_memory::InMemory;

use crate::error::InFile;
use crate::field::Field;
use crate::sample::Sample;
use crate::sites::Site;
use crate::variant::{Notes, Variants};
use crate::{Result, packed, text};

/// The files of one data set.
#[derive(Clone, Debug)]
pub struct GenotypeFile {
    genotypes: PathBuf,
    format: Format,
    janno: Option<PathBuf>,
    checks_hashes: bool,
}

/// A format, with the files that go with the genotypes.
#[derive(Clone, Debug)]
enum Format {
    Plink { variants: PathBuf, samples: PathBuf },
    Eigenstrat { snp: Option<PathBuf>, ind: Option<PathBuf> },
    Ped { map: Option<PathBuf> },
    Tped { tfam: PathBuf },
    Structure,
    Consumer { person: String },
    VcfOrBcf,
    Beagle,
    Bgen { samples: Option<PathBuf> },
    Memory(Arc<InMemory>),
}

/// A data set whose samples have been read.
pub(crate) struct Opened {
    pub samples: Vec<Sample>,
    pub body: Body,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each open file")]
pub(crate) enum Body {
    /// Two-bit genotypes. `in_place` is set where rows can be fetched from the file itself.
    Rows { variants: Variants, rows: Box<dyn ReadRows>, in_place: Option<RowFile> },
    /// Allele codes and phase.
    Sites(Box<dyn ReadSites>),
}

impl Body {
    fn fields(&self) -> &[Field] {
        match self {
            Self::Rows { .. } => &[],
            Self::Sites(sites) => sites.fields(),
        }
    }
}

/// Packed rows in the order of the variants. Their padding may hold anything.
pub(crate) trait ReadRows: Send {
    fn read(&mut self, row: &mut [u8]) -> Result<()>;

    /// Passes over a row, and may use `row` as scratch.
    fn skip(&mut self, row: &mut [u8]) -> Result<()> {
        self.read(row)
    }

    /// Offers to read rows of `samples` alone, before the first. Returns whether it will.
    fn restrict(&mut self, _samples: &[u32]) -> bool {
        false
    }

    /// Refuses a file that goes on after its last variant.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Sites in order. Every method returns false at the end, and one pass uses only one of them.
pub(crate) trait ReadSites: Send {
    /// What the file holds besides calls.
    fn fields(&self) -> &[Field] {
        &[]
    }

    /// Comes before the first site. Where the reader has no values for `field`, it leaves a site's likelihoods empty.
    fn restrict(&mut self, _used: &UsedSamples, _field: Field) {}

    /// All the variants, if they are known before their calls.
    fn listed(&self) -> Option<&Variants> {
        None
    }

    /// As [`Self::read_packed`] and beside it, but may leave `row` as it is.
    fn skip(&mut self, site: &mut Site, row: &mut [u8]) -> Result<bool> {
        self.read_packed(site, row)
    }

    /// What is known of the sites so far.
    fn notes(&self) -> Notes {
        Notes::default()
    }

    fn read(&mut self, site: &mut Site) -> Result<bool>;

    /// Leaves the site's calls as they are.
    fn read_variant(&mut self, site: &mut Site) -> Result<bool>;

    /// Puts the calls in `row`, and may use the site's as scratch.
    fn read_packed(&mut self, site: &mut Site, row: &mut [u8]) -> Result<bool> {
        let has_site = self.read(site)?;
        dispatch!(Level::new(), _ => packed::pack_calls(&site.calls, row));
        Ok(has_site)
    }
}

impl GenotypeFile {
    /// Finds the data set that `path` names: one of its files, their prefix, or a Poseidon package.
    pub fn locate(path: &Path) -> Result<Self> {
        locate::locate(path)
    }

    /// Finds the data sets that `paths` name, of which there must be at least one. A data set that is
    /// named twice, as by `data.*`, counts once.
    pub fn locate_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        assert!(!paths.is_empty(), "no genotype file was given");
        let (mut files, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for path in paths {
            let file = Self::locate(path)?;
            if seen.insert(file.genotypes.canonicalize().in_file(&file.genotypes)?) {
                files.push(file);
            }
        }
        Ok(files)
    }

    /// Genotypes that are read like a file's.
    pub fn in_memory(data: Arc<InMemory>) -> Self {
        Self {
            genotypes: in_memory::NAME.into(),
            format: Format::Memory(data),
            janno: None,
            checks_hashes: true,
        }
    }

    /// Sets whether the IDs must agree with the hashes in the header of a GENO or TGENO file.
    pub fn check_hashes(self, checks_hashes: bool) -> Self {
        Self { checks_hashes, ..self }
    }

    /// The file that holds the genotypes.
    pub fn path(&self) -> &Path {
        &self.genotypes
    }

    /// The `.janno` of a Poseidon package.
    pub fn janno(&self) -> Option<&Path> {
        self.janno.as_deref()
    }

    /// The Poseidon package that this file is part of, if it was named without it.
    pub fn unnamed_package(&self) -> Option<Self> {
        let package = locate::package_beside(&self.genotypes).filter(|_| self.janno.is_none())?;
        (package.genotypes.file_name() == self.genotypes.file_name()).then_some(package)
    }

    /// Whether allele 1 is the one that the file calls the reference, as column 5 of a .snp is.
    pub(crate) fn has_reference_second(&self) -> bool {
        matches!(self.format, Format::Eigenstrat { snp: Some(_), .. })
    }

    pub(crate) fn is_vcf_or_bcf(&self) -> bool {
        matches!(self.format, Format::VcfOrBcf)
    }

    /// Every file of the data set.
    pub fn paths(&self) -> Vec<PathBuf> {
        let [first, second] = match &self.format {
            Format::Plink { variants, samples } => [Some(variants), Some(samples)],
            Format::Eigenstrat { snp, ind } => [snp.as_ref(), ind.as_ref()],
            Format::Ped { map } => [map.as_ref(), None],
            Format::Tped { tfam } => [Some(tfam), None],
            Format::Structure | Format::Consumer { .. } | Format::VcfOrBcf | Format::Beagle => [None, None],
            Format::Bgen { samples } => [samples.as_ref(), None],
            Format::Memory(_) => return Vec::new(),
        };
        [Some(&self.genotypes), first, second, self.janno.as_ref()].into_iter().flatten().cloned().collect()
    }

    pub(crate) fn open(&self) -> Result<Opened> {
        let path = &self.genotypes;
        match &self.format {
            Format::Memory(data) => Ok(data.open()),
            Format::Plink { variants, samples } => plink::open(path, text::open(path)?, variants, samples),
            Format::Eigenstrat { snp, ind } => {
                eigenstrat::open(path, text::open(path)?, snp.as_deref(), ind.as_deref(), self.checks_hashes)
            }
            Format::Ped { map } => ped::open(path, text::open(path)?, map.as_deref()),
            Format::Tped { tfam } => tped::open(path, text::open(path)?, tfam),
            Format::Structure => structure::open(path, text::open(path)?),
            Format::Consumer { person } => consumer::open(path, person),
            Format::Beagle => beagle::open(path, text::open(path)?),
            Format::Bgen { samples } => bgen::open(path, text::open(path)?, samples.as_deref()),
            Format::VcfOrBcf => {
                let mut stream = text::open(path)?;
                let is_bcf = stream.fill_buf().in_file(path)?.starts_with(b"BCF");
                if is_bcf { bcf::open(path, stream) } else { vcf::open(path, stream) }
            }
        }
    }
}
