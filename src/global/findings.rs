//! Puts into words what speaks against a fit.

use std::fmt;

use cohort::Cohort;
use dystruct::{Assessment, Caution, Fitted, Status};
use report::counted;

use super::{results::Fit, source::Groups};
use crate::words::{list, some_of};

/// One thing that is doubtful.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// What was found.
    pub fact: String,
    /// What it means for the shares, and what to do.
    pub advice: &'static str,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}; {}", self.fact, self.advice)
    }
}

impl Finding {
    pub(crate) fn model_without_pools() -> Self {
        let fact =
            "the model has format version 1, so the errors leave out the noise of its frequencies".to_owned();
        Self { fact, advice: "if it had few samples, the shares are drawn towards equal ones: fit it again" }
    }
}

/// The statuses that a sample has for itself. Those of the fit as a whole are its cautions.
const OF_SAMPLES: [(Status, &str, &str); 4] = [
    (Status::FewCalls, "too few calls to tell the components apart", "do not use those shares"),
    (Status::PredatesSources, "far older than the sources", "such samples are not mixtures of them"),
    (Status::UnlikeLabel, "unlike the others of the same label", "they were placed, and not used as sources"),
    (
        Status::OutsideSources,
        "far from any mixture of the sources",
        "a source may be missing, or K too small",
    ),
];

/// What the statuses of samples and groups say.
pub fn of_samples(cohort: &Cohort, assessment: &Assessment) -> Vec<Finding> {
    let named = |names: Vec<&str>, noun: &str, status: Status, what: &str, advice| {
        let fact = format!(
            "{what} (status {}): {} ({})",
            status.name(),
            counted(names.len(), noun),
            some_of(&names)
        );
        (!names.is_empty()).then_some(Finding { fact, advice })
    };
    let of_status = |&(status, what, advice): &(Status, &str, &'static str)| {
        let samples = (0..cohort.n_samples()).filter(|&sample| assessment.statuses[sample] == status);
        named(samples.map(|sample| &*cohort.sample(sample).id).collect(), "sample", status, what, advice)
    };
    let [.., (outside, what, advice)] = OF_SAMPLES;
    let groups = Groups::of(cohort).names.into_iter().zip(&assessment.groups);
    let far =
        groups.filter(|(_, group)| group.status == outside && group.n > 1).map(|(name, _)| name).collect();
    OF_SAMPLES.iter().filter_map(of_status).chain(named(far, "group", outside, what, advice)).collect()
}

/// All that is doubtful about one K.
pub(super) fn of_fit(cohort: &Cohort, fit: &Fitted, populations: Option<&[String]>) -> Vec<Finding> {
    let name =
        |k: usize| populations.map_or_else(|| format!("component {}", k + 1), |names| names[k].clone());
    let of_caution = |caution: &Caution| match *caution {
        Caution::SpareComponents(0) => (
            "the samples show no significant structure (status no_structure)".to_owned(),
            "the shares are noise: more sites or calls are needed, or the samples are one population",
        ),
        Caution::SpareComponents(n_axes) => (
            format!("the data show only {} components (status unresolved)", n_axes + 1),
            "the others are noise, and the errors are widened: use a smaller K",
        ),
        Caution::WeakSource(k) => (
            format!(
                "{} differs from a mixture of the others by no more than drift or noise could (status unresolved)",
                name(k)
            ),
            "it may be a drifted or admixed population: K is too large, or a true source was not sampled",
        ),
        Caution::Unanchored(k) => (
            format!("hardly any samples lack {}", name(k)),
            "the shares are relative, and the errors are widened: add unmixed samples of the other sources",
        ),
        Caution::LoneSource(k) => (
            format!("{} rests on one sample", name(k)),
            "its drift is not measured, so the errors are widened",
        ),
        Caution::CousinSources(drift) => (
            format!("the sampled sources seem to be cousins of the true ones, by a drift of {drift:.3}"),
            "the shares are corrected for that, and the errors are widened",
        ),
        Caution::StartsDisagree(difference) => (
            format!("starts that are as good disagree, by {difference:.2} in a typical share"),
            "the errors are widened: compare the files in modes/, or use --supervised",
        ),
        Caution::EstimatorsDisagree(difference) => (
            format!(
                "the likelihood and the moment estimator disagree, by {difference:.2} in one population's share"
            ),
            "drift or unequal sampling may have tilted the fit: give --dates, or compare --method moments",
        ),
        Caution::SizeAtBound(k) => (
            format!("the effective size of {} is at its bound", name(k)),
            "its frequencies through time are not to be trusted: widen --bin-generations, or give --ne",
        ),
    };
    let unconverged = (!fit.converged).then(|| {
        let advice = if fit.was_cut_short {
            "its spare components were still fitting noise; lower K, or follow them to the end with --max-passes 40000"
        } else {
            "K may be more than the data support; otherwise raise --max-passes"
        };
        ("the fit did not converge".to_owned(), advice)
    });
    let findings = unconverged.into_iter().chain(fit.cautions.iter().map(of_caution));
    findings
        .map(|(fact, advice)| Finding { fact, advice })
        .chain(of_samples(cohort, &fit.assessment))
        .collect()
}

/// Warns in full of the best K, or of all if there is none, and names the other values that are doubtful.
pub(super) fn warn(fits: &[Fit], best_k: Option<usize>) {
    let (chosen, others): (Vec<&Fit>, Vec<&Fit>) =
        fits.iter().partition(|fit| best_k.is_none_or(|k| k == fit.k()));
    for fit in chosen {
        fit.findings.iter().for_each(|finding| tracing::warn!("K = {}: {finding}", fit.k()));
    }
    let doubtful: Vec<usize> =
        others.iter().filter(|fit| !fit.findings.is_empty()).map(|fit| fit.k()).collect();
    if !doubtful.is_empty() {
        tracing::warn!("the fits at K = {} are doubtful; the summary and run.json say why", list(doubtful));
    }
    let (lowest, highest) = (fits[0].k(), fits[fits.len() - 1].k());
    match best_k.filter(|_| fits.len() > 1) {
        Some(k) if k == highest => {
            tracing::warn!("the best K, {k}, is the largest tried; widen the range of -k")
        }
        Some(k) if k == lowest && k > 2 => {
            tracing::warn!("the best K, {k}, is the smallest tried; widen the range of -k")
        }
        _ => {}
    }
}
