//! The variable-length Markov chain of a population's haplotypes, as a levelled graph.
//!
//! An edge of a level spells the alleles of up to eight columns. Each level splits the nodes before it by
//! what their haplotypes spell, then merges the parts whose futures look alike.

mod browning;
mod capped;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// The most columns that an edge spells.
pub(crate) const MAX_LEVEL_COLUMNS: usize = 8;

/// How the nodes of a level are merged.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Merge {
    /// Browning and Browning's test, as in ALLOY. A larger scale merges more.
    Browning { scale: f64 },
    /// The cheapest merges, until so many nodes are left.
    Capped { nodes: usize },
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Pod, Serialize, Zeroable)]
#[repr(C)]
pub(crate) struct Edge {
    pub source: u16,
    pub target: u16,
    /// The level's first column is bit 0.
    pub alleles: u8,
    padding: [u8; 3],
    /// The share of the source's haplotypes that take this edge.
    pub probability: f32,
}

/// The alleles of some haplotypes at the columns of each level.
pub(crate) struct AlleleStrings {
    pub n_haplotypes: usize,
    /// The number of columns of each level.
    pub widths: Vec<u8>,
    /// Level by level, what each haplotype spells.
    pub alleles: Vec<u8>,
}

impl AlleleStrings {
    fn level(&self, level: usize) -> &[u8] {
        &self.alleles[level * self.n_haplotypes..][..self.n_haplotypes]
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Graph {
    #[serde(with = "compact")]
    edges: Vec<Edge>,
    #[serde(with = "compact")]
    first_edges: Vec<u32>,
    #[serde(with = "compact")]
    priors: Vec<f32>,
    #[serde(with = "compact")]
    first_nodes: Vec<u32>,
}

/// The haplotypes that leave one node by one edge.
struct Part {
    source: u16,
    alleles: u8,
    /// The number of haplotypes.
    weight: f32,
}

/// The 64 columns that follow a level in each haplotype, the nearest in bit 0.
struct Futures<'a> {
    strings: &'a AlleleStrings,
    bits: Vec<u64>,
    len: u32,
    next_level: usize,
}

impl Futures<'_> {
    /// Moves past `level`, which must be the one after the last that was passed.
    fn pass(&mut self, level: usize) {
        self.refill();
        let width = u32::from(self.strings.widths[level]);
        self.bits.iter_mut().for_each(|bits| *bits >>= width);
        self.len -= width;
        self.refill();
    }

    fn refill(&mut self) {
        while self.next_level < self.strings.widths.len() && self.len as usize + MAX_LEVEL_COLUMNS <= 64 {
            for (bits, &alleles) in self.bits.iter_mut().zip(self.strings.level(self.next_level)) {
                *bits |= u64::from(alleles) << self.len;
            }
            self.len += u32::from(self.strings.widths[self.next_level]);
            self.next_level += 1;
        }
    }
}

impl Graph {
    pub fn build(strings: &AlleleStrings, merge: Merge) -> Graph {
        let total = strings.n_haplotypes as f32;
        let mut graph =
            Graph { edges: Vec::new(), first_edges: vec![0], priors: vec![1.0], first_nodes: vec![0, 1] };
        let mut futures = Futures { strings, bits: vec![0; strings.n_haplotypes], len: 0, next_level: 0 };
        // Each haplotype's node, and between the split and the merge its part.
        let mut places = vec![0u16; strings.n_haplotypes];
        let mut lookup = Vec::new();
        for level in 0..strings.widths.len() {
            futures.pass(level);
            let sources = graph.priors(level).to_vec();
            lookup.resize(lookup.len().max(sources.len() << MAX_LEVEL_COLUMNS), u16::MAX);
            let mut parts = split(&mut places, strings.level(level), &mut lookup);
            let targets = match merge {
                Merge::Browning { scale } => browning::merge(parts.len(), &places, &futures.bits, scale),
                Merge::Capped { nodes } => {
                    capped::prune(&mut parts, &mut places, crate::tuning::GRAPH_EDGES_PER_NODE * nodes);
                    capped::merge(&parts, &places, &futures.bits, nodes)
                }
            };
            let first_node = graph.priors.len();
            graph.priors.resize(first_node + targets.iter().max().map_or(0, |&last| last as usize + 1), 0.0);
            for (part, &target) in parts.iter().zip(&targets) {
                let probability = part.weight / total / sources[usize::from(part.source)];
                graph.edges.push(Edge {
                    source: part.source,
                    target,
                    alleles: part.alleles,
                    padding: [0; 3],
                    probability,
                });
                graph.priors[first_node + usize::from(target)] += part.weight / total;
            }
            graph.edges[graph.first_edges[level] as usize..].sort_by_key(|edge| edge.target);
            places.iter_mut().for_each(|place| *place = targets[usize::from(*place)]);
            graph.first_edges.push(graph.edges.len() as u32);
            graph.first_nodes.push(graph.priors.len() as u32);
        }
        graph
    }

    #[inline(always)]
    pub fn edges(&self, level: usize) -> &[Edge] {
        &self.edges[self.first_edges[level] as usize..self.first_edges[level + 1] as usize]
    }

    /// The share of haplotypes in each node that the edges of `level` leave.
    #[inline(always)]
    pub fn priors(&self, level: usize) -> &[f32] {
        &self.priors[self.first_nodes[level] as usize..self.first_nodes[level + 1] as usize]
    }

    pub fn max_nodes(&self) -> usize {
        self.first_nodes.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0)
    }

    /// The mean number of edges in a level, which ALLOY calls haplotype clusters.
    pub fn mean_edges(&self) -> f64 {
        self.edges.len() as f64 / (self.first_edges.len() - 1).max(1) as f64
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.edges.as_slice()) + 4 * (self.priors.len() + 2 * self.first_nodes.len())
    }
}

/// Groups haplotypes by node and alleles, and moves `places` from nodes to those groups.
fn split(places: &mut [u16], alleles: &[u8], lookup: &mut [u16]) -> Vec<Part> {
    let key = |source: u16, alleles: u8| usize::from(source) << MAX_LEVEL_COLUMNS | usize::from(alleles);
    let mut parts = Vec::with_capacity(64);
    for (place, &alleles) in places.iter_mut().zip(alleles) {
        let part = &mut lookup[key(*place, alleles)];
        if *part == u16::MAX {
            *part = parts.len() as u16;
            parts.push(Part { source: *place, alleles, weight: 0.0 });
        }
        parts[usize::from(*part)].weight += 1.0;
        *place = *part;
    }
    for part in &parts {
        lookup[key(part.source, part.alleles)] = u16::MAX;
    }
    parts
}

/// Numbers the clusters from zero, given the part that each part was merged into (itself if none).
fn number_clusters(merged_into: &[usize]) -> Vec<u16> {
    let mut numbers = vec![0; merged_into.len()];
    let mut n_clusters = 0;
    for (part, &into) in merged_into.iter().enumerate() {
        debug_assert!(into <= part);
        numbers[part] = if into == part { n_clusters } else { numbers[into] };
        n_clusters += u16::from(into == part);
    }
    numbers
}

#[cfg(test)]
pub(crate) mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    pub(crate) fn random_strings(seed: u64, n_haplotypes: usize, widths: &[u8]) -> AlleleStrings {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut alleles = Vec::new();
        for &width in widths {
            alleles.extend((0..n_haplotypes).map(|_| (rng.random::<u32>() & ((1 << width) - 1)) as u8));
        }
        AlleleStrings { n_haplotypes, widths: widths.to_vec(), alleles }
    }

    #[test]
    fn probability_flows_through_every_level() {
        let merges = [Merge::Browning { scale: 0.5 }, Merge::Capped { nodes: 5 }];
        for (seed, merge) in (0..20).zip(merges.into_iter().cycle()) {
            let strings = random_strings(seed, 60, &[1, 8, 3, 2, 8, 8, 8, 8, 8, 8, 8, 8, 5, 1]);
            let graph = Graph::build(&strings, merge);
            for level in 0..strings.widths.len() {
                let mut leaving = vec![0.0; graph.priors(level).len()];
                let mut arriving = vec![0.0; graph.priors(level + 1).len()];
                for edge in graph.edges(level) {
                    leaving[edge.source as usize] += edge.probability;
                    arriving[edge.target as usize] +=
                        edge.probability * graph.priors(level)[edge.source as usize];
                }
                assert!(leaving.iter().all(|total| (total - 1.0).abs() < 1e-5));
                assert!(arriving.iter().zip(graph.priors(level + 1)).all(|(a, b)| (a - b).abs() < 1e-5));
            }
            assert!(matches!(merge, Merge::Browning { .. }) || graph.max_nodes() <= 5);
        }
    }

    #[test]
    fn merging_keeps_linked_alleles_apart_and_joins_unlinked_ones() {
        // The third column repeats the first, and the second is independent of both.
        let column = |bit: usize| (0..80).map(move |haplotype| (haplotype >> bit & 1) as u8);
        let alleles = column(0).chain(column(1)).chain(column(0)).collect();
        let strings = AlleleStrings { n_haplotypes: 80, widths: vec![1; 3], alleles };
        for merge in [Merge::Browning { scale: 1.0 }, Merge::Capped { nodes: 2 }] {
            let graph = Graph::build(&strings, merge);
            assert_eq!(graph.priors(2).len(), 2);
            assert!(graph.edges(2).iter().all(|edge| edge.probability == 1.0));
        }
        let loose = Graph::build(&strings, Merge::Browning { scale: 100.0 });
        assert_eq!(loose.max_nodes(), 1);
    }
}
