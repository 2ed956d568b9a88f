//! The ancestry layer: a factorial HMM over windows, with one person in each lane.
//!
//! A haplotype's state is its *class* (an ancestry, and the epoch in which it arrived) and whether it is
//! *miscopying*, that is, looks like another population for a short stretch. Miscopying does not remember
//! which population, so a pair of haplotypes has (2K)² states and not K⁴. Over `d` Morgans, class `c` is
//! redrawn with probability `l = 1 − exp(−g·age(c)·d)`, and
//!
//! `T(c → c') = l·ν(c')·b(c)·b(c')` for `c' ≠ c`, `T(c → c) = 1 − l·(1 − ν(c))`,
//!
//! where `b` is the evidence's factor for a break of the haplotype there, under the ancestry of a class.
//!
//! Only the populations on a window's [shortlist](crate::shortlist) have states there.
//!
//! States are in the order of the working phase, and a switch error transposes them. When the parents
//! differ there are two *frames*: in frame `f`, haplotype `h` comes from parent `f ^ h`.

mod loaded;
mod steps;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use self::loaded::Loaded;
use self::steps::{Step, step_backward, step_forward};
use super::history::{GeneFlow, Parameters};
use crate::evidence::Evidence;
use crate::genotypes::CallKind;
use crate::lanes::{LANES, Lanes, Vector, level, ln, splat};
use crate::reference::windows::{Direction, Window};

/// How haplotypes come to look like another population's.
#[derive(Clone, Debug, serde::Deserialize, PartialEq, serde::Serialize)]
pub(crate) struct Miscopying {
    /// The share of the genome that does.
    pub share: f32,
    /// The rate a cM at which that is redrawn.
    pub rate: f32,
    /// For each ancestry, the probability that it then looks like each other population.
    pub sources: Vec<Vec<f32>>,
}

/// One chromosome of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Chain<'a> {
    pub windows: &'a [Window],
    pub evidence: &'a Evidence,
    pub miscopying: &'a Miscopying,
    pub gene_flow: GeneFlow,
}

/// What a run of the chain is for.
pub(crate) enum Pass<'a> {
    /// The log-likelihood alone.
    Likelihood,
    /// The expected counts too.
    Counts,
    /// Each window's posterior over ordered pairs of places on its list.
    Posteriors(&'a mut [Lanes]),
}

/// Expected counts for one class on one parent's haplotypes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ClassCounts<T = f64> {
    /// The haplotypes that start in it.
    pub starts: T,
    /// The switches into it.
    pub arrivals: T,
    /// Σ l · P(it goes on) / T(c → c), which is about its length in Morgans times the rate of redraws.
    pub exposure: T,
    /// The last two with each window weighted by ∂ ln l / ∂ ln g, which is less than one across wide gaps.
    pub dated_arrivals: T,
    pub dated_exposure: T,
}

impl ClassCounts {
    #[inline(always)]
    fn add<T>(&mut self, other: &ClassCounts<T>, value: impl Fn(&T) -> f64) {
        self.starts += value(&other.starts);
        self.arrivals += value(&other.arrivals);
        self.exposure += value(&other.exposure);
        self.dated_arrivals += value(&other.dated_arrivals);
        self.dated_exposure += value(&other.dated_exposure);
    }
}

/// One person's log-likelihood and expected counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    pub log_likelihood: f64,
    /// By parent and class.
    pub classes: Vec<ClassCounts>,
    /// Switch errors, and those that the prior expects.
    pub swaps: f64,
    pub expected_swaps: f64,
}

impl Counts {
    pub fn add(&mut self, other: &Counts) {
        self.log_likelihood += other.log_likelihood;
        self.swaps += other.swaps;
        self.expected_swaps += other.expected_swaps;
        self.classes.resize(other.classes.len(), ClassCounts::default());
        self.classes.iter_mut().zip(&other.classes).for_each(|(sum, class)| sum.add(class, |&count| count));
    }
}

impl Chain<'_> {
    /// Runs the chain with each lane's parameters.
    pub fn run(&self, people: &[Parameters], pass: Pass) -> Vec<Counts> {
        dispatch!(level(), simd => passes(simd, self, people, pass))
    }
}

/// The windows whose log-likelihoods are summed in single precision.
const SUMMED: usize = 16;

struct Sums<S: Simd> {
    /// By parent and class on the list.
    classes: Vec<ClassCounts<Vector<S>>>,
    swaps: Vector<S>,
    expected_swaps: Vector<S>,
}

/// A run of the chain, which goes forward through each list, and then backward.
struct Run<'a, S: Simd> {
    pass: Pass<'a>,
    /// The forward table, and then the backward one.
    table: Vec<Vector<S>>,
    /// Only the first table of each block of windows is kept, and the backward pass recomputes the steps of the block.
    checkpoints: Vec<Vector<S>>,
    steps: Vec<Step<S>>,
    sums: Sums<S>,
    counts: Vec<Counts>,
}

#[simd]
fn passes<S: Simd>(simd: S, chain: &Chain, people: &[Parameters], pass: Pass) -> Vec<Counts> {
    let (lists, zero) = (&chain.evidence.lists, splat(simd, 0.0));
    let (n_frames, n_classes) = (people[0].parents.len(), people[0].parents[0].shares.len());
    let arrivals = |person: &Parameters| {
        Vec::from_iter(person.parents.iter().flat_map(|parent| parent.arrivals(chain.gene_flow)))
    };
    let (arrivals, mut all) = (Vec::from_iter(people.iter().map(arrivals)), Vec::new());
    for list in lists {
        all.push(Loaded::new(simd, chain, list, people, &arrivals));
    }
    let blank = Counts { classes: vec![ClassCounts::default(); n_frames * n_classes], ..Counts::default() };
    let start = all[0].start(simd, people);
    let mut run = Run {
        pass,
        table: start.clone(),
        checkpoints: Vec::new(),
        steps: Vec::new(),
        sums: Sums { classes: Vec::new(), swaps: zero, expected_swaps: zero },
        counts: vec![blank; LANES],
    };
    for (nth, loaded) in all.iter().enumerate() {
        if nth > 0 {
            run.table = loaded.carried(simd, &all[nth - 1], &run.table);
        }
        run.through(simd, loaded, Direction::Forward);
    }
    if matches!(run.pass, Pass::Likelihood) {
        return run.counts;
    }

    run.table.fill(splat(simd, 1.0));
    let none = ClassCounts {
        starts: zero,
        arrivals: zero,
        exposure: zero,
        dated_arrivals: zero,
        dated_exposure: zero,
    };
    for (nth, loaded) in all.iter().enumerate().rev() {
        if let Some(later) = all.get(nth + 1) {
            run.table = loaded.carried(simd, later, &run.table);
        }
        let (_, n_listed, _) = loaded.shape::<0>();
        run.sums.classes = vec![none; n_frames * n_listed];
        run.through(simd, loaded, Direction::Backward);
        let (n, sums) = (2 * n_listed, &mut run.sums.classes);
        for (at, (&start, &backward)) in start.iter().zip(&run.table).enumerate().filter(|_| nth == 0) {
            let (frame, i, j) = (at / (n * n), at / n % n, at % n);
            sums[frame * n_listed + i / 2].starts += start * backward * loaded.exists[0];
            sums[(frame + 1) % n_frames * n_listed + j / 2].starts += start * backward * loaded.exists[1];
        }
        for (lane, counts) in run.counts.iter_mut().enumerate() {
            for (at, sums) in sums.iter().enumerate() {
                if let Some(class) = loaded.class(at % n_listed, lane) {
                    counts.classes[at / n_listed * n_classes + class]
                        .add(sums, |lanes| f64::from(lanes[lane]).max(0.0));
                }
            }
        }
    }
    for (lane, counts) in run.counts.iter_mut().enumerate() {
        if chain.evidence.kinds[lane] == CallKind::Phased {
            (counts.swaps, counts.expected_swaps) =
                (run.sums.swaps[lane].into(), run.sums.expected_swaps[lane].into());
        }
    }
    run.counts
}

impl<S: Simd> Run<'_, S> {
    /// Takes the table through the windows of one list.
    #[inline(always)]
    fn through(&mut self, simd: S, loaded: &Loaded<S>, direction: Direction) {
        let (n_places, n_classes, n_frames) = loaded.shape::<0>();
        match if n_classes * n_frames == n_places { n_places } else { 0 } {
            2 => through::<_, 2>(simd, self, loaded, direction),
            3 => through::<_, 3>(simd, self, loaded, direction),
            4 => through::<_, 4>(simd, self, loaded, direction),
            5 => through::<_, 5>(simd, self, loaded, direction),
            _ => through::<_, 0>(simd, self, loaded, direction),
        }
    }
}

/// A `K` other than zero is the number of places, with one class each and one frame, which lets the loops unroll.
#[simd]
fn through<S: Simd, const K: usize>(simd: S, run: &mut Run<S>, loaded: &Loaded<S>, direction: Direction) {
    let Run { pass, table, checkpoints, steps, sums, counts } = run;
    let ((n_places, n_classes, _), size, windows) = (loaded.shape::<K>(), table.len(), &loaded.list.windows);
    let block = windows.len().isqrt().min((2048 / size).max(16)).max(1);
    steps.resize(steps.len().max(block), Step::blank(simd));
    for step in &mut steps[..if matches!(pass, Pass::Likelihood) { 1 } else { block }] {
        step.make_room(simd, size, n_places);
    }
    if direction == Direction::Forward {
        for first in windows.clone().step_by(SUMMED) {
            let mut log = splat(simd, 0.0);
            for index in first..windows.end.min(first + SUMMED) {
                if (index - windows.start) % block == 0 && !matches!(pass, Pass::Likelihood) {
                    checkpoints.extend_from_slice(table);
                }
                log += ln(step_forward::<S, K, false>(simd, loaded, index, table, &mut steps[0]));
            }
            for (counts, log) in counts.iter_mut().zip(Lanes::from(log)) {
                counts.log_likelihood += f64::from(log);
            }
        }
        return;
    }
    let mut scratch = vec![[splat(simd, 0.0); 2]; 2 * n_classes];
    for first in windows.clone().step_by(block).rev() {
        let (indices, kept) = (first..windows.end.min(first + block), checkpoints.len() - size);
        for (index, step) in indices.clone().zip(steps.iter_mut()) {
            step_forward::<S, K, true>(simd, loaded, index, &mut checkpoints[kept..], step);
        }
        checkpoints.truncate(kept);
        for (index, step) in indices.zip(&*steps).rev() {
            let posterior = match pass {
                Pass::Posteriors(all) => Some(&mut all[loaded.list.cells(index)]),
                _ => None,
            };
            step_backward::<S, K>(simd, loaded, step, table, &mut scratch, sums, posterior);
        }
    }
}

#[cfg(test)]
mod tests;
