//! Pools what copying and the graphs found into each window's table.

use std::ops::Range;

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::Measurer;
use super::copied::{Copied, Weights};
use crate::calibration::Calibration;
use crate::chromosome::Chromosome;
use crate::copying::breaks::breaks;
use crate::evidence::{Evidence, Factors, Likelihoods};
use crate::genotypes::GenotypeWord;
use crate::lanes::{LANES, Lanes, Vector, splat, zeros};
use crate::pairs::{n_pairs, pair_number, pairs};
use crate::shortlist::first_pass::{FirstPass, shortlists};
use crate::shortlist::{Shortlist, by_window};
use crate::tuning;

/// The graphs' log-likelihoods by window of a stretch and by some pairs of groups, or none.
type GraphLogs<'a> = dyn Fn(&Range<usize>, &[(usize, usize)]) -> Vec<Lanes> + 'a;

#[inline(always)]
fn per_person<S: Simd>(simd: S, people: &[Weights; LANES], value: impl Fn(&Weights) -> f32) -> Vector<S> {
    Vector::from_fn(simd, |lane| value(&people[lane]))
}

#[simd]
pub(super) fn pool<S: Simd>(
    simd: S,
    measurer: &Measurer,
    chromosome: &Chromosome,
    words: &[GenotypeWord],
    mut copied: Copied,
    graph_logs: &GraphLogs,
) -> Evidence {
    let (calibration, windows) = (measurer.calibration, &chromosome.windows);
    let (n, groups) = (calibration.affinities.len(), &calibration.groups);
    weigh(simd, calibration, chromosome, words, &mut copied);
    let Copied { people, first_haplotypes, swap_odds, logs: singles, pair_logs, log_ratios } = copied;
    let (weights, ploidies) = (people.map(|one| one.density_factor), people.map(|one| one.kind.ploidy()));
    let has_pairs = |one: Weights| one.n_single < one.kind.ploidy();
    let fewest = people
        .map(|one| if has_pairs(one) { tuning::FEWEST_LISTED_FOR_PAIRS } else { tuning::FEWEST_LISTED });
    let pass = FirstPass {
        windows,
        n,
        singles: &singles,
        pair_logs: &pair_logs,
        swap_odds: &swap_odds,
        weights,
        ploidies,
        fewest,
    };
    let lists = if measurer.has_shortlists() {
        shortlists(simd, &pass)
    } else {
        vec![Shortlist::whole(n, windows.len())]
    };

    let graph_weight = per_person(simd, &people, |person| person.weight * person.graph_share);
    let mut likelihoods = Vec::with_capacity(lists[lists.len() - 1].end_cell());
    let (mut listed, mut logs) = (zeros(simd, 2 * n), zeros(simd, n * n));
    for list in &lists {
        let (k, logs) = (list.len(), &mut logs[..list.len() * list.len()]);
        let (graph_pairs, graph_numbers) = pairs_of_groups(groups, list, &people);
        let graph_logs = graph_logs(&list.windows, &graph_pairs);
        let number = |(a, b)| {
            std::array::from_fn(|lane| pair_number(n, list.population(a, lane), list.population(b, lane)))
        };
        let pair_numbers: Vec<[usize; LANES]> = pairs(k).map(number).collect();
        for (nth, index) in list.windows.clone().enumerate() {
            for (listed, singles) in listed.chunks_exact_mut(k).zip(&singles) {
                for (place, listed) in listed.iter_mut().enumerate() {
                    *listed = list.pick(simd, &singles[index * n..], |lane| list.population(place, lane));
                }
            }
            let mut best = splat(simd, f32::MIN);
            for (((a, b), graph), pair) in pairs(k).zip(&graph_numbers).zip(&pair_numbers) {
                let mut both = splat(simd, 0.0);
                if !graph_logs.is_empty() {
                    both = list.pick(simd, &graph_logs[nth * graph_pairs.len()..], |lane| graph[lane])
                        * graph_weight;
                }
                if !pair_logs.is_empty() {
                    both += list.pick(simd, &pair_logs[index * n_pairs(n)..], |lane| pair[lane]);
                }
                let (straight, crossed) =
                    (both + listed[a] + listed[k + b], both + listed[b] + listed[k + a]);
                (logs[a * k + b], logs[b * k + a], best) =
                    (straight, crossed, best.max(straight.max(crossed)));
            }
            for &log in &*logs {
                likelihoods.push(Likelihoods::of_logs((log - best) * Vector::load_array(simd, weights)));
            }
        }
    }
    let power =
        |side: usize| per_person(simd, &people, |one| f32::from(one.kind.ploidy() > side) * one.break_power);
    let mut listed = [Vec::new(), Vec::new()];
    for (side, (listed, log_ratios)) in listed.iter_mut().zip(log_ratios).enumerate() {
        let all = breaks(simd, windows, log_ratios, power(side));
        listed.reserve_exact(lists[lists.len() - 1].end_row());
        for (index, list) in by_window(&lists) {
            for place in 0..list.len() {
                listed.push(Factors::new(
                    list.pick(simd, &all[index * n..], |lane| list.population(place, lane)),
                ));
            }
        }
    }
    Evidence {
        kinds: people.map(|person| person.kind),
        lists,
        likelihoods,
        swap_odds,
        breaks: listed,
        first_haplotypes,
    }
}

/// The pairs of groups that anyone who uses the graphs has on a `list`, and by pair of places, which of those each lane has.
fn pairs_of_groups(
    groups: &[Vec<usize>],
    list: &Shortlist,
    people: &[Weights; LANES],
) -> (Vec<(usize, usize)>, Vec<[usize; LANES]>) {
    let stand_in = people.iter().position(|one| one.graph_share > 0.0).unwrap_or(0);
    let group = |place: usize, lane: usize| {
        let lane = if people[lane].graph_share > 0.0 { lane } else { stand_in };
        groups.iter().take_while(|group| !group.contains(&list.population(place, lane))).count()
    };
    let by_place =
        Vec::from_iter((0..list.len()).map(|place| std::array::from_fn(|lane| group(place, lane))));
    let of_places = |(a, b): (usize, usize)| {
        let [first, second]: [[usize; LANES]; 2] = [by_place[a], by_place[b]];
        std::array::from_fn(|lane| (first[lane].min(second[lane]), first[lane].max(second[lane])))
    };
    let each: Vec<[(usize, usize); LANES]> = pairs(list.len()).map(of_places).collect();
    let mut all = each.as_flattened().to_vec();
    all.sort_unstable();
    all.dedup();
    let numbers =
        each.iter().map(|lanes| lanes.map(|pair| all.partition_point(|&other| other < pair))).collect();
    (all, numbers)
}

/// Gives each haplotype's log-likelihoods their offsets and their weights.
#[inline(always)]
fn weigh<S: Simd>(
    simd: S,
    calibration: &Calibration,
    chromosome: &Chromosome,
    words: &[GenotypeWord],
    Copied { people, logs, .. }: &mut Copied,
) {
    let between = per_person(simd, people, |person| person.weight * (1.0 - person.graph_share));
    let exists = [0, 1].map(|side| per_person(simd, people, |person| f32::from(person.n_single > side)));
    let independence = per_person(simd, people, |person| person.independence);
    let mut offsets = Vec::new();
    for (&working, &given) in calibration.working_offsets.iter().zip(&calibration.true_offsets) {
        offsets.push(independence.mul_add(given - working, working));
    }
    let (n, mut singles) = (offsets.len(), offsets.clone());
    for (index, window) in chromosome.windows.iter().enumerate() {
        let used = window.mask() & chromosome.panel.used[window.word()];
        let called: Vector<S> =
            (!u32x16::load_array_ref(simd, &words[window.word()].missing) & used).count_ones().to_float();
        // The offsets make up for a lean of the markers, so a window without calls gets none.
        let called_share = if used == 0 { splat(simd, 1.0) } else { called / used.count_ones() as f32 };
        for (logs, exists) in logs.iter_mut().zip(exists) {
            let logs = &mut logs[index * n..][..n];
            for ((single, log), &offset) in singles.iter_mut().zip(&*logs).zip(&offsets) {
                *single = offset.mul_add(called_share, Vector::load_array_ref(simd, log)) * exists;
            }
            for group in &calibration.groups {
                let mut mean = splat(simd, 0.0);
                for &a in group {
                    mean += singles[a] * (1.0 / group.len() as f32);
                }
                for &a in group {
                    logs[a] = mean.mul_add(between, (singles[a] - mean) * calibration.weight_within).into();
                }
            }
        }
    }
}
