//! Finds the files behind a name that a user gave.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use yaml_rust2::YamlLoader;

use super::{Format, GenotypeFile, beagle, bgen, consumer};
use crate::error::{InFile, excerpt};
use crate::{Error, Result, text};

const COMPRESSION_ENDINGS: [&str; 3] = ["gz", "bgz", "zst"];
const EIGENSTRAT_ENDINGS: [&str; 4] = ["geno", "eigenstratgeno", "packedancestrymapgeno", "tgeno"];
const OTHER_ENDINGS: [&str; 5] = ["bed", "pgen", "vcf", "bcf", "ped"];
/// A prefix means one of these only if it means none of the others, from which they are often made.
const LIKELIHOOD_ENDINGS: [&str; 2] = ["beagle", "bgen"];
const POSEIDON_FILE: &str = "POSEIDON.yml";

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(
        "there is no such genotype file, and no .bed, .pgen, .geno, .vcf, .bcf, .ped, .beagle or .bgen with this prefix"
    )]
    NotFound,
    #[error("this prefix could mean {} or {}; give the full name of the file", .0.display(), .1.display())]
    Ambiguous(PathBuf, PathBuf),
    #[error("there is no .{0} file of the same name beside it; keep the files of a data set together")]
    NoCompanion(&'static str),
    #[error(
        "this is not a .bed, .pgen, .ped, .tped, EIGENSTRAT, VCF, BCF, Beagle, BGEN or STRUCTURE (.str) file, nor an array's raw text"
    )]
    UnknownFormat,
    #[error("this is a zip archive; unzip it, and give the file inside")]
    Zip,
    #[error("the file is empty")]
    Empty,
    #[error("this is a pipe or device, and genotypes are read more than once; write them to a file")]
    NotAFile,
    #[error("genotypeData has no '{0}'")]
    NoPoseidonField(&'static str),
    #[error("the format '{0}' is not one of EIGENSTRAT, PLINK and VCF")]
    PoseidonFormat(String),
}

pub(super) fn locate(path: &Path) -> Result<GenotypeFile> {
    if path.is_file() {
        return of_file(path);
    }
    if path.join(POSEIDON_FILE).is_file() {
        return of_package(&path.join(POSEIDON_FILE));
    }
    if path.exists() && !path.is_dir() {
        return Err(Error::in_file(path, Problem::NotAFile));
    }
    let usual = || EIGENSTRAT_ENDINGS.iter().chain(&OTHER_ENDINGS);
    let is_usual = usual().any(|ending| find(path, ending).is_some());
    of_file(&if is_usual { with_prefix(path, usual()) } else { with_prefix(path, &LIKELIHOOD_ENDINGS) }?)
}

/// `prefix.ending`, plain or compressed, or with `.txt` after it as pileupCaller names its files.
fn find(prefix: &Path, ending: &str) -> Option<PathBuf> {
    let plain = prefix.with_added_extension(ending);
    let as_text = plain.with_added_extension("txt");
    let forms = |plain: PathBuf| {
        std::iter::once(plain.clone())
            .chain(COMPRESSION_ENDINGS.map(|ending| plain.with_added_extension(ending)))
    };
    [plain, as_text].into_iter().flat_map(forms).find(|path| path.is_file())
}

fn with_prefix<'a>(prefix: &Path, endings: impl IntoIterator<Item = &'a &'static str>) -> Result<PathBuf> {
    let mut found = endings.into_iter().filter_map(|ending| find(prefix, ending));
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => Err(Error::in_file(prefix, Problem::Ambiguous(first, second))),
        (None, _) => Err(Error::in_file(prefix, Problem::NotFound)),
    }
}

fn of_file(path: &Path) -> Result<GenotypeFile> {
    let ending_of = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let plain = if COMPRESSION_ENDINGS.contains(&&*ending_of(path)) {
        path.with_extension("")
    } else {
        path.to_owned()
    };
    let has_two_endings = ending_of(&plain) == "txt"
        && [&EIGENSTRAT_ENDINGS[..], &["snp", "ind"]]
            .concat()
            .contains(&&*ending_of(&plain.with_extension("")));
    let plain = if has_two_endings { plain.with_extension("") } else { plain };
    let (prefix, ending) = (plain.with_extension(""), ending_of(&plain));
    let beside = |ending| find(&prefix, ending);
    // PLINK 2 reads a .pgen with a .bim and .fam too.
    let required = |usual, other| {
        beside(usual).or_else(|| beside(other)).ok_or(Problem::NoCompanion(usual)).in_file(path)
    };
    let eigenstrat = || Format::Eigenstrat { snp: beside("snp"), ind: beside("ind") };
    let format = match ending.as_str() {
        "yml" | "yaml" => return of_package(path),
        // A pattern such as `chr*` takes in the indices too.
        "tbi" | "csi" | "bgi" if prefix.is_file() => return of_file(&prefix),
        "bim" | "fam" => return of_file(&required("bed", "pgen")?),
        "pvar" | "psam" => return of_file(&required("pgen", "bed")?),
        "snp" | "ind" => return of_file(&with_prefix(&prefix, &EIGENSTRAT_ENDINGS)?),
        "bed" => Format::Plink { variants: required("bim", "pvar")?, samples: required("fam", "psam")? },
        "pgen" => Format::Plink { variants: required("pvar", "bim")?, samples: required("psam", "fam")? },
        "sample" => return of_file(&required("bgen", "bgen")?),
        "bgen" => Format::Bgen {
            samples: beside("sample")
                .map_or_else(|| bgen::find_sample_file(path, &prefix), |list| Ok(Some(list)))?,
        },
        "beagle" => Format::Beagle,
        "ped" => Format::Ped { map: beside("map") },
        "tfam" => return of_file(&required("tped", "tped")?),
        "tped" => Format::Tped { tfam: required("tfam", "fam")? },
        "str" | "stru" | "structure" | "strct_in" => Format::Structure,
        _ => match text::open(path)?.fill_buf().in_file(path)? {
            [] => return Err(Error::in_file(path, Problem::Empty)),
            [b'G', b'E', b'N', b'O', b' ', ..] | [b'T', b'G', b'E', b'N', b'O', ..] => eigenstrat(),
            [b'P', b'K', 3, 4, ..] => return Err(Error::in_file(path, Problem::Zip)),
            start if start.starts_with(b"##fileformat=VCF") => Format::VcfOrBcf,
            start if beagle::starts_like(start) => Format::Beagle,
            start if consumer::starts_like(start) => {
                Format::Consumer { person: prefix.file_name().unwrap_or_default().to_string_lossy().into() }
            }
            [b'#', ..] | [b'B', b'C', b'F', ..] => Format::VcfOrBcf,
            _ if ending == "vcf" => Format::VcfOrBcf,
            _ if EIGENSTRAT_ENDINGS.contains(&ending.as_str()) => eigenstrat(),
            start if start.iter().take(1000).all(|byte| b"0129\r\n".contains(byte)) => eigenstrat(),
            _ => return Err(Error::in_file(path, Problem::UnknownFormat)),
        },
    };
    Ok(GenotypeFile { genotypes: path.to_owned(), format, janno: None, checks_hashes: true })
}

pub(super) fn package_beside(file: &Path) -> Option<GenotypeFile> {
    of_package(&file.with_file_name(POSEIDON_FILE)).ok()
}

fn of_package(path: &Path) -> Result<GenotypeFile> {
    let documents = YamlLoader::load_from_str(&text::read_string(path)?).in_file(path)?;
    let package = documents.first().ok_or(Problem::Empty).in_file(path)?;
    let field = |key: &'static str| {
        package["genotypeData"][key].as_str().ok_or(Problem::NoPoseidonField(key)).in_file(path)
    };
    let beside = |name| path.with_file_name("").join(name);
    let file = |key| field(key).map(beside);
    let format = match field("format")? {
        "PLINK" => Format::Plink { variants: file("snpFile")?, samples: file("indFile")? },
        "EIGENSTRAT" => Format::Eigenstrat { snp: Some(file("snpFile")?), ind: Some(file("indFile")?) },
        "VCF" => Format::VcfOrBcf,
        other => return Err(Error::in_file(path, Problem::PoseidonFormat(excerpt(other)))),
    };
    Ok(GenotypeFile {
        genotypes: file("genoFile")?,
        format,
        janno: package["jannoFile"].as_str().map(beside),
        checks_hashes: true,
    })
}
