//! Compares the alleles of two variants at the same position.

use formats::sites::{ABSENT, MISSING};
use formats::variant::{Variant, is_placeholder};

/// The reference's allele code for each of the query's.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Recoding(Box<[u8]>);

impl Recoding {
    pub(super) fn identity(n_alleles: usize) -> Self {
        Self((0..n_alleles).map(|code| code as u8).collect())
    }

    /// The reference's code. An allele that it lacks is [`MISSING`], and [`ABSENT`] stays so.
    #[inline]
    pub fn apply(&self, code: u8) -> u8 {
        self.0.get(usize::from(code)).copied().unwrap_or(if code == ABSENT { ABSENT } else { MISSING })
    }

    /// Whether every code stays as it is.
    pub fn is_identity(&self) -> bool {
        self.0.iter().enumerate().all(|(code, &recoded)| code == usize::from(recoded))
    }
}

/// What a match says about the query's strand. Among candidates at one position, the first is the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strand {
    Same,
    /// Only taken if the position has no variant with these alleles in this order.
    SwappedIndel,
    /// The letters also match when complemented (A/T, C/G).
    Unknown,
    Flipped,
    /// The only known allele matches when complemented, but could as well be a third allele.
    FlippedOrOther,
}

fn complement(allele: &str) -> Option<&'static str> {
    match allele {
        "A" | "a" => Some("T"),
        "C" | "c" => Some("G"),
        "G" | "g" => Some("C"),
        "T" | "t" => Some("A"),
        _ => None,
    }
}

/// How the query's alleles map to the reference's, if they are the same variant.
pub(super) fn compare(query: Variant<'_>, reference: Variant<'_>) -> Option<(Recoding, Strand)> {
    let code_of = |allele: Option<&str>| {
        let mut known = reference.known_alleles();
        allele
            .and_then(|allele| known.find(|(_, other)| other.eq_ignore_ascii_case(allele)))
            .map_or(MISSING, |(code, _)| code)
    };
    let n_found = |codes: &[u8]| codes.iter().filter(|&&code| code != MISSING).count();
    let as_written: Box<[u8]> = query
        .alleles()
        .map(|allele| code_of(Some(allele).filter(|allele| !is_placeholder(allele))))
        .collect();
    let complemented: Box<[u8]> = query.alleles().map(|allele| code_of(complement(allele))).collect();
    // Where a sample is homozygous, its file may know only one allele. One base could be either side of an indel.
    let has_lone_allele = || {
        let (n_query, n_reference) = (query.known_alleles().count(), reference.known_alleles().count());
        let is_snp =
            query.known_alleles().chain(reference.known_alleles()).all(|(_, allele)| allele.len() == 1);
        (n_query == 1 || n_reference == 1 && n_query == 2) && (is_snp || as_written[0] == 0)
    };
    let (mut codes, strand) = match (n_found(&as_written), n_found(&complemented)) {
        (2.., 2..) => return Some((Recoding(as_written), Strand::Unknown)),
        // A/AT is an insertion and AT/A a deletion, so a swapped pair may be another variant.
        (2.., _) if as_written[0] != 0 && query.reference.len() != query.alleles().nth(1)?.len() => {
            return Some((Recoding(as_written), Strand::SwappedIndel));
        }
        (2.., _) => return Some((Recoding(as_written), Strand::Same)),
        // A/C against A/G,T shares its A, so it has another ALT although its complement is T/G.
        (0, 2..) => return Some((Recoding(complemented), Strand::Flipped)),
        (1, 0) if has_lone_allele() => (as_written, Strand::Same),
        (1, 1) if has_lone_allele() => (as_written, Strand::Unknown),
        (0, 1) if has_lone_allele() => (complemented, Strand::FlippedOrOther),
        _ => return None,
    };
    if reference.n_alleles() == 2 {
        let found = *codes.iter().min()?;
        *codes.iter_mut().find(|code| **code == MISSING)? = 1 - found;
    }
    Some((Recoding(codes), strand))
}
