//! A block of consecutive loci, packed for the kernels. It is the unit of sharding and of rounding.

use std::ops::{Deref, DerefMut, Range};

use evidence::{Evidence, Likelihoods};
use fearless_simd::{Level, dispatch, prelude::*, u8x64, u32x16};
use serde::{Deserialize, Serialize};

use super::uncertain::Uncertain;
use crate::{
    FLOOR,
    model::rows::{Calling, Row, RowOrder},
};

/// The loci in a block. The last block is padded with missing calls.
pub const BLOCK_LOCI: usize = 256;
pub(crate) const WORDS: usize = 16;
pub(crate) const MISSING: u32 = 3;
pub(crate) const LOW_BITS: u32 = 0x5555_5555;

/// One row's calls in a block. Locus `j + 16·v` is at bits `2v` and `2v + 1` of word `j`, so that one
/// shift puts consecutive loci in a vector's lanes. The value is `x`, or 3 for a missing call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub(crate) struct Calls(pub [u32; WORDS]);

impl Calls {
    pub const NONE: Self = Self([u32::MAX; WORDS]);
}

/// One number for each locus of a block.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(crate) struct Lanes(pub [f32; BLOCK_LOCI]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; BLOCK_LOCI]);
}

impl Deref for Lanes {
    type Target = [f32; BLOCK_LOCI];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Lanes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A block as it is read and sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RawBlock {
    /// The block's place in the genome: it starts at locus `index · BLOCK_LOCI`.
    pub index: u32,
    /// The overall frequency of the counted allele at each of its loci.
    pub frequencies: Vec<f32>,
    /// One PLINK .bed row for each locus, in which code 3 is two copies of the counted allele.
    #[serde(with = "serde_bytes")]
    pub rows: Vec<u8>,
    /// For each locus, the little-endian [`Likelihoods`] of the samples that are [`Calling::Uncertain`].
    #[serde(with = "serde_bytes")]
    pub likelihoods: Vec<u8>,
}

impl RawBlock {
    /// The same with these genotypes.
    pub fn filled(self, rows: Vec<u8>, likelihoods: &[Likelihoods]) -> Self {
        Self { rows, likelihoods: bytemuck::cast_slice(likelihoods).to_vec(), ..self }
    }
}

/// A block as a worker holds it.
pub struct Block {
    pub(crate) index: u32,
    pub(crate) n_loci: usize,
    pub(crate) mean: Box<Lanes>,
    /// Each by [`RowOrder::slot`].
    pub(crate) calls: Vec<Calls>,
    pub(crate) uncertain: Vec<Uncertain>,
    /// What the log-likelihood loses when the three likelihoods of reads sum to one, as NGSadmix's do.
    pub(crate) log_normaliser: f64,
}

impl Block {
    /// Transposes a raw block. Returns `None` if its size does not fit the samples.
    pub fn pack(raw: &RawBlock, row_order: &RowOrder) -> Option<Self> {
        Self::pack_in(raw, row_order, Vec::new())
    }

    /// The same, in the room of another block's `calls`.
    pub(crate) fn pack_in(raw: &RawBlock, row_order: &RowOrder, mut calls: Vec<Calls>) -> Option<Self> {
        let (n_loci, n_samples) = (raw.frequencies.len(), row_order.n_rows());
        let row_bytes = n_samples.div_ceil(4);
        let n_uncertain = row_order.n_uncertain();
        if n_loci > BLOCK_LOCI
            || n_samples == 0
            || raw.rows.len() != n_loci * row_bytes
            || raw.likelihoods.len() != n_loci * n_uncertain * size_of::<Likelihoods>()
        {
            return None;
        }
        let mut mean = Box::new(Lanes([0.5; BLOCK_LOCI]));
        for (mean, frequency) in mean.iter_mut().zip(&raw.frequencies) {
            *mean = frequency.clamp(FLOOR as f32, 1.0 - FLOOR as f32);
        }
        calls.resize(n_samples - n_uncertain, Calls::NONE);
        if !calls.is_empty() {
            dispatch!(Level::new(), simd => pack_calls(simd, &raw.rows, row_order, &mut calls));
        }
        let (uncertain, log_normaliser) = pack_likelihoods(raw, row_order);
        Some(Self { index: raw.index, n_loci, mean, calls, uncertain, log_normaliser })
    }

    /// Its *outline*, which has no genotypes, and the room of its calls.
    pub(crate) fn into_outline(self) -> (Self, Vec<Calls>) {
        (Self { calls: Vec::new(), uncertain: Vec::new(), ..self }, self.calls)
    }

    pub(crate) fn is_outline(&self) -> bool {
        self.calls.is_empty() && self.uncertain.is_empty()
    }

    /// The memory of one block's genotypes.
    pub fn bytes(row_order: &RowOrder) -> usize {
        let n_uncertain = row_order.n_uncertain();
        (row_order.n_rows() - n_uncertain) * size_of::<Calls>() + n_uncertain * size_of::<Uncertain>()
    }

    /// The calls of a run of rows, if none of them has likelihoods.
    #[inline(always)]
    pub(crate) fn certain_calls(&self, row_order: &RowOrder, rows: Range<usize>) -> Option<&[Calls]> {
        row_order
            .are_certain(rows.clone())
            .then(|| &self.calls[row_order.slot(Row(rows.start))..][..rows.len()])
    }

    /// A row's calls, or its likeliest genotypes.
    #[inline(always)]
    pub(crate) fn calls_of(&self, row_order: &RowOrder, row: Row) -> Calls {
        let slot = row_order.slot(row);
        if row_order.calling(row).is_uncertain() { self.uncertain[slot].calls() } else { self.calls[slot] }
    }
}

/// Fills [`Block::calls`] from .bed rows, a cache line of each row at a time.
#[inline(always)]
fn pack_calls<S: Simd>(simd: S, rows: &[u8], row_order: &RowOrder, calls: &mut [Calls]) {
    const LINE_BYTES: usize = 4 * WORDS;
    let (n_samples, missing) = (row_order.n_rows(), u32x16::splat(simd, LOW_BITS));
    let row_bytes = n_samples.div_ceil(4);
    for start in (0..row_bytes).step_by(LINE_BYTES) {
        // `squares[w][v]` has word `w` of the line, at the loci from `16·v` on.
        let mut squares = [[missing; 16]; WORDS];
        for (v, rows) in rows.chunks(WORDS * row_bytes).enumerate() {
            let mut lines = [missing; WORDS];
            for (line, locus) in lines.iter_mut().zip(0..rows.len() / row_bytes) {
                // Bytes past the end of a row belong to no sample.
                let (rest, mut padded) = (&rows[locus * row_bytes + start..], [0; LINE_BYTES]);
                let bytes = rest.first_chunk().unwrap_or_else(|| {
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                });
                *line = u8x64::from_slice(simd, bytes).bitcast();
            }
            for _ in 0..WORDS.ilog2() {
                let before = lines;
                for i in 0..WORDS / 2 {
                    (lines[2 * i], lines[2 * i + 1]) = before[i].interleave(before[i + WORDS / 2]);
                }
            }
            for w in 0..WORDS {
                squares[w][v] = lines[w];
            }
        }
        for (first, square) in (4 * start..n_samples).step_by(16).zip(&mut squares) {
            transpose_codes(square);
            for (sample, &words) in (first..n_samples).zip(&*square) {
                let row = row_order.row_of(sample);
                if !row_order.calling(row).is_uncertain() {
                    recode(words, row_order.calling(row)).store_slice(&mut calls[row_order.slot(row)].0);
                }
            }
        }
    }
}

/// [`Block::uncertain`] and [`Block::log_normaliser`].
fn pack_likelihoods(raw: &RawBlock, row_order: &RowOrder) -> (Vec<Uncertain>, f64) {
    let (mut packed, mut log_normaliser) = (vec![Uncertain::FLAT; row_order.n_uncertain()], 0.0);
    if packed.is_empty() {
        return (packed, log_normaliser);
    }
    let (codes, level) = (raw.likelihoods.as_chunks().0, Level::new());
    let rows = (0..row_order.n_rows()).map(|sample| row_order.row_of(sample));
    for (column, row) in rows.filter(|&row| row_order.calling(row).is_uncertain()).enumerate() {
        let own = &mut packed[row_order.slot(row)];
        for (locus, &code) in codes.iter().skip(column).step_by(row_order.n_uncertain()).enumerate() {
            own.set(locus, Likelihoods(u16::from_le_bytes(code)));
        }
        if matches!(row_order.calling(row), Calling::Uncertain(kind) if kind.evidence == Evidence::Reads) {
            log_normaliser += dispatch!(level, simd => own.log_normaliser(simd, raw.frequencies.len()));
        }
    }
    (packed, log_normaliser)
}

/// Transposes, in each column of words, a 16 × 16 matrix of two-bit codes.
#[inline(always)]
fn transpose_codes<S: Simd>(square: &mut [u32x16<S>; 16]) {
    exchange::<S, 8>(square, 0x0000_ffff);
    exchange::<S, 4>(square, 0x00ff_00ff);
    exchange::<S, 2>(square, 0x0f0f_0f0f);
    exchange::<S, 1>(square, 0x3333_3333);
}

/// Exchanges its off-diagonal blocks of `SPAN` × `SPAN` codes, of which the lower lie under `mask`.
#[inline(always)]
fn exchange<S: Simd, const SPAN: usize>(square: &mut [u32x16<S>; 16], mask: u32) {
    for pair in 0..8 {
        let upper = pair / SPAN * 2 * SPAN + pair % SPAN;
        let exchanged = (square[upper] >> (2 * SPAN as u32) ^ square[upper + SPAN]) & mask;
        square[upper] ^= exchanged << (2 * SPAN as u32);
        square[upper + SPAN] ^= exchanged;
    }
}

/// From .bed codes to allele counts. A pseudo-haploid sample's stray heterozygote becomes missing.
#[inline(always)]
fn recode<S: Simd>(words: u32x16<S>, calling: Calling) -> u32x16<S> {
    let (high, low) = (words >> 1 & LOW_BITS, words & LOW_BITS);
    if calling == Calling::Diploid { low << 1 | (high ^ low) } else { (high ^ low) << 1 | high | low }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn a_packed_block_holds_each_call_whatever_its_room_held() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for (n_samples, n_loci) in [(1, 1), (17, 256), (255, 15), (256, 17), (257, 256), (601, 201)] {
            let times = Vec::from_iter((0..n_samples).map(|_| rng.random_range(0..3)));
            let ploidy = Vec::from_iter((0..n_samples).map(|_| rng.random_range(1..=2_u8)));
            let (row_order, row_bytes) = (RowOrder::new(&times, 3, &ploidy), usize::div_ceil(n_samples, 4));
            let rows = Vec::from_iter((0..n_loci * row_bytes).map(|_| rng.random::<u8>()));
            let raw = RawBlock { frequencies: vec![0.5; n_loci], rows, ..RawBlock::default() };
            let block = Block::pack_in(&raw, &row_order, vec![Calls([1; WORDS]); 300]).unwrap();
            for (sample, locus) in
                (0..n_samples).flat_map(|sample| (0..BLOCK_LOCI).map(move |locus| (sample, locus)))
            {
                let code = raw
                    .rows
                    .get(locus * row_bytes + sample / 4)
                    .map_or(1, |byte| byte >> (2 * (sample % 4)) & 3);
                let counts = if ploidy[sample] == 2 { [0, MISSING, 1, 2] } else { [0, MISSING, MISSING, 1] };
                let word = block.calls_of(&row_order, row_order.row_of(sample)).0[locus % WORDS];
                assert_eq!(word >> (2 * (locus / WORDS)) & 3, counts[usize::from(code)]);
            }
        }
    }
}
