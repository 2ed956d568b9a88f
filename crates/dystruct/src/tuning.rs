//! The tuned numbers of the likelihood fit, each with its unit and its reason.

pub mod moments;

// The frequency step.

/// Alleles. The belief that a component's first guess lies at the locus's mean, so that small ones start tame.
pub(crate) const GUESS_PRIOR: f64 = 2.0;
/// Alleles. Keeps the first guess of a component without calls finite.
pub(crate) const GUESS_RIDGE: f32 = 0.5;
/// Alleles. Holds a frequency without evidence where it is.
pub(crate) const IDLE_WEIGHT: f32 = 1e-3;
/// The same for Newton's step, per squared frequency.
pub(crate) const IDLE_INFORMATION: f32 = 4e-3;
/// Share of the way to 0 or 1 that a step may cover: from a bound there is only a slow return.
pub(crate) const MAX_APPROACH: f32 = 0.8;
/// The same for Newton's step, which only doubles a frequency that has fallen too far.
pub(crate) const MAX_NEWTON_APPROACH: f32 = 0.7;
/// Standard errors that Newton's step may always cover, even to a bound. Several components may take such a step at once,
/// and their sum must stay under one.
pub(crate) const FREE_NEWTON_STEP: f32 = 0.2;
/// Per squared frequency. The least pivot in a locus's information: no frequency has a variance above one.
pub(crate) const MIN_PIVOT: f32 = 1.0;
/// Share below which a sample's pairs of components may be moved to the information's diagonal. With more, the carrier of
/// a rare allele holds the frequencies of its minor components back for dozens of passes.
pub(crate) const NOTABLE_IN_INFORMATION: f32 = 0.001;
/// Rounds over a locus's components in Newton's step. More cost little, and save no pass.
pub(crate) const COORDINATE_ROUNDS: usize = 5;
/// Share of the last move that the frequencies add with θ given, after `n` steps without an overshoot. It is Nesterov's
/// schedule. Over 0.95 it overshoots so often that the resets cost what it gains.
pub(crate) fn momentum(n: u32) -> f32 {
    (n as f32 / (n + 3) as f32).min(0.95)
}
/// Steps that a fit begins that schedule with, since its first guess leaves only slow errors.
pub(crate) const HEAD_START: u32 = 2;
/// Share of calls above which a tile is weighted as if it had them all. Weights only set the length of
/// the step, so that saves a product and leaves the optimum where it is.
pub(crate) const DENSE_SHARE: f32 = 0.85;
/// Steps with momentum that bring a block's first guess up to a θ that has settled.
pub(crate) const REBUILD_STEPS: u32 = 10;
/// Newton's steps that do the same.
pub(crate) const NEWTON_REBUILD_STEPS: u32 = 3;
/// Steps after the first guess while θ is still rough, and more would be wasted.
pub(crate) const JOIN_STEPS: u32 = 1;
/// Alleles. Stands in for the flat prior on the first frequencies, so that an empty component has a variance.
pub const FLAT_PRECISION: f64 = 0.01;

// The step on θ.

/// The least `p·(1 − p)` in the information: a nearly fixed locus has almost infinite expected information
/// and, most of the time, none at all.
pub(crate) const MIN_VARIANCE: f32 = 0.004;
/// Per squared proportion. A faint precision that keeps the step of a sample with few calls finite.
pub(crate) const RIDGE: f64 = 1.0;
/// Share of itself to which a proportion may fall in one step. An allele that only its component carries
/// makes the likelihood far steeper near zero than a quadratic says.
pub(crate) const MIN_SHRINK: f64 = 0.1;
/// Share of a sample's last step that the next must undo to count as an overshoot, which halves its length.
pub(crate) const OVERSHOOT: f64 = 0.6;
/// Factor by which a step length recovers in a pass: more slowly than it falls, so that it cannot cycle.
pub(crate) const LENGTH_RECOVERY: f64 = 1.3;
/// Share of a full step below which a sample would never recover.
pub(crate) const MIN_LENGTH: f64 = 0.02;
/// Components up to which steps come with a shear, whose cost grows as K⁴.
pub(crate) const MAX_SHEARED_K: usize = 12;
/// Proportion by which a corner may move in one shear. Farther off it meets bounds that the step does not know of.
pub(crate) const MAX_SHEAR: f64 = 0.15;
/// Shears that are tried for one step, at most. More save no pass.
pub(crate) const SHEAR_TRIALS: usize = 4;
/// Share of a step's gain that a better shear must promise, to be tried.
pub(crate) const SHEAR_GAIN: f64 = 0.02;
/// Share of a change of the shear that is tried next if it lost: its curvature grows severalfold as samples meet bounds.
pub(crate) const SHEAR_RETREAT: f64 = 0.3;
/// Share of the samples' information that resists a shear at first, while θ is rough.
pub(crate) const FIRST_DAMPING: f64 = 0.2;
/// Its range. The least is below the bounds' own resistance, and at the most a shear changes a step little.
pub(crate) const DAMPING: std::ops::RangeInclusive<f64> = 0.01..=3.0;
/// Factor on it after a pass in which the likelihood fell: two such passes bring back the plain step.
pub(crate) const DAMPING_RISE: f64 = 10.0;
/// The same after any other: it falls more slowly than it rises, so that it cannot cycle.
pub(crate) const DAMPING_FALL: f64 = 0.4;
/// Blocks that tell the noise's share of the information to about a percent.
pub(crate) const PROFILED_BLOCKS: usize = 48;
/// One block in so many is used at least, since with more loci a weaker axis can be fitted.
pub(crate) const MAX_PROFILE_STRIDE: usize = 8;
/// The least cosine between a move and the fall in the step over it, which bounds what one secant can lengthen a step by.
pub(crate) const LEAST_SECANT_COSINE: f64 = 0.1;
/// Multiple of Newton's step that is taken at most along directions that no secant has seen.
pub(crate) const MAX_UNSEEN_LENGTH: f64 = 3.0;
/// Multiple of the last move that the next may be, if the likelihood rose. The bounds bend the path, so that a few long
/// steps are safer than one leap.
pub(crate) const RADIUS_GROWTH: f64 = 3.0;
/// The same if it fell: enough to undo most of the move.
pub(crate) const RADIUS_CUT: f64 = 0.7;
/// The secants that are kept for a θ of so many entries: ten, or as few as three where they would take over 75 MB. More save no pass.
pub fn n_secants(n_entries: usize) -> usize {
    ((3 << 20) / n_entries.max(1)).clamp(3, 10)
}
/// Loci that the information is averaged over in a fit, where it only sets the length of the step.
pub(crate) const MIN_STEP_SENTINELS: usize = 512;
/// Loci for each component, so that the K × K information has full rank with room to spare.
pub(crate) const STEP_SENTINELS_PER_COMPONENT: usize = 96;
/// Passes at first, in each of which θ moves far enough to change the information.
pub(crate) const EARLY_PASSES: usize = 3;
/// Passes between renewals of the information after those.
pub(crate) const RENEWAL_PASSES: usize = 4;
/// Minibatches in a pass of SVI: few, since each costs a round trip.
pub(crate) const MINIBATCHES: usize = 4;
/// SVI's step after `n` minibatches is `n^−FORGETTING`. Convergence needs over 0.5, and more is slower.
pub(crate) const FORGETTING: f64 = 0.55;

// Convergence.

/// Proportion. The root mean square step that is enough to rank starts and score folds.
pub(crate) const ROUGH_CHANGE: f64 = 1e-3;
/// The same for a result: far below any standard error.
pub(crate) const FINAL_CHANGE: f64 = 1.5e-4;
/// The same with spare components, which wander for hundreds of passes among fits that the data cannot tell apart.
pub(crate) const SPARE_CHANGE: f64 = 8e-4;
/// Log-likelihood units. Without dates, the gain of a pass that is small enough for a result. Gains fall by a fifth or more
/// in each pass, so under one unit is left.
pub(crate) const FINAL_GAIN: f64 = 0.1;
/// The same without a [`WIDE_GAP`], where fits linger at saddles that gain less than that, and then climb on by several units.
pub(crate) const UNSTEADY_GAIN: f64 = 0.005;
/// The same for scoring hidden calls.
pub(crate) const ROUGH_GAIN: f64 = 1.0;
/// The same for each share of a start, which is then within about half a standard error of its end.
pub(crate) const START_GAIN: f64 = 0.01;
/// Squared standard errors, summed over a trajectory. With θ given, the mean move of a step that is small enough. Moves
/// about halve from step to step, so a twentieth of a standard error is left.
pub(crate) const FREQUENCY_MOVE: f64 = 3e-3;
/// Factor by which that falls in a step, at about its fastest, so that a pass seldom has a step too many.
pub(crate) const MOVE_FALL: f64 = 3.5;
/// Steps of the frequencies in one pass at most, so that checkpoints and progress still come often.
pub(crate) const MAX_STEPS_IN_A_PASS: u32 = 4;
/// Passes over which the gain is averaged, since quasi-Newton steps make it uneven.
pub(crate) const GAIN_WINDOW: usize = 3;
/// Multiple of the next axis's strength, or of the noise's, from which the last axis of a fit stands apart. Each pass then
/// takes the error along it to about the inverse.
pub(crate) const WIDE_GAP: f64 = 3.0;
/// Share of the gain before it that a pass's may be, for the two to foretell the rest. A wide gap gives under a quarter.
pub(crate) const MAX_STEADY_RATIO: f64 = 0.35;
/// The passes of a stage with spare components. Among a few hundred samples those soon settle on some. Among thousands they
/// wander through the noise for hundreds of passes, so they get three times what real components take, or a fortieth of a
/// limit that is above its default.
pub(crate) fn max_passes_with_spares(max_passes: usize, n_rows: usize) -> usize {
    if n_rows <= 1000 { max_passes } else { (max_passes / 40).max(25).min(max_passes) }
}

// Effective sizes.

/// Diploids. The size that learning starts from, and falls back on where the data say nothing: the paper's.
pub const DEFAULT_NE: f64 = 10_000.0;
/// Diploids. Below this, drift between time points is no longer small, as the normal walk assumes.
pub const MIN_NE: f64 = 20.0;
/// Diploids. Above this there is no drift to see.
pub const MAX_NE: f64 = 1e7;
/// The prior's standard deviation of ln N for all components together: two span 200 to 500,000.
pub(crate) const NE_COMMON_SPREAD: f64 = 2.0;
/// The same between components, so that one that is seen at a single time follows the others.
pub(crate) const NE_COMPONENT_SPREAD: f64 = 0.3;
/// Loci that N is learned on: a few times those that are trusted.
pub(crate) const NE_LOCI: usize = 8192;
/// Loci. `V` is good to about a percent, which is the sampling error of so many. More must not outweigh the prior.
pub(crate) const TRUSTED_LOCI: f64 = 2000.0;
/// The longest step in ln N, about a doubling: the information holds no further.
pub(crate) const MAX_NE_STEP: f64 = 0.7;
/// Share of a full step that is taken at most: the frequencies lag behind N, so full steps overshoot.
pub(crate) const MAX_NE_LENGTH: f64 = 0.7;
/// As [`OVERSHOOT`], for N.
pub(crate) const NE_OVERSHOOT: f64 = 0.3;
/// As [`LENGTH_RECOVERY`], for N.
pub(crate) const NE_LENGTH_RECOVERY: f64 = 1.05;
/// Standard errors. N is at rest when it moves by less.
pub(crate) const NE_TOLERANCE: f64 = 0.3;
/// Steps in a row of under a third of that, after which N is held. Left free, it creeps down without end when
/// K is too large: spare components fit noise, that looks like drift, and a smaller N lets them fit more.
pub(crate) const NE_RESTS: u32 = 3;

// Starts.

/// Added to a locus's `p·(1 − p)`, so that a few rare alleles cannot make a principal component.
pub(crate) const RARE_VARIANCE: f32 = 0.01;
/// Principal components beyond K − 1: they speed up the others, and give later starts other directions.
pub const SPARE_AXES: usize = 5;
/// Subspace iterations from random axes: half to find the diagonal, and half for the weak axes that it hid.
pub(crate) const FIRST_AXIS_ITERATIONS: usize = 8;
/// Multiple of the noise's eigenvalue. Axes that all have as much gain tenfold on it in an iteration, and need only half of those.
pub(crate) const PLAIN_STRENGTH: f64 = 10.0;
/// Subspace iterations on all loci after those. The least settle axes that stand apart, and the most two that are close.
pub(crate) const AXIS_ITERATIONS: std::ops::RangeInclusive<usize> = 4..=16;
/// Share of itself by which a real axis's strength may still grow in an iteration.
pub(crate) const SETTLED_STRENGTH: f64 = 0.002;
/// Multiple of the noise's eigenvalue that those iterations add to all. A family leaves a negative one as large as its own, which
/// would crowd the next real axis out.
pub(crate) const AXIS_SHIFT: f64 = 0.5;
/// Multiple of the noise's eigenvalue at which an axis is clear enough to compare starts along it.
pub(crate) const CLEAR_STRENGTH: f64 = 3.0;
/// The same, below which an axis is noise that no number of loci would make clear.
pub(crate) const REAL_STRENGTH: f64 = 1.3;
/// Calls on the fewest loci that starts are fitted to: a start then takes a few hundredths of a second.
pub(crate) const SCREENING_CALLS: usize = 1_000_000;
/// Multiple of those calls where some component is spare, and the starts end in many optima that are nearly as good.
pub(crate) const SPARE_SCREENING: usize = 3;
/// Loci. With fewer, each sample's θ is too noisy to rank starts; more rank them no better.
pub(crate) const SCREENING_LOCI: std::ops::RangeInclusive<usize> = 4096..=16_384;
/// Samples among which corners are sought, to bound the time.
pub(crate) const MAX_CANDIDATES: usize = 4096;
/// Share of the upper quartile's alleles below which a sample is too noisy to be a corner.
pub(crate) const MIN_CORNER_COVERAGE: f64 = 0.15;
/// Share of the same that is added to a sample's alleles, so that one with few shrinks towards the centre.
pub(crate) const COVERAGE_RIDGE: f64 = 0.02;
/// Samples that a corner is the mean of, at most: an eighth of a component's, so that they are its extreme ones.
pub(crate) const MAX_CORNER_SAMPLES: usize = 20;
/// Share of the distance to the centre within which samples count towards a corner.
pub(crate) const CORNER_RADIUS: f64 = 0.7;
/// Proportion, shared among the components, by which a start lies inside the simplex: it leaves a bound slowly.
pub(crate) const START_MARGIN: f64 = 0.05;
/// Samples. A component that is the larger part of no more is a family, or two.
pub(crate) const MAX_GRAFT_ROWS: usize = 6;
/// Share of such a component that the rest of its population have at least. Others have none.
pub(crate) const MIN_GRAFT_AFFINITY: f64 = 0.01;
/// Share of such a component from which a sample is on its fringe: three times what noise gives.
pub(crate) const FRINGE_SHARE: f64 = 0.15;
/// Grafts that are tried on such components side by side.
pub(crate) const GRAFTS_IN_A_ROUND: usize = 2;
/// Rounds of that, which together cost about two starts.
pub(crate) const GRAFT_ROUNDS: usize = 2;

// Results.

/// Loci that the information behind standard errors is averaged over, for an error of about 2% in it.
pub(crate) const SENTINELS: usize = 4096;
/// Those of them that tell what a sample's alleles are worth to the frequencies, to under 1%.
pub(crate) const EFFICIENCY_SENTINELS: usize = 1024;
/// Segments of the genome for standard errors: in humans each is about 70 cM, far longer than linkage reaches.
pub(crate) const SEGMENTS: usize = 48;
/// Log-likelihood units: ln 1000. A model that is no better predicts hidden calls `e^x` times as well with a
/// probability of at most `e^−x`, by Markov's inequality.
pub const CHANCE_GAIN: f64 = 6.9;
