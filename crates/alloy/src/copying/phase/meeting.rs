//! Where the haplotypes behind a window meet those ahead of it.
//!
//! If `f` and `g` are what the two directions expect of each haplotype, a bundle of `n` has `Σ f·g = n·f̄·ḡ + C`. The
//! covariance `C` is that of their values at the two ends of the span, times each direction's `A`.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::copying::copier::{Copier, Move};
use crate::lanes::{Vector, splat};
use crate::reference::bundles::{FOREIGN, Grain, Track};

/// Keeps `A` finite in a bundle that is all hidden.
const MOST_KEPT: f32 = 1e25;

/// A value for each haplotype behind a window, and each ahead of it.
pub(super) type Joins<S> = [[Vector<S>; 2]; 2];

/// By haplotype of a person, rows that keep their memory.
type Rows<S> = [Vec<Vec<Vector<S>>>; 2];

/// What a sweep over a chunk leaves of one population, for the next sweep to meet.
pub(super) struct Trail<S: Simd> {
    /// On a coarse track, `C` is left out.
    is_fine: bool,
    /// The chunk's first span, and the one that the sweep is in.
    first: usize,
    at: Option<usize>,
    /// By window and bundle, `n·ḡ` and `A`.
    sums: Rows<S>,
    kept: Rows<S>,
    /// By span and haplotype, how far its value was from its bundle's mean when the sweep entered.
    deviations: Rows<S>,
    /// By bundle of the span, the covariance of those values and the present sweep's.
    covariances: Vec<Joins<S>>,
}

impl<S: Simd> Trail<S> {
    pub fn new(grain: Grain) -> Self {
        let [sums, kept, deviations] = Default::default();
        Trail {
            is_fine: grain == Grain::Fine,
            first: 0,
            at: None,
            sums,
            kept,
            deviations,
            covariances: Vec::new(),
        }
    }

    /// Starts a sweep over some `windows`.
    pub fn begin(&mut self, track: &Track, windows: &Range<usize>) {
        (self.first, self.at) = (track.span_at(windows.start), None);
        for rows in self.sums.iter_mut().chain(&mut self.kept).chain(&mut self.deviations) {
            rows.resize(rows.len().max(windows.len()), Vec::new());
        }
    }

    /// Follows the copiers into a window. The sweep may read the trail, which has `AHEAD` haplotypes, and may write it.
    #[inline(always)]
    pub fn reach<const AHEAD: usize>(&mut self, simd: S, copiers: &[Copier<S>], reads: bool, writes: bool) {
        let (first, zero) = (&copiers[0], splat(simd, 0.0));
        if !self.is_fine || self.at.replace(first.at) == Some(first.at) {
            return;
        }
        let (span, n, nth) = (first.span(), first.values.len(), first.at - self.first);
        if reads {
            self.covariances.clear();
            self.covariances.resize(span.sizes.len(), [[zero; 2]; 2]);
            let ahead = [&self.deviations[0][nth][..n], &self.deviations[AHEAD - 1][nth][..n]];
            let values = [&first.values[..n], &copiers[1].values[..n]];
            for (haplotype, &bundle) in span.bundle_of[..n].iter().enumerate() {
                for (sums, values) in self.covariances[usize::from(bundle)].iter_mut().zip(values) {
                    for to in 0..AHEAD {
                        sums[to] = values[haplotype].mul_add(ahead[to][haplotype], sums[to]);
                    }
                }
            }
        }
        for (copier, rows) in copiers.iter().zip(&mut self.deviations).filter(|_| writes) {
            for ((deviation, &value), &bundle) in
                room(&mut rows[nth], n, zero).iter_mut().zip(&copier.values).zip(&span.bundle_of)
            {
                *deviation = value - copier.first_means[usize::from(bundle)];
            }
        }
    }

    /// Adds each bundle's `Σ f·g` in the chunk's window at `offset` to the `meetings` of its string.
    #[inline(always)]
    pub fn meet<const AHEAD: usize>(
        &self,
        offset: usize,
        [first, second]: &[Copier<S>; 2],
        strings: &[u16],
        steps: [Move<S>; 2],
        meetings: &mut [Joins<S>],
    ) {
        let n = strings.len();
        let means = [&first.means[..n], &second.means[..n]];
        let ahead = [&self.sums[0][offset][..n], &self.sums[AHEAD - 1][offset][..n]];
        if !self.is_fine {
            for bundle in 0..n {
                let sums = &mut meetings[usize::from(strings[bundle] & !FOREIGN)];
                for from in 0..2 {
                    let expected = means[from][bundle].mul_add(steps[from].stay, steps[from].enter);
                    for to in 0..AHEAD {
                        sums[from][to] = expected.mul_add(ahead[to][bundle], sums[from][to]);
                    }
                }
            }
            return;
        }
        let (kept, covariances) = ([&first.kept[..n], &second.kept[..n]], &self.covariances[..n]);
        let theirs = [&self.kept[0][offset][..n], &self.kept[AHEAD - 1][offset][..n]];
        for bundle in 0..n {
            let sums = &mut meetings[usize::from(strings[bundle] & !FOREIGN)];
            let (ahead, theirs) =
                ([ahead[0][bundle], ahead[1][bundle]], [theirs[0][bundle], theirs[1][bundle]]);
            for from in 0..2 {
                let expected = means[from][bundle].mul_add(steps[from].stay, steps[from].enter);
                let ours = (kept[from][bundle] * steps[from].stay).min(MOST_KEPT);
                for to in 0..AHEAD {
                    let apart = expected * ahead[to];
                    sums[from][to] +=
                        (covariances[bundle][from][to] * ours).mul_add(theirs[to], apart).max(0.0);
                }
            }
        }
    }

    /// Leaves what the copiers expect of the chunk's window at `offset`.
    #[inline(always)]
    pub fn leave(&mut self, offset: usize, copiers: &[Copier<S>], steps: [Move<S>; 2]) {
        for (side, (copier, step)) in copiers.iter().zip(steps).enumerate() {
            let n = copier.span().sizes.len();
            copier.expect(step, room(&mut self.sums[side][offset], n, step.stay));
            if self.is_fine {
                for (left, &kept) in
                    room(&mut self.kept[side][offset], n, step.stay).iter_mut().zip(&copier.kept)
                {
                    *left = (kept * step.stay).min(MOST_KEPT);
                }
            }
        }
    }
}

/// The first `len` values of a `row`, which are to be overwritten.
#[inline(always)]
fn room<S: Simd>(row: &mut Vec<Vector<S>>, len: usize, filler: Vector<S>) -> &mut [Vector<S>] {
    if row.len() < len {
        row.resize(len, filler);
    }
    &mut row[..len]
}
