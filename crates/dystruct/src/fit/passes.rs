//! One fit: the passes that it makes over the loci.

use std::mem;

use super::{
    ascent::Ascent,
    job::Job,
    observer::SnapshotWriter,
    settings::{Method, Settings},
    solution::{Solution, TracePoint},
    state::{FitState, OptimiserState},
    tolerance::Tolerance,
};
use crate::{
    FLOOR,
    backend::Error,
    estimate::{
        posterior::{PassStatistics, Posterior},
        svi::Dirichlets,
    },
    kernel::curvature::{Curvature, efficiencies},
    model::loci::Loci,
    model::{
        design::Design,
        drift::{Drift, DriftVariance},
        rows::ByRow,
        shrinkage::Shrinkage,
    },
    task::{CallSubset, CallSums, Export, Exported, FitId, Fold, Parameters, Pools, Score, Step},
    tuning,
};

/// A stretch of a fit over one set of calls.
#[derive(Clone, Copy)]
pub(super) struct Stage<'a> {
    pub loci: &'a Loci,
    pub calls: CallSubset,
    pub tolerance: Tolerance,
    pub max_passes: usize,
    pub drift: DriftVariance,
    /// Whether θ is already near its end, so that new blocks must catch up with it in full.
    pub settled: bool,
    /// Whether N is stepped, which takes a θ that is given.
    pub learns_ne: bool,
}

impl<'a> Stage<'a> {
    /// One that takes a rough θ to the `tolerance` on the training calls, as the settings say.
    pub fn new(loci: &'a Loci, tolerance: Tolerance, settings: &Settings) -> Self {
        let (calls, &Settings { max_passes, drift, .. }) = (settings.training_calls(), settings);
        Self { loci, calls, tolerance, max_passes, drift, settled: false, learns_ne: false }
    }
}

/// A fit, whose trajectories the backend holds until it is dropped.
pub(super) struct Fit<'a> {
    pub job: &'a Job<'a>,
    pub id: FitId,
    drift: DriftVariance,
    /// Whether it has just been resumed, within its stage.
    is_midway: bool,
    /// The rows that do not shape the frequencies, ascending.
    pub left_out: Vec<u32>,
    pub state: FitState,
}

impl Drop for Fit<'_> {
    fn drop(&mut self) {
        self.job.backend.forget(self.id);
    }
}

impl<'a> Fit<'a> {
    pub fn new(job: &'a Job<'a>, solution: Solution) -> Self {
        let state = FitState { holdout_log_likelihood: None, solution, optimiser: OptimiserState::default() };
        Self {
            job,
            id: job.new_fit(),
            drift: job.settings.drift,
            is_midway: false,
            left_out: Vec::new(),
            state,
        }
    }

    /// Goes on from a snapshot, whose trajectories have been restored.
    pub fn resume(&mut self, state: FitState) {
        (self.state, self.is_midway) = (state, true);
    }

    fn parameters(&self, calls: CallSubset) -> Parameters {
        let Solution { ancestry, ne, .. } = &self.state.solution;
        let left_out = self.left_out.clone();
        Parameters { calls, left_out, ..Parameters::new(self.id, self.job.design, ancestry, self.drift, ne) }
    }

    /// The plainest step of a stage's next pass.
    fn step(&self, stage: Stage, by_newton: bool) -> Step {
        let is_joining = self.state.n_passes() == 0 && !stage.settled;
        let warm_up = match (is_joining, by_newton) {
            (true, false) => tuning::JOIN_STEPS,
            (true, true) => 0,
            (false, false) => tuning::REBUILD_STEPS,
            (false, true) => tuning::NEWTON_REBUILD_STEPS,
        };
        Step::plain(Parameters { warm_up, by_newton, ..self.parameters(stage.calls) })
    }

    /// Runs a stage to convergence.
    pub fn converge(&mut self, stage: Stage, snapshots: &mut dyn SnapshotWriter) -> Result<(), Error> {
        self.drift = stage.drift;
        if !mem::take(&mut self.is_midway) {
            (self.state.solution.converged, self.state.optimiser.dirichlets) = (false, None);
            self.state.solution.trace.clear();
            self.state.optimiser.ascent.iter_mut().for_each(Ascent::change_calls);
        }
        while !self.state.solution.converged && self.state.n_passes() < stage.max_passes {
            match self.job.settings.method {
                Method::Published => self.svi_pass(stage)?,
                Method::Default | Method::Moments => self.newton_pass(stage)?,
            }
            snapshots.after_pass(&self.state)?;
        }
        Ok(())
    }

    /// A pass of stochastic variational inference.
    pub fn svi_pass(&mut self, stage: Stage) -> Result<(), Error> {
        self.drift = stage.drift;
        let (Job { design, backend, fixed, .. }, k) = (self.job, self.state.solution.k());
        let (before, mut log_likelihood) = (self.state.solution.ancestry.clone(), 0.0);
        let mut dirichlets = self
            .state
            .optimiser
            .dirichlets
            .take()
            .unwrap_or_else(|| Dirichlets::new(&before, &design.alleles, k));
        for blocks in stage.loci.minibatches(tuning::MINIBATCHES) {
            dirichlets.write_weights(fixed, &mut self.state.solution.ancestry);
            let sums = backend.ask(self.step(stage, false), &blocks)?.calls;
            dirichlets.fold(&sums, &self.state.solution.ancestry);
            log_likelihood += sums.log_likelihood();
        }
        self.record(stage.loci, log_likelihood);
        let solution = &mut self.state.solution;
        dirichlets.write_means(fixed, &mut solution.ancestry);
        let squares: f64 = before.iter().zip(&solution.ancestry).map(|(a, b)| (a - b).powi(2)).sum();
        // SVI's steps are short, so the same distance from the end shows as a smaller change.
        solution.converged = (squares / before.len() as f64).sqrt() < 0.5 * stage.tolerance.change;
        self.state.optimiser.dirichlets = Some(dirichlets);
        Ok(())
    }

    /// A Kalman step on the frequencies, and then a Newton step on θ or, if that is given, on N.
    fn newton_pass(&mut self, stage: Stage) -> Result<(), Error> {
        let (job, row_order, is_given) = (self.job, &self.job.design.row_order, self.job.uses_moments());
        let (k, pass) = (self.state.solution.k(), self.state.n_passes());
        let mut ascent =
            self.state.optimiser.ascent.take().unwrap_or_else(|| Ascent::new(&self.state.solution));
        let is_due = pass < tuning::EARLY_PASSES || pass % tuning::RENEWAL_PASSES == 0;
        // With θ given, the efficiencies hardly change.
        let renews = if is_given { stage.learns_ne && pass == 0 } else { is_due };
        let n_sentinels = tuning::MIN_STEP_SENTINELS.max(tuning::STEP_SENTINELS_PER_COMPONENT * k);
        let profiled = if renews && !is_given && k > 1 { stage.loci.profiled() } else { Vec::new() };
        let profiled_share = profiled.len() as f64 / stage.loci.blocks.len() as f64;
        let mut lead_up = if is_given && !stage.learns_ne { ascent.momenta() } else { Vec::new() };
        let step = Step {
            with_gradients: !is_given,
            momentum: lead_up.pop().unwrap_or(0.0),
            lead_up,
            following: mem::take(&mut ascent.following),
            profiled,
            sentinel_stride: renews.then(|| stage.loci.stride_for(n_sentinels)),
            ..self.step(stage, !is_given)
        };
        let (drift, n_loci) = (step.parameters.drift.clone(), stage.loci.count);
        let sums = job.backend.ask(step, &stage.loci.blocks)?;
        self.record(stage.loci, sums.calls.log_likelihood());
        let FitState { solution, optimiser, .. } = &mut self.state;
        let sentinels = Exported::join(sums.sentinels).means;
        if stage.learns_ne {
            if renews {
                optimiser.efficiencies = efficiencies(row_order, &solution.ancestry, &sentinels);
            }
            let alleles = row_order.rows().map(|row| sums.calls.alleles(row)).collect();
            let steps = sums.drift.relative_steps(&drift, n_loci);
            let posterior = Posterior::new(
                row_order,
                (&alleles, n_loci),
                &optimiser.efficiencies,
                &solution.ancestry,
                steps,
            );
            solution.converged = ascent.step_sizes(&posterior, &sums.drift, solution) && pass > 2;
        } else if is_given {
            solution.converged = ascent.follow_frequencies(&sums.drift, n_loci, k);
        } else {
            if renews {
                let renew = || ascent.renew(&sums.profile, profiled_share, n_loci, solution);
                let shrinking = (profiled_share > 0.0).then(renew).flatten();
                optimiser.curvature =
                    Some(Curvature::shrunk(row_order, &solution.ancestry, &sentinels, shrinking.as_ref()));
            }
            let curvature = optimiser.curvature.as_ref().expect("the first pass renews it");
            let (statistics, is_last) =
                (PassStatistics { row_order, sums: &sums.calls, curvature }, pass + 1 >= stage.max_passes);
            ascent.towards_maximum(&statistics, &job.fixed, stage.tolerance, is_last, solution);
        }
        optimiser.ascent = Some(ascent);
        Ok(())
    }

    fn record(&mut self, loci: &Loci, log_likelihood: f64) {
        let solution = &mut self.state.solution;
        solution.passes += loci.count as f64 / self.job.design.n_loci as f64;
        solution.objective = log_likelihood;
        solution.trace.push(TracePoint { passes: solution.passes, log_likelihood });
        let (k, pass) = (solution.k(), solution.trace.len());
        self.job.show_progress(format_args!("K = {k}: pass {pass} over {} loci", loci.count));
        tracing::debug!(k, fit = self.id.0, pass, loci = loci.count, log_likelihood, "pass");
    }

    /// The task that measures the `calls` with the frequencies as they are fitted to `fitted`.
    fn scoring(&self, fitted: CallSubset, calls: CallSubset) -> Score {
        Score {
            parameters: self.parameters(fitted),
            calls,
            shrinkage: Shrinkage::default(),
            margin: FLOOR as f32,
        }
    }

    /// Measures a fold that the fit has not seen with the fitted frequencies, as ADMIXTURE does.
    pub fn score_as_fitted(&self, fold: Fold) -> Result<CallSums, Error> {
        self.job
            .backend
            .ask(self.scoring(CallSubset::Without(fold), CallSubset::Only(fold)), &self.job.all_loci.blocks)
    }

    /// The log-likelihood of a fold that the fit has not seen, under its predictions.
    pub fn score(&self, fold: Fold) -> Result<f64, Error> {
        let (Job { design, backend, all_loci, .. }, seen) = (self.job, CallSubset::Without(fold));
        let (sentinels, few) = (self.sentinels(seen)?, Loci::spread(design.n_loci, tuning::SENTINELS));
        let sums = backend.ask(self.scoring(seen, seen), &few.blocks)?;
        let alleles = design.row_order.rows().map(|row| sums.alleles(row)).collect();
        let score = Score {
            shrinkage: self.posterior((&alleles, few.count), &sentinels).shrinkage(&sentinels),
            margin: design.unseen_frequency() as f32,
            ..self.scoring(seen, CallSubset::Only(fold))
        };
        Ok(backend.ask(score, &all_loci.blocks)?.log_likelihood())
    }

    /// The trajectories and the `pools` at every locus of the blocks.
    pub fn export(&self, blocks: &[u32], with_variances: bool, pools: Pools) -> Result<Exported, Error> {
        let export = Export {
            parameters: self.parameters(CallSubset::All),
            stride: 1,
            with_variances,
            pools: Some(pools),
        };
        self.job.backend.ask(export, blocks).map(Exported::join)
    }

    /// The trajectories of evenly spread loci, of a fit to the `calls`.
    fn sentinels(&self, calls: CallSubset) -> Result<Vec<f32>, Error> {
        let (loci, parameters) = (&self.job.all_loci, self.parameters(calls));
        let export = Export {
            parameters,
            stride: loci.stride_for(tuning::SENTINELS),
            with_variances: false,
            pools: None,
        };
        Ok(Exported::join(self.job.backend.ask(export, &loci.blocks)?).means)
    }

    /// For rows with so many alleles at so many loci.
    fn posterior(&self, alleles: (&ByRow<f64>, usize), sentinels: &[f32]) -> Posterior {
        let (Design { row_order, gaps, .. }, Solution { ancestry, ne, .. }) =
            (self.job.design, &self.state.solution);
        let steps =
            Drift::new(DriftVariance::WrightFisher, gaps, ne).steps.into_iter().map(f64::from).collect();
        Posterior::new(row_order, alleles, &efficiencies(row_order, ancestry, sentinels), ancestry, steps)
    }

    /// What the finished fit comes to.
    pub fn measure(&self) -> Result<Measurement, Error> {
        let Job { design, settings, backend, all_loci, .. } = self.job;
        let sentinels = self.sentinels(CallSubset::All)?;
        let posterior = self.posterior((&design.alleles, design.n_loci), &sentinels);
        // Newton's passes measure after their step, and the others before it.
        let log_likelihood = if settings.method == Method::Default && !self.job.uses_moments() {
            self.state.solution.objective
        } else {
            backend.ask(self.scoring(CallSubset::All, CallSubset::All), &all_loci.blocks)?.log_likelihood()
        };
        Ok(Measurement {
            log_likelihood,
            variance_inflation: posterior.variance_inflation(),
            shrinkage: posterior.shrinkage(&sentinels),
        })
    }
}

/// What a finished fit comes to.
pub(super) struct Measurement {
    pub log_likelihood: f64,
    /// Times × K.
    pub variance_inflation: Vec<f64>,
    pub shrinkage: Shrinkage,
}
