//! What is known of a genotype that was not called with certainty. The readers write it, and both models read it.
//!
//! ```
//! use driftmix_evidence::Likelihoods;
//!
//! // Two reads of the counted allele.
//! let evidence = Likelihoods::new([0.0, 0.25, 1.0]);
//! assert_eq!(evidence.likeliest(), Some(2));
//! assert_eq!(evidence.swapped().values(), [1.0, 0.25, 0.0]);
//! ```

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// `μ·(1 − μ)` of an allele at 1%. Rarer ones say little of drift, and their noise has a long tail. So they count neither in
/// covariances, nor in the reliability that scales those.
pub const MIN_SITE_VARIANCE: f32 = 0.0099;

/// What a sample's genotypes were read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// Calls that are taken as certain.
    #[default]
    Calls,
    /// The likelihoods of reads.
    Reads,
    /// Imputed posteriors or dosages, with their prior divided out.
    Imputed,
}

/// How much a sample's uncertain genotypes say, over the sites where they say anything.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uncertainty {
    /// [`Evidence::Calls`] stands for diploid calls that miss many heterozygotes.
    pub evidence: Evidence,
    /// ρ, the share of the genotypes' variance that they explain: ½ for one read, and 1 for certainty.
    pub reliability: f32,
    /// ε, the share of a homozygote's alleles that its likeliest genotype has wrong.
    pub miscalls: f32,
}

impl Uncertainty {
    /// Above this reliability, about 7×, too few heterozygotes are missed to pass for inbreeding or to hide kinship.
    const BOTH_ALLELES: f32 = 0.96;

    /// Whether each of the two alleles is nearly always seen.
    pub fn shows_both_alleles(self) -> bool {
        self.reliability > Self::BOTH_ALLELES
    }

    /// The alleles that a site is worth: 2ρ.
    pub fn alleles(self) -> f32 {
        if self.shows_both_alleles() { 2.0 } else { 2.0 * self.reliability }
    }
}

/// `P(data | g)` for g = 0, 1 and 2 copies of the counted allele, over the largest of the three.
///
/// The top two bits are the likeliest g, or 3 if all are equal. Below them, seven bits each hold the square roots of the
/// other two, in steps of 1 / [`Self::STEPS`]: the larger g in bits 7 to 13, and the smaller in bits 0 to 6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Likelihoods(pub u16);

impl Likelihoods {
    /// Each read halves a heterozygote's likelihood, and with so many steps the first six halvings are exact to 0.4%.
    /// A ratio under 3·10⁻⁵ (Phred 46) becomes zero.
    pub const STEPS: u16 = 96;
    /// The width of a root.
    pub const ROOT_BITS: u32 = 7;
    /// No evidence: a missing call.
    pub const FLAT: Self = Self::pack(3, Self::STEPS, Self::STEPS);

    const fn pack(likeliest: u16, smaller: u16, larger: u16) -> Self {
        Self((likeliest << Self::ROOT_BITS | larger) << Self::ROOT_BITS | smaller)
    }

    /// From likelihoods on any scale, which are finite and not negative. All zeros count as flat.
    #[inline]
    pub fn new(values: [f32; 3]) -> Self {
        let largest = values[0].max(values[1]).max(values[2]);
        Self::of_roots(values.map(|value| ((value / largest).sqrt() * f32::from(Self::STEPS) + 0.5) as u16))
    }

    /// A tie goes to the heterozygote, so that it does not matter which allele is counted.
    #[inline]
    fn of_roots([none, one, two]: [u16; 3]) -> Self {
        match () {
            () if none == one && one == two => Self::FLAT,
            () if one >= none.max(two) => Self::pack(1, none, two),
            () if none >= two => Self::pack(0, one, two),
            () => Self::pack(2, none, one),
        }
    }

    /// A call of so many `copies`.
    pub const fn certain(copies: u8) -> Self {
        Self::pack(copies as u16, 0, 0)
    }

    /// The copies in the likeliest genotype, unless the likelihoods are flat.
    #[inline]
    pub fn likeliest(self) -> Option<u8> {
        Some((self.0 >> (2 * Self::ROOT_BITS)) as u8).filter(|&copies| copies < 3)
    }

    #[inline]
    fn roots(self) -> [u16; 3] {
        let [smaller, larger] =
            [0, Self::ROOT_BITS].map(|shift| self.0 >> shift & ((1 << Self::ROOT_BITS) - 1));
        match self.likeliest() {
            Some(0) => [Self::STEPS, smaller, larger],
            Some(2) => [smaller, larger, Self::STEPS],
            _ => [smaller, Self::STEPS, larger],
        }
    }

    /// The likelihoods of 0, 1 and 2 copies. The largest is 1.
    #[inline]
    pub fn values(self) -> [f32; 3] {
        self.roots().map(|root| (f32::from(root) / f32::from(Self::STEPS)).powi(2))
    }

    /// The same evidence, with the other allele counted.
    #[inline]
    pub fn swapped(self) -> Self {
        let [none, one, two] = self.roots();
        Self::of_roots([two, one, none])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn two_bytes_keep_the_ratios_whichever_allele_is_counted(values in prop::array::uniform3(1e-9..1.0_f32)) {
            let (stored, largest) = (Likelihoods::new(values), values.into_iter().fold(0.0, f32::max));
            for (kept, value) in stored.values().into_iter().zip(values) {
                prop_assert!((kept.sqrt() - (value / largest).sqrt()).abs() < 0.51 / f32::from(Likelihoods::STEPS));
            }
            prop_assert_eq!(stored.swapped(), Likelihoods::new([values[2], values[1], values[0]]));
        }
    }

    #[test]
    fn flat_likelihoods_are_no_call_and_certain_ones_are_a_call() {
        for flat in [[0.0; 3], [0.333_333, 0.333_334, 0.333_333]] {
            assert_eq!(Likelihoods::new(flat), Likelihoods::FLAT);
        }
        assert_eq!((Likelihoods::FLAT.likeliest(), Likelihoods::FLAT.values()), (None, [1.0; 3]));
        assert_eq!(Likelihoods::new([0.0, 1e-6, 0.7]), Likelihoods::certain(2));
    }
}
