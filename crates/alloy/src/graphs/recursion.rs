//! The steps of the factorial HMM on pairs of graph nodes, with one person in each lane.
//!
//! A table has a row for each node of the first haplotype and a column for each node of the second.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{mask32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use crate::genotypes::{GenotypeWord, WORD};
use crate::graphs::graph::{Edge, MAX_LEVEL_COLUMNS};
use crate::lanes::{Vector, splat, zeros};

/// Products of two factors must stay clear of subnormal numbers, which are slow.
const FLOOR: f32 = 1e-13;

/// A column that a graph spells, with its error model.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Pod, Serialize, Zeroable)]
#[repr(C)]
pub(crate) struct Marker {
    pub column: u32,
    /// For each genotype, P(genotype | x, y) is `factors[x] · factors[y]`, times `factors[2]` if x ≠ y.
    factors: [[f32; 3]; 3],
}

impl Marker {
    /// A marker at which `likelihood(called, true)` is the chance of calling a true number of alleles so.
    pub fn new(column: usize, likelihood: impl Fn(usize, usize) -> f32) -> Marker {
        let factors = std::array::from_fn(|called| {
            let (none, both) = (likelihood(called, 0).sqrt(), likelihood(called, 2).sqrt());
            [none, both, likelihood(called, 1) / (none * both)]
        });
        Marker { column: column as u32, factors }
    }
}

/// The likelihood of a level's genotypes when two edges spell x and y: `single(x) · single(y) · differ[x ^ y]`.
pub(crate) struct Emission<S: Simd> {
    /// For the low and the high four columns. `single` is their product.
    halves: [[Vector<S>; 16]; 2],
    differ: Vec<Vector<S>>,
}

impl<S: Simd> Emission<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Emission { halves: [[splat(simd, 1.0); 16]; 2], differ: zeros(simd, 1 << MAX_LEVEL_COLUMNS) }
    }

    /// In the `haploid` lanes, leaves the whole likelihood to this emission and none to `second`.
    #[inline(always)]
    pub fn share_with(&mut self, second: &mut Self, haploid: mask32x16<S>, n_markers: usize) {
        let one = splat(haploid.token(), 1.0);
        for (first, second) in self.halves.as_flattened_mut().iter_mut().zip(second.halves.as_flattened_mut())
        {
            (*first, *second) =
                (haploid.select((*first * *first).max(FLOOR), *first), haploid.select(one, *first));
        }
        for x in 0..1 << n_markers {
            self.differ[x] = haploid.select(one, self.differ[x]);
        }
    }
}

/// Fills `emission` for the genotypes at `markers`.
#[simd]
pub(crate) fn observe<S: Simd>(
    simd: S,
    markers: &[Marker],
    genotypes: &[GenotypeWord],
    emission: &mut Emission<S>,
) {
    let one = splat(simd, 1.0);
    (emission.halves[0][0], emission.halves[1][0], emission.differ[0]) = (one, one, one);
    for (index, marker) in markers.iter().enumerate() {
        let (word, bit) = (&genotypes[marker.column as usize / WORD], marker.column % WORD as u32);
        let dosage = (u32x16::load_array(simd, word.first) >> bit & 1)
            + (u32x16::load_array(simd, word.second) >> bit & 1);
        let called = (u32x16::load_array(simd, word.missing) >> bit & 1).simd_eq(0);
        let mut factors = [one; 3];
        for (genotype, values) in marker.factors.iter().enumerate() {
            let here = called & dosage.simd_eq(genotype as u32);
            for (factor, &value) in factors.iter_mut().zip(values) {
                *factor = here.select(splat(simd, value), *factor);
            }
        }
        let (without, with) = emission.halves[index / 4].split_at_mut(1 << (index % 4));
        for (without, with) in without.iter_mut().zip(with) {
            (*without, *with) = (*without * factors[0], *without * factors[1]);
        }
        let (same, different) = emission.differ.split_at_mut(1 << index);
        for (same, different) in same.iter().zip(different) {
            *different = *same * factors[2];
        }
    }
}

/// An edge ready for [`advance`].
#[derive(Clone, Copy)]
pub(crate) struct Move<S: Simd> {
    weight: Vector<S>,
    from: usize,
    to: usize,
    alleles: u8,
}

/// Appends the moves along `edges`, or against them if `reversed`. `offsets` shift the sources and targets.
#[inline(always)]
pub(crate) fn push_moves<S: Simd>(
    moves: &mut Vec<Move<S>>,
    edges: &[Edge],
    offsets: [usize; 2],
    reversed: bool,
    emission: &Emission<S>,
) {
    for edge in edges {
        let (source, target) = (offsets[0] + edge.source as usize, offsets[1] + edge.target as usize);
        let (from, to) = if reversed { (target, source) } else { (source, target) };
        let single = emission.halves[0][usize::from(edge.alleles & 15)]
            * emission.halves[1][usize::from(edge.alleles >> 4)];
        let weight = single.max(FLOOR) * edge.probability;
        moves.push(Move { weight, from, to, alleles: edge.alleles });
    }
}

/// Values on pairs of nodes.
#[derive(Clone)]
pub(crate) struct Table<S: Simd> {
    pub cells: Vec<Vector<S>>,
    pub n_columns: usize,
}

impl<S: Simd> Table<S> {
    #[inline(always)]
    pub fn filled(n_rows: usize, n_columns: usize, value: Vector<S>) -> Self {
        Table { cells: vec![value; n_rows * n_columns], n_columns }
    }

    #[inline(always)]
    pub fn clear(&mut self, simd: S, n_rows: usize, n_columns: usize) {
        self.cells.clear();
        self.cells.resize(n_rows * n_columns, splat(simd, 0.0));
        self.n_columns = n_columns;
    }
}

/// Moves both haplotypes through one level and weighs them by its genotypes, adding the result to `after`.
#[simd]
pub(crate) fn advance<S: Simd>(
    simd: S,
    before: &Table<S>,
    moves: [&[Move<S>]; 2],
    emission: &Emission<S>,
    after: &mut Table<S>,
) {
    for rows in moves[0].chunks(ROWS) {
        advance_rows(simd, before, rows, moves[1], 0, emission, after);
    }
}

/// The first haplotype's moves that are taken together, with their sums in registers.
const ROWS: usize = 4;

/// [`advance`] for up to [`ROWS`] moves of the first haplotype. The last `n_halved` of the second's count half.
#[inline(always)]
fn advance_rows<S: Simd>(
    simd: S,
    before: &Table<S>,
    rows: &[Move<S>],
    columns: &[Move<S>],
    n_halved: usize,
    emission: &Emission<S>,
    after: &mut Table<S>,
) {
    match *rows {
        [a] => advance_some(simd, before, [a], columns, n_halved, emission, after),
        [a, b] => advance_some(simd, before, [a, b], columns, n_halved, emission, after),
        [a, b, c] => advance_some(simd, before, [a, b, c], columns, n_halved, emission, after),
        [a, b, c, d] => advance_some(simd, before, [a, b, c, d], columns, n_halved, emission, after),
        _ => unreachable!("there are one to four rows"),
    }
}

#[inline(always)]
fn advance_some<S: Simd, const N: usize>(
    simd: S,
    before: &Table<S>,
    rows: [Move<S>; N],
    columns: &[Move<S>],
    n_halved: usize,
    emission: &Emission<S>,
    after: &mut Table<S>,
) {
    let (differ, zero) = (&emission.differ[..1 << MAX_LEVEL_COLUMNS], splat(simd, 0.0));
    let (width, cells) = (after.n_columns, &mut after.cells[..]);
    let mut sources = [&before.cells[..before.n_columns]; N];
    for (source, row) in sources.iter_mut().zip(&rows) {
        *source = &before.cells[row.from * before.n_columns..][..before.n_columns];
    }
    let mut sums = [zero; N];
    for (nth, column) in columns.iter().enumerate() {
        let weight = column.weight * [1.0, 0.5][usize::from(nth + n_halved >= columns.len())];
        for at in 0..N {
            let value = sources[at][column.from] * differ[usize::from(rows[at].alleles ^ column.alleles)];
            sums[at] = value.mul_add(weight, sums[at]);
        }
        // Edges come in the order of their targets.
        if columns.get(nth + 1).is_none_or(|next| next.to != column.to) {
            for at in 0..N {
                let cell = &mut cells[rows[at].to * width + column.to];
                (*cell, sums[at]) = (sums[at].mul_add(rows[at].weight, *cell), zero);
            }
        }
    }
}

/// [`advance`] at about half the cost, for a symmetric table whose haplotypes share their moves.
#[simd]
pub(crate) fn advance_symmetric<S: Simd>(
    simd: S,
    before: &Table<S>,
    moves: &[Move<S>],
    emission: &Emission<S>,
    after: &mut Table<S>,
) {
    for (nth, rows) in moves.chunks(ROWS).enumerate() {
        advance_rows(simd, before, rows, &moves[..nth * ROWS + rows.len()], rows.len(), emission, after);
    }
    let n = after.n_columns;
    for i in 0..n {
        for j in 0..=i {
            let both = after.cells[i * n + j] + after.cells[j * n + i];
            (after.cells[i * n + j], after.cells[j * n + i]) = (both, both);
        }
    }
}

/// A haplotype's chance of staying on its node between two levels, and where it lands otherwise.
pub(crate) struct Jump<'a, S: Simd> {
    pub stay: Vector<S>,
    /// The chance of jumping to each node. With `stay` these sum to one.
    pub landing: &'a [Vector<S>],
}

/// Lets each haplotype jump, and scales the table to sum to one. Returns what it summed to.
#[simd]
pub(crate) fn jump<S: Simd>(
    simd: S,
    table: &mut Table<S>,
    jumps: [Jump<S>; 2],
    sums: &mut Vec<Vector<S>>,
) -> Vector<S> {
    let n_columns = table.n_columns;
    sums.clear();
    sums.resize(n_columns + jumps[0].landing.len(), splat(simd, 0.0));
    let (column_sums, row_sums) = sums.split_at_mut(n_columns);
    let mut total = splat(simd, 0.0);
    for (row, row_sum) in table.cells.chunks_exact(n_columns).zip(row_sums.iter_mut()) {
        let mut sum = splat(simd, 0.0);
        for (&cell, column_sum) in row.iter().zip(column_sums.iter_mut()) {
            sum += cell;
            *column_sum += cell;
        }
        *row_sum = sum;
        total += sum;
    }
    let scale = splat(simd, 1.0) / total;
    let [first, second] = jumps;
    for (column_sum, &landing) in column_sums.iter_mut().zip(second.landing) {
        *column_sum = column_sum.mul_add(second.stay * scale, landing);
    }
    let both_stay = first.stay * second.stay * scale;
    for ((row, &row_sum), &lands) in
        table.cells.chunks_exact_mut(n_columns).zip(&*row_sums).zip(first.landing)
    {
        let stays = row_sum * first.stay * scale;
        for ((cell, &column_sum), &landing) in row.iter_mut().zip(&*column_sums).zip(second.landing) {
            *cell = cell.mul_add(both_stay, lands.mul_add(column_sum, stays * landing));
        }
    }
    total
}

/// The transpose of [`jump`], for the backward pass. The table's scale is arbitrary afterwards.
#[simd]
pub(crate) fn jump_back<S: Simd>(
    simd: S,
    table: &mut Table<S>,
    jumps: [Jump<S>; 2],
    sums: &mut Vec<Vector<S>>,
) {
    let n_columns = table.n_columns;
    let [first, second] = jumps;
    sums.clear();
    sums.resize(n_columns, splat(simd, 0.0));
    for (row, &lands) in table.cells.chunks_exact_mut(n_columns).zip(first.landing) {
        let mut arriving = splat(simd, 0.0);
        for (&cell, &landing) in row.iter().zip(second.landing) {
            arriving = cell.mul_add(landing, arriving);
        }
        for (cell, sum) in row.iter_mut().zip(sums.iter_mut()) {
            *cell = cell.mul_add(second.stay, arriving);
            *sum = cell.mul_add(lands, *sum);
        }
    }
    for row in table.cells.chunks_exact_mut(n_columns) {
        for (cell, &sum) in row.iter_mut().zip(sums.iter()) {
            *cell = cell.mul_add(first.stay, sum);
        }
    }
    crate::lanes::normalise(simd, &mut table.cells);
}
