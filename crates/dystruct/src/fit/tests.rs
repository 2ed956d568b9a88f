//! Whole fits, in memory.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use parking_lot::Mutex;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    job::Job,
    passes::{Fit, Stage},
    solution::Solution,
    tolerance::Tolerance,
};
use crate::{
    Assessment, Backend, BlockSource, Design, DriftVariance, Error, FitState, Fitted, InFlight, Method,
    Observer, Progress, RawBlock, Rereading, Settings, Shard, SnapshotWriter, TimePoints,
    simulate::{Group, Scenario, Simulation},
    task::{Export, FitId, Parameters, Reply, Restore, Save, Saved, Step, Task},
};

/// Two sources, and their mixed descendants 100 generations later if `is_dated`.
fn study(n_loci: usize, is_dated: bool) -> (Design, Simulation) {
    let group = |size, age, concentration: [f64; 2]| Group {
        size,
        age: if is_dated { age } else { 0 },
        concentration: concentration.into(),
        ploidy: 2,
        missing: 0.0,
    };
    let groups = vec![group(15, 100, [1.0, 0.0]), group(15, 100, [0.0, 1.0]), group(30, 0, [1.0, 1.0])];
    let simulation = Scenario { groups: groups.clone(), n_loci, fst: 0.15, ne: 2000.0 }.simulate(1);
    let years_bp: Vec<f64> =
        simulation.groups.iter().map(|&group| f64::from(25 * groups[group].age)).collect();
    (
        Design::new(&TimePoints::pool(&years_bp, 0.0), 25.0, &[2; 60], &[n_loci as u32; 60], None, n_loci),
        simulation,
    )
}

/// Undated diploids with Dirichlet shares.
fn admixed(size: usize, n_loci: usize, concentration: Vec<f64>, missing: f64) -> (Design, Shard) {
    let groups = vec![Group { size, age: 0, concentration, ploidy: 2, missing }];
    let simulation = Scenario { groups, n_loci, fst: 0.1, ne: 1e4 }.simulate(1);
    let n_calls = vec![(n_loci as f64 * (1.0 - missing)) as u32; size];
    let design = Design::new(&TimePoints::single(size), 25.0, &vec![2; size], &n_calls, None, n_loci);
    let shard = Shard::whole(&design.row_order, &simulation, InFlight::LEAST).unwrap();
    (design, shard)
}

fn settings(ks: &[usize], holdout: f64) -> Settings {
    Settings {
        ks: ks.into(),
        method: Method::Default,
        drift: DriftVariance::WrightFisher,
        ne: None,
        restarts: 2,
        holdout,
        cv_folds: 0,
        max_passes: 500,
        seed: 1,
    }
}

fn fit_all(
    design: &Design,
    settings: &Settings,
    shard: &dyn Backend,
    observer: &dyn Observer,
) -> Result<Vec<Fitted>, Error> {
    let mut fits = Vec::new();
    super::fit(design, settings, shard, &Progress::default(), observer, |fitted, _| {
        fits.push(fitted);
        Ok(())
    })?;
    Ok(fits)
}

#[test]
fn a_fit_finds_k_and_the_ancestry() {
    for is_dated in [false, true] {
        let (design, simulation) = study(6000, is_dated);
        let shard = Shard::whole(&design.row_order, &simulation, InFlight::LEAST).unwrap();
        let fits = fit_all(&design, &settings(&[1, 2, 3], 0.05), &shard, &()).unwrap();
        assert_eq!(crate::best_k(&fits), Some(2));
        let Fitted { assessment: Assessment { ancestry, .. }, converged, ne, .. } = &fits[1];
        let first = usize::from(ancestry[[0, 1]] > 0.5);
        let errors =
            simulation.ancestry.iter().zip(ancestry.column(first)).map(|(truth, got)| truth[0] - got);
        let rmse = (errors.map(|error| error * error).sum::<f64>() / 60.0).sqrt();
        assert!(*converged && rmse < 0.035, "{rmse}");
        assert_eq!(ne.is_some(), is_dated);
        assert!(ne.iter().flatten().all(|ne| (1200.0..3500.0).contains(ne)), "{ne:?}");
    }
}

#[test]
fn a_fit_with_nobody_unmixed_ends_in_few_passes_within_a_unit_of_its_maximum() {
    let (design, shard) = admixed(300, 12_000, vec![0.7; 4], 0.02);
    let Fitted { assessment, log_likelihood, trace, converged, .. } =
        fit_all(&design, &settings(&[4], 0.0), &shard, &()).unwrap().remove(0);
    assert!(converged && trace.len() <= 10, "{trace:?}");

    let (settings, progress) = (Settings { max_passes: 40, ..settings(&[4], 0.0) }, Progress::default());
    let job = Job::new(&design, &settings, &shard, &progress, &());
    let mut fit = Fit::new(&job, Solution::new(assessment.ancestry.iter().copied().collect(), vec![1e4; 4]));
    let stage = Stage { settled: true, ..Stage::new(&job.all_loci, Tolerance::NEVER, &settings) };
    fit.converge(stage, &mut ()).unwrap();
    let Solution { objective, converged, .. } = fit.state.solution;
    assert!(
        !converged && (-0.05..1.0).contains(&(objective - log_likelihood)),
        "{objective} {log_likelihood}"
    );
}

#[test]
fn spare_components_of_many_samples_are_stopped_and_not_called_converged() {
    let (design, shard) = admixed(1200, 2048, vec![0.5; 2], 0.0);
    let fit = |k: usize, max_passes: usize| {
        let settings = Settings { max_passes, restarts: 1, ..settings(&[k], 0.0) };
        fit_all(&design, &settings, &shard, &()).unwrap().remove(0)
    };
    let (sound, stopped, followed) = (fit(2, 1000), fit(4, 1000), fit(4, 40_000));
    assert!(sound.converged && followed.converged && followed.log_likelihood > stopped.log_likelihood);
    assert!(!stopped.converged && stopped.was_cut_short && stopped.trace.len() == 25);
}

/// Counts its reads, and fails from some count on.
struct Counted<'a>(&'a Simulation, AtomicU32, u32);

impl BlockSource for Counted<'_> {
    fn n_blocks(&self) -> u32 {
        self.0.n_blocks()
    }

    fn read(&self, index: u32) -> Result<RawBlock, Error> {
        if self.1.fetch_add(1, Relaxed) < self.2 {
            self.0.read(index)
        } else {
            Err(Error::Outside("gone".into()))
        }
    }
}

#[test]
fn blocks_that_are_read_again_give_the_same_bits_and_a_failed_read_ends_the_fit() {
    let ((design, simulation), settings) = (study(1500, true), settings(&[2], 0.0));
    let run = |n_held: u32, n_reads: u32| {
        let source = Counted(&simulation, 0.into(), n_reads);
        let (backend, mut got) = (Rereading::new(&design.row_order, &source, n_held, InFlight::LEAST)?, None);
        super::fit(&design, &settings, &backend, &Progress::default(), &(), |fitted, frequencies| {
            got = Some((fitted.assessment, fitted.log_likelihood, frequencies.fetch(0..6, true, &[0, 1])?));
            Ok(())
        })?;
        Ok::<_, Error>(got.unwrap())
    };
    assert_eq!(run(6, 6).unwrap(), run(2, u32::MAX).unwrap());
    assert_eq!(run(2, 20).unwrap_err().to_string(), "gone");
}

/// Stops a fit after each pass, and restores it in the next run.
struct Interrupter<'a> {
    shard: &'a dyn Backend,
    blocks: Vec<u32>,
    fit: Mutex<FitId>,
    snapshot: Mutex<Option<(Vec<u8>, Saved)>>,
}

impl Observer for Interrupter<'_> {
    fn begin(&self, _: usize, fit: FitId) -> Box<dyn SnapshotWriter + '_> {
        *self.fit.lock() = fit;
        Box::new(self)
    }
}

impl SnapshotWriter for &Interrupter<'_> {
    fn restore(&mut self) -> Result<Option<FitState>, Error> {
        let Some((state, saved)) = self.snapshot.lock().take() else { return Ok(None) };
        self.shard.ask(Restore(*self.fit.lock(), saved), &self.blocks)?;
        Ok(Some(rmp_serde::from_slice(&state).unwrap()))
    }

    fn after_pass(&mut self, state: &FitState) -> Result<(), Error> {
        let saved = self.shard.ask(Save(*self.fit.lock()), &self.blocks)?;
        *self.snapshot.lock() = Some((rmp_serde::to_vec_named(state).unwrap(), saved));
        Err(Error::Outside("stopped".into()))
    }
}

#[test]
fn a_fit_that_is_stopped_after_every_pass_ends_on_the_same_bits() {
    for is_dated in [false, true] {
        let ((design, simulation), settings) = (study(1500, is_dated), settings(&[2], 0.05));
        let shard = Shard::whole(&design.row_order, &simulation, InFlight::LEAST).unwrap();
        let blocks = (0..simulation.n_blocks()).collect();
        let interrupter = Interrupter { shard: &shard, blocks, fit: FitId(0).into(), snapshot: None.into() };
        let (n_stops, resumed) = (0..100)
            .find_map(|run| Some((run, fit_all(&design, &settings, &shard, &interrupter).ok()?)))
            .unwrap();
        let [whole, resumed] = [fit_all(&design, &settings, &shard, &()).unwrap(), resumed]
            .map(|fits| (fits[0].assessment.clone(), fits[0].holdout_log_likelihood, fits[0].log_likelihood));
        assert!(n_stops > 3);
        assert_eq!(whole, resumed);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn replies_merge_to_the_same_bits_in_any_grouping_and_order(
        blocks in Just((0..6).collect::<Vec<u32>>()).prop_shuffle(), group_size in 1..4_usize,
    ) {
        let ((design, simulation), fit, all) = (study(1400, true), FitId(0), [0, 1, 2, 3, 4, 5]);
        let shard = Shard::whole(&design.row_order, &simulation, InFlight::LEAST).unwrap();
        let parameters = Parameters::new(fit, &design, &simulation.ancestry.concat(), DriftVariance::WrightFisher, &[2000.0; 2]);
        let export = Export { parameters: parameters.clone(), stride: 3, with_variances: true, pools: None };
        let step = Step { sentinel_stride: Some(7), ..Step::plain(parameters) };
        let tasks = [Task::from(step), export.into()].map(Arc::new);
        for (task, other) in tasks.iter().zip(tasks.iter().rev()) {
            shard.forget(fit);
            let whole = shard.run(Arc::clone(task), &all).unwrap();
            shard.forget(fit);
            let mut merged = Reply::default();
            for group in blocks.chunks(group_size) {
                let sent = rmp_serde::to_vec(&shard.run(Arc::clone(task), group).unwrap()).unwrap();
                merged.merge(rmp_serde::from_slice(&sent).unwrap());
            }
            prop_assert!(merged == whole && task.accepts(&whole, &all));
            prop_assert!(!task.accepts(&whole, &[0, 1]) && !other.accepts(&whole, &all));
        }
    }
}
