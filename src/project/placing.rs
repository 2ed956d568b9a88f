//! The steps of a projection, from its configuration to its results.

use std::{ops::Range, path::Path, sync::Arc};

use anyhow::{Context, Result};
use cohort::{Cohort, ModelSites};
use coordinator::{Execution, memory};
use dystruct::{
    Assessment, BLOCK_LOCI, Block, BlockSource, RowOrder, Shrinkage, Sources,
    project::{Basis, Batch, Moment, Pooled},
    task::Pools,
};
use formats::{
    fingerprint::Fingerprint,
    model::{self, Model},
};
use rayon::prelude::*;

use super::config::Config;
use crate::{
    global::{
        Finding, findings_of_samples,
        source::{self, Blocks, Groups},
    },
    unchanged::Unchanged,
    warnings,
};

/// Samples are placed in batches whose calls take about this much memory.
const BATCH_BYTES: usize = 1 << 30;
/// The figures that may be drawn at once.
const N_FIGURES: usize = 3;

/// What a projection found. Rows are the cohort's kept samples.
#[non_exhaustive]
pub struct Results {
    /// The samples and variants that were used, and why the others were not.
    pub cohort: Arc<Cohort>,
    /// The model that they were placed on.
    pub model: Arc<Model>,
    /// The shares, their errors and their statuses.
    pub assessment: Assessment,
    /// What speaks against some of them.
    pub findings: Vec<Finding>,
    /// Over all calls.
    pub log_likelihood: f64,
    /// Whether every sample's proportions came to rest.
    pub converged: bool,
    /// How many of the samples the model knows by their IDs, because they shaped it.
    pub n_fitted: usize,
    /// Every warning that the run logged.
    pub warnings: Vec<String>,
    pub(crate) fingerprints: Vec<Fingerprint>,
}

/// Places the samples on the current pool, with temporary files in `folder`.
pub fn place_in(config: &Config, execution: &Execution, folder: &Path) -> Result<Results> {
    let files = Unchanged::from_now(config.paths()?);
    let model = config.model.load()?;
    let (header, k) = (&model.header, model.header.k);
    let read_sources = |pools| {
        sources_of(pools, k).with_context(|| format!("{:?}: {}", config.model, model::Fault::Damaged))
    };
    let sources = header.pools.as_ref().map(read_sources).transpose()?;
    let range_of = |variant| {
        model.frequencies(variant).fold((1.0_f32, 0.0_f32), |(low, high), m| (low.min(m), high.max(m)))
    };
    let frequency_ranges: Vec<_> = (0..model.variants.len()).into_par_iter().map(range_of).collect();
    let sites = ModelSites { variants: &model.variants, frequency_ranges: &frequency_ranges };
    let (cohort, in_model) =
        Cohort::load_for_model(&config.input, &config.matching, &sites, folder, header.generation_years)?;
    memory::check_simple(working_bytes(&cohort, header), N_FIGURES, execution.memory)?;
    let fitted: Vec<f32> = in_model.iter().flat_map(|&variant| model.frequencies(variant as usize)).collect();
    let pool_loci: Vec<f32> = in_model.iter().flat_map(|&variant| model.pools(variant as usize)).collect();
    let shrunk = Shrinkage(header.shrinkage.clone()).apply(&fitted, header.per_variant());
    let time_points = header.years_bp.as_deref().unwrap_or(&[0.0]);
    let latest = time_points[time_points.len() - 1];
    let blocks = Blocks(Arc::new(cohort));
    let cohort = &*blocks.0;
    // A model without dates says nothing of time.
    let dates = cohort.years_bp.as_ref().filter(|_| header.years_bp.is_some());
    let years_of = |sample: usize| dates.map_or(latest, |years_bp| years_bp[sample]);
    let basis = |sample: usize| Basis {
        moment: Moment::at(years_of(sample), time_points),
        is_new: !header.fitted_samples.contains(&cohort.sample(sample).id),
    };
    let bases: Vec<Basis> = (0..cohort.n_samples()).map(basis).collect();

    let n_samples = bases.len();
    let callings = source::callings(cohort);
    let (groups, mut assessment) = (Groups::of(cohort), None::<Assessment>);
    let hash_of = |sample: usize| model::hash_id(&cohort.sample(sample).id);
    let (mut log_likelihood, mut converged) = (0.0, true);
    let batch_size = batch_size(cohort);
    for first in (0..n_samples).step_by(batch_size) {
        execution.stop.check()?;
        tracing::info!(target: "progress", done = first, total = n_samples, "placing samples");
        let samples = first..n_samples.min(first + batch_size);
        let mut distinct = bases[samples.clone()].to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let times: Vec<usize> = bases[samples.clone()]
            .iter()
            .map(|basis| distinct.partition_point(|other| other < basis))
            .collect();
        let row_order = RowOrder::new(&times, distinct.len(), &callings[samples.clone()]);
        let means: Vec<f32> = pool_loci.iter().step_by(Pools::per_locus(k)).copied().collect();
        let blocks = read_batch(&blocks, samples.clone(), &row_order, &means)?;
        let pooled = sources.as_ref().zip(header.pools.as_ref()).map(|(sources, pools)| Pooled {
            sources,
            loci: &pool_loci,
            dates: row_order.by_row(|sample| -years_of(first + sample) / header.generation_years),
            pool_of: row_order.by_row(|sample| pools.members.get(&hash_of(first + sample)).copied()),
            by_likelihood: row_order.by_row(|sample| pools.errors_only || !bases[first + sample].is_new),
        });
        let batch = Batch {
            row_order: &row_order,
            bases: &distinct,
            blocks: &blocks,
            groups: row_order.by_row(|sample| groups.of_sample[first + sample]),
            n_groups: groups.names.len(),
            fitted: &fitted,
            shrunk: &shrunk,
            k,
            margin: header.unseen_frequency as f32,
            pooled,
        };
        let placed = batch.place();
        match &mut assessment {
            Some(earlier) => earlier.append(placed.assessment),
            None => assessment = Some(placed.assessment),
        }
        log_likelihood += placed.log_likelihood;
        converged &= placed.converged;
    }
    if !converged {
        tracing::warn!("the proportions of some samples did not come to rest");
    }
    let assessment = assessment.expect("there are samples");
    let mut findings = findings_of_samples(cohort, &assessment);
    findings.extend(sources.is_none().then(Finding::model_without_pools));
    findings.iter().for_each(|finding| tracing::warn!("{finding}"));
    let is_member =
        |sample| header.pools.as_ref().is_some_and(|pools| pools.members.contains_key(&hash_of(sample)));
    let n_fitted = (0..n_samples).filter(|&sample| !bases[sample].is_new || is_member(sample)).count();
    let mut fingerprints = cohort.fingerprints.clone();
    fingerprints.extend(config.model.path().map(|path| Fingerprint::of_files("model", &[path])).transpose()?);
    files.check()?;
    let warnings = warnings::so_far();
    Ok(Results {
        cohort: blocks.0,
        model,
        assessment,
        findings,
        log_likelihood,
        converged,
        n_fitted,
        warnings,
        fingerprints,
    })
}

/// Four samples at one variant, at most.
fn bytes_of_four(cohort: &Cohort) -> usize {
    if cohort.uncertainty.iter().any(Option::is_some) { 4 * size_of::<evidence::Likelihoods>() } else { 1 }
}

fn batch_size(cohort: &Cohort) -> usize {
    4 * (BATCH_BYTES / bytes_of_four(cohort) / cohort.n_variants()).clamp(1, 25_000)
}

/// The frequencies as fitted and as shrunk, the pools, one batch's calls and Newton steps, and everyone's results.
fn working_bytes(cohort: &Cohort, header: &model::Header) -> usize {
    let (k, n_rows) = (header.k, batch_size(cohort).min(cohort.n_samples()));
    let per_variant = (2 * header.per_variant() + Pools::per_locus(k) + 2) * size_of::<f32>()
        + n_rows / 4 * bytes_of_four(cohort);
    let tables = n_rows * k * (k + 10) + cohort.n_samples() * (3 * k + 20);
    cohort.n_variants() * per_variant + tables * size_of::<f64>()
}

/// `None` if no fit of `k` components could have written these.
fn sources_of(pools: &model::Pools, k: usize) -> Option<Sources> {
    let sources: Sources = serde_json::from_value(pools.sources.clone()).ok()?;
    let are_members = pools.members.values().all(|&(pool, weight)| pool < k && (0.0..=1.0).contains(&weight));
    (sources.is_valid(k) && are_members && pools.per_variant == Pools::per_locus(k)).then_some(sources)
}

/// The calls of a run of samples. They are measured from the model's `means`, if it has any.
fn read_batch(
    blocks: &Blocks,
    samples: Range<usize>,
    row_order: &RowOrder,
    means: &[f32],
) -> Result<Vec<Block>> {
    let read = |index| {
        let mut raw = blocks.read_part(index, samples.clone(), Vec::new())?;
        raw.frequencies
            .iter_mut()
            .zip(means.iter().skip(index as usize * BLOCK_LOCI))
            .for_each(|(own, &mean)| *own = mean);
        Ok(Block::pack(&raw, row_order).expect("the rows were cut to the batch"))
    };
    (0..blocks.n_blocks()).into_par_iter().map(read).collect()
}
