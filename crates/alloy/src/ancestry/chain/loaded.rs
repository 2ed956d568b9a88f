//! The chain on one shortlist, with its parameters in lanes.

use fearless_simd::prelude::*;

use super::Chain;
use crate::ancestry::history::Parameters;
use crate::genotypes::CallKind;
use crate::lanes::{LANES, Vector, zeros};
use crate::shortlist::Shortlist;

/// What each state gets where lists change, so that some path always goes on.
const LEAST: f32 = 1e-15;

/// Its classes are by place on the list, and within that by epoch.
pub(super) struct Loaded<'a, S: Simd> {
    pub chain: &'a Chain<'a>,
    pub list: &'a Shortlist,
    n_epochs: usize,
    /// For each state of one haplotype, which is its class and then its miscopying, its row in the emissions.
    rows: Vec<usize>,
    /// By parent.
    pub generations: Vec<Vector<S>>,
    /// By parent and class.
    pub arrivals: Vec<Vector<S>>,
    /// For each two places, the probability that the first looks like the second when it is miscopied.
    pub sources: Vec<Vector<S>>,
    pub swap_scale: Vector<S>,
    /// Whether anyone has a given phase.
    pub counts_swaps: bool,
    /// One in the lanes where each haplotype exists.
    pub exists: [Vector<S>; 2],
}

#[inline(always)]
fn lanes<S: Simd>(simd: S, value: impl Fn(usize) -> f64) -> Vector<S> {
    Vector::from_fn(simd, |lane| value(lane) as f32)
}

impl<'a, S: Simd> Loaded<'a, S> {
    /// `arrivals` are by lane, parent and class of all the populations.
    #[inline(always)]
    pub fn new(
        simd: S,
        chain: &'a Chain<'a>,
        list: &'a Shortlist,
        people: &[Parameters],
        arrivals: &[Vec<f64>],
    ) -> Self {
        let (kinds, k, n_epochs) = (chain.evidence.kinds, list.len(), chain.gene_flow.ages().len());
        let is_phased = |lane: usize| kinds[lane] == CallKind::Phased;
        let mut loaded = Loaded {
            chain,
            list,
            n_epochs,
            rows: (0..2 * k * n_epochs).map(|state| state / 2 / n_epochs * 2 + state % 2).collect(),
            generations: Vec::new(),
            arrivals: Vec::new(),
            sources: zeros(simd, k * k),
            swap_scale: lanes(simd, |lane| if is_phased(lane) { people[lane].swap_scale } else { 1.0 }),
            counts_swaps: (0..LANES).any(is_phased),
            exists: [0, 1].map(|side| lanes(simd, |lane| f64::from(kinds[lane].ploidy() > side))),
        };
        for (parent, history) in people[0].parents.iter().enumerate() {
            loaded.generations.push(lanes(simd, |lane| people[lane].parents[parent].generations));
            for class in 0..k * n_epochs {
                let first = parent * history.shares.len();
                let arrival =
                    |lane| loaded.class(class, lane).map_or(0.0, |class| arrivals[lane][first + class]);
                loaded.arrivals.push(lanes(simd, arrival));
            }
        }
        for (own, sources) in loaded.sources.chunks_exact_mut(k).enumerate() {
            for (other, source) in sources.iter_mut().enumerate() {
                *source = Vector::from_fn(simd, |lane| {
                    let all = &chain.miscopying.sources[list.population(own, lane)];
                    list.listed(other, lane).map_or(0.0, |other| all[other])
                });
            }
            crate::lanes::normalise(simd, sources);
        }
        loaded
    }

    /// The numbers of places, classes and frames, which a `K` other than zero says.
    #[inline(always)]
    pub fn shape<const K: usize>(&self) -> (usize, usize, usize) {
        if K == 0 { (self.list.len(), self.rows.len() / 2, self.generations.len()) } else { (K, K, 1) }
    }

    /// The row of a state in the emissions.
    #[inline(always)]
    pub fn row<const K: usize>(&self, state: usize) -> usize {
        if K == 0 { self.rows[state] } else { state }
    }

    /// The number of a lane's `class` among those of all the populations, if the lane has it.
    #[inline(always)]
    pub fn class(&self, class: usize, lane: usize) -> Option<usize> {
        let population = self.list.listed(class / self.n_epochs, lane)?;
        Some(population * self.n_epochs + class % self.n_epochs)
    }

    /// The table at the start of a chromosome.
    #[inline(always)]
    pub fn start(&self, simd: S, people: &[Parameters]) -> Vec<Vector<S>> {
        let ((_, n_classes, n_frames), miscopied) = (self.shape::<0>(), self.chain.miscopying.share);
        let (n, mut start, mut table) = (2 * n_classes, Vec::new(), Vec::new());
        // The fit also tries one ancestry alone, which may not be listed.
        let least = if self.list.is_whole { 0.0 } else { f64::from(LEAST).sqrt() };
        for (parent, class) in
            (0..n_frames).flat_map(|parent| (0..n_classes).map(move |class| (parent, class)))
        {
            let share = |lane: usize, class: usize| people[lane].parents[parent].shares[class].max(least);
            let shares = lanes(simd, |lane| self.class(class, lane).map_or(0.0, |class| share(lane, class)));
            start.extend([shares * (1.0 - miscopied), shares * miscopied]);
        }
        for at in 0..n_frames * n * n {
            let (frame, i, j) = (at / (n * n), at / n % n, at % n);
            table
                .push(start[frame * n + i] * start[(frame + 1) % n_frames * n + j] * (1.0 / n_frames as f32));
        }
        table
    }

    /// The `table` of a neighbouring list, on this one. The paths through populations that either lacks end.
    #[inline(always)]
    pub fn carried(&self, simd: S, from: &Self, table: &[Vector<S>]) -> Vec<Vector<S>> {
        let (n, old_n, n_frames, per_place) =
            (self.rows.len(), from.rows.len(), self.generations.len(), 2 * self.n_epochs);
        let (mut carried, mut origins) = (zeros(simd, n_frames * n * n), Vec::new());
        for lane in 0..LANES {
            // By state that the lane has here, the same one there.
            origins.clear();
            for population in (0..self.list.len()).map_while(|place| self.list.listed(place, lane)) {
                let place = from.list.place_of(population, lane);
                origins.extend((0..per_place).map(|nth| place.map(|place| place * per_place + nth)));
            }
            for (carried, table) in carried.chunks_exact_mut(n * n).zip(table.chunks_exact(old_n * old_n)) {
                for (row, i) in carried.chunks_exact_mut(n).zip(&origins) {
                    for (cell, j) in row.iter_mut().zip(&origins) {
                        cell[lane] = LEAST + i.zip(*j).map_or(0.0, |(i, j)| table[i * old_n + j][lane]);
                    }
                }
            }
        }
        carried
    }
}
