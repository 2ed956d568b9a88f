//! The tuned numbers of the moment estimator, each with its unit and its reason.
//!
//! *Drift* is a variance of frequencies over `μ·(1 − μ)`: `g / 2N` after `g` generations. The squared distance
//! between two populations is about twice their Fst in this unit.

use std::ops::RangeInclusive;

// Covariances.

/// Alleles. A site's weight is `1 / (μ·(1 − μ) + SOFTENING / alleles)`. In a small study `μ` is noise of the fitted
/// calls, and full weights would make those samples' covariances differ from a new sample's by a tenth.
pub(crate) const SOFTENING: f64 = 8.0;

// The panel.

/// Samples. The least holds most studies whole; the most bounds the time and the size of a reply.
pub const PANEL_SIZES: RangeInclusive<usize> = 400..=1024;
/// Between those, the panel has so many times √samples, so that its pairs cost the same share of any job.
pub(crate) const PANEL_GROWTH: f64 = 16.0;
/// Products of calls, about a twentieth of a second's, that the panel may take beyond the loci below.
pub(crate) const PANEL_PRODUCTS: usize = 4_000_000_000;
/// Alleles that nine in ten of its samples should have. They place a sample to about 0.02, which is enough to choose sources.
pub(crate) const PANEL_ALLELES: f64 = 32_768.0;
/// Loci for that. The least show weak axes among diploids, and the most bound the time.
pub(crate) const PANEL_LOCI: RangeInclusive<usize> = 65_536..=131_072;
/// Loci of a panel that only checks a likelihood fit, whose own principal components count the axes.
pub(crate) const CHECKING_LOCI: usize = 32_768;
/// Samples taken from each region of a study that is larger than the panel: enough to make a source.
pub(crate) const SAMPLES_PER_CELL: usize = 8;
/// Share of the upper quartile's alleles below which a sample's place is too noisy to choose it by.
pub(crate) const MIN_PANEL_COVERAGE: f64 = 0.05;
/// Pairs' worth of belief that sites are independent, so that a few samples cannot claim less noise.
pub(crate) const NOISE_PRIOR_PAIRS: f64 = 50.0;

// Axes and clusters.

/// Axes followed beyond K − 1: the drift of populations that are not sources takes some.
pub(crate) const SPARE_PANEL_AXES: usize = 20;
/// Subspace iterations, between which the diagonal is imputed.
pub(crate) const PANEL_ITERATIONS: usize = 12;
/// Multiple of the noise's largest eigenvalue from which an axis is real: its scatter is a few percent.
pub(crate) const SIGNIFICANT_STRENGTH: f64 = 1.08;
/// Share of the sites that two samples would share by chance, below which their covariance is partly imputed.
pub(crate) const TRUSTED_OVERLAP: f64 = 0.8;
/// Generations between two samples that count as one standard error between their genotypes.
pub(crate) const CLUSTER_GENERATIONS: f64 = 20.0;
/// Such units in the dates' standard deviation, at most. Over tens of millennia the dates would otherwise use up the clusters,
/// and leave none to a source's purest samples.
pub(crate) const MAX_DATE_SPREAD: f64 = 7.0;
/// Multiple of the largest χ² of noise at which merging stops. Splitting one population costs more than
/// merging two that are this close.
pub(crate) const CLUSTER_CAUTION: f64 = 3.0;
/// Clusters at most, or four for each component if that is more: the search is quadratic in them.
pub(crate) const MAX_CLUSTERS: usize = 48;
/// Drift. The standard error of a lone sample's covariance with itself, which no pair measures.
pub(crate) const LONE_ERROR: f64 = 0.1;
/// The same for a diploid, whose two alleles measure it but for their inbreeding.
pub(crate) const LONE_DIPLOID_ERROR: f64 = 0.02;

// The search for sources.

/// Drift that a population may show beyond a mixture of sources of its own age.
pub(crate) const BASE_ALLOWANCE: f64 = 0.003;
/// Drift a generation that a younger one may add: that of N = 5,000, a small human population.
pub(crate) const ALLOWED_RATE: f64 = 1e-4;
/// Generations after which it adds no more, or any very old sample would explain all later ones.
pub(crate) const MAX_ALLOWED_GENERATIONS: f64 = 400.0;
/// Drift that it may add because the sampled source is a cousin of its ancestors.
pub(crate) const COUSIN_ALLOWANCE: f64 = 0.008;
/// Generations in which that allowance sets in: about the span of one archaeological culture.
pub(crate) const CONTEMPORARY_GENERATIONS: f64 = 25.0;
/// Samples from which a cluster counts in full, so that the size of a sample does not choose the sources.
pub(crate) const FULL_CLUSTER: f64 = 4.0;
/// Allowances beyond which a cluster's cost grows as a logarithm, so that no one outlier outweighs a source.
pub(crate) const ROBUST_EXCESS: f64 = 3.0;
/// Allowances by which a population must be off to need a component of its own. In simulated histories, true
/// sources are 2 to 50 off, and populations that only drifted 0.3 to 1.2.
pub(crate) const NEEDED_EXCESS: f64 = 1.6;
/// Cost of a source of one sample, whose drift nothing measures: that of a full cluster at three allowances.
pub(crate) const LONE_COST: f64 = 12.0;
/// The worst-explained clusters that are tried as any source, besides those near its corner.
pub(crate) const WORST_TRIED: usize = 4;
/// Cost, as much as one cluster at a quarter of its allowance, within which two sets of sources are as good.
pub(crate) const EQUAL_COST: f64 = 1.0;

// Pools.

/// Rounds of choosing members and faces. A fourth moves no share by a standard error.
pub(crate) const POOL_ROUNDS: usize = 3;
/// Share of other ancestry, beyond two standard errors, with which a sample is a full member; at twice that, none.
/// The faces correct for it, so it only has to be well above the noise, or members would be chosen by their noise.
pub(crate) const MEMBER_IMPURITY: f64 = 0.1;
/// Share of other ancestry below which a member is at its corner by definition; at twice that, not at all.
pub(crate) const UNMIXED_IMPURITY: f64 = 0.05;
/// Standard error above which a sample is too noisy to be a member.
pub(crate) const MAX_MEMBER_ERROR: f64 = 0.25;
/// Share of a source's separation that a cluster may lie off its lineage: it would move shares by half as much.
pub(crate) const OFF_LINEAGE: f64 = 0.08;
/// The same, added for clusters of the source's own age. Those differ by how they were sequenced, and a pool of
/// one technique would draw all samples of that technique to itself.
pub(crate) const OFF_LINEAGE_CONTEMPORARY: f64 = 0.1;
/// Generations after a source in which its descendants have hardly drifted.
pub(crate) const PROMPT_GENERATIONS: f64 = 40.0;
/// Generations × share of the separation. A member's weight falls by `e` when its lateness times the misfit is this.
pub(crate) const LATENESS: f64 = 0.4;
/// Standard error of a share from which that widens in proportion: more members then gain more than their drift costs.
pub(crate) const NOISY_ERROR: f64 = 0.03;
/// Weight that a member of the source's own cluster keeps, so that no pool is empty.
pub(crate) const LEAST_MEMBERSHIP: f64 = 0.05;
/// Share below the purest samples' from which a sample of a likelihood fit is a full member; at twice that, none.
pub(crate) const LIKELIHOOD_IMPURITY: f64 = 0.15;
/// The rank of the sample whose share counts as the purest, so that a pool has several members.
pub(crate) const PUREST_RANK: usize = 5;
/// Share of the separation. With less noise in each pool, shrunk frequencies keep nearly all of a new sample's
/// difference from the middle, and the likelihood places it more precisely.
pub(crate) const LARGE_POOL_NOISE: f64 = 0.1;
/// Quantiles that stand for a pool's dates.
pub(crate) const DATE_QUANTILES: usize = 64;

// Faces.

/// Shares. Scatter added to each sample's error in turn: wide at first, so that a face finds samples far outside it.
pub(crate) const FACE_SCATTERS: [f64; 4] = [0.04, 0.02, 0.01, 0.004];
/// Scoring steps at each of those.
pub(crate) const FACE_STEPS: usize = 5;
/// Density of the shares that are not zero, just inside a face.
pub(crate) const SLAB_DENSITY: f64 = 1.5;
/// Density of outliers, which lets a face ignore a sample 4 standard errors outside it.
pub(crate) const OUTLIER_DENSITY: f64 = 0.003;
/// Share. The prior's standard deviation of a pool's ancestry from another source.
pub(crate) const IMPURITY_SPREAD: f64 = 0.1;
/// Share. Added to the error of a pool's oldest members, as the last of [`FACE_SCATTERS`] is to a sample's.
pub(crate) const ANCHOR_SCATTER: f64 = 0.004;
/// Share of the drift between them and the pool, over its separation, that is added too: N is no better known.
pub(crate) const ANCHOR_DRIFT_ERROR: f64 = 0.15;
/// Share. How far they may be expected outside a face, since members have little more than [`MEMBER_IMPURITY`]. An error
/// as large halves the move.
pub(crate) const ANCHOR_IMPURITY: f64 = 0.05;
/// Turns between the faces and the drift that depends on them. The steps shrink as 1/n, so more would add little.
pub(crate) const PURITY_ROUNDS: usize = 5;
/// Share. A change in the faces that is below any group's error.
pub(crate) const PURITY_TOLERANCE: f64 = 0.002;
/// Share of a face's move that is its standard error.
pub(crate) const FACE_ERROR: f64 = 1.0 / 3.0;
/// Share of a member's own standard error by which a face may be off: those within about two lie on it as if unmixed.
pub(crate) const FACE_RESOLUTION: f64 = 0.6;
/// Samples on a face that show it to be an edge, and not the tail of a cloud.
pub(crate) const MIN_ON_FACE: usize = 4;
/// Share. Members of one population differ by at least this, however many calls they have.
pub(crate) const LEAST_SCATTER: f64 = 0.01;
/// Share of a mean share, `1/K`, that counts as near a face: wide enough to hold several samples of an even spread.
pub(crate) const EDGE_WIDTH: f64 = 0.2;
/// Samples in the next band, twice as wide, for each one near the face. An even spread has 2, and a tail 6 or more.
pub(crate) const TAIL_RATIO: f64 = 3.5;
/// Share. The standard error of a corner when nobody lacks a component: such clouds end about this far inside.
pub(crate) const UNANCHORED_ERROR: f64 = 0.15;

// The sources' drift.

/// Generations within which a cluster's samples count as of one date: a third of so many is 0.002 of drift at N = 10,000.
pub(crate) const PERIOD_GENERATIONS: f64 = 100.0;
/// Periods in the span of the dates, at most: the fit is quadratic in them.
pub(crate) const MAX_PERIODS: f64 = 8.0;
/// Drift a generation among which the sources' is sought: N from 50 to 250,000.
pub(crate) const DRIFT_RATES: RangeInclusive<f64> = 2e-6..=1e-2;
/// The prior's variance of its logarithm, around that of N = 10,000.
pub(crate) const RATE_PRIOR_VARIANCE: f64 = 2.0;
/// The standard error of that logarithm for each unit of misfit over separation: populations' own drift mimics
/// the sources', and a misfit of 1% of the separation is about all the drift of a few hundred generations.
pub(crate) const RATE_ERROR_PER_MISFIT: f64 = 150.0;
/// Share of the way to a flat simplex that corrections for drift may go.
pub(crate) const MAX_CORRECTION: f64 = 0.6;
/// Drift. The least squared width of the simplex: Fst = 0.00005, which no data resolve.
pub(crate) const MIN_SEPARATION: f64 = 1e-4;

// Sources that are cousins of the true ones.

/// The prior probability that the sampled sources have drift that the true ones lack.
pub(crate) const COUSIN_PROBABILITY: f64 = 0.3;
/// Drift. Its mean if there is any, as between neighbouring ancient peoples. It is sought up to three times this.
pub(crate) const COUSIN_DRIFT: f64 = 0.008;
/// Share of the separation that the mean is at most: a cousin is far nearer to its source than other sources are.
pub(crate) const COUSIN_SHARE: f64 = 0.1;
/// The standard deviation of ln N between populations.
pub(crate) const RATE_SPREAD: f64 = 0.65;
/// The same of their centre around the sources' N, which founder events and sequencing artefacts both lower.
pub(crate) const COMMON_RATE_SPREAD: f64 = 1.1;
/// Share of its alleles in the pools from which a cluster counts as having their drift.
pub(crate) const POOLED_SHARE: f64 = 0.2;
/// Clusters' worth of evidence at most: they descend from each other, and so are not independent.
pub(crate) const INDEPENDENT_CLUSTERS: f64 = 8.0;
/// Drift. An error of a cluster's distance that more samples do not remove.
pub(crate) const DISTANCE_ERROR: f64 = 0.001;
/// Generations for which populations are taken to have been apart, where dates span less: since the Neolithic.
pub(crate) const UNSEEN_GENERATIONS: f64 = 300.0;
/// Share of the misfit that is added to the error of each source's drift, since the model is not exact.
pub(crate) const MISFIT_ERROR: f64 = 0.5;
/// Generations' worth of drift that a population may have had at its founding. That is as likely as none.
pub(crate) const FOUNDER_GENERATIONS: f64 = 100.0;

// Verdicts.

/// Share of the error of independent sites below which the jackknife's is chance, as it is with few calls.
pub(crate) const LEAST_ERROR: f64 = 0.85;
/// Standard error above which a sample's largest share says nothing: its interval is over half of the range.
pub(crate) const MAX_USEFUL_ERROR: f64 = 0.15;
/// Standard errors by which a sample must be off to be named: among 10,000, chance names none.
pub(crate) const FAR_ERRORS: f64 = 4.0;
/// Share by which it must lie outside the simplex, beyond that.
pub(crate) const FAR_SHARE: f64 = 0.15;
/// Share of other ancestry, beyond that, with which a sample is unlike its label.
pub(crate) const MISLABELLED_SHARE: f64 = 0.3;
/// Drift by which a group must lie off the simplex, beyond its allowance: less is found within one people.
pub(crate) const FAR_GROUP: f64 = 0.03;
/// The same for one diploid, whose inbreeding counts too: that of a child of double first cousins is 0.125.
pub(crate) const FAR_PERSON: f64 = 0.15;
/// Share of the separation. A sample predates the sources when each would have drifted so much since its date: a
/// third of each one's difference from their common ancestor.
pub(crate) const PREDATING_DRIFT: f64 = 0.15;
/// Share of a doubtful component from which a sample's status says so.
pub(crate) const NOTABLE_SHARE: f64 = 0.1;
/// The standard deviation of a share that the data say nothing about: that of a uniform one.
pub(crate) const UNINFORMED_ERROR: f64 = 0.3;
/// Root mean square difference in shares from which two starts disagree.
pub(crate) const DISAGREEING_STARTS: f64 = 0.05;
/// The same, in the panel, up to which two starts count as one.
pub(crate) const SAME_SHARES: f64 = 0.01;
/// Difference in a cluster's mean share, beyond its noise, from which two estimators disagree.
pub(crate) const DISAGREEING_ESTIMATORS: f64 = 0.1;
/// Bytes of the jackknife's sums that are kept to save a pass: those of a few thousand samples.
pub(crate) const MAX_KEPT_SEGMENT_BYTES: usize = 32 << 20;
/// Share of the drift between a sample and a younger pool that is doubtful. The rate falls as diversity is lost,
/// and a pool's other ancestry is taken to have the dates of that ancestry's own pool.
pub(crate) const LACKED_DRIFT_ERROR: f64 = 0.15;
