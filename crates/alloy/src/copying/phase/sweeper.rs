//! One sweep of the search for a phase.

use std::ops::Range;

use fearless_simd::{mask32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::candidates::{Choice, MAX_CANDIDATES};
use super::meeting::{Joins, Trail};
use super::{Plan, Sweep};
use crate::copying::copier::{Copier, Move};
use crate::copying::source::{Mismatch, Source, Targets, switch_probability};
use crate::lanes::{Vector, splat};
use crate::reference::bundles::{FOREIGN, Track};
use crate::reference::windows::Direction;
use crate::tuning;

/// The factor on each sum over the panel, which keeps products of two within the range of f32.
const JOIN_SCALE: f32 = 1e17;

/// Both haplotypes' forward values.
#[derive(Clone)]
pub(super) struct Forward<'a, S: Simd> {
    /// By population.
    copiers: Vec<[Copier<'a, S>; 2]>,
    /// What makes them sum to one, once they have been through a window.
    scales: Option<[Vector<S>; 2]>,
}

impl<'a, S: Simd> Forward<'a, S> {
    /// Knows nothing yet, at the start of the chromosome.
    #[inline(always)]
    pub fn new(simd: S, tracks: &[&'a Track], targets: &Targets) -> Self {
        let mut copiers = Vec::new();
        for track in tracks {
            let copier = Copier::new(simd, track, targets, 0);
            copiers.push([copier.clone(), copier]);
        }
        Forward { copiers, scales: None }
    }

    /// Forgets everything, just outside window `index`.
    #[inline(always)]
    pub fn restart(&mut self, simd: S, index: usize) {
        for copier in self.copiers.as_flattened_mut() {
            copier.restart(simd, index);
        }
        self.scales = None;
    }
}

pub(super) struct Sweeper<'a, S: Simd> {
    source: &'a Source<'a>,
    plan: &'a Plan<'a>,
    mismatch: Mismatch,
    rate: f32,
    /// By population, what the sweep before left.
    trails: Vec<Trail<S>>,
    /// Whether that sweep left one haplotype for both.
    has_explored: bool,
    /// By string, the chance that the haplotypes behind and ahead meet in a bundle that spells it.
    meetings: Vec<Joins<S>>,
    emissions: [Vec<Vector<S>>; 2],
    /// By population, its bundles' strings and each haplotype's move.
    moves: Vec<(&'a [u16], [Move<S>; 2])>,
}

/// The prior chance of copying a haplotype of `population`: for one of any ancestry, and for one of that.
pub(super) fn weights(source: &Source, track: &Track, population: usize) -> [f32; 2] {
    let (panel, size) = (source.panel, track.slots().len() as f32);
    // Halfway between equal haplotypes and equal populations.
    let share = 0.5 * panel.populations[population].len() as f32 / panel.n_haplotypes() as f32
        + 0.5 / panel.populations.len() as f32;
    [share / size, 1.0 / size]
}

impl<'a, S: Simd> Sweeper<'a, S> {
    pub fn new(source: &'a Source<'a>, plan: &'a Plan<'a>) -> Self {
        Sweeper {
            source,
            plan,
            mismatch: Mismatch::new(source.error_rate),
            rate: plan.rate_factor * source.switch_rate(source.panel.n_haplotypes()),
            trails: plan.tracks(source.bundles).iter().map(|track| Trail::new(track.grain)).collect(),
            has_explored: false,
            meetings: Vec::new(),
            emissions: Default::default(),
            moves: Vec::new(),
        }
    }
}

/// Takes `behind` through the windows in `range`. `is_last` says that no sweep will look back at this one.
#[simd]
pub(super) fn sweep<'a, S: Simd>(
    simd: S,
    sweeper: &mut Sweeper<'a, S>,
    behind: &mut Forward<'a, S>,
    choices: &mut [Choice<S>],
    range: Range<usize>,
    (direction, kind, is_last): (Direction, Sweep, bool),
) {
    let Sweeper { source, plan, mismatch, rate, trails, has_explored, meetings, emissions, moves } = sweeper;
    let (zero, joins_sides) = (splat(simd, 0.0), matches!(kind, Sweep::Decide | Sweep::Assess));
    // Without its heterozygous columns a person's haplotypes are the same, and the first stands for both.
    let n_sides = if kind == Sweep::Explore { 1 } else { 2 };
    let is_one_ahead = std::mem::replace(has_explored, n_sides == 1);
    let tracks = plan.tracks(source.bundles);
    for (trail, track) in trails.iter_mut().zip(&tracks) {
        trail.begin(track, &range);
    }
    let weights = Vec::from_iter(
        (0..behind.copiers.len()).map(|population| weights(source, tracks[population], population)),
    );
    for nth in 0..range.len() {
        let offset = direction.nth(nth, range.len());
        let index = range.start + offset;
        let (choice, strings) = (&mut choices[offset], source.bundles.strings(index));
        let (leave, stay) = match behind.scales {
            Some(scales) => {
                let leave = switch_probability(*rate, direction.step_into(source.windows, index));
                (leave, [scales[0] * (1.0 - leave), scales[1] * (1.0 - leave)])
            }
            None => (1.0, [zero; 2]),
        };
        let mut ancestries = [u32x16::splat(simd, 0); 2];
        if let Some(pairs) = plan.ancestries.get(index) {
            for (side, ancestries) in ancestries.iter_mut().enumerate() {
                *ancestries = u32x16::from_fn(simd, |lane| pairs[lane][side].into());
            }
        }
        moves.clear();
        for ((copiers, &[pooled, own]), population) in behind.copiers.iter_mut().zip(&weights).zip(0..) {
            let mut steps = [Move { stay: zero, enter: splat(simd, pooled * leave) }; 2];
            for (side, step) in steps.iter_mut().enumerate() {
                step.stay = stay[side];
                if !plan.ancestries.is_empty() {
                    let own = splat(simd, (1.0 - tuning::PHASE_POOLED) * own * leave);
                    step.enter = step.enter.mul_add(
                        tuning::PHASE_POOLED,
                        ancestries[side].simd_eq(population).select(own, zero),
                    );
                }
            }
            if n_sides == 2 {
                copiers[1].reach(simd, index);
            }
            moves.push((copiers[0].reach(simd, index), steps));
        }

        let has_joins = joins_sides && choice.heterozygous.simd_ne(0).any_true();
        meetings.clear();
        meetings.resize(if has_joins { strings.len() } else { 0 }, [[zero; 2]; 2]);
        for ((trail, copiers), &(strings, steps)) in trails.iter_mut().zip(&behind.copiers).zip(&*moves) {
            if is_one_ahead {
                trail.reach::<1>(simd, &copiers[..n_sides], joins_sides, !is_last);
            } else {
                trail.reach::<2>(simd, &copiers[..n_sides], joins_sides, !is_last);
            }
            match (has_joins, is_one_ahead) {
                (true, true) => trail.meet::<1>(offset, copiers, strings, steps, meetings),
                (true, false) => trail.meet::<2>(offset, copiers, strings, steps, meetings),
                (false, _) => (),
            }
            if !is_last {
                trail.leave(offset, &copiers[..n_sides], steps);
            }
        }
        if has_joins {
            for [first, second] in meetings.as_flattened_mut().iter_mut().filter(|_| is_one_ahead) {
                *second = *first;
            }
            let mut joins = [[[zero; 2]; 2]; MAX_CANDIDATES];
            for (rank, joins) in joins.iter_mut().enumerate() {
                if choice.lanes[rank] != 0 {
                    *joins = join(simd, *mismatch, strings, meetings, choice, rank);
                }
            }
            if kind == Sweep::Decide {
                decide(simd, choice, &mut joins, ancestries[0].simd_eq(ancestries[1]));
            } else {
                let odds = (joins[0][1][1] / joins[0][0][0].max(f32::MIN_POSITIVE)).clamp(1e-6, 1e6);
                choice.swap_odds = choice.heterozygous.simd_ne(0).select(odds, zero);
            }
        }

        let called =
            if kind == Sweep::Explore { choice.called & !choice.heterozygous } else { choice.called };
        let mut scales = [zero; 2];
        for (side, alleles) in
            [choice.first, choice.first ^ choice.heterozygous].into_iter().enumerate().take(n_sides)
        {
            mismatch.fill(strings, alleles, called, &mut emissions[side]);
            let mut total = zero;
            for (copiers, &(strings, steps)) in behind.copiers.iter_mut().zip(&*moves) {
                total += copiers[side]
                    .advance(strings, steps[side], &emissions[side], |string| (string & !FOREIGN) as usize);
            }
            scales[side] = splat(simd, 1.0) / total;
        }
        behind.scales = Some(scales);
    }
}

/// By a side of the candidate of this `rank` and a haplotype ahead, the likelihood when the first haplotype behind goes
/// through those, and the second through the others. It is zero in lanes without such a candidate.
#[inline(always)]
fn join<S: Simd>(
    simd: S,
    mismatch: Mismatch,
    strings: &[[u32; 2]],
    meetings: &[Joins<S>],
    choice: &Choice<S>,
    rank: usize,
) -> Joins<S> {
    let (sides, zero) =
        ([choice.candidates[rank], choice.candidates[rank] ^ choice.heterozygous], splat(simd, 0.0));
    // The bits of an index are the haplotype behind, the candidate's side and the haplotype ahead.
    let mut sums = [zero; 8];
    for (&[alleles, _], meetings) in strings.iter().zip(meetings) {
        let emissions = [
            mismatch.likelihoods(alleles, sides[0], choice.called),
            mismatch.likelihoods(alleles, sides[1], choice.called),
        ];
        for (at, sum) in sums.iter_mut().enumerate() {
            *sum = meetings[at >> 2][at & 1].mul_add(emissions[at >> 1 & 1], *sum);
        }
    }
    let scale =
        mask32x16::from_bitmask(simd, choice.lanes[rank].into()).select(splat(simd, JOIN_SCALE), zero);
    for sum in &mut sums {
        *sum *= scale;
    }
    [[sums[0] * sums[7], sums[1] * sums[6]], [sums[2] * sums[5], sums[3] * sums[4]]]
}

/// Takes the best candidate, and forgets the hopeless ones. The haplotypes may only cross in the lanes of `may_cross`.
#[inline(always)]
fn decide<S: Simd>(
    simd: S,
    choice: &mut Choice<S>,
    joins: &mut [Joins<S>; MAX_CANDIDATES],
    may_cross: mask32x16<S>,
) {
    let zero = splat(simd, 0.0);
    for [_, crossed] in joins.as_flattened_mut() {
        *crossed = may_cross.select(*crossed, zero);
    }
    let (mut most, mut chosen, mut swapped) = (zero, splat(simd, 1.0), zero);
    for (joins, &candidate) in joins.iter().zip(&choice.candidates) {
        for (side, alleles) in [candidate, candidate ^ choice.heterozygous].into_iter().enumerate() {
            let ([straight, crossed], other) = (joins[side], joins[1 - side]);
            let is_better = (straight + crossed).simd_gt(most);
            most = most.max(straight + crossed);
            choice.first = is_better.select(alleles, choice.first);
            chosen = is_better.select(straight.max(crossed), chosen);
            swapped = is_better.select(crossed.simd_gt(straight).select(other[0], other[1]), swapped);
        }
    }
    choice.swap_odds = (swapped / chosen).min(1.0);
    for (lanes, [first, second]) in choice.lanes.iter_mut().zip(joins) {
        let either = first[0] + first[1] + second[0] + second[1];
        *lanes &= either.simd_ge(most * tuning::PHASE_HOPELESS).to_bitmask() as u16;
    }
}
