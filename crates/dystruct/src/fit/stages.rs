//! The stages of one K.

use std::{mem, sync::Arc};

use super::{
    grafts,
    job::Job,
    passes::{Fit, Measurement, Stage},
    result::{Fitted, Frequencies, Start},
    screening::PcaStart,
    settings::Method,
    solution::Solution,
    tolerance::Tolerance,
    whole_start,
};
use crate::{
    backend::Error,
    estimate::start,
    matching::aligned,
    model::drift::DriftVariance,
    model::loci::Loci,
    moments::{
        estimator::{Estimate, Study},
        status::Caution,
    },
    task::{CallSubset, Fold},
    tuning,
};

/// Starts may always hold the trajectories of this many loci between them.
const MAX_LOCI_IN_FLIGHT: usize = 100_000;

/// `pca` is there if the likelihood needs starts, which do not wait for the study.
pub(super) fn fit<'a>(
    job: &'a Job,
    k: usize,
    await_study: impl Fn() -> Result<Arc<Study<'a>>, Error>,
    pca: Option<&PcaStart>,
) -> Result<(Fitted, Frequencies<'a>), Error> {
    let Job { design, settings, all_loci, .. } = job;
    let screening = pca.map_or_else(|| all_loci.clone(), |pca| pca.loci_for(k));
    let mut screened = if job.uses_moments() { Vec::new() } else { screen(job, k, pca, &screening)? };
    let study = &*await_study()?;
    let has_spares = pca.is_some_and(|pca| pca.has_spare_components(k, study.linkage()));
    let tolerance = pca.map_or(Tolerance::FINAL, |pca| Tolerance::of_result(pca.gap(k), has_spares));
    let mut stage = Stage {
        calls: CallSubset::All,
        settled: screening == *all_loci && !job.uses_moments(),
        ..Stage::new(all_loci, tolerance, settings)
    };
    if has_spares && settings.method == Method::Default {
        stage.max_passes = tuning::max_passes_with_spares(settings.max_passes, design.row_order.n_rows());
    }
    let (estimate, starts, mut fit);
    if job.uses_moments() {
        let turn = job.observer.await_turn(k);
        let (found, endings) = match design.labels {
            Some(_) => study.supervised(k, settings.ne.as_deref())?,
            None => study.unsupervised(k, settings.ne.as_deref(), job.n_starts(k))?,
        };
        drop(turn);
        job.note_done(job.n_starts(k));
        (fit, starts) = (with_sizes(job, k, &found)?, endings);
        finish(job, &mut fit, &mut stage)?;
        estimate = found;
    } else {
        let by_objective = |&a: &usize, &b: &usize| screened[a].objective.total_cmp(&screened[b].objective);
        let best = (0..screened.len()).rev().max_by(by_objective).expect("there is a start");
        if settings.method == Method::Default {
            grafts::improve(job, (&mut screened, best), study.related_pairs(), &screening)?;
        }
        let best = &screened[best];
        fit = Fit::new(job, best.clone());
        let review = || Ok(study.review(&best.ne));
        let review = threads::with_prepared(job.overlaps(), review, |_| finish(job, &mut fit, &mut stage))?;
        let ancestry = &fit.state.solution.ancestry;
        // Where a start that is as good would have led, had it moved on all loci as the best did.
        let as_good = screened.iter().filter(|start| best.objective - start.objective < tuning::CHANCE_GAIN);
        let rival = |start: &Solution| {
            let shares = aligned(&best.ancestry, &start.ancestry, k);
            shares
                .iter()
                .zip(&best.ancestry)
                .zip(ancestry)
                .map(|((own, best), last)| own - best + last)
                .collect()
        };
        let n_axes = pca
            .map_or(0, |pca| pca.axes.strengths.iter().filter(|&&axis| axis > tuning::REAL_STRENGTH).count());
        estimate = study.around(ancestry, review, as_good.map(rival).collect(), n_axes)?;
        starts = screened.into_iter().map(|start| (start.ancestry, start.objective)).collect();
    }

    let Measurement { log_likelihood, variance_inflation, shrinkage } = fit.measure()?;
    let (solution, Estimate { assessment, sources, pools, mut cautions, has_large_pools, .. }) =
        (&fit.state.solution, estimate);
    let is_at_bound = |&j: &usize| {
        settings.ne.is_none() && !(tuning::MIN_NE * 1.01..tuning::MAX_NE).contains(&solution.ne[j])
    };
    cautions.extend((0..k).filter(is_at_bound).map(Caution::SizeAtBound));
    let pool_of = pools.by_row(design.row_order.n_rows());
    let fitted = Fitted {
        assessment,
        cautions,
        sources,
        pool_of: (0..pool_of.len()).map(|sample| pool_of[design.row_order.row_of(sample)]).collect(),
        by_moments: job.uses_moments(),
        ne: design.is_dated().then(|| solution.ne.clone()),
        log_likelihood,
        holdout_log_likelihood: fit.state.holdout_log_likelihood,
        cv_error: cross_validate(job, &fit, stage)?,
        converged: solution.converged,
        was_cut_short: !solution.converged && stage.max_passes < settings.max_passes,
        passes: solution.passes,
        trace: solution.trace.clone(),
        starts: (starts.iter())
            .map(|(shares, objective)| Start {
                ancestry: design.row_order.to_samples(shares, k),
                objective: *objective,
            })
            .collect(),
        n_screening_loci: if job.uses_moments() { study.n_loci() } else { screening.count },
    };
    job.note_done(1);
    let shrinkage = (has_large_pools && !job.uses_moments()).then_some(shrinkage);
    Ok((fitted, Frequencies { fit, variance_inflation, pools, shrinkage }))
}

/// A fit of the frequencies to the moment estimator's shares, with N learned on a few loci unless it is given.
fn with_sizes<'a>(job: &'a Job, k: usize, estimate: &Estimate) -> Result<Fit<'a>, Error> {
    // This estimator stores no starts. Version 1 of the checkpoint may hold the likelihood's, and folds scored with them.
    job.progress.with(k, |progress| {
        if !mem::take(&mut progress.starts).is_empty() {
            progress.folds.clear();
        }
    });
    let fit_from = |solution| {
        let mut fit = Fit::new(job, solution);
        fit.left_out.clone_from(&estimate.left_out);
        fit
    };
    let mut fit = fit_from(Solution::new(estimate.shares.clone(), first_sizes(job, k)));
    if job.design.is_dated() && job.settings.ne.is_none() {
        let loci = Loci::spread(job.design.n_loci, tuning::NE_LOCI);
        // Effective sizes are always learned under the true variance.
        let (drift, rough) = (DriftVariance::WrightFisher, Stage::new(&loci, Tolerance::ROUGH, job.settings));
        let stage = Stage { drift, settled: true, learns_ne: true, ..rough };
        fit.converge(stage, &mut ())?;
    }
    Ok(fit_from(fit.state.solution.clone()))
}

/// Takes a fit over all loci: without the hidden calls, which are then scored, and at last with them.
fn finish(job: &Job, fit: &mut Fit, stage: &mut Stage) -> Result<(), Error> {
    let mut snapshots = job.observer.begin(fit.state.solution.k(), fit.id);
    if let Some(state) = snapshots.restore()? {
        fit.resume(state);
    }
    if let (Some(fold), None) = (job.settings.hidden_fold(), fit.state.holdout_log_likelihood) {
        let hiding = Stage { calls: CallSubset::Without(fold), tolerance: Tolerance::ROUGH, ..*stage };
        fit.converge(hiding, &mut *snapshots)?;
        fit.state.holdout_log_likelihood = Some(fit.score(fold)?);
        stage.settled = true;
    }
    fit.converge(*stage, &mut *snapshots)?;
    snapshots.finish(&fit.state)
}

fn first_sizes(job: &Job, k: usize) -> Vec<f64> {
    job.settings.ne.as_deref().unwrap_or(&[tuning::DEFAULT_NE]).iter().copied().cycle().take(k).collect()
}

/// Fits every start to the screening loci.
fn screen(job: &Job, k: usize, pca: Option<&PcaStart>, loci: &Loci) -> Result<Vec<Solution>, Error> {
    let progress = job.progress;
    let is_due = |attempt: &usize| progress.with(k, |progress| !progress.starts.contains_key(attempt));
    let attempts: Vec<usize> = (0..job.n_starts(k)).filter(is_due).collect();
    job.note_done(job.n_starts(k) - attempts.len());
    // Starts on many loci hold nearly as much as a full fit, though small ones always have room.
    let room = job.design.n_loci.max(MAX_LOCI_IN_FLIGHT) / loci.count;
    let width = job.backend.in_flight().starts.min(room).min(attempts.len());
    let try_start = |&attempt: &usize| {
        let solution = whole_start::screen(job, first_solution(job, k, attempt, pca), loci, width)?;
        tracing::debug!(
            k,
            attempt,
            objective = solution.objective,
            passes = solution.trace.len(),
            "start screened"
        );
        progress.with(k, |progress| progress.starts.insert(attempt, solution));
        job.note_done(1);
        Ok::<_, Error>(())
    };
    threads::for_each(&attempts, width, try_start)?;
    Ok(progress.with(k, |progress| progress.starts.values().cloned().collect()))
}

fn first_solution(job: &Job, k: usize, attempt: usize, pca: Option<&PcaStart>) -> Solution {
    let Job { design, settings, .. } = job;
    let mut ancestry = match (pca, &design.labels) {
        (Some(pca), _) => start::from_axes(&pca.axes, k, attempt, settings.seed),
        (None, labels) => start::from_labels(labels.as_ref().expect("only labels replace the axes"), k),
    };
    for (theta, _) in
        ancestry.chunks_exact_mut(k).zip(&*design.alleles).filter(|(_, alleles)| **alleles == 0.0)
    {
        theta.fill(1.0 / k as f64);
    }
    Solution::new(ancestry, first_sizes(job, k))
}

/// ADMIXTURE's procedure: each fold is hidden in turn, and the fit is continued without it.
fn cross_validate(job: &Job, finished: &Fit, stage: Stage) -> Result<Option<f64>, Error> {
    let (k, n_folds) = (finished.state.solution.k(), job.settings.cv_folds);
    for index in job.progress.with(k, |progress| progress.folds.len())..n_folds {
        let edge = |index: usize| index as f32 / n_folds as f32;
        let fold = Fold { seed: job.settings.seed, from: edge(index), to: edge(index + 1) };
        let mut fit = Fit::new(job, finished.state.solution.clone());
        fit.left_out.clone_from(&finished.left_out);
        let hiding =
            Stage { calls: CallSubset::Without(fold), tolerance: Tolerance::ROUGH, settled: false, ..stage };
        fit.converge(hiding, &mut ())?;
        let sums = fit.score_as_fitted(fold)?;
        job.progress.with(k, |progress| progress.folds.push((sums.deviance(), sums.n_calls as u64)));
        job.note_done(1);
    }
    let folds = job.progress.with(k, |progress| progress.folds.clone());
    let (deviance, n_calls) =
        folds.iter().fold((0.0, 0), |(deviance, n), fold| (deviance + fold.0, n + fold.1));
    // ADMIXTURE's mean includes the calls at fixed variants, whose deviance is zero.
    Ok((n_calls > 0).then(|| deviance / n_calls as f64 * (1.0 - job.design.fixed_share)))
}
