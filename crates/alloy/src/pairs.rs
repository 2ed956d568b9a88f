//! The numbering of unordered pairs of populations.

/// The number of unordered pairs of `n` populations.
pub fn n_pairs(n: usize) -> usize {
    n * (n + 1) / 2
}

/// The number of the pair of `a` and `b`, in either order.
#[inline(always)]
pub(crate) fn pair_number(n: usize, a: usize, b: usize) -> usize {
    let (a, b) = (a.min(b), a.max(b));
    a * (2 * n - a - 1) / 2 + b
}

/// The unordered pairs of `n` populations, in the order that every table of them uses.
pub fn pairs(n: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..n).flat_map(move |a| (a..n).map(move |b| (a, b)))
}
