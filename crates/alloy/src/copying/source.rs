//! What haplotypes are copied from, and how faithfully.

use fearless_simd::{prelude::*, u32x16};

use crate::genotypes::{GenotypeWord, Genotypes};
use crate::lanes::{LANES, Vector};
use crate::reference::bundles::Bundles;
use crate::reference::panel::{Panel, Person};
use crate::reference::windows::Window;
use crate::tuning;

/// A person's haplotypes, by word.
#[derive(Clone, Debug)]
pub(crate) struct Haplotypes {
    pub alleles: [Vec<u32>; 2],
    pub called: Vec<u32>,
}

impl Haplotypes {
    /// A query, at the columns that the panel uses.
    pub fn of_lane(words: &[GenotypeWord], lane: usize, panel: &Panel) -> Haplotypes {
        Haplotypes {
            alleles: [
                words.iter().map(|word| word.first[lane]).collect(),
                words.iter().map(|word| word.second[lane]).collect(),
            ],
            called: words.iter().zip(&panel.used).map(|(word, used)| !word.missing[lane] & used).collect(),
        }
    }

    /// A reference person, with the calls that they came with. Where either haplotype is foreign, they have none.
    pub fn of_panel(panel: &Panel, Person { slots, gaps, .. }: &Person) -> Haplotypes {
        let called = |(word, &used): (usize, &u32)| {
            if slots.clone().any(|slot| panel.is_foreign(word, slot)) {
                0
            } else {
                used & !gaps.get(word).unwrap_or(&0)
            }
        };
        Haplotypes {
            alleles: [slots.start, slots.end - 1].map(|slot| panel.haplotype(slot)),
            called: panel.used.iter().enumerate().map(called).collect(),
        }
    }
}

/// Up to sixteen people whose haplotypes are copied, one in each lane.
#[derive(Clone, Debug)]
pub(crate) struct Targets {
    pub words: Vec<GenotypeWord>,
    /// By slot of the panel, the lanes that may not copy it: their own, or their relatives'.
    pub hidden: Vec<u16>,
}

impl Targets {
    /// `hidden` has each lane's slots.
    pub fn new<'a>(
        words: Vec<GenotypeWord>,
        panel: &Panel,
        hidden: impl Iterator<Item = &'a [usize]>,
    ) -> Targets {
        let mut lanes = vec![0; panel.n_blocks * LANES];
        for (lane, slots) in hidden.enumerate() {
            slots.iter().for_each(|&slot| lanes[slot] |= 1 << lane);
        }
        Targets { words, hidden: lanes }
    }

    /// Queries, at the columns that the panel uses.
    pub fn of_batch<'a>(
        words: &[GenotypeWord],
        panel: &Panel,
        hidden: impl Iterator<Item = &'a [usize]>,
    ) -> Targets {
        let used = |(word, used): (&GenotypeWord, &u32)| GenotypeWord {
            missing: word.missing.map(|missing| missing | !used),
            ..*word
        };
        Targets::new(words.iter().zip(&panel.used).map(used).collect(), panel, hidden)
    }

    /// People with their hidden slots.
    pub fn of_people<'a>(
        panel: &Panel,
        people: impl Iterator<Item = (&'a Haplotypes, &'a [usize])> + Clone,
    ) -> Targets {
        let mut words = Genotypes::empty(panel.used.len()).words;
        for (lane, (Haplotypes { alleles: [first, second], called }, _)) in people.clone().enumerate() {
            for (at, word) in words.iter_mut().enumerate() {
                (word.first[lane], word.second[lane], word.missing[lane]) =
                    (first[at], second[at], !called[at]);
            }
        }
        Targets::new(words, panel, people.map(|(_, hidden)| hidden))
    }

    /// The places among `slots` of those that some lanes may not copy, and those lanes.
    pub fn hidden_among(&self, slots: impl Iterator<Item = usize>) -> Vec<(usize, u16)> {
        slots.map(|slot| self.hidden[slot]).enumerate().filter(|&(_, lanes)| lanes != 0).collect()
    }

    /// The word of each haplotype at a window, and its called columns there.
    #[inline(always)]
    pub fn at<S: Simd>(&self, simd: S, window: &Window) -> ([u32x16<S>; 2], u32x16<S>) {
        let GenotypeWord { first, second, missing } = &self.words[window.word()];
        let alleles = [u32x16::load_array_ref(simd, first), u32x16::load_array_ref(simd, second)];
        (alleles, !u32x16::load_array_ref(simd, missing) & window.mask())
    }
}

/// The cost of each allele at which a haplotype differs from the one that it copies.
#[derive(Clone, Copy)]
pub(crate) struct Mismatch {
    /// What a mismatch takes off the bits of a float, which are close to its logarithm.
    step: u32,
}

impl Mismatch {
    /// More mismatches than this in a window cost no more, which keeps products within the range of f32.
    const MOST: u32 = 6;

    pub fn new(error_rate: f32) -> Mismatch {
        Mismatch { step: (-(tuning::MUTATION + error_rate).log2() * (1 << 23) as f32) as u32 }
    }

    #[inline(always)]
    pub fn likelihoods<S: Simd>(self, string: u32, alleles: u32x16<S>, called: u32x16<S>) -> Vector<S> {
        let n = ((alleles ^ string) & called).count_ones().min(Self::MOST);
        (1f32.to_bits() - n * self.step).bitcast()
    }

    /// Fills `emissions` with the likelihoods for each of a window's `strings`.
    #[inline(always)]
    pub fn fill<S: Simd>(
        self,
        strings: &[[u32; 2]],
        alleles: u32x16<S>,
        called: u32x16<S>,
        emissions: &mut Vec<Vector<S>>,
    ) {
        emissions.resize(strings.len(), alleles.bitcast());
        for (emission, &[string, _]) in emissions.iter_mut().zip(strings) {
            *emission = self.likelihoods(string, alleles, called);
        }
    }
}

/// The probability of leaving the copied haplotype within `cm`, at `rate` a cM.
#[inline(always)]
pub(crate) fn switch_probability(rate: f32, cm: f32) -> f32 {
    let expected = rate * cm + tuning::LEAST_SWITCHES;
    expected / (1.0 + expected)
}

/// The same at each lane's rate.
#[inline(always)]
pub(crate) fn switch_probabilities<S: Simd>(rates: Vector<S>, cm: f32) -> Vector<S> {
    let expected = rates.mul_add(cm, tuning::LEAST_SWITCHES);
    expected / (expected + 1.0)
}

/// What haplotypes are copied from.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub panel: &'a Panel,
    pub windows: &'a [Window],
    pub bundles: &'a Bundles,
    /// The probability that a call is wrong.
    pub error_rate: f32,
    /// How soon matches end along the map: about one in humans, and more in a larger population.
    pub ld_scale: f32,
}

impl Source<'_> {
    /// The rate a cM at which the best match among so many haplotypes ends.
    pub fn switch_rate(&self, n_haplotypes: usize) -> f32 {
        self.ld_scale * tuning::SWITCH_RATE / (n_haplotypes as f32).sqrt()
    }

    /// That rate in a population's panel of the average size.
    pub fn panel_switch_rate(&self) -> f32 {
        self.switch_rate(self.panel.n_haplotypes() / self.panel.populations.len())
    }

    /// From 0 for a panel whose matches are short, to 1 for one whose matches never end.
    pub fn match_length(&self) -> f32 {
        (1.0 - tuning::SHORT_MATCH_CM * self.panel_switch_rate()).max(0.0)
    }

    /// Whether matches are short enough for the graphs to add anything to them.
    pub fn needs_graphs(&self) -> bool {
        self.panel_switch_rate() * tuning::GRAPHLESS_MATCH_CM > 1.0
    }

    /// The slots of a population that are neither `hidden` nor dropped.
    pub fn usable(&self, population: usize, hidden: &[usize]) -> Vec<usize> {
        let people = self
            .panel
            .people
            .iter()
            .filter(|person| person.population == population && person.foreign_share < 1.0);
        people.flat_map(|person| person.slots.clone()).filter(|slot| !hidden.contains(slot)).collect()
    }
}
