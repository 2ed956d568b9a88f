use std::ops::Range;

use super::*;
use crate::copying::source::Haplotypes;
use crate::twin::{assert_close, at_every_level, in_windows, leaving, mismatches, normalise, sample};

/// The odds of a swap before each window, from a value for every haplotype. On a coarse track, those of a bundle
/// share their mean after each span and at each join.
fn plain_odds(source: &Source, plan: &Plan, haplotypes: &Haplotypes, hidden: &[usize]) -> Vec<f64> {
    let (Source { panel, windows, .. }, tracks) = (*source, plan.tracks(source.bundles));
    let members = (0..tracks.len()).flat_map(|population| {
        tracks[population].slots().enumerate().map(move |(nth, slot)| (population, nth, slot))
    });
    let members = Vec::from_iter(members.filter(|(.., slot)| !hidden.contains(slot)));
    let priors = Vec::from_iter(
        members.iter().map(|member| f64::from(sweeper::weights(source, tracks[member.0], member.0)[0])),
    );
    let pooled = |values: &[f64], index: usize| -> Vec<f64> {
        let bundle = |&(population, nth, _): &(usize, usize, usize)| {
            (population, tracks[population].spans[tracks[population].span_at(index)].bundle_of[nth])
        };
        let bundles = Vec::from_iter(members.iter().map(bundle));
        let mean = |own: usize| {
            let mates = (0..members.len()).filter(|&other| {
                other == own
                    || tracks[members[own].0].grain == Grain::Coarse && bundles[other] == bundles[own]
            });
            mates.clone().map(|other| values[other]).sum::<f64>() / mates.count() as f64
        };
        (0..members.len()).map(mean).collect()
    };
    let differing = |index: usize, a: u32, b: u32| {
        (a ^ b) & haplotypes.called[windows[index].word()] & windows[index].mask()
    };
    let alleles = |index: usize, side: usize| haplotypes.alleles[side][windows[index].word()];
    let emission = |index: usize, side: usize, member: usize| {
        mismatches(
            differing(index, panel.slots(windows[index].word())[members[member].2], alleles(index, side))
                .count_ones(),
        )
    };
    let rate = plan.rate_factor * source.switch_rate(panel.n_haplotypes());
    // By window, the chance of copying each haplotype, given the person's up to there.
    let predict = |direction: Direction, side: usize| {
        let (mut predictions, mut forward) = (vec![Vec::new(); windows.len()], priors.clone());
        for nth in 0..windows.len() {
            let index = direction.nth(nth, windows.len());
            let leave = leaving(rate, direction.step_into(windows, index));
            forward.iter_mut().zip(&priors).for_each(|(value, prior)| *value += leave * (prior - *value));
            forward = pooled(&forward, index);
            predictions[index] = forward.clone();
            forward
                .iter_mut()
                .enumerate()
                .for_each(|(member, value)| *value *= emission(index, side, member));
            normalise(&mut forward);
        }
        predictions
    };
    let [behind, ahead] = Direction::BOTH.map(|direction| [0, 1].map(|side| predict(direction, side)));
    let odds = |index: usize| {
        let join = |from: usize, to: usize| -> f64 {
            (0..members.len())
                .map(|member| {
                    behind[from][index][member] * emission(index, to, member) * ahead[to][index][member]
                })
                .sum()
        };
        let is_heterozygous = differing(index, alleles(index, 0), alleles(index, 1)) != 0;
        f64::from(is_heterozygous) * (join(0, 1) * join(1, 0) / (join(0, 0) * join(1, 1))).clamp(1e-6, 1e6)
    };
    (0..windows.len()).map(odds).collect()
}

#[test]
fn swap_odds_equal_their_twin() {
    let (reference, genotypes) = sample(1, &[70, 3], 200);
    let (chromosome, hidden) = (in_windows(&reference, 0.03), [&[][..], &[0, 1, 144]]);
    let source = chromosome.source(0.001, 0.5);
    let targets = Targets::of_batch(&genotypes.words, source.panel, hidden.into_iter());
    for (coarse, lane) in [0b00, 0b11, 0b01].into_iter().flat_map(|coarse| [(coarse, 0), (coarse, 1)]) {
        let plan = Plan { rounds: &[[Sweep::Follow, Sweep::Assess]], coarse, ..Plan::quick() };
        assert!(source.windows.len() < CHUNK && plan.tracks(source.bundles)[0].spans.len() > 1);
        let twin = plain_odds(
            &source,
            &plan,
            &Haplotypes::of_lane(&genotypes.words, lane, source.panel),
            hidden[lane],
        );
        at_every_level(|| {
            let (_, ours) = search(&source, &plan, &targets, [true; LANES]);
            ours.iter().zip(&twin).for_each(|(ours, &twin)| assert_close(ours[lane], twin, 0.0));
        });
    }
}

#[test]
fn phasing_keeps_the_genotypes_and_finds_a_person_of_the_panel_unless_they_are_hidden() {
    let chromosome = in_windows(&sample(2, &[20, 20], 3000).0, 0.03);
    let (source, panel) = (chromosome.source(0.001, 0.5), &chromosome.panel);
    assert!(source.windows.len() > 2 * CHUNK);
    let [a, b] = [4, 5].map(|slot| panel.haplotype(slot));
    let each = |f: fn(u32, u32) -> u32, a: &[u32], b: &[u32]| {
        Vec::from_iter(a.iter().zip(b).map(|(&a, &b)| f(a, b)))
    };
    let sorted = |a: &[u32], b: &[u32]| [each(|a, b| a & b, a, b), each(|a, b| a | b, a, b)];
    let unphased = Haplotypes { alleles: sorted(&a, &b), called: panel.used.clone() };
    for plan in [Plan::quick(), Plan::thorough()] {
        let mut targets =
            Targets::of_people(panel, [&[][..], &[4, 5], &[]].into_iter().map(|hidden| (&unphased, hidden)));
        phase(&source, &plan, &mut targets, std::array::from_fn(|lane| lane < 2));
        assert_eq!(Haplotypes::of_lane(&targets.words, 2, panel).alleles, unphased.alleles);
        let [present, hidden] = [0, 1].map(|lane| {
            let [first, second] = &Haplotypes::of_lane(&targets.words, lane, panel).alleles;
            assert_eq!(sorted(first, second), unphased.alleles);
            let bit = |words: &[u32], column: usize| words[column / 32] >> (column % 32) & 1;
            let heterozygous = (0..3000).filter(|&column| bit(&a, column) != bit(&b, column));
            let agrees: Vec<bool> =
                heterozygous.map(|column| bit(first, column) == bit(&a, column)).collect();
            agrees.windows(2).filter(|pair| pair[0] != pair[1]).count() as f64 / agrees.len() as f64
        });
        assert!(present < 0.02 && (3.0 * present..0.2).contains(&hidden), "{present} and {hidden}");
    }
}

#[test]
fn the_first_candidate_is_the_commonest_split() {
    let (reference, genotypes) = sample(3, &[30, 30], 600);
    let (chromosome, hidden) = (in_windows(&reference, 0.15), [6, 7]);
    let (source, panel) = (chromosome.source(0.001, 0.5), &chromosome.panel);
    let targets = Targets::of_batch(&genotypes.words, panel, [&hidden[..]].into_iter());
    at_every_level(|| {
        for (index, window) in source.windows.iter().enumerate() {
            let [called, heterozygous, first, candidate] = dispatch!(level(), simd => {
                let (alleles, called) = targets.at(simd, window);
                let mut choice = Choice::given(simd, alleles, called);
                Proposer::new(&targets).propose(simd, &source, index, &mut choice);
                [choice.called[0], choice.heterozygous[0], choice.first[0], choice.candidates[0][0]]
            });
            let slots = panel.populations.iter().flat_map(Range::clone).filter(|slot| !hidden.contains(slot));
            let strings: Vec<u32> = slots.map(|slot| panel.slots(window.word())[slot]).collect();
            let conflicts = |alleles: u32| ((alleles ^ first) & called & !heterozygous).count_ones() as usize;
            let fewest = strings.iter().map(|&alleles| conflicts(alleles)).min().unwrap();
            let count = |side: u32| {
                let same = strings.iter().filter(|&&alleles| (alleles ^ side) & heterozygous == 0);
                0.02 + same.filter_map(|&alleles| [1.0, 0.02].get(conflicts(alleles) - fewest)).sum::<f64>()
            };
            let frequency = |side: u32| count(side) * count(!side);
            assert_close(
                frequency(candidate) as f32,
                strings.iter().map(|&side| frequency(side)).fold(0.0, f64::max),
                0.0,
            );
        }
    });
}
