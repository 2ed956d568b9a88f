//! From posteriors to calls, continuous haplotypes and tracts.

use fearless_simd::{dispatch, mask32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::{ChromosomeCalls, Extras, Probability, Tract};
use crate::chromosome::Chromosome;
use crate::evidence::Evidence;
use crate::genotypes::{CallKind, GenotypeWord, Genotypes, WORD};
use crate::lanes::{LANES, Lanes, Vector, level, splat, zeros};
use crate::pairs::{n_pairs, pair_number, pairs};
use crate::shortlist::by_window;

pub(crate) struct Decoder<'a> {
    pub chromosome: &'a Chromosome,
    /// The chromosome's index.
    pub index: usize,
    /// The number of populations.
    pub n: usize,
    pub evidence: &'a Evidence,
    pub extras: Extras,
}

/// The tracts of one haplotype of each lane.
struct Painter<S: Simd> {
    /// By lane. The last is still open.
    tracts: Vec<Vec<Tract>>,
    /// Of the open tracts: the population, the markers, and the mean posterior.
    population: u32x16<S>,
    n_markers: Vector<S>,
    posterior: Vector<S>,
}

impl<S: Simd> Painter<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = splat(simd, 0.0);
        Painter {
            tracts: vec![Vec::new(); LANES],
            population: u32x16::splat(simd, u32::MAX),
            n_markers: zero,
            posterior: zero,
        }
    }

    /// Ends the open tracts of the lanes that change to another `population`, and opens ones like `next`.
    #[inline(always)]
    fn turn(&mut self, population: u32x16<S>, next: Tract) {
        let changes = population.simd_ne(self.population);
        if changes.any_true() {
            for lane in (0..LANES).filter(|&lane| changes.test(lane)) {
                if let Some(last) = self.tracts[lane].last_mut() {
                    (last.end, last.posterior) = (next.start, self.posterior[lane]);
                }
                self.tracts[lane].push(Tract { population: population[lane] as u16, ..next });
                (self.n_markers[lane], self.posterior[lane]) = (0.0, 0.0);
            }
            self.population = population;
        }
    }

    #[inline(always)]
    fn extend(&mut self, posterior: Vector<S>, n_markers: f32) {
        self.n_markers += n_markers;
        self.posterior += (posterior - self.posterior) * n_markers / self.n_markers;
    }
}

#[inline(always)]
fn probabilities<S: Simd>(values: Vector<S>) -> [Probability; LANES] {
    let scaled: u32x16<S> = values.min(1.0).mul_add(f32::from(Probability::MAX), 0.5).to_int();
    <[u32; LANES]>::from(scaled).map(|value| value as Probability)
}

/// The likeliest unordered pair, in its likelier order.
#[inline(always)]
fn best_pair<S: Simd>(simd: S, listed: &[u32x16<S>], ordered: &[Lanes]) -> [u32x16<S>; 2] {
    let n = listed.len();
    let (mut best, mut most) = ([u32x16::splat(simd, 0); 2], splat(simd, -1.0));
    for a in 0..n {
        for b in a..n {
            let straight = Vector::load_array_ref(simd, &ordered[a * n + b]);
            let crossed =
                if a == b { splat(simd, 0.0) } else { Vector::load_array_ref(simd, &ordered[b * n + a]) };
            let (is_better, is_straight) = ((straight + crossed).simd_gt(most), straight.simd_ge(crossed));
            let (a, b) = (listed[a], listed[b]);
            best = [
                is_better.select(is_straight.select(a, b), best[0]),
                is_better.select(is_straight.select(b, a), best[1]),
            ];
            most = most.max(straight + crossed);
        }
    }
    best
}

/// The lanes in which crossing the haplotypes saves a switch: A/B followed by B/C is one, not two.
#[inline(always)]
fn saves_a_switch<S: Simd>(last: [u32x16<S>; 2], next: [u32x16<S>; 2]) -> mask32x16<S> {
    let straight = [next[0].simd_eq(last[0]), next[1].simd_eq(last[1])];
    let crossed = [next[1].simd_eq(last[0]), next[0].simd_eq(last[1])];
    (crossed[0] | crossed[1]) & !(straight[0] | straight[1])
}

#[simd]
fn decode<S: Simd>(
    simd: S,
    decoder: &Decoder,
    posteriors: &[Lanes],
    calls: &mut ChromosomeCalls,
) -> [Vec<Vec<Tract>>; 2] {
    let Decoder { chromosome, n, evidence, extras, .. } = *decoder;
    let (windows, zero) = (&chromosome.windows, splat(simd, 0.0));
    let may_cross =
        u32x16::load_array(simd, evidence.kinds.map(|kind| u32::from(kind != CallKind::Phased))).simd_ne(0);
    let mut painters = [Painter::new(simd), Painter::new(simd)];
    // The last call, in the working phase, and whether the continuous haplotypes are in the other order.
    let (mut pair, mut crossed) = ([u32x16::splat(simd, 0); 2], mask32x16::splat(simd, false));
    let mut marginals = zeros(simd, 2 * n);
    let tract = |haplotype: usize, start: usize| Tract {
        chromosome: decoder.index as u32,
        start: start as u32,
        end: start as u32,
        posterior: 0.0,
        haplotype: haplotype as u16,
        population: 0,
    };
    let mut listed = Vec::new();
    for (index, list) in by_window(&evidence.lists) {
        let (window, ordered, k) = (&windows[index], &posteriors[list.cells(index)], list.len());
        if index == list.windows.start {
            listed.clear();
            for place in 0..k {
                listed.push(list.populations(simd, place));
            }
        }
        if window.first_site() < windows.get(index + 1).map_or(chromosome.n_sites, |next| next.first_site()) {
            let next = best_pair(simd, &listed, ordered);
            crossed = if index > 0 { crossed ^ saves_a_switch(pair, next) } else { crossed };
            pair = next;
        }
        marginals[..2 * k].fill(zero);
        for (a, row) in ordered.chunks_exact(k).enumerate() {
            for (b, cell) in row.iter().enumerate() {
                marginals[a] += Vector::load_array_ref(simd, cell);
                marginals[k + b] += Vector::load_array_ref(simd, cell);
            }
        }
        for (haplotype, painter) in painters.iter_mut().enumerate() {
            let (population, mut posterior) = (crossed.select(pair[1 - haplotype], pair[haplotype]), zero);
            // A population's own place comes before its repeats.
            for a in (0..k).rev() {
                let (copies, both) =
                    (marginals[a] + marginals[k + a], Vector::load_array_ref(simd, &ordered[a * k + a]));
                let own = pair[0].simd_eq(pair[1]).select(copies * 0.5, copies - both);
                posterior = population.simd_eq(listed[a]).select(own, posterior);
            }
            painter.turn(population, tract(haplotype, index));
            painter.extend(posterior, window.columns().len() as f32);
        }

        let cross = crossed & may_cross;
        let both = cross.select(pair[1], pair[0]) | cross.select(pair[0], pair[1]) << 8;
        calls.ancestries.push(<[u32; LANES]>::from(both).map(|both| (both as u16).to_le_bytes()));
        for (a, b) in pairs(if extras.pairs { k } else { 0 }) {
            let other = if a == b { zero } else { Vector::load_array_ref(simd, &ordered[b * k + a]) };
            let both = Vector::load_array_ref(simd, &ordered[a * k + b]) + other;
            let number = |lane| pair_number(n, list.population(a, lane), list.population(b, lane));
            list.put(&mut calls.pairs[index * n_pairs(n)..], probabilities(both), number);
        }
        for at in 0..if extras.marginals { 2 * k } else { 0 } {
            let marginal = cross.select(marginals[(at + k) % (2 * k)], marginals[at]);
            list.put(&mut calls.marginals[(2 * index + at / k) * n..], probabilities(marginal), |lane| {
                list.population(at % k, lane)
            });
        }
        if let Some(word) = calls.alleles.get_mut(window.word()) {
            let (first, second) =
                (u32x16::load_array(simd, word.first), u32x16::load_array(simd, word.second));
            let traded = cross.select((first ^ second) & window.mask(), u32x16::splat(simd, 0));
            (word.first, word.second) = ((first ^ traded).into(), (second ^ traded).into());
        }
    }
    for (haplotype, painter) in painters.iter_mut().enumerate() {
        painter.turn(u32x16::splat(simd, u32::MAX), tract(haplotype, windows.len()));
        for (tracts, kind) in painter.tracts.iter_mut().zip(evidence.kinds) {
            tracts.truncate(if haplotype < kind.ploidy() { tracts.len() - 1 } else { 0 });
        }
    }
    painters.map(|painter| painter.tracts)
}

impl Decoder<'_> {
    /// Returns the calls, and the tracts of each person's haplotypes.
    pub fn decode(
        &self,
        genotypes: &Genotypes,
        posteriors: &[Lanes],
    ) -> (ChromosomeCalls, Vec<[Vec<Tract>; 2]>) {
        let (n, extras, n_windows) = (self.n, self.extras, self.chromosome.windows.len());
        let mut calls = ChromosomeCalls {
            ancestries: Vec::with_capacity(n_windows),
            pairs: vec![[0; LANES]; if extras.pairs { n_windows * n_pairs(n) } else { 0 }],
            marginals: vec![[0; LANES]; if extras.marginals { n_windows * 2 * n } else { 0 }],
            alleles: if extras.alleles { self.working_phase(genotypes) } else { Vec::new() },
        };
        let [first, second] = dispatch!(level(), simd => decode(simd, self, posteriors, &mut calls));
        (calls, first.into_iter().zip(second).map(Into::into).collect())
    }

    fn working_phase(&self, genotypes: &Genotypes) -> Vec<GenotypeWord> {
        let phased = |(word, &first): (&GenotypeWord, &[u32; LANES])| {
            let second = std::array::from_fn(|lane| word.first[lane] ^ word.second[lane] ^ first[lane]);
            // An uncertain person's heterozygotes are left for `place_unphased`.
            let is_uncertain = |lane: usize| self.evidence.kinds[lane] == CallKind::Uncertain;
            let unphased =
                |lane: usize| if is_uncertain(lane) { word.first[lane] ^ word.second[lane] } else { 0 };
            GenotypeWord {
                first,
                second,
                missing: std::array::from_fn(|lane| word.missing[lane] | unphased(lane)),
            }
        };
        genotypes.words.iter().zip(&self.evidence.first_haplotypes).map(phased).collect()
    }
}

/// Puts the allele of each heterozygous call that lacks a phase, in a phased or uncertain person, on the haplotype whose
/// population has it more often.
pub(crate) fn place_unphased(chromosome: &Chromosome, calls: &mut ChromosomeCalls) {
    for (window, ancestries) in chromosome.windows.iter().zip(&calls.ancestries) {
        let word = &mut calls.alleles[window.word()];
        for (lane, ancestries) in ancestries.iter().enumerate() {
            let unphased = word.missing[lane] & (word.first[lane] ^ word.second[lane]) & window.mask();
            for column in window
                .columns()
                .take_while(|_| unphased != 0)
                .filter(|column| unphased >> (column % WORD) & 1 == 1)
            {
                let [first, second] = ancestries.map(|a| chromosome.frequencies.of(usize::from(a), column));
                let bit = 1 << (column % WORD);
                if first != second && (first > second) != (word.first[lane] & bit != 0) {
                    (word.first[lane], word.second[lane]) = (word.first[lane] ^ bit, word.second[lane] ^ bit);
                }
            }
            word.missing[lane] ^= unphased;
        }
    }
}
