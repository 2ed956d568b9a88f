//! A working phase for each person of a batch, found by copying from the pooled reference.
//!
//! Each window has a few candidate ways to split its heterozygous alleles. Sweeps alternate in direction,
//! and give each window the candidate that best continues both haplotypes behind it and joins the two ahead
//! of it, in either order. How sure each join is goes on to the ancestry layer, which may undo it.

mod candidates;
mod meeting;
mod sweeper;

use fearless_simd::{dispatch, prelude::*, u32x16};
use fearless_simd_macros::simd;

use self::candidates::{Choice, Proposer};
use self::sweeper::{Forward, Sweeper, sweep};
use super::source::{Source, Targets};
use crate::lanes::{LANES, Lanes, Vector, level, ln, splat};
use crate::reference::bundles::{Bundles, Grain, Track};
use crate::reference::windows::Direction;
use crate::tuning;

/// Windows are phased this many at a time, which keeps the tables in the cache.
const CHUNK: usize = 96;
/// The windows past a chunk that its sweeps look at.
const MARGIN: usize = 24;

/// What a sweep does in each window.
#[derive(Clone, Copy, PartialEq)]
enum Sweep {
    /// Copies the homozygous columns alone, before there is any phase.
    Explore,
    /// Picks a candidate.
    Decide,
    /// Copies the haplotypes as they stand.
    Follow,
    /// Does that, and finds the odds of a swap.
    Assess,
}

/// How a phase is searched for.
pub(crate) struct Plan<'a> {
    /// Each round runs backward and then forward.
    rounds: &'a [[Sweep; 2]],
    /// The factor on the rate at which matches end. A high one forgets early mistakes.
    rate_factor: f32,
    /// A bit for each population that is copied on its coarse track. Long matches count only on the fine ones, which cost several
    /// times as much.
    coarse: u64,
    /// By window and lane, each haplotype's ancestry. Empty if they are not known.
    ancestries: &'a [[[u8; 2]; LANES]],
}

impl<'a> Plan<'a> {
    fn quick() -> Self {
        let rounds = &[[Sweep::Explore, Sweep::Decide]];
        Plan { rounds, rate_factor: tuning::PHASE_RATE_QUICK, coarse: u64::MAX, ancestries: &[] }
    }

    pub fn thorough() -> Self {
        let rounds = &[[Sweep::Explore, Sweep::Decide], [Sweep::Decide; 2]];
        Plan { rounds, rate_factor: tuning::PHASE_RATE_THOROUGH, coarse: 0, ancestries: &[] }
    }

    /// Close populations differ in their long matches alone, which switch errors cut. The others need none.
    pub fn for_groups(groups: &[Vec<usize>]) -> Self {
        let distinct = groups.iter().filter(|group| group.len() == 1);
        let coarse = distinct.fold(0, |bits, group| bits | 1 << group[0]);
        if groups.iter().any(|group| group.len() > 1) {
            Plan { coarse, ..Plan::thorough() }
        } else {
            Plan::quick()
        }
    }

    /// What each population is copied on.
    fn tracks<'b>(&self, bundles: &'b Bundles) -> Vec<&'b Track> {
        let both = bundles.tracks(Grain::Fine).iter().zip(bundles.tracks(Grain::Coarse));
        both.zip(0..)
            .map(|((fine, coarse), nth)| if self.coarse >> nth & 1 == 1 { coarse } else { fine })
            .collect()
    }

    /// Improves the phase of haplotypes whose `ancestries` have been called, without trading their places.
    pub fn by_ancestry(ancestries: &'a [[[u8; 2]; LANES]]) -> Self {
        let rounds = &[[Sweep::Follow, Sweep::Decide], [Sweep::Decide; 2]];
        Plan { rounds, rate_factor: tuning::PHASE_RATE_BY_ANCESTRY, coarse: 0, ancestries }
    }
}

/// About the most vectors that phasing a batch by a `plan` needs.
pub(crate) fn scratch_vectors(bundles: &Bundles, plan: &Plan) -> usize {
    let of_track = |track: &Track| {
        let n_spans =
            (CHUNK + MARGIN) * track.spans.len() / track.spans[track.spans.len() - 1].windows.end + 2;
        match track.grain {
            Grain::Fine => {
                (4 * (CHUNK + MARGIN) + 28) * track.most_bundles() + (2 * n_spans + 6) * track.slots().len()
            }
            Grain::Coarse => (2 * (CHUNK + MARGIN) + 16) * track.most_bundles(),
        }
    };
    plan.tracks(bundles).into_iter().map(of_track).sum()
}

/// Puts some `lanes` of `targets` in phase. Returns, for each window, the odds that their haplotypes trade places just
/// before it, and zero in the other lanes.
pub(crate) fn phase(source: &Source, plan: &Plan, targets: &mut Targets, lanes: [bool; LANES]) -> Vec<Lanes> {
    let (traded, odds) = search(source, plan, targets, lanes);
    for (word, traded) in targets.words.iter_mut().zip(traded) {
        for (lane, traded) in traded.into_iter().enumerate() {
            (word.first[lane], word.second[lane]) = (word.first[lane] ^ traded, word.second[lane] ^ traded);
        }
    }
    odds
}

/// For each window, the odds that the reference gives to a switch error of `targets` just before it.
pub(crate) fn assess(source: &Source, targets: &Targets) -> Vec<Lanes> {
    let plan = Plan {
        rounds: &[[Sweep::Follow, Sweep::Assess]],
        rate_factor: tuning::PHASE_RATE_ASSESSED,
        ..Plan::quick()
    };
    search(source, &plan, targets, [true; LANES]).1
}

/// How much the reference disagrees with a phase: the mean over joins of the log-odds for a swap, where
/// those are positive. It is near zero for a phase that was itself chosen to agree with the reference.
pub(crate) fn discordance(swap_odds: &[Lanes]) -> Lanes {
    dispatch!(level(), simd => {
        let [mut sum, mut n_joins] = [splat(simd, 0.0); 2];
        for odds in swap_odds {
            let odds = Vector::load_array_ref(simd, odds);
            sum += ln(odds.clamp(1.0, tuning::DISCORDANCE_MOST_ODDS));
            n_joins = odds.simd_gt(0.0).select(n_joins + 1.0, n_joins);
        }
        (sum / n_joins.max(1.0)).into()
    })
}

/// Runs the plan's rounds over each chunk. Returns the alleles that trade places in each word, and the odds of a swap
/// before each window.
fn search(
    source: &Source,
    plan: &Plan,
    targets: &Targets,
    lanes: [bool; LANES],
) -> (Vec<[u32; LANES]>, Vec<Lanes>) {
    dispatch!(level(), simd => search_chunks(simd, source, plan, targets, lanes))
}

#[simd]
fn search_chunks<S: Simd>(
    simd: S,
    source: &Source,
    plan: &Plan,
    targets: &Targets,
    lanes: [bool; LANES],
) -> (Vec<[u32; LANES]>, Vec<Lanes>) {
    let (windows, lanes) =
        (source.windows, u32x16::load_array(simd, lanes.map(|is_on| if is_on { u32::MAX } else { 0 })));
    let (mut traded, mut odds) = (vec![[0; LANES]; targets.words.len()], Vec::with_capacity(windows.len()));
    let (mut sweeper, mut proposer) = (Sweeper::new(source, plan), Proposer::new(targets));
    let decides = plan.rounds.as_flattened().contains(&Sweep::Decide);
    let (mut carried, mut choices) = (Forward::new(simd, &plan.tracks(source.bundles), targets), Vec::new());
    let mut fresh = carried.clone();
    for start in (0..windows.len()).step_by(CHUNK) {
        let (end, far) = (windows.len().min(start + CHUNK), windows.len().min(start + CHUNK + MARGIN));
        for (index, window) in windows.iter().enumerate().take(far).skip(start + choices.len()) {
            let (alleles, called) = targets.at(simd, window);
            let mut choice = Choice::given(simd, alleles, called & lanes);
            if decides {
                proposer.propose(simd, source, index, &mut choice);
            }
            choices.push(choice);
        }
        for (round, &[backward, forward]) in plan.rounds.iter().enumerate() {
            fresh.restart(simd, far - 1);
            sweep(
                simd,
                &mut sweeper,
                &mut fresh,
                &mut choices,
                start..far,
                (Direction::Backward, backward, false),
            );
            if round + 1 < plan.rounds.len() {
                sweep(
                    simd,
                    &mut sweeper,
                    &mut carried.clone(),
                    &mut choices,
                    start..far,
                    (Direction::Forward, forward, false),
                );
            } else {
                sweep(
                    simd,
                    &mut sweeper,
                    &mut carried,
                    &mut choices,
                    start..end,
                    (Direction::Forward, forward, true),
                );
            }
        }
        for (window, choice) in windows[start..end].iter().zip(choices.drain(..end - start)) {
            let (changed, traded) = (
                (targets.at(simd, window).0[0] ^ choice.first) & choice.heterozygous,
                &mut traded[window.word()],
            );
            *traded = (u32x16::load_array_ref(simd, traded) | changed).into();
            odds.push(choice.swap_odds.into());
        }
    }
    (traded, odds)
}

#[cfg(test)]
mod tests;
