//! Sums in fixed point, so that no grouping of blocks can change a bit.

use serde::{Deserialize, Serialize};

const FRACTION_BITS: i32 = 20;
/// Adding this to a number under 2³¹ leaves it, in fixed point, in the low bits of the float.
const SHIFTER: f64 = (3u64 << (51 - FRACTION_BITS)) as f64;

/// What some blocks gave. The default is that of no blocks, and the order of merging does not matter.
pub trait Merge: Default + Send {
    /// Adds what other blocks gave.
    fn merge(&mut self, other: Self);
}

/// A vector of exact totals. An empty one stands for zeros.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals(#[serde(with = "compact::narrow")] Vec<i64>);

impl Totals {
    /// Adds one block's `values`, each under 2³¹, to the entries from `offset` on.
    #[inline(always)]
    pub(crate) fn add(&mut self, offset: usize, values: &[f32]) {
        for (total, &value) in self.0[offset..offset + values.len()].iter_mut().zip(values) {
            *total += to_fixed(f64::from(value));
        }
    }

    /// The same for `values` in fixed point, with at most 20 `fraction_bits`.
    #[inline(always)]
    pub(crate) fn add_integers(&mut self, offset: usize, values: &[i32], fraction_bits: i32) {
        for (total, &value) in self.0[offset..offset + values.len()].iter_mut().zip(values) {
            *total += i64::from(value) << (FRACTION_BITS - fraction_bits);
        }
    }

    /// Grows to at least `len` entries.
    pub(crate) fn cover(&mut self, len: usize) {
        self.0.resize(len.max(self.0.len()), 0);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The total at `index`.
    pub fn get(&self, index: usize) -> f64 {
        self.0.get(index).map_or(0.0, |&total| from_fixed(total))
    }
}

impl Merge for Totals {
    fn merge(&mut self, other: Self) {
        if self.0.is_empty() {
            *self = other;
            return;
        }
        self.cover(other.0.len());
        for (total, part) in self.0.iter_mut().zip(other.0) {
            *total = total.wrapping_add(part);
        }
    }
}

#[inline(always)]
pub(crate) fn to_fixed(value: f64) -> i64 {
    (value + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits()) as i64
}

pub(crate) fn from_fixed(total: i64) -> f64 {
    total as f64 / f64::from(1 << FRACTION_BITS)
}
