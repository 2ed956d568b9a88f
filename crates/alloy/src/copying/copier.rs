//! The forward values of copying from one population, for one haplotype of each lane.
//!
//! A window makes each haplotype's value `f′ = (stay·f + enter)·e`. Those of a bundle share `e`, so after any windows
//! of a span they are `A·f + B` of what they were at its start, with one `A` and `B` for the bundle. Only the bundles
//! move through the windows, and the haplotypes catch up between spans. On a fine track nothing is approximated. On a
//! coarse one, each haplotype leaves a span with the mean of its bundle.

use fearless_simd::{mask32x16, prelude::*};

use super::source::Targets;
use crate::lanes::{Vector, splat, zeros};
use crate::reference::bundles::{FOREIGN, Grain, Span, Track};

/// Keeps `A` clear of subnormal numbers, which are slow.
const LEAST: f32 = 1e-24;
/// Keeps the mean finite in a bundle that is all hidden, and so never scaled down.
const MOST: f32 = 1e12;

/// How the values move into a window.
#[derive(Clone, Copy)]
pub(super) struct Move<S: Simd> {
    pub stay: Vector<S>,
    pub enter: Vector<S>,
}

/// The vectors by bundle have room for the track's largest span.
#[derive(Clone)]
pub(super) struct Copier<'a, S: Simd> {
    track: &'a Track,
    /// The haplotypes that some lanes may not copy, and those lanes.
    hidden: Vec<(usize, u16)>,
    /// The index of the span.
    pub at: usize,
    /// By bundle: its haplotypes that are not hidden if any are, their mean value, and `A`.
    sizes: Vec<Vector<S>>,
    pub means: Vec<Vector<S>>,
    pub kept: Vec<Vector<S>>,
    /// At the start of the span, each bundle's mean, and on a fine track each haplotype's value.
    pub first_means: Vec<Vector<S>>,
    pub values: Vec<Vector<S>>,
    /// All the haplotypes that are not hidden.
    size: Vector<S>,
}

#[inline(always)]
fn only<S: Simd>(lanes: u16, values: Vector<S>) -> Vector<S> {
    mask32x16::from_bitmask(values.token(), lanes.into()).select(values, splat(values.token(), 0.0))
}

impl<'a, S: Simd> Copier<'a, S> {
    /// All values are zero, just outside window `index`.
    #[inline(always)]
    pub fn new(simd: S, track: &'a Track, targets: &Targets, index: usize) -> Self {
        let (hidden, n, blank) =
            (targets.hidden_among(track.slots()), track.slots().len(), zeros(simd, track.most_bundles()));
        let mut size = splat(simd, n as f32);
        for &(_, lanes) in &hidden {
            size -= only(lanes, splat(simd, 1.0));
        }
        let values = zeros(simd, if track.grain == Grain::Fine { n } else { 0 });
        let [sizes, means, kept, first_means] = [blank.clone(), blank.clone(), blank.clone(), blank];
        let mut copier = Copier { track, hidden, at: 0, sizes, means, kept, first_means, values, size };
        copier.restart(simd, index);
        copier
    }

    /// Forgets everything, just outside window `index`.
    #[inline(always)]
    pub fn restart(&mut self, simd: S, index: usize) {
        self.at = self.track.span_at(index);
        self.values.fill(splat(simd, 0.0));
        self.first_means.fill(splat(simd, 0.0));
        self.start_span(simd);
    }

    #[inline(always)]
    pub fn span(&self) -> &'a Span {
        &self.track.spans[self.at]
    }

    /// Sets up the bundles, when `first_means` has the sums of their values.
    #[inline(always)]
    fn start_span(&mut self, simd: S) {
        let (span, one) = (self.span(), splat(simd, 1.0));
        let firsts = self.means.iter_mut().zip(&mut self.first_means);
        if !self.hidden.is_empty() {
            for (lanes, &size) in self.sizes.iter_mut().zip(&span.sizes) {
                *lanes = splat(simd, size);
            }
            for &(haplotype, lanes) in &self.hidden {
                self.sizes[usize::from(span.bundle_of[haplotype])] -= only(lanes, one);
            }
            for ((mean, first), size) in firsts.zip(&self.sizes[..span.sizes.len()]) {
                *first = first.max(0.0) * (one / size.max(1.0));
                *mean = *first;
            }
        } else {
            for ((mean, first), size) in firsts.zip(&span.sizes) {
                *first *= 1.0 / size;
                *mean = *first;
            }
        }
        if self.track.grain == Grain::Fine {
            self.kept[..span.sizes.len()].fill(one);
        }
    }

    /// Gets ready for window `index`, which is next to the last. Returns the number of each bundle's string there.
    #[inline(always)]
    pub fn reach(&mut self, simd: S, index: usize) -> &'a [u16] {
        let old = self.span();
        if !old.windows.contains(&index) {
            self.at = if index < old.windows.start { self.at - 1 } else { self.at + 1 };
            match self.track.grain {
                Grain::Fine => self.carry_haplotypes(simd, old),
                Grain::Coarse => self.carry_bundles(simd, old),
            }
            self.start_span(simd);
        }
        self.span().strings(index)
    }

    /// Brings each haplotype to the end of the `old` span, and sums them by their new bundles.
    #[inline(always)]
    fn carry_haplotypes(&mut self, simd: S, old: &Span) {
        let (new, n) = (self.span(), old.sizes.len());
        let (entered, kept) = (&mut self.means[..n], &self.kept[..n]);
        for ((entered, &kept), &first) in entered.iter_mut().zip(kept).zip(&self.first_means) {
            *entered = (*entered - kept * first).max(0.0);
        }
        let (sums, mut start) = (&mut self.first_means[..new.sizes.len()], 0);
        sums.fill(splat(simd, 0.0));
        for &(end, lanes) in self.hidden.iter().chain(&[(self.values.len() - 1, 0)]) {
            if start > end {
                break;
            }
            let places = old.bundle_of[start..end].iter().zip(&new.bundle_of[start..end]);
            for (value, (&from, &to)) in self.values[start..end].iter_mut().zip(places) {
                *value = value.mul_add(kept[usize::from(from)], entered[usize::from(from)]);
                sums[usize::from(to)] += *value;
            }
            let (from, to) = (usize::from(old.bundle_of[end]), usize::from(new.bundle_of[end]));
            self.values[end] = only(!lanes, self.values[end].mul_add(kept[from], entered[from]));
            sums[to] += self.values[end];
            start = end + 1;
        }
    }

    #[inline(always)]
    fn carry_bundles(&mut self, simd: S, old: &Span) {
        let (new, zero) = (self.span(), splat(simd, 0.0));
        let (means, sums) = (&mut self.means[..], &mut self.first_means[..new.sizes.len()]);
        for &(haplotype, _) in &self.hidden {
            let from = usize::from(old.bundle_of[haplotype]);
            means[from] = self.sizes[from].simd_gt(0.0).select(means[from], zero);
        }
        sums.fill(zero);
        let (links, side) =
            if old.windows.start < new.windows.start { (&new.links, 0) } else { (&old.links, 1) };
        for link in links {
            let sum = &mut sums[usize::from(link[1 - side])];
            *sum = means[usize::from(link[side])].mul_add(f32::from(link[2]), *sum);
        }
        for &(haplotype, lanes) in &self.hidden {
            sums[usize::from(new.bundle_of[haplotype])] -=
                only(lanes, means[usize::from(old.bundle_of[haplotype])]);
        }
    }

    /// The haplotypes that are neither hidden nor foreign where the bundles have these `strings`.
    #[inline(always)]
    pub fn n_native(&self, strings: &[u16]) -> Vector<S> {
        let mut n = self.size;
        if self.span().has_foreign {
            for (bundle, &string) in strings.iter().enumerate() {
                if string >= FOREIGN {
                    n -= if self.hidden.is_empty() {
                        splat(n.token(), self.span().sizes[bundle])
                    } else {
                        self.sizes[bundle]
                    };
                }
            }
        }
        n
    }

    /// Writes what each bundle's haplotypes together expect of the next window, before its emission.
    #[inline(always)]
    pub fn expect(&self, Move { stay, enter }: Move<S>, sums: &mut [Vector<S>]) {
        let bundles = sums.iter_mut().zip(&self.means);
        if self.hidden.is_empty() {
            for ((sum, mean), &size) in bundles.zip(&self.span().sizes) {
                *sum = mean.mul_add(stay, enter) * size;
            }
        } else {
            for ((sum, mean), &size) in bundles.zip(&self.sizes) {
                *sum = mean.mul_add(stay, enter) * size;
            }
        }
    }

    /// Moves through a window, in which each string has its `place` among the `emissions`. Returns the sum of the
    /// values.
    #[inline(always)]
    pub fn advance(
        &mut self,
        strings: &[u16],
        step: Move<S>,
        emissions: &[Vector<S>],
        place: impl Fn(u16) -> usize,
    ) -> Vector<S> {
        match (self.track.grain, self.hidden.is_empty()) {
            (Grain::Fine, true) => self.advance_as::<true, false>(strings, step, emissions, place),
            (Grain::Fine, false) => self.advance_as::<true, true>(strings, step, emissions, place),
            (Grain::Coarse, true) => self.advance_as::<false, false>(strings, step, emissions, place),
            (Grain::Coarse, false) => self.advance_as::<false, true>(strings, step, emissions, place),
        }
    }

    #[inline(always)]
    fn advance_as<const IS_FINE: bool, const HIDES: bool>(
        &mut self,
        strings: &[u16],
        Move { stay, enter }: Move<S>,
        emissions: &[Vector<S>],
        place: impl Fn(u16) -> usize,
    ) -> Vector<S> {
        let (simd, n) = (stay.token(), strings.len());
        let (all, sizes) = (&self.span().sizes[..n], &self.sizes[..n]);
        let (means, kept) = (&mut self.means[..n], &mut self.kept[..n]);
        // Two sums take turns, so that neither waits for the last addition.
        let mut sums = [splat(simd, 0.0); 2];
        for bundle in 0..n {
            let emission = emissions[place(strings[bundle])];
            let mean = means[bundle].mul_add(stay, enter) * emission;
            let (mean, size) =
                if HIDES { (mean.min(MOST), sizes[bundle]) } else { (mean, splat(simd, all[bundle])) };
            (means[bundle], sums) = (mean, [sums[1], mean.mul_add(size, sums[0])]);
            if IS_FINE {
                kept[bundle] = (kept[bundle] * (stay * emission)).max(LEAST);
            }
        }
        sums[0] + sums[1]
    }
}
