//! Each haplotype's expected allele, for people whose genotypes are in doubt.
//!
//! With `p` and `q` the allele's frequencies in a person's two ancestries and `L` their likelihoods,
//! `P(x, y) ∝ L(x + y) · pˣ(1 − p)¹⁻ˣ · qʸ(1 − q)¹⁻ʸ`. The frequencies are the cohort's own, by maximum likelihood,
//! since the reference's would pull every dosage towards them.

/// Rounds of expectation-maximisation, at most. With one read each, a round halves the distance to the peak.
const MAX_ROUNDS: usize = 40;
/// A change of frequency that no table shows.
const CONVERGED: f32 = 1e-4;
/// Alleles, half of each kind, that are added to each ancestry's, so that no genotype is ruled out.
const PRIOR_ALLELES: f32 = 0.02;

/// A person's genotype at a variant with two alleles.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UncertainCall {
    pub ancestries: [u8; 2],
    /// Of 0, 1 and 2 copies of the allele.
    pub likelihoods: [f32; 3],
}

impl UncertainCall {
    /// The chance that each haplotype has the allele, given its `frequencies` in each ancestry.
    pub fn expected(&self, frequencies: &[f32]) -> [f32; 2] {
        let ([p, q], [none, one, two]) =
            (self.ancestries.map(|a| frequencies[usize::from(a)]), self.likelihoods);
        let (first, second, both) = (one * p * (1.0 - q), one * (1.0 - p) * q, two * p * q);
        let total = (none * (1.0 - p) * (1.0 - q) + first + second + both).max(f32::MIN_POSITIVE);
        [(first + both) / total, (second + both) / total]
    }
}

/// The allele's frequency in each ancestry. `sure` has each one's copies of it and of any allele, in the other people.
pub(crate) fn frequencies(sure: &[[f32; 2]], calls: &[UncertainCall]) -> Vec<f32> {
    let mut frequencies = vec![0.5; sure.len()];
    for _ in 0..MAX_ROUNDS {
        let mut counts = sure.to_vec();
        for call in calls {
            for (ancestry, expected) in call.ancestries.into_iter().zip(call.expected(&frequencies)) {
                let [copies, all] = &mut counts[usize::from(ancestry)];
                (*copies, *all) = (*copies + expected, *all + 1.0);
            }
        }
        let mut change = 0f32;
        for (frequency, [copies, all]) in frequencies.iter_mut().zip(counts) {
            let next = (copies + PRIOR_ALLELES / 2.0) / (all + PRIOR_ALLELES);
            change = change.max((next - std::mem::replace(frequency, next)).abs());
        }
        if change < CONVERGED {
            break;
        }
    }
    frequencies
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_reads_give_each_ancestry_its_own_frequency() {
        // At 0.1 and 0.7, a read of a person with both ancestries has the allele 4 times in 10.
        let reads = |ancestries, n_with: usize| {
            let likelihoods = move |nth| if nth < n_with { [0.0, 0.5, 1.0] } else { [1.0, 0.5, 0.0] };
            (0..100).map(move |nth| UncertainCall { ancestries, likelihoods: likelihoods(nth) })
        };
        let calls = Vec::from_iter(reads([0, 0], 10).chain(reads([0, 1], 40)));
        let found = frequencies(&[[0.0; 2], [7.0, 10.0]], &calls);
        assert!((found[0] - 0.1).abs() < 0.005 && (found[1] - 0.7).abs() < 0.005, "{found:?}");
        let heterozygote = UncertainCall { ancestries: [0, 1], likelihoods: [0.0, 1.0, 0.0] };
        assert!((heterozygote.expected(&[0.1, 0.7])[1] - 0.63 / 0.66).abs() < 1e-6);
    }
}
