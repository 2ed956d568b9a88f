//! What a batch's genotypes say about ancestry, window by window: all that the ancestry layer sees of them.

use fearless_simd::{prelude::*, u32x16};
use serde::{Deserialize, Serialize};

use crate::genotypes::CallKind;
use crate::lanes::{LANES, Lanes, Vector, exp};
use crate::shortlist::Shortlist;

/// Likelihoods relative to the best, as bits 12 to 27 of floats between 2⁻³¹ and 1. That is more precise than
/// a 16-bit float of either standard, and decodes with a shift.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Likelihoods([u16; LANES]);

impl Likelihoods {
    /// From logarithms up to zero.
    #[inline(always)]
    pub fn of_logs<S: Simd>(logs: Vector<S>) -> Likelihoods {
        Likelihoods::new(exp(logs))
    }

    /// From values up to one.
    #[inline(always)]
    pub fn new<S: Simd>(values: Vector<S>) -> Likelihoods {
        const LEAST: f32 = 2e-9;
        let bits = (values.max(LEAST).bitcast::<u32x16<S>>() + (1 << 11)) >> 12;
        Likelihoods(std::array::from_fn(|lane| bits[lane] as u16))
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Vector<S> {
        (u32x16::from_fn(simd, |lane| u32::from(self.0[lane])) << 12 | 0x3000_0000).bitcast()
    }
}

/// Factors of up to 256, as precise as [`Likelihoods`].
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Factors(Likelihoods);

impl Factors {
    const MOST: f32 = 256.0;

    #[inline(always)]
    pub fn new<S: Simd>(values: Vector<S>) -> Factors {
        Factors(Likelihoods::new((values * Self::MOST.recip()).min(1.0)))
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Vector<S> {
        self.0.load(simd) * Self::MOST
    }
}

/// The evidence of one batch on one chromosome.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Evidence {
    /// How each person's alleles were read. A phase that the reference contradicts counts as none.
    pub kinds: [CallKind; LANES],
    /// They tile the chromosome.
    pub lists: Vec<Shortlist>,
    /// By window and ordered pair of places on its list.
    pub likelihoods: Vec<Likelihoods>,
    /// By window, the relative odds that the two haplotypes trade places before it.
    pub swap_odds: Vec<Lanes>,
    /// By haplotype, window and place, the factor on the probability of a change from it or to it before the window.
    pub breaks: [Vec<Factors>; 2],
    /// By word, the first haplotype of the working phase.
    pub first_haplotypes: Vec<[u32; LANES]>,
}
