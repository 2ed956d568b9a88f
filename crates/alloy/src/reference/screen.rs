//! Checks every reference person against the rest, and finds their segments of another population.
//!
//! For each two populations `a` and `b`, a haplotype's score in a bin is `Σ (p_a − p_b)(x − m) / (m(1 − m) + c)`,
//! with `m` their mean frequency and the haplotype itself left out of its own. The scores of all haplotypes give
//! the bin's two means and their variance, and so a log-likelihood ratio that allows for linkage and for the
//! panels' sizes. A person's likeliest path through the bins then marks their foreign segments. The work is
//! linear in the size of the panel, which copying everyone from everyone would not be. Vectors run across the
//! rival populations.

mod paths;
mod scorer;

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::paths::rivals;
use self::scorer::Scorer;
use crate::genotypes::{ForeignSegment, Member, Reference, WORD};
use crate::lanes::level;
use crate::tuning;

/// The people of one population whose paths are found together.
const TEAM: usize = 256;

/// What is done with a reference person.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// All of their genome stands for their population.
    Used,
    /// All but their foreign segments.
    Masked,
    /// None of it.
    Dropped,
}

/// How a reference person agrees with their label.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Screened {
    /// The share of their genome that does not look like another population's.
    pub own_share: f64,
    /// The population that most of the rest looks like.
    pub resembles: Option<usize>,
    /// What is done with them.
    pub status: Status,
}

/// Sets the references' foreign segments. Returns the verdict on each of `n_people`, by their index.
pub(crate) fn screen(references: &mut [Reference], n_people: usize) -> Vec<Screened> {
    let (mut verdicts, n) = (Vec::new(), references[0].members.len());
    // Foreign segments blur the frequencies, so each round finds more of them.
    for _ in 0..tuning::SCREEN_ROUNDS {
        let found: Vec<Found> = references.par_iter().map(Found::new).collect();
        // By person, the cM that look like each population.
        let mut lengths = vec![vec![0.0; n]; n_people];
        let mut own = vec![0; n_people];
        for (reference, found) in references.iter().zip(&found) {
            for (population, member, haplotypes) in reference.people() {
                own[member.index as usize] = population;
                for (rival, cm) in
                    haplotypes.flat_map(|haplotype| found.rivals[haplotype].iter().zip(&found.spans))
                {
                    lengths[member.index as usize][rival.map_or(population, usize::from)] += cm;
                }
            }
        }
        verdicts = lengths.iter().zip(own).map(|(lengths, own)| verdict(lengths, own)).collect();
        let mut has_changed = false;
        for (reference, found) in references.iter_mut().zip(found) {
            let segments = found.segments(reference, &verdicts);
            has_changed |= segments != std::mem::replace(&mut reference.foreign, segments.clone());
        }
        if !has_changed {
            break;
        }
    }
    verdicts
}

fn verdict(lengths: &[f64], own: usize) -> Screened {
    let total: f64 = lengths.iter().sum();
    let own_share = if total > 0.0 { lengths[own] / total } else { 1.0 };
    let others = (0..lengths.len()).filter(|&other| other != own && lengths[other] > 0.0);
    let status = match own_share {
        share if share < tuning::DROPPED_BELOW => Status::Dropped,
        share if share < tuning::MASKED_BELOW => Status::Masked,
        _ => Status::Used,
    };
    Screened { own_share, resembles: others.max_by(|&a, &b| lengths[a].total_cmp(&lengths[b])), status }
}

/// What one chromosome's haplotypes look like.
struct Found {
    /// The words of each bin, and its cM.
    bins: Vec<Range<usize>>,
    spans: Vec<f64>,
    /// By haplotype and bin, the other population that it looks like.
    rivals: Vec<Vec<Option<u8>>>,
}

impl Found {
    fn new(reference: &Reference) -> Found {
        let (mut bins, mut spans) = (Vec::<Range<usize>>::new(), Vec::<f64>::new());
        for word in 0..reference.n_words() {
            if spans.last().is_none_or(|&cm| cm >= tuning::SCREEN_BIN_CM) {
                bins.push(word..word);
                spans.push(1e-9);
            }
            let [start, end] =
                [word, word + 1].map(|word| reference.cm[(word * WORD).min(reference.cm.len() - 1)]);
            let last = bins.len() - 1;
            (bins[last].end, spans[last]) = (word + 1, spans[last] + end - start);
        }
        let scorer = Scorer::new(reference, &bins);
        let people = Vec::from_iter(reference.people());
        let teams = people.chunk_by(|a, b| a.0 == b.0).flat_map(|population| population.chunks(TEAM));
        let of_team = |team: &[(usize, Member, Range<usize>)]| {
            let people = Vec::from_iter(team.iter().map(|(.., haplotypes)| haplotypes.clone()));
            dispatch!(level(), simd => rivals(simd, &scorer, team[0].0, &people, &spans))
        };
        let rivals = Vec::from_iter(teams).into_par_iter().flat_map_iter(of_team).collect();
        Found { bins, spans, rivals }
    }

    /// What the verdicts mask. Where too few of a population's haplotypes would be left, none is masked.
    fn segments(&self, reference: &Reference, verdicts: &[Screened]) -> Vec<ForeignSegment> {
        let mut masked = Vec::new();
        for (_, member, haplotypes) in reference.people() {
            let is_masked = |rival: &Option<u8>| match verdicts[member.index as usize].status {
                Status::Used => false,
                Status::Masked => rival.is_some(),
                Status::Dropped => true,
            };
            masked.extend(
                haplotypes.map(|haplotype| Vec::from_iter(self.rivals[haplotype].iter().map(is_masked))),
            );
        }
        for (own, bin) in
            reference.haplotypes().iter().flat_map(|own| (0..self.bins.len()).map(move |bin| (own, bin)))
        {
            if masked[own.clone()].iter().filter(|bins| !bins[bin]).count() < tuning::LEAST_UNMASKED {
                masked[own.clone()].iter_mut().for_each(|bins| bins[bin] = false);
            }
        }
        let mut segments = Vec::new();
        for (haplotype, masked) in masked.iter().enumerate() {
            let mut first = 0;
            for run in masked.chunk_by(PartialEq::eq) {
                let words = self.bins[first].start..self.bins[first + run.len() - 1].end;
                let columns = (words.start * WORD) as u32..(words.end * WORD).min(reference.cm.len()) as u32;
                segments.extend(run[0].then_some(ForeignSegment { haplotype: haplotype as u32, columns }));
                first += run.len();
            }
        }
        segments
    }
}
