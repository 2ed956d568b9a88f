//! The reference haplotypes of one chromosome, laid out for vector loads.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::genotypes::Reference;
use crate::lanes::LANES;
use crate::tuning;

/// Reference haplotypes with their gaps filled.
///
/// A haplotype sits in a *slot*. Each population's slots are padded to whole *blocks* of sixteen.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Panel {
    /// The slots of each population that hold a haplotype.
    pub populations: Vec<Range<usize>>,
    /// In the order of their slots.
    pub people: Vec<Person>,
    pub n_blocks: usize,
    /// By word, the columns that count as evidence.
    #[serde(with = "compact")]
    pub used: Vec<u32>,
    #[serde(with = "compact")]
    words: Vec<[u32; LANES]>,
    /// By word and block, a bit for each slot that is in a foreign segment.
    #[serde(with = "compact")]
    foreign: Vec<u16>,
}

/// Someone in a panel.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Person {
    /// Their number among all the reference's people.
    pub index: u32,
    pub population: usize,
    pub slots: Range<usize>,
    /// The share of their words that are foreign.
    pub foreign_share: f32,
    /// By word, the columns at which they had no call. It ends at the last word with one.
    #[serde(with = "compact")]
    pub gaps: Vec<u32>,
}

impl Panel {
    pub fn new(reference: &Reference) -> Panel {
        let (haplotypes, n) = (reference.haplotypes(), reference.n_haplotypes());
        let mut panel = Panel::blank(haplotypes.iter().map(Range::len), &vec![u32::MAX; reference.n_words()]);
        let foreign = reference.foreign_words();
        for (population, member, own) in reference.people() {
            let first = panel.populations[population].start + own.start - haplotypes[population].start;
            let n_foreign =
                foreign.chunks(n).flat_map(|row| &row[own.clone()]).filter(|&&foreign| foreign).count();
            let foreign_share = n_foreign as f32 / (own.len() * reference.n_words()) as f32;
            let mut gaps =
                Vec::from_iter(reference.missing.chunks(n).map(|row| row[own.start] | row[own.end - 1]));
            gaps.truncate(gaps.iter().rposition(|&gaps| gaps != 0).map_or(0, |last| last + 1));
            gaps.shrink_to_fit();
            panel.people.push(Person {
                index: member.index,
                population,
                slots: first..first + own.len(),
                foreign_share,
                gaps,
            });
        }
        for (word, (alleles, missing)) in
            reference.alleles.chunks(n).zip(reference.missing.chunks(n)).enumerate()
        {
            for (slots, own) in panel.populations.iter().zip(&haplotypes) {
                for (slot, haplotype) in slots.clone().zip(own.clone()) {
                    let block = word * panel.n_blocks + slot / LANES;
                    panel.words[block][slot % LANES] = filled(haplotype, own.clone(), alleles, missing);
                    panel.foreign[block] |= u16::from(foreign[word * n + haplotype]) << (slot % LANES);
                }
            }
        }
        panel
    }

    /// A panel of nobody in particular, with so many slots in each population and no allele set.
    pub fn blank(sizes: impl Iterator<Item = usize>, used: &[u32]) -> Panel {
        let mut n_blocks = 0;
        let next_population = |size: usize| {
            let start = n_blocks * LANES;
            n_blocks += size.div_ceil(LANES);
            start..start + size
        };
        let populations = sizes.map(next_population).collect();
        let words = vec![[0; LANES]; used.len() * n_blocks];
        Panel {
            populations,
            people: Vec::new(),
            n_blocks,
            used: used.to_vec(),
            foreign: vec![0; words.len()],
            words,
        }
    }

    /// The panel of some `populations` alone.
    pub fn only(&self, populations: &[usize]) -> Panel {
        let mut part = Panel::blank(populations.iter().map(|&one| self.populations[one].len()), &self.used);
        for (population, &whole) in populations.iter().enumerate() {
            let (from, to) = (&self.populations[whole], part.populations[population].start);
            let moved = |slot: usize| slot - from.start + to;
            part.people.extend(self.people.iter().filter(|person| person.population == whole).map(
                |person| Person {
                    population,
                    slots: moved(person.slots.start)..moved(person.slots.end),
                    ..person.clone()
                },
            ));
            let blocks = from.start / LANES..from.end.div_ceil(LANES);
            for word in 0..self.used.len() {
                let at = word * part.n_blocks + to / LANES;
                part.words[at..][..blocks.len()].copy_from_slice(&self.blocks(word)[blocks.clone()]);
                part.foreign[at..][..blocks.len()].copy_from_slice(&self.foreign(word)[blocks.clone()]);
            }
        }
        part
    }

    /// One word of every slot, by block.
    #[inline(always)]
    pub fn blocks(&self, word: usize) -> &[[u32; LANES]] {
        &self.words[word * self.n_blocks..][..self.n_blocks]
    }

    /// One word of every slot.
    #[inline(always)]
    pub fn slots(&self, word: usize) -> &[u32] {
        self.blocks(word).as_flattened()
    }

    /// The haplotype in `slot`, by word.
    pub fn haplotype(&self, slot: usize) -> Vec<u32> {
        (0..self.used.len()).map(|word| self.slots(word)[slot]).collect()
    }

    pub fn n_haplotypes(&self) -> usize {
        self.populations.iter().map(Range::len).sum()
    }

    /// By block, a bit for each slot whose `word` is foreign.
    #[inline(always)]
    pub fn foreign(&self, word: usize) -> &[u16] {
        &self.foreign[word * self.n_blocks..][..self.n_blocks]
    }

    #[inline(always)]
    pub fn is_foreign(&self, word: usize, slot: usize) -> bool {
        self.foreign(word)[slot / LANES] >> (slot % LANES) & 1 == 1
    }

    /// One word of `slot`, or where that is foreign, of the next slot of its population that is not.
    pub fn native_word(&self, word: usize, slot: usize) -> u32 {
        if !self.is_foreign(word, slot) {
            return self.slots(word)[slot];
        }
        let own =
            self.populations.iter().find(|slots| slots.contains(&slot)).expect("the slot holds a haplotype");
        let native = (slot..own.end).chain(own.start..slot).find(|&other| !self.is_foreign(word, other));
        self.slots(word)[native.unwrap_or(slot)]
    }

    /// The slots of some people, by their indices. Those who would leave their population empty are skipped.
    pub fn slots_of(&self, indices: &[u32]) -> Vec<usize> {
        let mut slots = Vec::new();
        for person in
            indices.iter().filter_map(|&index| self.people.iter().find(|person| person.index == index))
        {
            let is_left = |other: &&Person| other.foreign_share < 1.0 && !slots.contains(&other.slots.start);
            if self
                .people
                .iter()
                .filter(|other| other.population == person.population)
                .filter(is_left)
                .count()
                > 1
            {
                slots.extend(person.slots.clone());
            }
        }
        slots
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.words.as_slice()) + size_of_val(self.foreign.as_slice())
    }
}

/// A haplotype's word, with each gap copied from the most similar haplotype that has a call there: one of
/// its `own` population if there is any.
fn filled(haplotype: usize, own: Range<usize>, alleles: &[u32], missing: &[u32]) -> u32 {
    let (mut word, mut gaps) = (alleles[haplotype] & !missing[haplotype], missing[haplotype]);
    for pool in [own, 0..alleles.len()] {
        while gaps != 0 {
            let donors = (haplotype + 1..pool.end).chain(pool.start..haplotype);
            let distance = |&donor: &usize| {
                let compared = !gaps & !missing[donor];
                tuning::GAP_MISMATCH_COST * ((word ^ alleles[donor]) & compared).count_ones()
                    + missing[donor].count_ones()
            };
            let useful = donors.filter(|&donor| gaps & !missing[donor] != 0);
            let Some(donor) = useful.take(tuning::GAP_DONORS).min_by_key(distance) else { break };
            word |= alleles[donor] & gaps & !missing[donor];
            gaps &= missing[donor];
        }
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_come_from_the_nearest_haplotype_of_the_same_population() {
        let alleles = [0b0_0011, 0b0_1100, 0b1_0011, 0b0_0011];
        let missing = [0b1_0000, 0, 0, 0];
        assert_eq!(filled(0, 0..3, &alleles, &missing), 0b1_0011);
        assert_eq!(filled(0, 0..2, &alleles, &missing), 0b0_0011);
        assert_eq!(filled(0, 0..1, &alleles[..3], &missing[..3]), 0b1_0011);
    }
}
