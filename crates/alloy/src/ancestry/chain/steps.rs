//! One window of the ancestry layer's forward and backward passes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Loaded, Sums};
use crate::ancestry::history::GeneFlow;
use crate::lanes::{LANES, Lanes, Vector, at_least_one, splat};
use crate::tuning;

/// How a haplotype in one class moves into a window.
#[derive(Clone, Copy)]
struct Rule<S: Simd> {
    /// The probability that the class is redrawn, and that times its factor for a break.
    redraw: Vector<S>,
    leave: Vector<S>,
    /// The probability that a redraw picks it, times that factor.
    arrive: Vector<S>,
    /// T(c → c), less `leave · arrive`.
    keep: Vector<S>,
}

/// One window of the forward pass. Each table holds every frame.
#[derive(Clone)]
pub(super) struct Step<S: Simd> {
    /// By haplotype, parent and class.
    rules: Vec<Rule<S>>,
    /// By parent, the crossovers expected since the admixture began.
    crossovers: [Vector<S>; 2],
    /// The probability that miscopying starts, and that it ends.
    starts: f32,
    ends: f32,
    swap: Vector<S>,
    /// The table after the swap, after the first haplotype has moved, and after both have.
    moved: [Vec<Vector<S>>; 3],
    /// By ancestry and miscopying of each haplotype.
    emission: Vec<Vector<S>>,
}

impl<S: Simd> Step<S> {
    #[inline(always)]
    pub fn blank(simd: S) -> Self {
        Step {
            rules: Vec::new(),
            crossovers: [splat(simd, 0.0); 2],
            starts: 0.0,
            ends: 0.0,
            swap: splat(simd, 0.0),
            moved: Default::default(),
            emission: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn make_room(&mut self, simd: S, n_states: usize, n_places: usize) {
        for table in &mut self.moved {
            table.resize(table.len().max(n_states), splat(simd, 0.0));
        }
        self.emission.resize(self.emission.len().max(4 * n_places * n_places), splat(simd, 0.0));
    }

    #[inline(always)]
    fn prepare<const K: usize>(&mut self, simd: S, loaded: &Loaded<S>, index: usize) {
        let (chain, (k, n_classes, n_frames)) = (loaded.chain, loaded.shape::<K>());
        let ages = if K == 0 { chain.gene_flow } else { GeneFlow::Pulse }.ages();
        let cm = chain.windows[index].step.max(tuning::LEAST_STEP_CM);
        let redrawn = 1.0 - 1.0 / (1.0 + chain.miscopying.rate * cm);
        (self.starts, self.ends) =
            (redrawn * chain.miscopying.share, redrawn * (1.0 - chain.miscopying.share));
        let (n_rules, first_row) = (n_frames * n_classes, loaded.list.rows(index).start);
        self.rules.resize(
            2 * n_rules,
            Rule { redraw: self.swap, leave: self.swap, arrive: self.swap, keep: self.swap },
        );
        for (parent, &generations) in loaded.generations[..n_frames].iter().enumerate() {
            self.crossovers[parent] = generations * (cm / 100.0);
            for (epoch, &age) in ages.iter().enumerate() {
                let redraw = at_least_one(self.crossovers[parent] * age as f32);
                for population in 0..k {
                    let at = parent * n_classes + population * ages.len() + epoch;
                    let stay = 1.0 - redraw * (1.0 - loaded.arrivals[at]);
                    for (side, breaks) in chain.evidence.breaks.iter().enumerate() {
                        let factor = breaks[first_row + population].load(simd);
                        let (leave, arrive) = (redraw * factor, loaded.arrivals[at] * factor);
                        self.rules[side * n_rules + at] =
                            Rule { redraw, leave, arrive, keep: stay - leave * arrive };
                    }
                }
            }
        }
        let odds = Vector::load_array_ref(simd, &chain.evidence.swap_odds[index]) * loaded.swap_scale;
        self.swap = (odds / (odds + 1.0)).min(0.5);
    }
}

/// The strides of haplotype `side`'s states in a table, and of the other haplotype's.
#[inline(always)]
fn strides(side: usize, n: usize) -> (usize, usize) {
    if side == 0 { (n, 1) } else { (1, n) }
}

#[inline(always)]
fn swap<S: Simd>(n: usize, n_frames: usize, probability: Vector<S>, table: &mut [Vector<S>]) {
    let stay = 1.0 - probability;
    for i in 0..n {
        for j in 0..if n_frames == 1 { i } else { n } {
            let (at, other) = (i * n + j, (n_frames - 1) * n * n + j * n + i);
            let (straight, crossed) = (table[at], table[other]);
            table[at] = straight.mul_add(stay, crossed * probability);
            table[other] = crossed.mul_add(stay, straight * probability);
        }
    }
}

#[inline(always)]
fn emit<S: Simd, const K: usize>(simd: S, loaded: &Loaded<S>, index: usize, emission: &mut [Vector<S>]) {
    let (k, ..) = loaded.shape::<K>();
    let (width, sources) = (2 * k, &loaded.sources[..k * k]);
    let (likelihoods, emission) = (
        &loaded.chain.evidence.likelihoods[loaded.list.cells(index).start..][..k * k],
        &mut emission[..4 * k * k],
    );
    for a in 0..k {
        for b in 0..k {
            emission[2 * a * width + 2 * b] = likelihoods[a * k + b].load(simd);
        }
    }
    // No population looks like itself when it is miscopied.
    for (a, sources) in sources.chunks_exact(k).enumerate() {
        for b in 0..k {
            let mut sum = splat(simd, 0.0);
            for (p, &share) in sources[..k].iter().enumerate() {
                sum = if p == a { sum } else { emission[2 * p * width + 2 * b].mul_add(share, sum) };
            }
            emission[(2 * a + 1) * width + 2 * b] = sum;
        }
    }
    for (b, sources) in sources.chunks_exact(k).enumerate() {
        for row in emission.chunks_exact_mut(width) {
            let mut sum = splat(simd, 0.0);
            for (p, &share) in sources[..k].iter().enumerate() {
                sum = if p == b { sum } else { row[2 * p].mul_add(share, sum) };
            }
            row[2 * b + 1] = sum;
        }
    }
}

/// Multiplies the `table` by the emission, and returns its sum.
#[inline(always)]
fn weigh<S: Simd, const K: usize>(
    simd: S,
    loaded: &Loaded<S>,
    emission: &[Vector<S>],
    table: &mut [Vector<S>],
) -> Vector<S> {
    let (k, n_classes, n_frames) = loaded.shape::<K>();
    let (n, mut total) = (2 * n_classes, splat(simd, 0.0));
    let (table, emission) = (&mut table[..n_frames * n * n], &emission[..4 * k * k]);
    for frame in 0..n_frames {
        for i in 0..n {
            let (emission, first) = (&emission[loaded.row::<K>(i) * 2 * k..][..2 * k], (frame * n + i) * n);
            let mut sum = splat(simd, 0.0);
            for j in 0..n {
                table[first + j] *= emission[loaded.row::<K>(j)];
                sum += table[first + j];
            }
            total += sum;
        }
    }
    total
}

/// Returns the likelihood of the window, given those before it. The `step` is only left for a backward pass if it `KEEPS`.
#[simd]
pub(super) fn step_forward<S: Simd, const K: usize, const KEEPS: bool>(
    simd: S,
    loaded: &Loaded<S>,
    index: usize,
    forward: &mut [Vector<S>],
    step: &mut Step<S>,
) -> Vector<S> {
    let (_, n_classes, n_frames) = loaded.shape::<K>();
    let n = 2 * n_classes;
    let stored = &mut forward[..n_frames * n * n];
    step.prepare::<K>(simd, loaded, index);
    emit::<S, K>(simd, loaded, index, &mut step.emission);
    let (starts, ends, rules) = (step.starts, step.ends, &step.rules[..2 * n_frames * n_classes]);
    let moved = step.moved.each_mut().map(|moved| &mut moved[..stored.len()]);
    // Stores are the bottleneck, and a copy of the smallest table stays in registers.
    let mut copy = [splat(simd, 0.0); 16];
    if K == 2 {
        copy.copy_from_slice(stored);
    }
    let table = if K == 2 { &mut copy[..] } else { &mut *stored };
    swap(n, n_frames, step.swap, table);
    for side in 0..2 {
        let (own, other) = strides(side, n);
        for frame in 0..n_frames {
            let (table, kept) =
                (&mut table[frame * n * n..][..n * n], &mut moved[side][frame * n * n..][..n * n]);
            let parent = (frame ^ side) & (n_frames - 1);
            let rules = &rules[(side * n_frames + parent) * n_classes..][..n_classes];
            for j in 0..n {
                let mut leaving = [splat(simd, 0.0); 2];
                for (class, rule) in rules.iter().enumerate() {
                    let at = 2 * class * own + j * other;
                    leaving[0] = table[at].mul_add(rule.leave, leaving[0]);
                    leaving[1] = table[at + own].mul_add(rule.leave, leaving[1]);
                }
                for (class, rule) in rules.iter().enumerate() {
                    let at = 2 * class * own + j * other;
                    if KEEPS {
                        (kept[at], kept[at + own]) = (table[at], table[at + own]);
                    }
                    let plain = table[at].mul_add(rule.keep, leaving[0] * rule.arrive);
                    let miscopied = table[at + own].mul_add(rule.keep, leaving[1] * rule.arrive);
                    let flow = plain.mul_sub(starts, miscopied * ends);
                    (table[at], table[at + own]) = (plain - flow, miscopied + flow);
                }
            }
        }
    }
    if KEEPS {
        moved[2].copy_from_slice(table);
    }
    let total = weigh::<S, K>(simd, loaded, &step.emission, table);
    let scale = splat(simd, 1.0) / total;
    for value in table {
        *value *= scale;
    }
    if K == 2 {
        stored.copy_from_slice(&copy);
    }
    total
}

/// `scratch` has room for each class twice.
#[simd]
pub(super) fn step_backward<S: Simd, const K: usize>(
    simd: S,
    loaded: &Loaded<S>,
    step: &Step<S>,
    backward: &mut [Vector<S>],
    scratch: &mut [[Vector<S>; 2]],
    sums: &mut Sums<S>,
    posterior: Option<&mut [Lanes]>,
) {
    let (k, n_classes, n_frames) = loaded.shape::<K>();
    let (n, zero) = (2 * n_classes, splat(simd, 0.0));
    // Sums that are known not to overlap the tables stay in registers.
    let mut few = [[[zero; 2]; K]; 2];
    let (by_class, relaxed) =
        if K == 0 { &mut scratch[..2 * n_classes] } else { few.as_flattened_mut() }.split_at_mut(n_classes);
    let tables = &mut backward[..n_frames * n * n];
    weigh::<S, K>(simd, loaded, &step.emission, tables);
    let mut total = zero;
    for (forward, backward) in step.moved[2][..tables.len()].chunks_exact(n).zip(tables.chunks_exact(n)) {
        let mut sum = zero;
        for (&forward, &backward) in forward.iter().zip(backward) {
            sum = forward.mul_add(backward, sum);
        }
        total += sum;
    }
    // From here on, a forward table times its backward table sums to one.
    let scale = splat(simd, 1.0) / total;
    for value in tables.iter_mut() {
        *value *= scale;
    }
    if let Some(posterior) = posterior {
        posterior.fill([0.0; LANES]);
        let rows = step.moved[2][..tables.len()].chunks_exact(n).zip(tables.chunks_exact(n));
        for (i, (forward, backward)) in rows.enumerate() {
            for (j, (&forward, &backward)) in forward.iter().zip(backward).enumerate() {
                let cell = &mut posterior[loaded.row::<K>(i % n) / 2 * k + loaded.row::<K>(j) / 2];
                *cell = forward.mul_add(backward, Vector::load_array(simd, *cell)).into();
            }
        }
    }
    let Step { starts, ends, .. } = *step;
    for side in [1, 0] {
        let (own, other) = strides(side, n);
        for frame in 0..n_frames {
            let (before, table) =
                (&step.moved[side][frame * n * n..][..n * n], &mut tables[frame * n * n..][..n * n]);
            let parent = (frame ^ side) & (n_frames - 1);
            let rules = &step.rules[(side * n_frames + parent) * n_classes..][..n_classes];
            by_class.fill([zero; 2]);
            for j in 0..n {
                let (mut leaving, mut arriving) = ([zero; 2], [zero; 2]);
                for (class, (rule, relaxed)) in rules.iter().zip(relaxed.iter_mut()).enumerate() {
                    let at = 2 * class * own + j * other;
                    let gap = table[at + own] - table[at];
                    let (plain, miscopied) =
                        (gap.mul_add(starts, table[at]), gap.mul_add(-ends, table[at + own]));
                    *relaxed = [plain, miscopied];
                    leaving[0] = before[at].mul_add(rule.leave, leaving[0]);
                    leaving[1] = before[at + own].mul_add(rule.leave, leaving[1]);
                    arriving[0] = plain.mul_add(rule.arrive, arriving[0]);
                    arriving[1] = miscopied.mul_add(rule.arrive, arriving[1]);
                }
                for (class, (rule, [staying, entering])) in rules.iter().zip(by_class.iter_mut()).enumerate()
                {
                    let at = 2 * class * own + j * other;
                    let [plain, miscopied] = relaxed[class];
                    *staying = before[at].mul_add(plain, before[at + own].mul_add(miscopied, *staying));
                    *entering = leaving[0].mul_add(plain, leaving[1].mul_add(miscopied, *entering));
                    table[at] = plain.mul_add(rule.keep, arriving[0] * rule.leave);
                    table[at + own] = miscopied.mul_add(rule.keep, arriving[1] * rule.leave);
                }
            }
            // With x crossovers expected, ∂ ln l / ∂ ln g = x·e⁻ˣ / l.
            let slope = step.crossovers[parent] * (1.0 - rules[0].redraw) / rules[0].redraw;
            let sums = &mut sums.classes[parent * n_classes..];
            for ((sums, rule), &[staying, entering]) in sums.iter_mut().zip(rules).zip(&*by_class) {
                let exposure = staying * rule.redraw;
                let arrivals = (entering - staying * rule.leave) * rule.arrive * loaded.exists[side];
                sums.arrivals += arrivals;
                sums.exposure += exposure * loaded.exists[side];
                sums.dated_arrivals += arrivals * slope;
                sums.dated_exposure += exposure * loaded.exists[side] * slope;
            }
        }
    }
    if loaded.counts_swaps {
        count_swaps(simd, n, step, tables, sums);
    }
    swap(n, n_frames, step.swap, tables);
}

#[inline(always)]
fn count_swaps<S: Simd>(simd: S, n: usize, step: &Step<S>, tables: &[Vector<S>], sums: &mut Sums<S>) {
    let (n_frames, zero) = (tables.len() / (n * n), splat(simd, 0.0));
    // With x the table before the swap, the one after is y = (1 − s)x + s·xᵀ, so xᵀ = ((1 − s)yᵀ − s·y)/(1 − 2s).
    let mut crossed = zero;
    for (frame, table) in tables.chunks_exact(n * n).enumerate() {
        let other = &step.moved[0][(n_frames - 1 - frame) * n * n..][..n * n];
        for i in 0..n {
            for j in 0..n {
                crossed = table[i * n + j].mul_add(other[j * n + i], crossed);
            }
        }
    }
    let s = step.swap;
    let informative = s.simd_lt(0.45);
    sums.swaps += informative.select((s * ((1.0 - s) * crossed - s) / (1.0 - s * 2.0)).max(0.0), zero);
    sums.expected_swaps += informative.select(s, zero);
}
