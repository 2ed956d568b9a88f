//! Pairs of nearby markers that stand for each other, which show how often a person's heterozygotes are missed.
//!
//! Every haplotype of the reference has the same alleles at the two, or every one has the opposite. A person is then
//! heterozygous at both or at neither, whatever their ancestry and however inbred they are.

use fearless_simd::{dispatch, prelude::*, u32x16};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::frequencies::Frequencies;
use super::panel::Panel;
use crate::genotypes::{GenotypeWord, Genotypes, WORD};
use crate::lanes::{LANES, Lanes, level};
use crate::tuning;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Proxies {
    /// Each pair's word, and its two bits there. No column is in two pairs.
    #[serde(with = "compact")]
    pairs: Vec<[u32; 2]>,
    /// The mean of `2p(1 − p)` over the columns: in the least diverse population, and in the average one.
    heterozygosities: [f32; 2],
}

/// A batch's heterozygous calls, by lane.
#[derive(Debug, Default)]
pub(crate) struct Heterozygotes {
    /// The pairs that have two calls, of which one is heterozygous, and both are.
    pub at_proxies: [[u32; LANES]; 2],
    /// Those in words that follow a word with one, and so not in a run of homozygosity; and what the least diverse
    /// population and the average one would have there.
    pub seen: [u32; LANES],
    pub expected: [Lanes; 2],
}

impl Proxies {
    /// `cm` has each column's position.
    pub fn new(panel: &Panel, frequencies: &Frequencies, cm: &[f64]) -> Proxies {
        let each = tuning::PROXY_HAPLOTYPES.div_ceil(panel.populations.len());
        let spread =
            panel.populations.iter().flat_map(|slots| slots.clone().step_by(slots.len().div_ceil(each)));
        let slots = Vec::from_iter(spread);
        let (mut pairs, mut sample) = (Vec::new(), vec![[0; LANES]; slots.len().div_ceil(LANES)]);
        let mut sums = vec![0.0; panel.populations.len()];
        for (word, cm) in cm.chunks(WORD).enumerate() {
            let mut free = 0u32;
            for (counts, sum) in frequencies.counts(word).iter().zip(&mut sums) {
                let mut of_word = 0.0;
                for (bit, (set, called)) in counts.set.iter().zip(&counts.called).enumerate() {
                    let least = (tuning::PROXY_FREQUENCY * called).max(tuning::PROXY_COPIES);
                    free |= u32::from(set.min(called - set) >= least) << bit;
                    of_word += 2.0 * set * (called - set) / (called * called).max(1.0);
                }
                *sum += of_word;
            }
            let all = panel.slots(word);
            sample
                .as_flattened_mut()
                .iter_mut()
                .zip(slots.iter().cycle())
                .for_each(|(to, &slot)| *to = all[slot]);
            let linked = dispatch!(level(), simd => linked(simd, &sample));
            for offset in (1..WORD).rev() {
                let mut found = linked[offset] & free & free >> offset;
                while found != 0 {
                    let bit = found.trailing_zeros() as usize;
                    let pair = 1 << bit | 1 << (bit + offset);
                    if cm[bit + offset] - cm[bit] >= tuning::PROXY_LEAST_CM {
                        pairs.push([word as u32, pair]);
                        free &= !pair;
                    }
                    found &= !pair;
                }
            }
        }
        let least = sums.iter().copied().fold(f32::MAX, f32::min);
        let heterozygosities =
            [least, sums.iter().sum::<f32>() / sums.len() as f32].map(|sum| sum / cm.len() as f32);
        Proxies { pairs, heterozygosities }
    }

    /// Adds a chromosome's calls, in the lanes that can show heterozygotes there.
    pub fn count(&self, Genotypes { kinds, words, .. }: &Genotypes, counts: &mut Heterozygotes) {
        dispatch!(level(), simd => {
            let [mut one, mut both, mut seen, mut called] = [u32x16::splat(simd, 0); 4];
            for &[word, pair] in &self.pairs {
                let GenotypeWord { first, second, missing } = &words[word as usize];
                let differ = u32x16::load_array_ref(simd, first) ^ u32x16::load_array_ref(simd, second);
                let is_called = (u32x16::load_array_ref(simd, missing) & pair).simd_eq(0);
                let n = is_called.select((differ & pair).count_ones(), u32x16::splat(simd, 0));
                (one, both) = (one + (n & 1), both + (n >> 1));
            }
            // The last word has spare columns, which look like calls.
            let (mut before, none) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
            for GenotypeWord { first, second, missing } in &words[..words.len() - 1] {
                let n = (u32x16::load_array_ref(simd, first) ^ u32x16::load_array_ref(simd, second)).count_ones();
                let counts = std::mem::replace(&mut before, n).simd_gt(0);
                seen += counts.select(n, none);
                called += counts.select(u32x16::load_array_ref(simd, missing).count_zeros(), none);
            }
            for lane in (0..LANES).filter(|&lane| kinds[lane].shows_heterozygotes()) {
                counts.at_proxies[0][lane] += one[lane];
                counts.at_proxies[1][lane] += both[lane];
                counts.seen[lane] += seen[lane];
                for (expected, heterozygosity) in counts.expected.iter_mut().zip(self.heterozygosities) {
                    expected[lane] += heterozygosity * called[lane] as f32;
                }
            }
        });
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.pairs.as_slice())
    }
}

/// By offset, the columns that agree with the column so far on in all of `words`, or in none.
#[simd]
fn linked<S: Simd>(simd: S, words: &[[u32; LANES]]) -> [u32; WORD] {
    let mut linked = [0; WORD];
    for (offset, linked) in (0..).zip(&mut linked) {
        let (usual, mut unusual) = (words[0][0] ^ words[0][0] >> offset, u32x16::splat(simd, 0));
        for block in words {
            let block = u32x16::load_array_ref(simd, block);
            unusual |= block ^ block >> offset ^ usual;
        }
        *linked = !<[u32; LANES]>::from(unusual).into_iter().fold(0, |all, one| all | one);
    }
    linked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::twin::{at_every_level, dosage, sample};

    #[test]
    fn pairs_are_in_perfect_linkage_and_their_counts_equal_their_twin() {
        let (reference, genotypes) = sample(1, &[20, 12], 3000);
        let (panel, frequencies) = (Panel::new(&reference), Frequencies::new(&reference));
        at_every_level(|| {
            let proxies = Proxies::new(&panel, &frequencies, &reference.cm);
            let (mut ours, mut twin) = (Heterozygotes::default(), [[0; LANES]; 2]);
            proxies.count(&genotypes, &mut ours);
            for &[word, pair] in &proxies.pairs {
                let words = &reference.alleles[word as usize * 64..][..64];
                assert!(words.iter().all(|one| ((one ^ words[0]) & pair).count_ones() != 1));
                let columns = [pair.trailing_zeros(), pair.ilog2()].map(|bit| (32 * word + bit) as usize);
                let [one, both] = &mut twin;
                for (lane, (one, both)) in one.iter_mut().zip(both).enumerate() {
                    match columns.map(|column| dosage(&genotypes.words, lane, column)) {
                        [Some(1), Some(1)] => *both += 1,
                        [Some(1), Some(_)] | [Some(_), Some(1)] => *one += 1,
                        _ => {}
                    }
                }
            }
            assert!(ours.at_proxies == twin && twin[1].iter().sum::<u32>() > 0);
        });
    }
}
