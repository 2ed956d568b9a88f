//! The size of a model that is still to be built.
//!
//! It depends on how alike the haplotypes are, which no formula of their number knows, so a little of it is built.

use crate::chromosome::Chromosome;
use crate::genotypes::{Reference, WORD};
use crate::settings::Settings;

/// The words that are built,
const SAMPLE_WORDS: usize = 64;
/// if the genome has so many times as many. A smaller one is as soon built whole.
const LEAST_SAMPLES: usize = 16;

/// About the memory of the model of these references, without its graphs. `None` for a small one.
pub fn foreseen_bytes(references: &[Reference], settings: &Settings) -> Option<usize> {
    let n_words: usize = references.iter().map(Reference::n_words).sum();
    let longest = references.iter().max_by_key(|reference| reference.n_words())?;
    let first_word = longest.n_words().checked_sub(SAMPLE_WORDS + 1)? / 2;
    (n_words >= LEAST_SAMPLES * SAMPLE_WORDS)
        .then(|| Chromosome::new(&stretch(longest, first_word), settings).bytes() * n_words / SAMPLE_WORDS)
}

fn stretch(reference: &Reference, first_word: usize) -> Reference {
    let (first, end) = (first_word * WORD, (first_word + SAMPLE_WORDS) * WORD);
    let words = first_word * reference.n_haplotypes()..(first_word + SAMPLE_WORDS) * reference.n_haplotypes();
    let later_sites = reference.sites.iter().filter(|&&column| (first + 1..end).contains(&(column as usize)));
    Reference {
        is_x: reference.is_x,
        cm: reference.cm[first..end].to_vec(),
        sites: [0].into_iter().chain(later_sites.map(|column| column - first as u32)).collect(),
        members: reference.members.clone(),
        alleles: reference.alleles[words.clone()].to_vec(),
        missing: reference.missing[words].to_vec(),
        foreign: Vec::new(),
    }
}
