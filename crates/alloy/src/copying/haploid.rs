//! Li and Stephens' model for one haplotype at a time, once for each ancestry.
//!
//! Every ancestry copies from all the panels and differs in how often it picks each, so a large panel serves its
//! relatives too and does not win by size alone.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::copier::{Copier, Move};
use super::source::{Mismatch, Source, Targets, switch_probabilities};
use crate::lanes::{LANES, Lanes, Vector, level, ln, splat};
use crate::reference::bundles::Grain;
use crate::reference::windows::Direction;

/// How one ancestry copies from the panels.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Affinity {
    /// The ancestry's own panel.
    pub own: usize,
    /// The probability of copying from each panel.
    pub shares: Vec<f32>,
    /// The factors on the rate at which matches end, in its own panel and in another.
    pub own_rate: f32,
    pub foreign_rate: f32,
}

/// What the filters found in one haplotype of each lane.
pub(crate) struct Filtered {
    /// By window and ancestry, the mean of the directions' log-likelihoods.
    pub logs: Vec<Lanes>,
    /// Likewise, the forward one less the backward one.
    pub log_ratios: Vec<Lanes>,
    /// By ancestry and panel, the sum over windows and directions of the share copied from that panel.
    pub usage: Vec<Lanes>,
}

/// Runs a filter in some `directions` for each ancestry, which each lane may give its own affinity. One direction is
/// enough for the likelihood of a whole chromosome.
pub(crate) fn copy(
    source: &Source,
    ancestries: &[[&Affinity; LANES]],
    targets: &Targets,
    directions: &[Direction],
) -> [Filtered; 2] {
    let of_side = |side| {
        let (blank, n) = (|len: usize| vec![[0.0; LANES]; len], ancestries.len());
        let mut filtered = Filtered {
            logs: blank(source.windows.len() * n),
            log_ratios: blank(source.windows.len() * n),
            usage: blank(n * source.panel.populations.len()),
        };
        for &direction in directions {
            let run = (direction, 1.0 / directions.len() as f32);
            dispatch!(level(), simd => filter(simd, source, ancestries, run, targets, side, &mut filtered));
        }
        filtered
    };
    rayon::join(|| of_side(0), || of_side(1)).into()
}

/// One ancestry's copying from one panel.
struct Route<'a, S: Simd> {
    panel: usize,
    copier: Copier<'a, S>,
    /// The prior probability of the panel, and the rate a cM at which its matches end.
    share: Vector<S>,
    rate: Vector<S>,
    /// The probability of that before the window.
    leave: Vector<S>,
    /// The sum of its forward values, and of its shares of each window so far.
    sum: Vector<S>,
    usage: Vector<S>,
}

/// One ancestry's filter.
struct Filter<'a, S: Simd> {
    routes: Vec<Route<'a, S>>,
    /// What makes the forward values sum to one.
    scale: Vector<S>,
}

impl<'a, S: Simd> Filter<'a, S> {
    #[inline(always)]
    fn new(
        simd: S,
        source: &Source<'a>,
        targets: &Targets,
        affinities: &[&Affinity; LANES],
        first: usize,
    ) -> Self {
        let (mut routes, zero) = (Vec::new(), splat(simd, 0.0));
        for panel in 0..source.panel.populations.len() {
            if affinities.iter().any(|one| one.shares[panel] > 0.0) {
                let share = Vector::load_array(simd, affinities.map(|one| one.shares[panel]));
                let factors =
                    affinities.map(|one| if one.own == panel { one.own_rate } else { one.foreign_rate });
                let rate = Vector::load_array(simd, factors) * source.panel_switch_rate();
                let copier = Copier::new(simd, &source.bundles.tracks(Grain::Fine)[panel], targets, first);
                routes.push(Route { panel, copier, share, rate, leave: zero, sum: share, usage: zero });
            }
        }
        Filter { routes, scale: splat(simd, 1.0) }
    }

    /// Moves `cm` into window `index`, or starts there, and returns its likelihood. `emissions` ends in a zero for
    /// foreign segments.
    #[inline(always)]
    fn advance(&mut self, simd: S, index: usize, cm: Option<f32>, emissions: &[Vector<S>]) -> Vector<S> {
        // Panels that are left sooner are entered more often, so that the affinities are stationary.
        let [mut leaving, mut entries, mut total] = [splat(simd, 0.0); 3];
        for route in &mut self.routes {
            route.leave = match cm {
                Some(cm) => switch_probabilities(route.rate, cm),
                None => splat(simd, 1.0),
            };
            (leaving, entries) =
                (route.leave.mul_add(route.sum, leaving), route.leave.mul_add(route.share, entries));
        }
        let (leaving, last) = (leaving * self.scale, emissions.len() - 1);
        for Route { copier, share, leave, sum, .. } in &mut self.routes {
            let strings = copier.reach(simd, index);
            let enter = leaving * (*share * *leave / (entries * copier.n_native(strings).max(1.0)));
            let step = Move { stay: (1.0 - *leave) * self.scale, enter };
            *sum = copier.advance(strings, step, emissions, |string| last.min(string as usize));
            total += *sum;
        }
        let total = total.max(1e-30);
        self.scale = splat(simd, 1.0) / total;
        for route in &mut self.routes {
            route.usage = route.sum.mul_add(self.scale, route.usage);
        }
        total
    }
}

#[simd]
fn filter<S: Simd>(
    simd: S,
    source: &Source,
    ancestries: &[[&Affinity; LANES]],
    (direction, weight): (Direction, f32),
    targets: &Targets,
    side: usize,
    filtered: &mut Filtered,
) {
    let (windows, n) = (source.windows, ancestries.len());
    let (mut filters, mut emissions) = (Vec::new(), Vec::new());
    for affinities in ancestries {
        filters.push(Filter::new(simd, source, targets, affinities, direction.nth(0, windows.len())));
    }
    let mismatch = Mismatch::new(source.error_rate);
    let sign = if direction == Direction::Forward { 1.0 } else { -1.0 };
    for nth in 0..windows.len() {
        let index = direction.nth(nth, windows.len());
        let (alleles, called) = targets.at(simd, &windows[index]);
        mismatch.fill(source.bundles.strings(index), alleles[side], called, &mut emissions);
        emissions.push(splat(simd, 0.0));
        let cm = (nth > 0).then_some(direction.step_into(windows, index));
        let sums = filtered.logs[index * n..].iter_mut().zip(&mut filtered.log_ratios[index * n..]);
        for (filter, (mean, ratio)) in filters.iter_mut().zip(sums) {
            let log = ln(filter.advance(simd, index, cm, &emissions));
            *mean = log.mul_add(weight, Vector::load_array_ref(simd, mean)).into();
            *ratio = log.mul_add(sign, Vector::load_array_ref(simd, ratio)).into();
        }
    }
    for (usage, filter) in filtered.usage.chunks_exact_mut(source.panel.populations.len()).zip(&filters) {
        for route in &filter.routes {
            usage[route.panel] = (Vector::load_array_ref(simd, &usage[route.panel]) + route.usage).into();
        }
    }
}

#[cfg(test)]
mod tests;
