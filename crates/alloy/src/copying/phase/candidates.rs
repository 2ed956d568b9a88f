//! The ways to phase a window that the reference haplotypes suggest.

use fearless_simd::{mask32x16, prelude::*, u32x16};

use crate::copying::source::{Source, Targets};
use crate::lanes::{Vector, splat};
use crate::tuning;

/// The most ways that are tried in a window.
pub(super) const MAX_CANDIDATES: usize = 4;
/// The most that are counted to choose those. The commonest strings come first.
const MAX_SPLITS: usize = 24;

/// A window's genotypes in each lane, and the ways to phase them.
#[derive(Clone, Copy)]
pub(super) struct Choice<S: Simd> {
    pub called: u32x16<S>,
    pub heterozygous: u32x16<S>,
    /// One haplotype of each candidate. The other differs from it at the heterozygous columns.
    pub candidates: [u32x16<S>; MAX_CANDIDATES],
    /// For each, the lanes that have it.
    pub lanes: [u16; MAX_CANDIDATES],
    /// The first haplotype as it stands.
    pub first: u32x16<S>,
    /// The odds that the haplotypes trade places just before the window.
    pub swap_odds: Vector<S>,
}

impl<S: Simd> Choice<S> {
    /// The phase as it is given, with no other candidate.
    #[inline(always)]
    pub fn given(simd: S, [first, second]: [u32x16<S>; 2], called: u32x16<S>) -> Self {
        let (heterozygous, first) = ((first ^ second) & called, first & called);
        let mut lanes = [0; MAX_CANDIDATES];
        lanes[0] = heterozygous.simd_ne(0).to_bitmask() as u16;
        Choice {
            called,
            heterozygous,
            candidates: [first; MAX_CANDIDATES],
            lanes,
            first,
            swap_odds: splat(simd, 0.0),
        }
    }
}

/// A split of the heterozygous columns, and the haplotypes that spell each of its sides.
#[derive(Clone, Copy)]
struct Split<S: Simd> {
    /// The side without the lowest of them, or [`NONE`].
    side: u32x16<S>,
    counts: [Vector<S>; 2],
}

const NONE: u32 = u32::MAX;

pub(super) struct Proposer<S: Simd> {
    /// The slots that some lanes may not copy, and those lanes.
    hidden: Vec<(usize, u16)>,
    /// By string, its conflicts with the homozygous columns, and its haplotypes.
    strings: Vec<(u32x16<S>, Vector<S>)>,
    splits: Vec<Split<S>>,
}

impl<S: Simd> Proposer<S> {
    pub fn new(targets: &Targets) -> Self {
        let hidden = targets.hidden_among(0..targets.hidden.len());
        Proposer { hidden, strings: Vec::new(), splits: Vec::new() }
    }

    /// Replaces the candidates of window `index` with the splits whose two sides are commonest in the reference.
    /// The order in which the alleles were given has no effect.
    #[inline(always)]
    pub fn propose(&mut self, simd: S, source: &Source, index: usize, choice: &mut Choice<S>) {
        let (shared, zero) = (choice.first & !choice.heterozygous, splat(simd, 0.0));
        choice.candidates[0] = shared;
        let has_choice = choice.heterozygous.count_ones().simd_gt(1);
        if !has_choice.any_true() {
            return;
        }
        self.find_splits(simd, source, index, choice, has_choice);
        for split in &mut self.splits {
            split.counts[0] = split.side.simd_eq(NONE).select(zero, split.counts[0] * split.counts[1]);
        }
        let mut least = splat(simd, f32::MIN_POSITIVE);
        for rank in 0..MAX_CANDIDATES.min(self.splits.len()) {
            let (mut side, mut most) = (u32x16::splat(simd, 0), zero);
            for split in &self.splits {
                (side, most) =
                    (split.counts[0].simd_gt(most).select(split.side, side), most.max(split.counts[0]));
            }
            for split in &mut self.splits {
                split.counts[0] = split.side.simd_eq(side).select(zero, split.counts[0]);
            }
            least = least.max(most * tuning::PHASE_RARE_SPLIT);
            choice.candidates[rank] = shared | side;
            choice.lanes[rank] |= most.simd_ge(least).to_bitmask() as u16;
        }
    }

    /// The splits that the window's strings suggest, from those that agree best with its homozygous columns. Hidden
    /// haplotypes do not count.
    #[inline(always)]
    fn find_splits(
        &mut self,
        simd: S,
        source: &Source,
        index: usize,
        choice: &Choice<S>,
        lanes: mask32x16<S>,
    ) {
        let Choice { called, heterozygous, first, .. } = *choice;
        let (window, strings, zero) =
            (&source.windows[index], source.bundles.strings(index), splat(simd, 0.0));
        let never = u32x16::splat(simd, 100);
        self.strings.clear();
        for &[alleles, count] in strings {
            self.strings
                .push((((first ^ alleles) & called & !heterozygous).count_ones(), splat(simd, count as f32)));
        }
        for &(slot, hidden) in &self.hidden {
            let alleles = source.panel.slots(window.word())[slot] & window.mask();
            let at =
                strings.iter().position(|string| string[0] == alleles).expect("every haplotype has a string");
            let (conflicts, count) = &mut self.strings[at];
            *count = mask32x16::from_bitmask(simd, hidden.into()).select(*count - 1.0, *count);
            *conflicts = count.simd_gt(0.0).select(*conflicts, never);
        }
        let mut fewest = never;
        for (conflicts, _) in &self.strings {
            fewest = fewest.min(*conflicts);
        }
        let lowest = heterozygous & (!heterozygous + 1);
        self.splits.clear();
        for (&[alleles, _], &(conflicts, count)) in strings.iter().zip(&self.strings) {
            let mut pending = lanes & conflicts.simd_le(fewest + 1);
            let count = conflicts.simd_eq(fewest).select(count, count * tuning::PHASE_UNSEEN);
            let is_first = (lowest & alleles).simd_eq(0);
            let side = is_first.select(heterozygous & alleles, heterozygous & !alleles);
            let counts = [is_first.select(count, zero), is_first.select(zero, count)];
            for nth in 0..MAX_SPLITS {
                if !pending.any_true() {
                    break;
                }
                if nth == self.splits.len() {
                    let unseen = [splat(simd, tuning::PHASE_UNSEEN); 2];
                    self.splits.push(Split { side: u32x16::splat(simd, NONE), counts: unseen });
                }
                let split = &mut self.splits[nth];
                let here = pending & (split.side.simd_eq(side) | split.side.simd_eq(NONE));
                split.side = here.select(side, split.side);
                for (sum, count) in split.counts.iter_mut().zip(counts) {
                    *sum = here.select(*sum + count, *sum);
                }
                pending &= !here;
            }
        }
    }
}
