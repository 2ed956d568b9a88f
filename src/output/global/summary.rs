//! What `global` says of its fits, on standard output and in `run.json`.

use dystruct::tuning::CHANCE_GAIN;
use serde_json::{Value, json};

use super::{
    ancestry_files::{mode_file, uninformed_note},
    diagnostic_notes,
};
use crate::global::{Diagnostics, Fit, FitDiagnostics, Results};

/// The entries of `run.json`.
pub fn record(results: &Results) -> Value {
    let cohort = &results.cohort;
    json!({
        "settings": results.settings,
        "samples": cohort.n_samples(),
        "variants": cohort.n_variants(),
        "dropped": cohort.dropped_counts(),
        "time_points_years_bp": cohort.years_bp.is_some().then_some(&results.times.years_bp),
        "populations": results.populations,
        "best_k": results.best_k,
        "fits": results.fits.iter().map(fit_record).collect::<Vec<_>>(),
        "diagnostics": results.diagnostics.as_ref().map(diagnostics_record),
        "cluster": results.cluster,
    })
}

/// The lines for standard output.
pub fn lines(results: &Results) -> Vec<String> {
    let cohort = &results.cohort;
    let mut lines = cohort.summary();
    lines.extend(uninformed_note(cohort));
    if cohort.years_bp.is_some() && results.times.years_bp.len() == 1 {
        lines.push(
            "All dates fall in one time point, so there is no drift to fit (see --bin-generations)"
                .to_owned(),
        );
    }
    lines.extend(
        results.populations.iter().map(|names| format!("Components, in order: {}", names.join(", "))),
    );
    lines.extend(results.fits.iter().flat_map(fit_lines));
    lines.extend(choice_of_k(results));
    lines.extend(diagnostic_notes::of(results));
    lines
}

/// The lines that name the best of several K, and say why if another scores higher.
fn choice_of_k(Results { fits, best_k, .. }: &Results) -> Vec<String> {
    let Some(best) = best_k.filter(|_| fits.len() > 1) else { return Vec::new() };
    if fits[0].estimate.by_moments {
        return vec![format!("Best K by the sources that drift alone does not explain: {best}")];
    }
    let scores = fits.iter().filter_map(|fit| Some((fit, fit.estimate.holdout_log_likelihood?)));
    let highest = scores.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(fit, _)| fit.k() != best);
    let reason = highest.map(|(fit, _)| match fit.estimate.has_spare_components() {
        true => {
            format!("K = {} scores higher, but unrelated samples do not show so many components", fit.k())
        }
        false => format!("K = {} scores higher, but by under {CHANCE_GAIN}, as chance can", fit.k()),
    });
    [format!("Best K by held-out log-likelihood: {best}")].into_iter().chain(reason).collect()
}

fn diagnostics_record(diagnostics: &Diagnostics) -> Value {
    let pca = diagnostics.pca.as_ref().map(|pca| {
        json!({
            "basis_samples": pca.in_basis.iter().filter(|&&in_basis| in_basis).count(),
            "basis_variants": pca.n_loci,
            "variance_explained": pca.variance_explained,
        })
    });
    let fit = |fit: &FitDiagnostics| {
        let groups = diagnostics.poorly_fitted(fit);
        json!({ "k": fit.k, "variants": fit.residuals.n_loci, "poorly_fitted_groups": groups })
    };
    json!({
        "samples": diagnostics.samples().len(),
        "variants": diagnostics.n_variants(),
        "related_pairs": diagnostics.relatives.n_found,
        "pca": pca,
        "residuals": diagnostics.fits.iter().map(fit).collect::<Vec<_>>(),
    })
}

/// One entry of `fits` in `run.json`.
fn fit_record(result: &Fit) -> Value {
    let (k, fit) = (result.k(), &result.estimate);
    let modes = result.modes.iter().enumerate().map(|(index, mode)| {
        let file = mode_file(k, index);
        json!({ "starts": mode.n_starts, "screening_objective": mode.objective, "file": file })
    });
    json!({
        "k": k,
        "log_likelihood": fit.log_likelihood,
        "holdout_log_likelihood": fit.holdout_log_likelihood,
        "cv_error": fit.cv_error,
        "ne": fit.ne.as_ref().map(|ne| ne.iter().map(|ne| ne.round()).collect::<Vec<_>>()),
        "estimator": if fit.by_moments { "moments" } else { "likelihood" },
        "warnings": result.findings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "converged": fit.converged,
        "passes": fit.passes.ceil() as u64,
        "screening_loci": fit.n_screening_loci,
        "modes": modes.collect::<Vec<_>>(),
    })
}

/// The lines for one K. Those that start with `Loglikelihood` and `CV` are ADMIXTURE's, for scripts.
fn fit_lines(result: &Fit) -> Vec<String> {
    let (k, fit) = (result.k(), &result.estimate);
    let n_starts: usize = result.modes.iter().map(|mode| mode.n_starts).sum();
    let ending = match (fit.converged, fit.by_moments) {
        (false, _) => "NOT converged",
        // No likelihood is maximised, so further passes would still move it.
        (true, true) => "frequencies settled",
        (true, false) => "converged",
    };
    let mut facts = vec![
        format!("{ending} after {:.0} passes", fit.passes.ceil()),
        format!("{} of {n_starts} starts reached this optimum", result.modes[0].n_starts),
    ];
    if result.modes.len() > 1 {
        facts.push(format!("{} modes", result.modes.len()));
    }
    facts.extend(
        fit.ne.as_ref().map(|ne| {
            format!("N = {}", ne.iter().map(|ne| format!("{ne:.0}")).collect::<Vec<_>>().join(", "))
        }),
    );
    facts.extend(fit.holdout_log_likelihood.map(|score| format!("held-out log-likelihood {score:.1}")));
    let mut lines =
        vec![format!("K = {k}: {}", facts.join("; ")), format!("Loglikelihood: {:.6}", fit.log_likelihood)];
    lines.extend(result.findings.iter().map(|finding| format!("Doubtful at K = {k}: {}", finding.fact)));
    lines.extend(fit.cv_error.map(|error| format!("CV error (K={k}): {error:.5}")));
    lines
}
