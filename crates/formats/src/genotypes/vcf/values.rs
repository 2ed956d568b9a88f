//! What the values of PL, GL, AD, GP and DS mean, in VCF and BCF alike. All alternate alleles count as one.

use evidence::Evidence;

use super::Problem;
use crate::field::Field;
use crate::genotypes::UsedSamples;
use crate::sites::{ABSENT, MISSING, Site, Weights};

/// The chance that a read shows the other allele: Phred 20, the usual least quality of a base.
const READ_ERROR: f32 = 0.01;
/// How far rounding may take a probability past 1, or a dosage past its ploidy.
const ROUNDING: f32 = 0.011;
/// The INFO key under which GLIMPSE gives each alternate allele's frequency in its panel.
pub(in crate::genotypes) const PANEL_FREQUENCY_KEY: &str = "RAF";

/// Why a sample's values cannot be read.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(in crate::genotypes) enum BadValues {
    #[error("which are not numbers")]
    NotNumbers,
    #[error("but its ploidy and the record's alleles call for {0} values")]
    Count(usize),
    #[error("some of which are missing")]
    Incomplete,
    #[error("but none may be negative")]
    Negative,
    #[error("but the logarithm of a likelihood is never above zero")]
    Positive,
    #[error("which are neither probabilities that sum to 1 nor Phred-scaled ones")]
    NotProbabilities,
    #[error("but a dosage is at most 2")]
    AboveTwo,
}

/// How one record is read.
#[derive(Clone, Copy)]
pub(in crate::genotypes) struct Plan {
    /// The field that gives the weights, if the record has one.
    pub source: Option<Field>,
    pub evidence: Evidence,
    /// The alleles that the record lists, which `.` is not.
    n_alleles: usize,
}

impl Plan {
    /// The plan of a record that `has` some fields, or none if its GT is all that is `wanted`. Another field of the
    /// same kind stands in for one that it lacks, as where `bcftools call` gives a site without ALT only AD.
    pub fn new(wanted: Field, n_alleles: usize, has: impl Fn(Field) -> bool) -> Option<Self> {
        if wanted == Field::Gt && has(Field::Gt) {
            return None;
        }
        let first = if n_alleles == 1 && wanted.evidence() == Evidence::Reads { Field::Ad } else { wanted };
        let others = Field::ALL
            .into_iter()
            .filter(|field| wanted == Field::Gt || field.evidence() == wanted.evidence());
        let source = [first, wanted].into_iter().chain(others).find(|&field| has(field));
        Some(Self { source, evidence: source.unwrap_or(wanted).evidence(), n_alleles })
    }

    /// The weights of the sample at this index. `values` is `None` if they are not numbers, and `text` quotes them.
    /// `otherwise` gives the weights of a sample that has none.
    #[inline(always)]
    pub fn of_sample(
        self,
        (sample, used): (usize, &UsedSamples),
        values: Option<&[f32]>,
        call: [u8; 2],
        otherwise: impl FnOnce() -> Weights,
        text: impl FnOnce() -> String,
    ) -> Result<Weights, Problem> {
        match values.ok_or(BadValues::NotNumbers).and_then(|values| self.weights(values, call)) {
            Ok(Weights::OfCall) => Ok(otherwise()),
            Ok(weights) => Ok(weights),
            Err(_) if !used.contains(sample) => Ok(Weights::Flat),
            Err(cause) => Err(Problem::BadValues {
                sample: sample + 1,
                field: self.source.unwrap_or_default(),
                text: text(),
                cause,
            }),
        }
    }

    /// One sample's weights from its `values`, of which NaN is a missing one.
    #[inline(always)]
    fn weights(self, values: &[f32], call: [u8; 2]) -> Result<Weights, BadValues> {
        let Some(field) = self.source.filter(|_| values.iter().any(|value| !value.is_nan())) else {
            return Ok(Weights::OfCall);
        };
        match field {
            Field::Gl if values.iter().any(|&value| value > 0.0) => return Err(BadValues::Positive),
            Field::Gl => {}
            _ if values.iter().any(|&value| value < 0.0) => return Err(BadValues::Negative),
            _ => {}
        }
        let is_haploid = call[1] == ABSENT;
        match field {
            Field::Ad => self.of_read_counts(values, is_haploid),
            Field::Ds => self.of_dosages(values, is_haploid),
            Field::Gp => self.of_probabilities(values, call),
            _ => {
                let scale = if field == Field::Pl { -0.1 } else { 1.0 };
                Ok(of_logarithms(self.by_copies(values, call, |value| scale * value, f32::max)?))
            }
        }
    }

    /// Sets the site's likelihoods and calls. `panel_frequency` gives that of all alternate alleles.
    pub fn finish(self, weights: &[Weights], site: &mut Site, panel_frequency: impl FnOnce() -> Option<f32>) {
        if self.evidence == Evidence::Imputed {
            let frequency = panel_frequency().filter(|frequency| (0.0..=1.0).contains(frequency));
            site.weigh_imputed(weights, frequency.map(|frequency| 1.0 - frequency));
        } else {
            site.weigh_reads(weights);
        }
    }

    /// Joins the values of the genotypes that have equally many copies of allele 0. `bcftools merge` leaves those of
    /// alleles that a sample's own file lacked as missing.
    #[inline(always)]
    fn by_copies(
        self,
        values: &[f32],
        call: [u8; 2],
        scaled: impl Fn(f32) -> f32,
        join: impl Fn(f32, f32) -> f32,
    ) -> Result<Weights, BadValues> {
        let n = self.n_alleles.max(2);
        let n_genotypes = n * (n + 1) / 2;
        let joined = |sum: f32, &value: &f32| match () {
            () if value.is_nan() => sum,
            () if sum.is_nan() => scaled(value),
            () => join(sum, scaled(value)),
        };
        let (weights, [none, one, two]) = match *values {
            [two, one, none] if n == 2 => {
                let all = [none, one, two].map(&scaled);
                (Weights::Diploid(all), all)
            }
            [two, ref others @ ..] if values.len() == n_genotypes => {
                // Genotype j/k, with j ≤ k, is at k (k + 1) / 2 + j.
                let (mut none, mut one) = (f32::NAN, f32::NAN);
                for k in 1..n {
                    let row = &others[k * (k + 1) / 2 - 1..][..=k];
                    (none, one) = (row[1..].iter().fold(none, joined), joined(one, &row[0]));
                }
                (Weights::Diploid([none, one, scaled(two)]), [none, one, two])
            }
            [one, ref others @ ..] if values.len() == n && call[1] >= ABSENT => {
                let none = others.iter().fold(f32::NAN, joined);
                (Weights::Haploid([none, scaled(one)]), [none, none, one])
            }
            [_] if self.n_alleles == 1 => return Ok(Weights::OfCall),
            _ => return Err(BadValues::Count(if call[1] == ABSENT { n } else { n_genotypes })),
        };
        match [none, one, two].map(f32::is_nan) {
            [false, false, false] => Ok(weights),
            [true, true, false] => Ok(Weights::OfCall),
            _ => Err(BadValues::Incomplete),
        }
    }

    #[inline(always)]
    fn of_read_counts(self, counts: &[f32], is_haploid: bool) -> Result<Weights, BadValues> {
        if counts.len() != self.n_alleles && counts.len() != self.n_alleles.max(2) {
            return Err(BadValues::Count(self.n_alleles));
        }
        let (own, others) = (counts[0], counts[1..].iter().map(|count| count.max(0.0)).sum::<f32>());
        if own.is_nan() {
            return Err(BadValues::Incomplete);
        }
        // log L(g) = own · log f + others · log (1 − f), where a read shows allele 0 with chance f = e, ½ or 1 − e.
        let [none, one, two] =
            [READ_ERROR, 0.5, 1.0 - READ_ERROR].map(|f| own * f.log10() + others * (1.0 - f).log10());
        Ok(of_logarithms(if is_haploid {
            Weights::Haploid([none, two])
        } else {
            Weights::Diploid([none, one, two])
        }))
    }

    fn of_dosages(self, dosages: &[f32], is_haploid: bool) -> Result<Weights, BadValues> {
        // PLINK 2 gives one dosage for all alternate alleles.
        if dosages.len() != 1 && dosages.len() + 1 != self.n_alleles {
            return Err(BadValues::Count(self.n_alleles.max(2) - 1));
        }
        let others = dosages.iter().map(|dosage| dosage.max(0.0)).sum::<f32>();
        if others > 2.0 + ROUNDING {
            return Err(BadValues::AboveTwo);
        }
        // Some programs give a haploid's dosage on the scale of a diploid's.
        let none = if others > 1.0 + ROUNDING { others / 2.0 } else { others }.min(1.0);
        Ok(if is_haploid {
            Weights::Haploid([none, 1.0 - none])
        } else {
            Weights::Dosage(2.0 - others.min(2.0))
        })
    }

    /// Up to version 4.2 the specification has GP Phred-scaled, though programs that impute never wrote it so.
    fn of_probabilities(self, values: &[f32], call: [u8; 2]) -> Result<Weights, BadValues> {
        let is_phred = values.iter().any(|&value| value > 1.0 + ROUNDING);
        let scaled = |value: f32| if is_phred { power_of_ten(-0.1 * value) } else { value };
        let total: f32 = values.iter().filter(|value| !value.is_nan()).map(|&value| scaled(value)).sum();
        // Whole Phred scores are off by up to 12%, and some programs shift the least to zero.
        let is_whole =
            if is_phred { (0.8..=1.2).contains(&total) || values.contains(&0.0) } else { total < 1.1 };
        match self.by_copies(values, call, scaled, |sum, value| sum + value)? {
            Weights::OfCall => Ok(Weights::OfCall),
            _ if !is_whole => Err(BadValues::NotProbabilities),
            Weights::Diploid(posterior) => Ok(Weights::of_posterior(posterior)),
            Weights::Haploid([none, one]) if none != one => Ok(Weights::Haploid([none / total, one / total])),
            _ => Ok(Weights::Flat),
        }
    }
}

/// The weights of a sample without values. Its call stands, unless it `is_imputed` where reads are wanted.
pub(in crate::genotypes) fn without_values(
    evidence: Evidence,
    call: [u8; 2],
    is_imputed: impl FnOnce() -> bool,
) -> Weights {
    if call[0] == MISSING || evidence == Evidence::Reads && is_imputed() {
        Weights::Flat
    } else {
        Weights::OfCall
    }
}

#[inline(always)]
fn power_of_ten(exponent: f32) -> f32 {
    (exponent * std::f32::consts::LOG2_10).exp2()
}

/// Likelihoods from their decimal logarithms. An infinite largest one leaves nothing to tell them apart.
#[inline(always)]
fn of_logarithms(logarithms: Weights) -> Weights {
    fn over_largest<const N: usize>(logarithms: [f32; N]) -> Option<[f32; N]> {
        let largest = logarithms.into_iter().fold(f32::NEG_INFINITY, f32::max);
        // The floor keeps clear of subnormal numbers, which are slow.
        largest
            .is_finite()
            .then(|| logarithms.map(|logarithm| power_of_ten((logarithm - largest).max(-20.0))))
    }
    match logarithms {
        Weights::Diploid(logarithms) => over_largest(logarithms).map_or(Weights::Flat, Weights::Diploid),
        Weights::Haploid(logarithms) => over_largest(logarithms).map_or(Weights::Flat, Weights::Haploid),
        other => other,
    }
}
