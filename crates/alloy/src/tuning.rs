//! Every number of the two-layer model that is set by hand, with its unit and its reason.
//!
//! What depends on the species, the markers or the panel is learned instead: see [`crate::Calibration`]. "By trial"
//! means the best of a few values on simulated mosaics of real and simulated human haplotypes.

// Windows

/// cM. Narrow windows place switches better, but each costs the square of the number of populations.
pub const WINDOW_CM_PER_POPULATION: f64 = 0.004;
/// cM. Narrower windows place switches no better.
pub const NARROWEST_WINDOW_CM: f64 = 0.012;
/// cM. Wider ones often hold the end of a match.
pub const WIDEST_WINDOW_CM: f64 = 0.03;
/// cM between windows. Markers at one position can be parted by a crossover that the map lacks.
pub const LEAST_STEP_CM: f32 = 1e-5;

// The panel

/// Haplotypes searched for one that fills a gap, which keeps the search linear in the size of the panel.
pub const GAP_DONORS: usize = 128;
/// Missing calls that count as much against such a donor as one mismatch does.
pub const GAP_MISMATCH_COST: u32 = 4;
/// Rounds in which an unphased reference is phased against itself.
pub const PANEL_PHASING_ROUNDS: usize = 4;

// The screen of the reference

/// Rounds. Each removes foreign segments from the frequencies that the next one uses.
pub const SCREEN_ROUNDS: usize = 3;
/// cM in a bin: enough that neighbouring bins are nearly unlinked.
pub const SCREEN_BIN_CM: f64 = 0.4;
/// Added to a marker's variance, so that rare alleles do not rule a score.
pub const SCREEN_RIDGE: f32 = 0.02;
/// Nats. Scores have heavier tails than a normal distribution, so no bin may say more.
pub const SCREEN_MOST_PER_BIN: f32 = 4.0;
/// Nats for each end of a foreign segment: about one in 400 bins has one after a few generations.
pub const SCREEN_EDGE_COST: f32 = 6.0;
/// Nats for a switch error, which one in 20 bins has.
pub const SCREEN_SWAP_COST: f32 = 3.0;
/// Nats for each cM of a foreign segment, as of tracts 10 cM long.
pub const SCREEN_COST_PER_CM: f32 = 0.1;
/// Own share. Unadmixed people have a segment or two that looks foreign, and are left whole.
pub const MASKED_BELOW: f64 = 0.97;
/// Own share. Below this a label is wrong, while the child of two populations keeps half.
pub const DROPPED_BELOW: f64 = 0.4;
/// Haplotypes of a population that masks leave at any place, so that one remains when a person is held out.
pub const LEAST_UNMASKED: usize = 3;

// Relatives

/// Words of 32 markers that are compared, which gives thousands of opposite homozygotes.
pub const RELATIVE_WORDS: usize = 1000;
/// Of an unrelated pair's opposite homozygotes. Siblings have a quarter, and second-degree relatives a half.
pub const RELATIVE_SHARE: f32 = 0.35;
/// The same when one allele of either is seen. Parent and child then have a half.
pub const RELATIVE_SHARE_OF_ONE: f32 = 0.65;
/// Median absolute deviations below the population's median, since short genomes vary much by chance.
pub const RELATIVE_DEVIATIONS: f32 = 5.0;
/// Opposite homozygotes expected of an unrelated pair. With fewer, having none says too little.
pub const RELATIVE_LEAST_COUNT: f32 = 30.0;

// Missed heterozygotes

/// Haplotypes that two markers must agree in to be proxies. Larger panels would part nearly all pairs.
pub const PROXY_HAPLOTYPES: usize = 128;
/// Frequency of a proxy's rarer allele in some population. Of rarer ones, many heterozygous calls are errors.
pub const PROXY_FREQUENCY: f32 = 0.1;
/// Copies of it there, without which two markers often agree by chance.
pub const PROXY_COPIES: f32 = 4.0;
/// cM between proxies: in humans more than a read spans, so that they are missed independently.
pub const PROXY_LEAST_CM: f64 = 3e-4;
/// Words of 32 markers whose likelihoods say how deep a person's reads are.
pub const DOUBT_WORDS: usize = 256;
/// Share of heterozygotes that are missed, below which a working phase of the calls does as well. By trial.
pub const LEAST_MISSED: f32 = 0.15;
/// Of the heterozygotes of the least diverse population. Where proxies are too few, a person with less
/// outside their runs of homozygosity is taken to miss some. Human populations differ by about this much.
pub const SHALLOW_HETEROZYGOSITY: f32 = 0.8;
/// Standard errors by which counts of heterozygotes must differ from a share, to rule it out.
pub const MISSED_Z: f32 = 2.0;

// Copying

/// Probability of a mismatch with the copied haplotype that is no error. By trial.
pub const MUTATION: f32 = 0.01;
/// A cM, times the square root of the number of haplotypes. It sets the unit of the LD scale, which is learned.
pub const SWITCH_RATE: f32 = 60.0;
/// Switches expected between any two windows, since gene conversion and errors of the map end matches too.
pub const LEAST_SWITCHES: f32 = 0.003;
/// cM. Matches shorter than this make a poor working phase, and end everywhere.
pub const SHORT_MATCH_CM: f32 = 0.2;
/// Factor on the rate at which matches with another population end, since they are older. By trial.
pub const FOREIGN_RATE: f32 = 3.3;
/// Power on the factors for breaks when matches never end. It falls with their length.
pub const BREAK_POWER: f32 = 0.85;
/// The least such power where all populations are distinct. Between close ones a single match would pass for a tract.
pub const DISTINCT_BREAK_POWER: f32 = 0.5;

// Copying two haplotypes at once

/// Probability that an allele differs from the copied one although it was called rightly. By trial.
pub const PAIR_MISMATCH: f32 = 0.004;
/// Haplotypes of each population that are copied, at most. The cost is the square of this.
pub const PAIR_DONORS: usize = 96;
/// The same for all populations together.
pub const PAIR_DONORS_IN_ALL: usize = 384;
/// Haplotypes that a population keeps however small another's panel is.
pub const PAIR_LEAST_DONORS: usize = 32;
/// cM within which no switch is allowed: a third of a typical match.
pub const PAIR_STEP_CM: f32 = 0.05;
/// Power on the factors for breaks. The two haplotypes share one factor, so it is about half of theirs.
pub const PAIR_BREAK_POWER: f32 = 0.3;
/// Weight of the evidence between populations of one group, whose errors run long. By trial.
pub const PAIR_WEIGHT_WITHIN_GROUP: f32 = 0.5;
/// Calls that decide whether a person is haploid, which gives hundreds of nats at the density of an array.
pub const PLOIDY_CALLS: usize = 4096;
/// Probability of a further mismatch there, or a haploid's wrong calls would pass for a second haplotype.
pub const PLOIDY_MISMATCH: f32 = 0.012;
/// Calls in each run of those, enough to span several matches.
pub const PLOIDY_RUN: usize = 128;
/// Nats. Painting a haploid as two costs little, and the reverse half of the calls, so haploidy needs evidence;
/// unless the calls were written as haploid, when doubting them does.
pub const HAPLOID_LOG_RATIO: f64 = 8.0;

// The working phase

/// Factor on the rate at which matches end, in one round. A high one forgets early mistakes. By trial.
pub const PHASE_RATE_QUICK: f32 = 9.0;
/// Haplotypes of a population that this round copies from, at most.
pub const COARSE_HAPLOTYPES: usize = 1024;
/// Bundles that it tells apart in a span. With 32, old admixture lost a quarter of a point.
pub const COARSE_BUNDLES: usize = 48;
/// The same in a large panel, over the root of its haplotypes.
pub const COARSE_BUNDLES_PER_ROOT: usize = 3;
/// [`PHASE_RATE_QUICK`] in two rounds.
pub const PHASE_RATE_THOROUGH: f32 = 4.0;
/// The same when a given phase is judged, which has no mistakes of ours to forget.
pub const PHASE_RATE_ASSESSED: f32 = 5.0;
/// The same when ancestries are known.
pub const PHASE_RATE_BY_ANCESTRY: f32 = 2.0;
/// Share that a haplotype of known ancestry copies from the pool rather than from its own panel.
pub const PHASE_POOLED: f32 = 0.1;
/// Likelihood, relative to the best, below which a candidate phase is not tried again.
pub const PHASE_HOPELESS: f32 = 0.01;
/// Frequency, relative to the commonest, below which it is not tried at all.
pub const PHASE_RARE_SPLIT: f32 = 1e-3;
/// Haplotypes that an allele string counts for if nobody has it, or if it has one more conflict than the best.
pub const PHASE_UNSEEN: f32 = 0.02;
/// Factor on the odds of a switch error in a working phase, which was chosen to agree with the panel. By trial.
pub const WORKING_SWAP_SCALE: f32 = 0.6;
/// The same where populations are close, whose phase has had two rounds.
pub const WORKING_SWAP_SCALE_IF_CLOSE: f32 = 0.35;
/// Odds. The panel's word against a given phase counts for no more at one place.
pub const MOST_SWAP_ODDS: f32 = 10.0;
/// [`MOST_SWAP_ODDS`] in the discordance of a whole phase.
pub const DISCORDANCE_MOST_ODDS: f32 = 100.0;
/// Nats at each join, beyond the reference's own discordance. A worse phase is no better than a working one.
pub const CONTRADICTED_PHASE: f32 = 0.15;
/// Odds of a switch error before each window, where there are no haplotypes to judge by. Its scale is fitted.
pub const UNJUDGED_SWAP_ODDS: f32 = 0.05;

// Graphs

/// Haplotypes. More no longer change so small a graph.
pub const GRAPH_HAPLOTYPES: usize = 1000;
/// Edges for each node, which bounds the cost of a level.
pub const GRAPH_EDGES_PER_NODE: usize = 4;
/// Nats for each unit of a marker's variance, which says what haplotype it is on, when markers are chosen.
pub const GRAPH_MARKER_DIVERSITY: f32 = 0.5;
/// Weight of a column in a merge, relative to the one before it.
pub const GRAPH_DECAY: f32 = 0.92;
/// Added to a column's variance there, so that rare alleles do not rule a merge.
pub const GRAPH_RIDGE: f32 = 0.05;
/// A cM at an LD scale of one: how often a haplotype leaves its path for a random node. By trial.
pub const GRAPH_ESCAPE_RATE: f32 = 4.0;
/// Probability that an allele is drawn from the pooled frequency and not from the edge. By trial.
pub const GRAPH_DRIFT: f32 = 0.04;
/// Windows that the graphs go through before a stretch that starts within a chromosome. They remember few.
pub const GRAPH_RUN_UP: usize = 8;

// Pooling

/// β for copying on one haplotype at a time. Neighbouring windows err together, so it is below one. By trial.
pub const WEIGHT: f32 = 0.9;
/// Haplotypes. With `n` in the smallest group, β is scaled by `n / (n + this)` for the noise of so small a panel.
pub const NOISE_HAPLOTYPES: f32 = 4.0;
/// Haplotypes in the smallest group below which γ falls in proportion, since all graphs are built from that many.
pub const ENOUGH_FOR_GRAPHS: f32 = 40.0;
/// β between populations of one group, whose errors run longer still. By trial.
pub const WEIGHT_WITHIN_GROUP: f32 = 0.62;
/// Heterozygous calls a cM, about twice an array's. Denser ones repeat each other, and β falls as the root of their
/// number. By trial on sequence.
pub const REDUNDANT_DENSITY: f32 = 70.0;
/// The least such factor, for markers that the map puts at one place.
pub const LEAST_DENSITY_FACTOR: f32 = 0.25;
/// γ for unphased people when matches are short. By trial.
pub const GRAPH_SHARE_UNPHASED: f32 = 0.41;
/// γ for phased people, whose haplotypes have fewer errors for the graphs to make up for.
pub const GRAPH_SHARE_PHASED: f32 = 0.25;
/// Share of γ that is lost when matches never end.
pub const GRAPH_FADE: f32 = 0.5;
/// cM in a typical match, from which γ is zero and no graph is built. With 1 cM they gain a tenth of a point, and
/// with 4 cM they lose as much.
pub const GRAPHLESS_MATCH_CM: f32 = 2.5;
/// Heterozygous calls a cM from which γ is zero too. A window then has more markers than a graph holds. By trial.
pub const GRAPHLESS_DENSITY: f32 = 100.0;

// Many populations

/// Populations, up to which everyone is weighed against all of them everywhere. Lists save little on fewer.
pub const MOST_WITHOUT_LISTS: usize = 10;
/// A cM: how often ancestry is redrawn in the first pass. It is that of old admixture, so that short tracts are listed.
pub const FIRST_PASS_RATE: f32 = 0.5;
/// Rounds of it, which fit a person's shares.
pub const FIRST_PASS_ROUNDS: usize = 4;
/// Haplotypes that are spread evenly over the populations there, beside the person's own two. By trial.
pub const FIRST_PASS_EVEN: f32 = 1.0;
/// Haplotypes that a population must be expected to have at one place, to be listed around it.
pub const LISTED_HERE: f32 = 0.05;
/// The same on average over a chromosome, to be listed all along it.
pub const LISTED_THROUGHOUT: f32 = 0.05;
/// Steps of the first pass that a list looks past its ends, since the edges of a tract are uncertain.
pub const LIST_MARGIN: usize = 2;
/// Populations on a list, at least: a person's own two, and one that those may be miscopied from.
pub const FEWEST_LISTED: usize = 3;
/// The same where the evidence is on pairs. The first pass is then too sure of itself, and long lists add little to the cost.
pub const FEWEST_LISTED_FOR_PAIRS: usize = 12;
/// The same at most, which bounds the memory. Only where the calls say almost nothing do more earn a place.
pub const MOST_LISTED: usize = 16;

/// Power on the posteriors, for the paths that lists leave out. By trial.
pub const LISTED_POWER: f32 = 0.75;
/// Populations that are learned from together, unless more are close. The cost of each goes with this.
pub const CIRCLE_SIZE: usize = 4;
/// Of the Fst to its nearest neighbour. A population does not fill up a circle that is further away.
pub const CIRCLE_REACH: f32 = 3.0;
/// People, each of another population, who are enough for the LD scale.
pub const LD_SCALE_PEOPLE: usize = 16;
/// People who are held out of a population in a large circle.
pub const FEWEST_HELD_OUT: usize = 3;
/// Factor on the share of miscopying within a circle, for that from outside it. It is what learning from all gives.
pub const MISCOPY_BEYOND_CIRCLE: f32 = 1.3;
/// Fst. A population is miscopied from another by the inverse square of theirs, down to this, which noise reaches.
pub const LEAST_SOURCE_FST: f32 = 0.003;

// Allele frequencies in place of haplotypes

/// Alleles of the pooled reference that are added to each population's, which keeps frequencies off zero.
pub const POOLED_ALLELES: f32 = 2.0;
/// cM in a block of the design effect: longer than linkage reaches.
pub const DESIGN_BLOCK_CM: f32 = 1.0;
/// Share of calls. Single alleles with more gaps than this are too sparse to copy, whatever they came from.
pub const MOST_GAPS_IN_HAPLOTYPES: f32 = 0.25;

// Held-out reference people

/// cM. The longest chromosomes are used until they have this many.
pub const HELD_OUT_CM: f64 = 200.0;
/// People of a population that is far from the others, or one fewer if that saves a batch.
pub const FEW_HELD_OUT: usize = 6;
/// People of one that is not, whose offsets matter.
pub const MANY_HELD_OUT: usize = 24;
/// Of its peers' median cross-entropy. A haplotype with less has a relative in the panel.
pub const RELATED_ENTROPY: f32 = 0.8;
/// Share that a population is first taken to copy from its own panel.
pub const FIRST_AFFINITY: f32 = 0.8;
/// Rounds in which affinities are learned, at most.
pub const AFFINITY_ROUNDS: usize = 10;
/// Factor on each of those steps, which lean on the last.
pub const AFFINITY_STRETCH: f32 = 1.8;
/// Change, relative to about the share copied from other panels, at which they stop.
pub const AFFINITY_TOLERANCE: f32 = 0.05;
/// Share below which a panel is not copied from, which saves its cost.
pub const NEGLIGIBLE_AFFINITY: f32 = 0.02;
/// Cross-ratio of affinities at which closeness is a half.
pub const HALF_CLOSE_RATIO: f32 = 0.03;
/// Closeness above which populations share a graph. Parting an admixed one from its source would cost much.
pub const CLOSE: f32 = 0.25;
/// Fst below which they also do, since graphs then tell them apart poorly however large the panels are.
pub const CLOSE_FST: f32 = 0.025;
/// cM in the stretches that offsets, leakage and the posteriors' power are learned from: a short tract.
pub const STRETCH_CM: f32 = 3.0;
/// Stretches' worth of evidence that an offset is zero, so that populations that are never confused get none.
pub const OFFSET_RIDGE: f32 = 0.02;
/// A cM. Longer stretches of miscopying would hide real tracts.
pub const LEAST_MISCOPY_RATE: f32 = 4.5;
/// The same where populations are close, and so copy from each other in long matches already.
pub const LEAST_MISCOPY_RATE_IF_CLOSE: f32 = 8.0;
/// Factor on the likeliest share of miscopying, for queries that fit the panel less well than its own people do.
pub const MISCOPY_MARGIN: f32 = 1.15;
/// The same where populations are close, and so copy from each other already.
pub const MISCOPY_MARGIN_IF_CLOSE: f32 = 0.9;
/// The least share there, since one share serves the close populations and the distant ones, which pull it down.
pub const LEAST_MISCOPY_SHARE_IF_CLOSE: f32 = 0.045;
/// The slope on held-out stretches at which posteriors between close populations need no correction. By trial.
pub const CALIBRATED_SLOPE: f32 = 0.35;
/// Multiples of what leaks into a population from its neighbours: up to the first it is taken to be absent,
pub const LEAKED_UP_TO: f64 = 1.3;
/// and from the second to be wholly real.
pub const REAL_FROM: f64 = 2.0;
/// cM in the longest stretches that the reference check assigns.
pub const LONGEST_CHECKED_CM: u8 = 10;
/// Share of two populations' held-out stretches that goes to the other, above which users are warned.
pub const CONFUSED: f64 = 0.15;

// A person's history

/// cM between the first and last windows of a bin that a history is fitted on, which is a few windows.
pub const BIN_CM: f32 = 0.05;
/// Crossovers expected in a bin, as at 70 generations. With more, bins make a date over 4% older, and windows are used.
pub const MOST_BIN_CROSSOVERS: f64 = 0.035;
/// The most windows in a bin, where markers are dense on the map.
pub const MOST_BIN_WINDOWS: usize = 8;
/// Generations: the centre of the prior, and where the fit starts.
pub const TYPICAL_GENERATIONS: f64 = 20.0;
/// Standard deviation of the prior on the log scale. Two of them reach from 1 to 400 generations.
pub const GENERATIONS_SPREAD: f64 = 1.5;
/// Tracts that the prior spreads evenly over the populations.
pub const SHARE_PRIOR: f64 = 2.0;
/// The most of those for one population. More would inflate a small share, and so make its tracts seem young.
pub const MOST_SHARE_PRIOR: f64 = 0.5;
/// Tracts that the prior split of continuous gene flow among epochs counts for. One genome cannot tell an older
/// start from more of the oldest epoch.
pub const EPOCH_PRIOR: f64 = 1000.0;
/// Factor on the odds of a switch error in a given phase: the centre of its prior.
pub const TYPICAL_SWAP_SCALE: f64 = 0.15;
/// Standard deviation of that prior on the log scale, from a trio's phase to a statistical one.
pub const SWAP_SCALE_SPREAD: f64 = 1.8;
/// Factor on the odds of the commonest ancestry by which separate parents start apart.
pub const PARENT_TILT: f64 = 3.0;
/// Passes over the genome after the first, at most. Most people need three or four.
pub const MAX_PASSES: usize = 12;
/// Nats. A step that would gain less is not taken.
pub const CONVERGED_GAIN: f64 = 0.05;
/// Factor by which a step is lengthened, at most.
pub const MOST_STRETCH: f64 = 6.0;
/// The change of ln g over which the likelihood's curvature is measured.
pub const CURVATURE_STEP: f64 = 0.4;
/// Of the information that visible switches would give. It keeps a flat likelihood from having no peak.
pub const LEAST_INFORMATION: f64 = 0.02;

// The cohort

/// Tracts that a centre counts for in a person's shares, as if those scattered by 0.06 around a half.
pub const CENTRE_DRAWS: f64 = 60.0;
/// Switches that it counts for in their generations, as if those scattered by 13%.
pub const CENTRE_SWITCHES: f64 = 60.0;
/// The factors on the odds of a switch error that a cohort is a mixture of: from a true phase to a statistical one.
pub const SWAP_SCALES: [f64; 3] = [0.001, 0.02, 0.25];
/// Rounds in which centres move. By then those of one history have met.
pub const CENTRE_ROUNDS: usize = 20;
/// Switches that hold a centre in place when nobody fits it.
pub const CENTRE_INERTIA: f64 = 0.001;
/// Prior weight of a history that is like nobody else's, which includes the cost of fitting it.
pub const OUTSIDER_WEIGHT: f64 = 0.002;

// Dates

/// Generations. Tracts as short as haplotype matches are partly missed, so that a fit `g`
/// stands for `g·(1 + g / this)`. Fitted to simulations from 7 to 200 generations.
pub const RESOLVED_GENERATIONS: f64 = 370.0;
/// The LD scale up to which that holds, as it does in humans. Beyond it, matches are shorter in proportion.
pub const RESOLVED_LD_SCALE: f32 = 2.0;
/// Standard deviation, on the log scale, of the error that remains in a date however long the genome.
pub const DATE_ERROR: f64 = 0.08;
/// Share of the genome outside the commonest ancestry that a dated person has, at least.
pub const ADMIXED_SHARE: f64 = 0.005;
/// cM. Shorter tracts of another population are also found in the reference's own people,
pub const RECENT_TRACT_CM: f64 = 5.0;
/// on up to this part of the share that they miscopy.
pub const CALLED_MISCOPYING: f64 = 0.7;
/// [`ADMIXED_SHARE`] for populations close to the commonest, which take a few percent of anyone.
pub const ADMIXED_SHARE_IF_CLOSE: f64 = 0.08;
/// Nats by which admixture must explain them better than one ancestry does.
pub const ADMIXED_SCORE: f64 = 5.0;
/// cM. On shorter chromosomes, only tracts that are shorter still can be dated.
pub const DATED_CHROMOSOME_CM: f64 = 10.0;

// The test of fit

/// cM in a block of its standard error: longer than linkage reaches.
pub const MISFIT_BLOCK_CM: f32 = 1.0;
/// Blocks without which that error is too uncertain.
pub const MISFIT_LEAST_BLOCKS: usize = 8;
/// Excess that a good proxy or 1% of wrong alleles gives. A missing continent gives 0.04 or more.
pub const MISFIT_TOLERANCE: f64 = 0.022;
/// Standard errors that the excess must also pass.
pub const MISFIT_Z: f64 = 2.5;
