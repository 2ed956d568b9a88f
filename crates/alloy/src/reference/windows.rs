//! The short stretches of a chromosome within which ancestry is taken to be constant.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::genotypes::WORD;

/// Consecutive columns of one word.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Pod, Serialize, Zeroable)]
#[repr(C)]
pub struct Window {
    start: u32,
    len: u32,
    /// The first site that starts in this window or after it.
    first_site: u32,
    /// The distance in cM from the middle of the window before, or zero for the first.
    pub(crate) step: f32,
    /// The cM that the window stands for. These sum to the chromosome's length.
    pub span: f32,
}

impl Window {
    /// The window's columns.
    pub fn columns(&self) -> Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }

    /// The first site that starts in this window or after it. A site takes the calls of the window in which
    /// it starts.
    pub fn first_site(&self) -> usize {
        self.first_site as usize
    }

    #[inline(always)]
    pub(crate) fn word(&self) -> usize {
        self.start as usize / WORD
    }

    #[inline(always)]
    pub(crate) fn mask(&self) -> u32 {
        (u32::MAX >> (WORD as u32 - self.len)) << (self.start % WORD as u32)
    }
}

/// Cuts columns at `cm` into windows no wider than `width` cM. A window also starts at each of `breaks`.
pub(crate) fn cut(cm: &[f64], sites: &[u32], width: f64, breaks: &[usize]) -> Vec<Window> {
    let mut starts = vec![0];
    for column in 1..cm.len() {
        let too_wide = cm[column] - cm[starts[starts.len() - 1]] > width;
        if too_wide || column % WORD == 0 || breaks.binary_search(&column).is_ok() {
            starts.push(column);
        }
    }
    starts.push(cm.len());
    let edge = |column: usize| (cm[column.saturating_sub(1)] + cm[column.min(cm.len() - 1)]) / 2.0;
    let mut before = None;
    let window = |bounds: &[usize]| {
        let columns = &cm[bounds[0]..bounds[1]];
        let middle = columns.iter().sum::<f64>() / columns.len() as f64;
        Window {
            start: bounds[0] as u32,
            len: columns.len() as u32,
            first_site: sites.partition_point(|&column| (column as usize) < bounds[0]) as u32,
            step: (middle - before.replace(middle).unwrap_or(middle)).max(0.0) as f32,
            span: (edge(bounds[1]) - edge(bounds[0])) as f32,
        }
    };
    starts.windows(2).map(window).collect()
}

/// The way along the chromosome that a filter runs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    pub(crate) const BOTH: [Direction; 2] = [Direction::Forward, Direction::Backward];

    /// The index of the `nth` of `len` windows that a filter visits.
    #[inline(always)]
    pub(crate) fn nth(self, nth: usize, len: usize) -> usize {
        match self {
            Direction::Forward => nth,
            Direction::Backward => len - 1 - nth,
        }
    }

    /// The cM that a filter crosses to arrive at window `index`.
    #[inline(always)]
    pub(crate) fn step_into(self, windows: &[Window], index: usize) -> f32 {
        match self {
            Direction::Forward => windows[index].step,
            Direction::Backward => windows.get(index + 1).map_or(0.0, |next| next.step),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn windows_tile_the_chromosome_within_words(
            gaps in proptest::collection::vec(proptest::prop_oneof![proptest::strategy::Just(0.0), 0.0..0.2], 1..200),
            width in 0.0..0.5,
            forced in 0..200usize,
        ) {
            let cm = Vec::from_iter(gaps.iter().scan(0.0, |cm, gap: &f64| Some(std::mem::replace(cm, *cm + gap))));
            let windows = cut(&cm, &Vec::from_iter((0..cm.len() as u32).step_by(2)), width, &[forced]);
            assert!(windows.iter().flat_map(Window::columns).eq(0..cm.len()));
            assert!(forced >= cm.len() || windows.iter().any(|window| window.columns().start == forced));
            for window in &windows {
                let columns = window.columns();
                assert_eq!((window.word(), window.first_site()), ((columns.end - 1) / WORD, columns.start.div_ceil(2)));
                assert_eq!(window.mask().count_ones() as usize, columns.len());
                assert!(cm[columns.end - 1] - cm[columns.start] <= width);
            }
            let length: f32 = windows.iter().map(|window| window.span).sum();
            assert!((f64::from(length) - cm[cm.len() - 1]).abs() < 1e-3);
        }
    }
}
