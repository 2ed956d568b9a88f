//! The populations that the ancestry layer considers for each person, in each part of a chromosome.
//!
//! That layer costs the cube of their number, and of many populations few are plausible at any one place. It then sums
//! only over the paths that keep to each person's list. A population has a *place* on a list, and every table over
//! pairs of ancestries is by place. With few populations there is one list, which has them all.

pub(crate) mod first_pass;

use std::ops::Range;

use fearless_simd::{prelude::*, u32x16};
use serde::{Deserialize, Serialize};

use crate::lanes::{LANES, Lanes, Vector};

/// Each lane's populations in some windows.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Shortlist {
    pub windows: Range<usize>,
    /// By place, in ascending order. A lane with fewer than the others repeats its last, which then has no probability.
    places: Vec<[u8; LANES]>,
    sizes: [u8; LANES],
    /// Whether it has every population for everyone, so that places are populations.
    pub is_whole: bool,
    /// Where its first window's table starts among those of the chromosome, and its row of values by place.
    first_cell: usize,
    first_row: usize,
}

impl Shortlist {
    /// All of `n` populations, along a whole chromosome.
    pub fn whole(n: usize, n_windows: usize) -> Shortlist {
        let places = (0..n as u8).map(|population| [population; LANES]).collect();
        Shortlist {
            windows: 0..n_windows,
            places,
            sizes: [n as u8; LANES],
            is_whole: true,
            first_cell: 0,
            first_row: 0,
        }
    }

    /// The list after `before`, of each lane's `populations` in ascending order.
    pub fn after(before: Option<&Shortlist>, end: usize, populations: &[Vec<u8>; LANES]) -> Shortlist {
        let len = populations.iter().map(Vec::len).max().unwrap_or(0);
        let place = |place: usize| populations.each_ref().map(|own| own[place.min(own.len() - 1)]);
        let (places, sizes) =
            ((0..len).map(place).collect(), populations.each_ref().map(|own| own.len() as u8));
        Shortlist { places, sizes, is_whole: false, ..Shortlist::whole(0, 0) }.moved(before, end)
    }

    /// The same list in the windows from the one `before` to `end`.
    pub fn moved(self, before: Option<&Shortlist>, end: usize) -> Shortlist {
        Shortlist {
            windows: before.map_or(0, |before| before.windows.end)..end,
            first_cell: before.map_or(0, Shortlist::end_cell),
            first_row: before.map_or(0, Shortlist::end_row),
            ..self
        }
    }

    /// The number of places.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// The population at a place, which may be a repeat.
    #[inline(always)]
    pub fn population(&self, place: usize, lane: usize) -> usize {
        self.places[place][lane].into()
    }

    /// The same, unless it is a repeat.
    #[inline(always)]
    pub fn listed(&self, place: usize, lane: usize) -> Option<usize> {
        (place < self.sizes[lane].into()).then(|| self.population(place, lane))
    }

    /// Each lane's population at a place.
    #[inline(always)]
    pub fn populations<S: Simd>(&self, simd: S, place: usize) -> u32x16<S> {
        u32x16::load_array(simd, self.places[place].map(u32::from))
    }

    /// The place of a population on a lane's list.
    pub fn place_of(&self, population: usize, lane: usize) -> Option<usize> {
        self.places.iter().position(|all| usize::from(all[lane]) == population)
    }

    /// Each lane's own value, from the one of `values` that is `at` it. On a whole list that is the same for everyone.
    #[inline(always)]
    pub fn pick<S: Simd>(&self, simd: S, values: &[Lanes], at: impl Fn(usize) -> usize) -> Vector<S> {
        match self.is_whole {
            true => Vector::load_array_ref(simd, &values[at(0)]),
            false => Vector::from_fn(simd, |lane| values[at(lane)][lane]),
        }
    }

    /// The reverse of [`Self::pick`]: adds each lane's value to the one of `all` that is `at` it.
    #[inline(always)]
    pub fn put(&self, all: &mut [[u16; LANES]], values: [u16; LANES], at: impl Fn(usize) -> usize) {
        match self.is_whole {
            true => all[at(0)] = values,
            false => values.into_iter().enumerate().for_each(|(lane, value)| all[at(lane)][lane] += value),
        }
    }

    /// The `value` of each lane's population at a place.
    #[inline(always)]
    pub fn values<S: Simd>(&self, simd: S, place: usize, value: impl Fn(usize) -> f32) -> Vector<S> {
        match self.is_whole {
            true => Vector::splat(simd, value(place)),
            false => Vector::from_fn(simd, |lane| value(self.population(place, lane))),
        }
    }

    /// Where the table of window `index` is among those of the chromosome. It has a cell for each ordered pair of places.
    #[inline(always)]
    pub fn cells(&self, index: usize) -> Range<usize> {
        let size = self.len() * self.len();
        let start = self.first_cell + (index - self.windows.start) * size;
        start..start + size
    }

    /// The same for values that go by window and place.
    #[inline(always)]
    pub fn rows(&self, index: usize) -> Range<usize> {
        let start = self.first_row + (index - self.windows.start) * self.len();
        start..start + self.len()
    }

    /// Where its last window's row ends.
    pub fn end_row(&self) -> usize {
        self.rows(self.windows.end).start
    }

    /// Where its last window's table ends.
    pub fn end_cell(&self) -> usize {
        self.cells(self.windows.end).start
    }
}

/// Each window's index, and its list.
pub(crate) fn by_window(lists: &[Shortlist]) -> impl Iterator<Item = (usize, &Shortlist)> {
    lists.iter().flat_map(|list| list.windows.clone().map(move |index| (index, list)))
}
