//! Genotype likelihoods as the kernels read them. Only the emission differs from that of calls:
//!
//! `L(p) = L₀·(1 − p)² + 2·L₁·p·(1 − p) + L₂·p²`, whose residual is `r = L′(p) / L(p)`.

use evidence::{Evidence, Likelihoods, Uncertainty};
use fearless_simd::prelude::*;

use super::block::{BLOCK_LOCI, Calls, MISSING, WORDS};

/// One row's [`Likelihoods`] in a block. Locus `j + 16·v` is in half `v % 2` of word `j + 16·(v / 2)`, so that one
/// shift puts consecutive loci in a vector's lanes.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Uncertain([u32; BLOCK_LOCI / 2]);

/// A vector of loci.
#[derive(Clone, Copy)]
pub(crate) struct Decoded<S: Simd> {
    /// The likeliest genotype, or [`MISSING`].
    likeliest: S::u32s,
    /// Of 0, 1 and 2 copies. The largest is [`Uncertain::SCALE`].
    likelihoods: [S::f32s; 3],
}

impl Uncertain {
    pub const FLAT: Self = Self([Likelihoods::FLAT.0 as u32 * 0x0001_0001; BLOCK_LOCI / 2]);
    /// The largest likelihood, as it is decoded.
    pub const SCALE: f32 = (Likelihoods::STEPS * Likelihoods::STEPS) as f32;
    const LIKELIEST_SHIFT: u32 = 2 * Likelihoods::ROOT_BITS;

    #[inline(always)]
    fn place(locus: usize) -> (usize, u32) {
        (locus / (2 * WORDS) * WORDS + locus % WORDS, (locus / WORDS % 2 * 16) as u32)
    }

    #[inline(always)]
    pub fn set(&mut self, locus: usize, likelihoods: Likelihoods) {
        let (word, shift) = Self::place(locus);
        self.0[word] = self.0[word] & !(0xffff << shift) | u32::from(likelihoods.0) << shift;
    }

    /// The likeliest genotypes.
    #[inline(always)]
    pub fn calls(&self) -> Calls {
        let mut calls = [0; WORDS];
        for (pair, words) in self.0.as_chunks::<WORDS>().0.iter().enumerate() {
            for (call, word) in calls.iter_mut().zip(words) {
                *call |= (word >> Self::LIKELIEST_SHIFT & MISSING | word >> 30 << 2) << (4 * pair);
            }
        }
        Calls(calls)
    }

    #[inline(always)]
    pub fn decode<S: Simd>(&self, simd: S, offset: usize) -> Decoded<S> {
        let (word, shift) = Self::place(offset);
        let codes = S::u32s::from_slice(simd, &self.0[word..][..S::u32s::LEN]) >> shift;
        let root_mask = (1 << Likelihoods::ROOT_BITS) - 1;
        let smaller: S::f32s = (codes & root_mask).bitcast::<S::i32s>().to_float();
        let larger: S::f32s = ((codes >> Likelihoods::ROOT_BITS) & root_mask).bitcast::<S::i32s>().to_float();
        let (smaller, larger, top) = (smaller * smaller, larger * larger, S::f32s::splat(simd, Self::SCALE));
        let likeliest = (codes >> Self::LIKELIEST_SHIFT) & MISSING;
        let (is_none, is_two) = (likeliest.simd_eq(0), likeliest.simd_eq(2));
        let one = is_none.select(smaller, is_two.select(larger, top));
        Decoded { likeliest, likelihoods: [is_none.select(top, smaller), one, is_two.select(top, larger)] }
    }

    /// `Σ ln(L₀ + L₁ + L₂)` over the first `n_loci`, with the largest of each three at 1.
    #[inline(always)]
    pub fn log_normaliser<S: Simd>(&self, simd: S, n_loci: usize) -> f64 {
        // No lane has more than 64 factors, each from 1 to 3.
        let mut products = S::f32s::splat(simd, 1.0);
        for offset in (0..BLOCK_LOCI).step_by(S::f32s::LEN) {
            let [none, one, two] = self.decode(simd, offset).likelihoods;
            products *= (none + one + two) * Self::SCALE.recip();
        }
        let product: f64 = products.as_slice().iter().map(|&lane| f64::from(lane)).product();
        product.ln() - (BLOCK_LOCI - n_loci) as f64 * 3.0_f64.ln()
    }
}

impl<S: Simd> Decoded<S> {
    /// `L(p)`, times [`Uncertain::SCALE`], and the residual.
    #[inline(always)]
    pub fn emission(self, simd: S, p: S::f32s) -> (S::f32s, S::f32s) {
        let ([none, one, two], q) = (self.likelihoods, S::f32s::splat(simd, 1.0) - p);
        // The likelihood given that the first allele is the other one, and the counted one.
        let (other, counted) = (one.mul_add(p, none * q), two.mul_add(p, one * q));
        let (likelihood, slope) = (counted.mul_add(p, other * q), counted - other);
        (likelihood, (slope + slope) * likelihood.approximate_recip())
    }

    /// `−∂r/∂p = r² − L″/L`, from `L` and `r²`. For reads it is at least `r²/2`. Dosages are raised to that, since their
    /// likelihood need not be concave.
    #[inline(always)]
    pub fn curvature(self, likelihood: S::f32s, square: S::f32s) -> S::f32s {
        let [none, one, two] = self.likelihoods;
        let bend = one + one - none - two;
        (bend + bend).mul_add(likelihood.approximate_recip(), square).max(square * 0.5)
    }

    /// An estimate of the sample's allele frequency whose expectation is that frequency, and where there is none.
    ///
    /// Reads miss either allele of a heterozygote equally often, so half the likeliest genotype has the expectation
    /// `ε + (1 − 2ε)·p` at any depth. A posterior mean at the frequency μ has `μ + ρ·(p − μ)`, to first order.
    #[inline(always)]
    pub fn frequency(self, simd: S, mean: S::f32s, uncertainty: Uncertainty) -> (S::f32s, S::mask32s) {
        let Uncertainty { evidence, reliability, miscalls } = uncertainty;
        let estimate = if evidence == Evidence::Imputed {
            let variance = mean.mul_add(-mean, mean);
            (self.emission(simd, mean).1 * variance).mul_add(0.5 / reliability, mean)
        } else {
            let copies: S::f32s = self.likeliest.bitcast::<S::i32s>().to_float();
            (copies * 0.5 - miscalls) * (1.0 - 2.0 * miscalls).recip()
        };
        (estimate, self.likeliest.simd_eq(MISSING))
    }
}
