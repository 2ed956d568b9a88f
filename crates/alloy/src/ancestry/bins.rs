//! The evidence in bins of a few windows, which is all that the fit of a history needs.
//!
//! Calls depend on exactly where a tract ends, but shares and generations only on how many tracts there are, and about
//! how long. A bin's likelihood is the product of its windows'. Whatever may happen before a window moves to the nearer
//! end of its bin: the crossovers, with their factors for breaks, and the switch errors.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use crate::evidence::{Evidence, Factors, Likelihoods};
use crate::lanes::{Vector, level, splat, zeros};
use crate::reference::windows::Window;
use crate::shortlist::Shortlist;
use crate::tuning;

/// Joins windows whose middles are within `width` cM, and that have the same list.
pub(crate) fn binned(windows: &[Window], evidence: &Evidence, width: f32) -> (Vec<Window>, Evidence) {
    dispatch!(level(), simd => join(simd, windows, evidence, width))
}

fn cut(windows: &[Window], list: &Shortlist, width: f32) -> Vec<Range<usize>> {
    let (mut bins, mut cm) = (Vec::<Range<usize>>::new(), 0.0);
    for index in list.windows.clone() {
        cm += windows[index].step;
        match bins.last_mut().filter(|bin| cm < width && bin.len() < tuning::MOST_BIN_WINDOWS) {
            Some(bin) => bin.end += 1,
            None => {
                bins.push(index..index + 1);
                cm = 0.0;
            }
        }
    }
    bins
}

#[simd]
fn join<S: Simd>(simd: S, windows: &[Window], fine: &Evidence, width: f32) -> (Vec<Window>, Evidence) {
    let (mut joined, zero) = (Vec::new(), splat(simd, 0.0));
    let mut coarse = Evidence {
        kinds: fine.kinds,
        lists: Vec::new(),
        likelihoods: Vec::new(),
        swap_odds: Vec::new(),
        breaks: Default::default(),
        first_haplotypes: Vec::new(),
    };
    for list in &fine.lists {
        let (bins, k) = (cut(windows, list, width), list.len());
        coarse.lists.push(list.clone().moved(coarse.lists.last(), joined.len() + bins.len()));
        let (mut table, mut first) = (zeros(simd, k * k), list.windows.start);
        let (mut squares, mut listed) = (zeros(simd, k), Vec::new());
        for place in 0..k {
            listed.push(Vector::from_fn(simd, |lane| f32::from(list.listed(place, lane).is_some())));
        }
        for bin in bins {
            table.fill(splat(simd, 1.0));
            for index in bin.clone() {
                let mut best = zero;
                for (cell, likelihood) in table.iter_mut().zip(&fine.likelihoods[list.cells(index)]) {
                    *cell *= likelihood.load(simd);
                    best = best.max(*cell);
                }
                let scale = 1.0 / best;
                for cell in &mut table {
                    *cell = (*cell * scale).clamp(1e-18, 1.0);
                }
            }
            for &cell in &table {
                coarse.likelihoods.push(Likelihoods::new(cell));
            }
            // The steps that lead from the middle of the bin before to the middle of this one.
            let end = if bin.end == list.windows.end { bin.end } else { bin.start + bin.len().div_ceil(2) };
            let steps = std::mem::replace(&mut first, end)..end;
            let step = |index: usize| windows[index].step.max(tuning::LEAST_STEP_CM);
            let (cm, mut odds) = (steps.clone().map(step).sum::<f32>(), zero);
            for index in steps.clone() {
                odds += Vector::load_array_ref(simd, &fine.swap_odds[index]);
            }
            coarse.swap_odds.push(odds.into());
            for (coarse, fine) in coarse.breaks.iter_mut().zip(&fine.breaks) {
                // Each place gets its root mean square, scaled so that changes are as likely in all as they were.
                let mut changes = zero;
                squares.fill(zero);
                for index in steps.clone() {
                    let (mut others, weight) = (zero, step(index) / cm);
                    for ((square, factor), &listed) in
                        squares.iter_mut().zip(&fine[list.rows(index)]).zip(&listed)
                    {
                        let factor = factor.load(simd) * listed;
                        *square = (factor * weight).mul_add(factor, *square);
                        (changes, others) = ((factor * weight).mul_add(others, changes), others + factor);
                    }
                }
                let [mut products, mut others] = [zero; 2];
                for root in &mut squares {
                    *root = root.sqrt();
                    (products, others) = (root.mul_add(others, products), others + *root);
                }
                let scale = (changes / products).sqrt();
                for &root in &squares {
                    coarse.push(Factors::new(root * scale));
                }
            }
            let mut window = windows[bin.start];
            window.step = cm;
            joined.push(window);
        }
    }
    (joined, coarse)
}

#[cfg(test)]
mod tests;
