//! The estimator on small histories in which admixed populations drift on their own.

use ndarray::Array2;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::{Beta, Distribution};

use super::{
    estimator::{Estimate, Study},
    placement::{People, Placement, as_members},
    recruitment::Recruitment,
    sources::Sources,
    status::{Caution, Status},
};
use crate::{
    BLOCK_LOCI, Backend, Design, RawBlock, Row, Shard, TimePoints,
    matching::match_components,
    task::{PoolCovariances, Pools},
};

const N_LOCI: usize = 40_000;

/// A population: a mixture of four sources, its drift after that, its samples and their age in generations.
#[derive(Clone, Copy)]
struct Population {
    shares: [f64; 4],
    drift: f64,
    size: usize,
    age: f64,
}

const fn population(shares: [f64; 4], drift: f64, size: usize, age: f64) -> Population {
    Population { shares, drift, size, age }
}

/// Three small old sources, an early mixture, and a large isolate of today that would tilt a likelihood fit.
const HISTORY: [Population; 6] = [
    population([1.0, 0.0, 0.0, 0.0], 0.0, 8, 340.0),
    population([0.0, 1.0, 0.0, 0.0], 0.0, 8, 320.0),
    population([0.0, 0.0, 1.0, 0.0], 0.0, 8, 200.0),
    population([0.2, 0.8, 0.0, 0.0], 0.003, 12, 220.0),
    population([0.15, 0.35, 0.5, 0.0], 0.008, 15, 0.0),
    population([0.2, 0.7, 0.1, 0.0], 0.03, 50, 0.0),
];

/// Samples are pseudo-haploid with 60% of their calls, or diploid and whole if they are of today.
struct Simulation {
    design: Design,
    shard: Shard,
    truth: Array2<f64>,
}

/// `alter` may change the counts of each site, from 0 to 2, or take calls away.
fn simulate(
    populations: &[Population],
    fst: f64,
    mut alter: impl FnMut(&mut [Option<u8>], &mut ChaCha8Rng),
) -> Simulation {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let groups: Vec<usize> =
        populations.iter().enumerate().flat_map(|(group, of)| vec![group; of.size]).collect();
    let ploidy: Vec<u8> =
        groups.iter().map(|&group| if populations[group].age > 0.0 { 1 } else { 2 }).collect();
    let drifted = |p: f64, drift: f64, rng: &mut ChaCha8Rng| match (p.clamp(1e-3, 0.999), 1.0 / drift - 1.0) {
        (p, size) if drift > 0.0 => Beta::new(p * size, (1.0 - p) * size).unwrap().sample(rng),
        (p, _) => p,
    };
    let (mut n_calls, mut blocks) = (vec![0; groups.len()], Vec::new());
    for (index, first) in (0..).zip((0..N_LOCI).step_by(BLOCK_LOCI)) {
        let mut raw = RawBlock { index, ..RawBlock::default() };
        for _ in first..N_LOCI.min(first + BLOCK_LOCI) {
            let root = rng.random_range(0.1..0.9);
            let sources = [(); 4].map(|()| drifted(root, fst, &mut rng));
            let mixed = |of: &Population| of.shares.iter().zip(sources).map(|(share, p)| share * p).sum();
            let frequencies: Vec<f64> =
                populations.iter().map(|of| drifted(mixed(of), of.drift, &mut rng)).collect();
            let mut draw = |(&group, &ploidy): (&usize, &u8)| {
                let copies = (0..ploidy).filter(|_| rng.random_bool(frequencies[group])).count() as u8;
                (ploidy == 2 || rng.random_bool(0.6)).then_some(copies * 2 / ploidy)
            };
            let mut calls: Vec<Option<u8>> = groups.iter().zip(&ploidy).map(&mut draw).collect();
            alter(&mut calls, &mut rng);
            let alleles = |of: fn(u8) -> u8| {
                calls.iter().zip(&ploidy).map(|(call, n)| f32::from(call.map_or(0, of) * n)).sum::<f32>()
            };
            raw.frequencies.push(alleles(|copies| copies) / alleles(|_| 2).max(1.0));
            n_calls.iter_mut().zip(&calls).for_each(|(count, call)| *count += u32::from(call.is_some()));
            let code = |call: &Option<u8>| call.map_or(1, |copies| [0, 2, 3][usize::from(copies)]);
            raw.rows.extend(
                calls.chunks(4).map(|four| four.iter().rfold(0, |byte, call| byte << 2 | code(call))),
            );
        }
        blocks.push(raw);
    }
    let years_bp: Vec<f64> = groups.iter().map(|&group| 25.0 * populations[group].age).collect();
    let design = Design::new(&TimePoints::pool(&years_bp, 0.0), 25.0, &ploidy, &n_calls, None, N_LOCI)
        .with_dates(&years_bp, 25.0)
        .with_groups(&groups.iter().copied().map(Some).collect::<Vec<_>>());
    let shard = Shard::new(design.row_order.clone());
    blocks.iter().for_each(|raw| shard.load(raw).unwrap());
    let truth = Array2::from_shape_fn((groups.len(), 3), |(sample, k)| populations[groups[sample]].shares[k]);
    Simulation { design, shard, truth }
}

impl Simulation {
    fn fit(&self, k: usize) -> Estimate {
        let study =
            Study::new(&self.design, &self.shard, Recruitment::of_all(&self.design).unwrap(), (k, true), 1)
                .unwrap();
        match self.design.labels {
            Some(_) => study.supervised(k, None).unwrap().0,
            None => study.unsupervised(k, None, 3).unwrap().0,
        }
    }

    /// Holds the admixed groups of [`HISTORY`] to the truth, and their samples' intervals to covering it.
    fn assert_right(&self, Estimate { assessment: got, .. }: &Estimate) {
        let order = match_components(self.truth.view(), got.ancestry.view());
        for (group, population) in got.groups.iter().zip(HISTORY).skip(3) {
            for (&k, truth) in order.iter().zip(population.shares) {
                let (miss, error) = ((group.ancestry[k] - truth).abs(), group.standard_errors[k]);
                assert!(miss < 0.04 && miss < 3.0 * error && error < 0.04, "{group:?}");
            }
        }
        let cells = (24..101).flat_map(|sample| (0..3).map(move |k| (sample, k)));
        let is_covered = |&(sample, k): &(usize, usize)| {
            let at = [sample, order[k]];
            (got.ancestry[at] - self.truth[[sample, k]]).abs() < 1.96 * got.standard_errors[at]
        };
        assert!(cells.filter(is_covered).count() as f64 > 0.88 * 231.0);
    }
}

#[test]
fn an_isolate_is_no_source_and_tilts_nothing() {
    let simulation = simulate(&HISTORY, 0.08, |_, _| ());
    let estimate = simulation.fit(3);
    simulation.assert_right(&estimate);
    assert_eq!((&estimate.cautions[..], &estimate.left_out[..]), (&[][..], &[][..]));
    assert!(estimate.assessment.statuses.iter().all(|&status| status == Status::Fitted));
    assert!((estimate.assessment.groups[5].distance.unwrap() - 0.03).abs() < 0.005);

    assert!(matches!(simulation.fit(4).cautions[..], [Caution::WeakSource(_), ..]));
    let too_few = simulation.fit(2).assessment;
    assert_eq!(too_few.groups[..3].iter().filter(|group| group.status == Status::OutsideSources).count(), 1);
}

#[test]
fn duplicates_strangers_and_nearly_empty_samples_are_named_and_shape_nothing() {
    let others =
        [population([0.0, 0.0, 0.0, 1.0], 0.05, 4, 150.0), population([0.2, 0.8, 0.0, 0.0], 0.0, 3, 220.0)];
    let simulation = simulate(&[&HISTORY[..], &others].concat(), 0.08, |calls, rng| {
        calls[105] = calls[8];
        calls[106] = calls[106].filter(|_| rng.random_bool(0.002));
        calls[107] = None;
    });
    let estimate = simulation.fit(3);
    simulation.assert_right(&estimate);
    let statuses = &estimate.assessment.statuses;
    assert_eq!(
        (&statuses[101..105], &statuses[106..]),
        (&[Status::OutsideSources; 4][..], &[Status::FewCalls, Status::Uninformed][..])
    );
    let is_left_out =
        |sample| estimate.left_out.contains(&(simulation.design.row_order.row_of(sample).0 as u32));
    assert!(
        (101..105).all(is_left_out) && is_left_out(8) != is_left_out(105) && estimate.left_out.len() == 5
    );
}

#[test]
fn a_mislabelled_sample_is_placed_and_not_pooled() {
    let mut simulation = simulate(&HISTORY, 0.08, |_, _| ());
    let label =
        |sample: usize| [Some(0), Some(1), Some(2), None][if sample == 15 { 0 } else { (sample / 8).min(3) }];
    simulation.design.labels =
        Some(simulation.design.row_order.by_row(|sample| label(sample).map(crate::Component)));
    let estimate = simulation.fit(3);
    simulation.assert_right(&estimate);
    assert_eq!(estimate.assessment.statuses[15], Status::UnlikeLabel);
    assert!(estimate.assessment.ancestry[[15, 1]] > 0.85 && estimate.assessment.ancestry[[14, 1]] == 1.0);
}

#[test]
fn one_population_has_no_answer() {
    let estimate = simulate(&HISTORY.map(|of| Population { drift: 0.0, ..of }), 0.0, |_, _| ()).fit(3);
    assert_eq!(estimate.cautions[0], Caution::SpareComponents(0));
    assert!(estimate.assessment.statuses.iter().all(|&status| status == Status::NoStructure));
    assert!(estimate.assessment.standard_errors.iter().all(|&error| error > 0.2));
}

#[test]
fn a_segments_influence_is_the_change_without_it() {
    let Simulation { design, shard, .. } = simulate(&HISTORY, 0.08, |_, _| ());
    let row_order = &design.row_order;
    let pool = |j: usize| {
        (8 * j..8 * j + 8).map(|sample| (row_order.row_of(sample), 1.0)).collect::<Vec<(Row, f64)>>()
    };
    let pools: Vec<_> = (0..3).map(pool).collect();
    let mut sources = Sources::new(&design, &pools, 2);
    sources.set_purity(&nalgebra::DMatrix::from_row_slice(
        3,
        3,
        &[0.9, 0.1, 0.0, 0.0, 0.95, 0.05, 0.0, 0.0, 1.0],
    ));
    let members = pools.iter().map(|pool| as_members(row_order, pool.iter().copied())).collect();
    let task = Pools { members, softening: sources.softening };
    let (dates, pool_of) =
        (row_order.rows().map(|row| design.date_of(row)).collect(), task.by_row(row_order.n_rows()));
    let people = People { row_order, dates, pool_of, factor: 1.0, group_of: &design.groups, n_groups: 0 };
    let blocks: Vec<u32> = (0..N_LOCI.div_ceil(BLOCK_LOCI) as u32).collect();
    let backend: &dyn Backend = &shard;
    let sums =
        |blocks| backend.ask(PoolCovariances { pools: task.clone(), groups: Vec::new() }, blocks).unwrap();
    let [whole, without] =
        [&blocks[..], &blocks[1..]].map(|blocks| Placement::new(&people, sources.clone(), sums(blocks)));
    let influence = whole.influence(&sums(&blocks[..1]));
    // It is taken at the constrained shares, so it is exact to first order for samples inside the simplex.
    let inside =
        (0..influence.len()).filter(|at| whole.solutions.free_of(at / 3).iter().all(|&share| share > 0.0));
    let (mut squares, mut misses) = (0.0, 0.0);
    for at in inside {
        squares += influence[at].powi(2);
        misses += (whole.solutions.free[at] - without.solutions.free[at] - influence[at]).powi(2);
    }
    assert!(squares > 0.0 && misses < 1e-3 * squares, "{misses} of {squares}");
}
