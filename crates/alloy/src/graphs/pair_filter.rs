//! Phase-free evidence: how well each pair of graphs predicts a window's genotypes.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::levels::Levels;
use crate::copying::source::{Source, switch_probability};
use crate::genotypes::{GenotypeWord, WORD};
use crate::graphs::graph::{Graph, MAX_LEVEL_COLUMNS, Merge};
use crate::graphs::recursion::{
    Emission, Jump, Marker, Table, advance, advance_symmetric, jump, observe, push_moves,
};
use crate::lanes::{LANES, Lanes, Vector, level, ln, splat};
use crate::reference::frequencies::Frequencies;
use crate::reference::windows::{Direction, Window};
use crate::settings::Settings;
use crate::tuning;

/// A graph in each direction for each group of populations, with one level for each window.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct PairFilter {
    levels: Levels,
    graphs: [Vec<Graph>; 2],
    /// The rate a cM at which a haplotype leaves its path for a random node.
    escape_rate: f32,
}

impl PairFilter {
    pub fn build(
        source: &Source,
        frequencies: &Frequencies,
        groups: &[Vec<usize>],
        settings: &Settings,
    ) -> PairFilter {
        let Source { panel, windows, ld_scale, .. } = *source;
        let everyone: Vec<usize> = (0..panel.populations.len()).collect();
        let level = |window: &Window| {
            // A marker is worth what it says about the population, and about the haplotype.
            let score = |column| {
                let p = frequencies.mean(column);
                frequencies.information(column..column + 1, &everyone)
                    + tuning::GRAPH_MARKER_DIVERSITY * p * (1.0 - p)
            };
            let used =
                window.columns().filter(|column| panel.used[window.word()] >> (column % WORD) & 1 == 1);
            let mut scored: Vec<(f32, usize)> = used.map(|column| (score(column), column)).collect();
            scored.sort_by(|a, b| b.0.total_cmp(&a.0));
            scored.truncate(MAX_LEVEL_COLUMNS);
            scored
                .into_iter()
                .map(|(_, column)| marker(column, frequencies.mean(column), settings.error_rate))
        };
        let levels: Levels = windows.iter().map(level).collect();

        // A graph of more haplotypes predicts everyone better, so all get the same number.
        let slots_of =
            |group: &[usize]| group.iter().flat_map(|&p| source.usable(p, &[])).collect::<Vec<_>>();
        let size =
            groups.iter().map(|group| slots_of(group).len()).fold(tuning::GRAPH_HAPLOTYPES, usize::min);
        let graph = |direction: Direction, group: &Vec<usize>| {
            let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
            rng.set_stream(group[0] as u64);
            let mut slots = slots_of(group);
            slots.shuffle(&mut rng);
            if direction == Direction::Backward {
                slots.reverse();
            }
            slots.truncate(size);
            Graph::build(
                &levels.spell(panel, &slots, direction),
                Merge::Capped { nodes: settings.graph_nodes },
            )
        };
        let all = |direction| groups.par_iter().map(|group| graph(direction, group)).collect();
        let graphs = rayon::join(|| all(Direction::Forward), || all(Direction::Backward)).into();
        PairFilter { levels, graphs, escape_rate: tuning::GRAPH_ESCAPE_RATE * ld_scale }
    }

    pub fn graphs(&self) -> &[Graph] {
        &self.graphs[0]
    }

    /// The log-likelihood of each window of a `stretch` under some `pairs` of groups, averaged over the two directions.
    pub fn log_likelihoods(
        &self,
        windows: &[Window],
        genotypes: &[GenotypeWord],
        stretch: &Range<usize>,
        pairs: &[(usize, usize)],
    ) -> Vec<Lanes> {
        let mut sums = vec![[0.0; LANES]; stretch.len() * pairs.len()];
        for direction in Direction::BOTH {
            dispatch!(level(), simd => filter(simd, self, direction, windows, genotypes, (stretch, pairs), &mut sums));
        }
        sums
    }

    pub fn bytes(&self) -> usize {
        self.levels.bytes() + self.graphs.iter().flatten().map(Graph::bytes).sum::<usize>()
    }
}

/// A haplotype differs from its edge more often towards the commoner allele.
fn marker(column: usize, frequency: f32, error: f32) -> Marker {
    let one_given =
        [error + tuning::GRAPH_DRIFT * frequency, 1.0 - error - tuning::GRAPH_DRIFT * (1.0 - frequency)];
    Marker::new(column, |called, truth| {
        let (p, q) = (one_given[truth / 2], one_given[truth.div_ceil(2)]);
        [(1.0 - p) * (1.0 - q), p * (1.0 - q) + q * (1.0 - p), p * q][called]
    })
}

#[simd]
fn filter<S: Simd>(
    simd: S,
    model: &PairFilter,
    direction: Direction,
    windows: &[Window],
    genotypes: &[GenotypeWord],
    (stretch, pairs): (&Range<usize>, &[(usize, usize)]),
    sums: &mut [Lanes],
) {
    let graphs = &model.graphs[direction as usize];
    let (n, ends) =
        (graphs.len(), [stretch.start, stretch.end - 1].map(|index| direction.nth(index, windows.len())));
    let levels = ends[0].min(ends[1]).saturating_sub(tuning::GRAPH_RUN_UP)..ends[0].max(ends[1]) + 1;
    let mut tables = Vec::new();
    for &(a, b) in pairs {
        let [rows, columns] = [a, b].map(|group| graphs[group].priors(levels.start));
        let mut table = Table { cells: Vec::new(), n_columns: columns.len() };
        for prior in rows.iter().flat_map(|row| columns.iter().map(move |column| row * column)) {
            table.cells.push(splat(simd, prior));
        }
        tables.push(table);
    }
    let used = Vec::from_iter((0..n).filter(|&group| pairs.iter().any(|&(a, b)| a == group || b == group)));
    let (mut next, mut emission) = (tables[0].clone(), Emission::new(simd));
    let (mut moves, mut landings, mut scratch) = (vec![Vec::new(); n], vec![Vec::new(); n], Vec::new());
    for level in levels {
        let index = direction.nth(level, windows.len());
        observe(simd, model.levels.markers(index), genotypes, &mut emission);
        let step =
            direction.step_into(windows, direction.nth((level + 1).min(windows.len() - 1), windows.len()));
        let escape = switch_probability(model.escape_rate, step);
        for &group in &used {
            let (graph, moves, landing) = (&graphs[group], &mut moves[group], &mut landings[group]);
            moves.clear();
            push_moves(moves, graph.edges(level), [0, 0], false, &emission);
            landing.clear();
            for &prior in graph.priors(level + 1) {
                landing.push(splat(simd, prior * escape));
            }
        }
        let stay = splat(simd, 1.0 - escape);
        for (nth, (&(a, b), table)) in pairs.iter().zip(&mut tables).enumerate() {
            next.clear(simd, landings[a].len(), landings[b].len());
            if a == b {
                advance_symmetric(simd, table, &moves[a], &emission, &mut next);
            } else {
                advance(simd, table, [&moves[a], &moves[b]], &emission, &mut next);
            }
            std::mem::swap(table, &mut next);
            let jumps = [Jump { stay, landing: &landings[a] }, Jump { stay, landing: &landings[b] }];
            let likelihood = jump(simd, table, jumps, &mut scratch);
            if stretch.contains(&index) {
                let sum = &mut sums[(index - stretch.start) * pairs.len() + nth];
                *sum = ln(likelihood).mul_add(0.5, Vector::load_array(simd, *sum)).into();
            }
        }
    }
}

#[cfg(test)]
mod tests;
