//! What each call of a tile says of its `p`: the likelihood, its slope `r` and its curvature `w = −∂r/∂p`.

use fearless_simd::prelude::*;

use super::{
    block::{BLOCK_LOCI, Calls, Lanes, MISSING, WORDS},
    tile::{self, QUAD, Tile},
    uncertain::Uncertain,
};

/// What a tile's residuals are made from, besides its coefficients and calls.
pub(super) struct Residuals<'a> {
    /// As [`tile::take_contrasts`] gives them.
    pub base: &'a Lanes,
    pub contrasts: &'a [Lanes],
    /// The base less ½.
    pub centred: &'a Lanes,
    /// Those of the rows' calls.
    pub n_alleles: usize,
    /// The rows' likelihoods, if they have those in place of calls.
    pub uncertain: Option<&'a [Uncertain]>,
}

impl Residuals<'_> {
    /// Fills the tile's values with residuals. `LIKELIHOOD` also multiplies `likelihood` by the calls' probabilities.
    /// `CURVATURE` also fills the tile's curvatures, and adds the residuals' squares to `squares`.
    #[inline(always)]
    pub fn fill<S: Simd, const V: usize, const LIKELIHOOD: bool, const CURVATURE: bool>(
        &self,
        simd: S,
        tile: &mut Tile,
        likelihood: &mut Product<S>,
        squares: &mut Lanes,
    ) {
        match self.uncertain {
            Some(rows) => {
                tile::fill_with_mixture::<S, V>(simd, tile, self.base, self.contrasts);
                of_likelihoods::<S, LIKELIHOOD, CURVATURE>(simd, tile, rows, likelihood, squares);
            }
            None => self.of_calls::<S, V, LIKELIHOOD, CURVATURE>(simd, tile, likelihood, squares),
        }
        if LIKELIHOOD {
            likelihood.bank_exponents(simd);
        }
    }

    /// With `u = p` for a counted allele and `p − 1` for the other, a diploid has the likelihood `|u₁·u₂|`, so that
    /// `r = (u₁ + u₂) / u₁·u₂` and `w = r² − 2 / u₁·u₂`. See [`Offsets`] for haploids and gaps.
    #[inline(always)]
    fn of_calls<S: Simd, const V: usize, const LIKELIHOOD: bool, const CURVATURE: bool>(
        &self,
        simd: S,
        tile: &mut Tile,
        likelihood: &mut Product<S>,
        squares: &mut Lanes,
    ) {
        for quad in 0..tile.n_quads() {
            for run in 0..BLOCK_LOCI / (V * S::f32s::LEN) {
                let start = run * V * S::f32s::LEN;
                let mixed = tile::mix::<S, V>(
                    simd,
                    &tile.coefficients,
                    self.centred,
                    self.contrasts,
                    quad * QUAD,
                    start,
                );
                let mut summed = tile::load_run::<S, V>(simd, squares, start);
                // Written out for each row, since a loop would spill `mixed` to memory.
                macro_rules! finish_rows {
                    ($($slot:literal)*) => {$({
                        let (row, mut factors) = (quad * QUAD + $slot, mixed[$slot]);
                        let offsets = tile.offsets[row].of_run::<S, V>(simd, &tile.calls[row], start);
                        for (v, factor) in factors.iter_mut().enumerate() {
                            let (offset, (first, second)) = (start + v * S::f32s::LEN, offsets[v]);
                            let (first, second) = (*factor + first, *factor + second);
                            *factor = first * second;
                            let inverse = factor.approximate_recip();
                            let residual = (first + second) * inverse;
                            tile::store::<S>(residual, &mut tile.values[row], offset);
                            if CURVATURE {
                                let square = residual * residual;
                                summed[v] += square;
                                tile::store::<S>(square - (inverse + inverse), &mut tile.curvatures[row], offset);
                            }
                        }
                        for pair in 0..if LIKELIHOOD { V / 2 } else { 0 } {
                            likelihood.multiply(factors[2 * pair] * factors[2 * pair + 1]);
                        }
                    })*};
                }
                finish_rows!(0 1 2 3);
                for (v, &sum) in summed.iter().enumerate().filter(|_| CURVATURE) {
                    tile::store::<S>(sum, squares, start + v * S::f32s::LEN);
                }
            }
        }
        if LIKELIHOOD {
            let n_absent = tile.n_quads() * QUAD * BLOCK_LOCI * 2 - self.n_alleles;
            likelihood.banked -= Offsets::ABSENT_EXPONENT * n_absent as i64;
        }
    }
}

/// What turns `p − ½` into a row's `u₁` and `u₂`: for each, the top bytes of the floats that its four codes add.
///
/// An allele that was not seen adds ±2²⁵, which swallows `p`. It then leaves `r` and `w` as the other allele makes them, or
/// at 0, and the likelihood with a known power of two. So no call needs a comparison, which costs as much as a product.
#[derive(Clone, Copy)]
pub(crate) struct Offsets([u64; 2]);

impl Offsets {
    const ABSENT_EXPONENT: i64 = 25;
    const ABSENT: f32 = (1 << Self::ABSENT_EXPONENT) as f32;
    pub const DIPLOID: Self = Self::new([-0.5, 0.5, 0.5, -Self::ABSENT], [-0.5, -0.5, 0.5, Self::ABSENT]);
    pub const HAPLOID: Self = Self::new([-0.5, 0.5, 0.5, -Self::ABSENT], [Self::ABSENT; 4]);

    const fn new(first: [f32; 4], second: [f32; 4]) -> Self {
        /// Four zeros, for the floats' other bytes, and then the codes' top bytes.
        const fn table([a, b, c, d]: [f32; 4]) -> u64 {
            const fn top(value: f32) -> u8 {
                value.to_be_bytes()[0]
            }
            u64::from_le_bytes([0, 0, 0, 0, top(a), top(b), top(c), top(d)])
        }
        Self([table(first), table(second)])
    }

    /// For the run of `V` vectors at `start`, with one shift by a variable count.
    #[inline(always)]
    fn of_run<S: Simd, const V: usize>(
        &self,
        simd: S,
        calls: &Calls,
        start: usize,
    ) -> [(S::f32s, S::f32s); V] {
        let first: S::f32s = S::u64s::splat(simd, self.0[0]).bitcast();
        let second: S::f32s = S::u64s::splat(simd, self.0[1]).bitcast();
        let mut run = [(first, second); V];
        for (v, offsets) in run.iter_mut().enumerate() {
            let within = v * S::u32s::LEN;
            let words = S::u32s::from_slice(simd, &calls.0[(start + within) % WORDS..][..S::u32s::LEN]);
            let at_top = words >> (2 * (start / WORDS) as u32) << (24 - 2 * (within / WORDS) as u32);
            let places: S::u8s = ((at_top & (MISSING << 24)) | (4 << 24)).bitcast();
            *offsets = (first.swizzle_dyn_within_blocks(places), second.swizzle_dyn_within_blocks(places));
        }
        run
    }
}

/// For rows with likelihoods, whose values hold `p`.
#[inline(always)]
fn of_likelihoods<S: Simd, const LIKELIHOOD: bool, const CURVATURE: bool>(
    simd: S,
    tile: &mut Tile,
    rows: &[Uncertain],
    likelihood: &mut Product<S>,
    squares: &mut Lanes,
) {
    let (zero, scale) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, Uncertain::SCALE));
    for (((row, values), curvatures), calls) in
        rows.iter().zip(&mut tile.values).zip(&mut tile.curvatures).zip(&tile.calls)
    {
        for run in 0..BLOCK_LOCI / (2 * S::f32s::LEN) {
            let mut factors = [zero; 2];
            for (v, factor) in factors.iter_mut().enumerate() {
                let offset = (2 * run + v) * S::f32s::LEN;
                let (decoded, missing) = (row.decode(simd, offset), calls.decode(simd, offset).1);
                let (emitted, residual) = decoded.emission(simd, tile::load(simd, values, offset));
                let residual = missing.select(zero, residual);
                tile::store::<S>(residual, values, offset);
                *factor = missing.select(scale, emitted);
                if CURVATURE {
                    let square = residual * residual;
                    tile::store::<S>(square + tile::load(simd, squares, offset), squares, offset);
                    tile::store::<S>(
                        missing.select(zero, decoded.curvature(emitted, square)),
                        curvatures,
                        offset,
                    );
                }
            }
            if LIKELIHOOD {
                // Dividing by the scale keeps a missing call at exactly 1, where its rounded reciprocal would not.
                likelihood.multiply(factors[0] * factors[1] / (scale * scale));
            }
        }
    }
}

/// A product of very many probabilities, with its exponent kept apart: one logarithm serves a block.
pub(super) struct Product<S: Simd> {
    mantissas: S::f32s,
    exponents: S::i32s,
    banked: i64,
}

impl<S: Simd> Product<S> {
    const BIAS: i32 = 127;

    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { mantissas: S::f32s::splat(simd, 1.0), exponents: S::i32s::splat(simd, 0), banked: 0 }
    }

    /// Its sign is dropped. Two calls' worth lies between FLOOR⁴ and 2¹⁰⁰, so that the product stays a normal number.
    #[inline(always)]
    fn multiply(&mut self, factor: S::f32s) {
        let bits = (self.mantissas * factor).abs().bitcast::<S::i32s>();
        self.exponents += bits >> 23;
        self.banked -= i64::from(Self::BIAS) * S::f32s::LEN as i64;
        self.mantissas = ((bits & 0x007f_ffff) | (Self::BIAS << 23)).bitcast();
    }

    #[inline(always)]
    fn bank_exponents(&mut self, simd: S) {
        self.banked += i64::from(self.exponents.reduce_sum());
        self.exponents = S::i32s::splat(simd, 0);
    }

    #[inline(always)]
    pub fn ln(&self) -> f64 {
        let mantissa: f64 = self.mantissas.as_slice().iter().map(|&lane| f64::from(lane)).product();
        mantissa.ln() + self.banked as f64 * std::f64::consts::LN_2
    }
}
