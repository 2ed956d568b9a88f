use super::*;
use crate::copying::breaks::breaks;
use crate::copying::source::Haplotypes;
use crate::genotypes::ForeignSegment;
use crate::reference::windows::Window;
use crate::twin::{assert_close, at_every_level, in_windows, leaving, mismatches, normalise, sample};

/// One haplotype's filter with a full transition matrix. Returns each window's likelihood, and the usage.
fn plain_filter(
    source: &Source,
    hidden: &[usize],
    affinity: &Affinity,
    direction: Direction,
    [alleles, called]: [&[u32]; 2],
) -> (Vec<f64>, Vec<f64>) {
    let Source { panel, windows, .. } = *source;
    // Each state's population, slot and prior chance.
    let mut states = Vec::new();
    for (population, slots) in panel.populations.iter().enumerate() {
        let slots: Vec<usize> = slots.clone().filter(|slot| !hidden.contains(slot)).collect();
        let prior = f64::from(affinity.shares[population]) / slots.len() as f64;
        states.extend(slots.into_iter().map(|slot| (population, slot, prior)));
    }
    let rate = source.switch_rate(panel.n_haplotypes() / panel.populations.len());
    let mut forward: Vec<f64> = states.iter().map(|state| state.2).collect();
    let (mut likelihoods, mut usage) = (vec![0.0; windows.len()], vec![0.0; panel.populations.len()]);
    for index in (0..windows.len()).map(|nth| direction.nth(nth, windows.len())) {
        let (word, step) = (windows[index].word(), direction.step_into(windows, index));
        let leave = |state: usize| {
            leaving(
                rate * if states[state].0 == affinity.own {
                    affinity.own_rate
                } else {
                    affinity.foreign_rate
                },
                step,
            )
        };
        let is_native = |&&(_, slot, _): &&(usize, usize, f64)| !panel.is_foreign(word, slot);
        let n_in = |population: usize, states: &mut dyn Iterator<Item = &(usize, usize, f64)>| {
            states.filter(|state| state.0 == population).count() as f64
        };
        let mut entry: Vec<f64> = (0..states.len()).map(|state| leave(state) * states[state].2).collect();
        normalise(&mut entry);
        for (entry, state) in entry.iter_mut().zip(&states) {
            *entry *= n_in(state.0, &mut states.iter()) / n_in(state.0, &mut states.iter().filter(is_native));
        }
        let next = |to: usize| {
            let chance = |from: usize| leave(from) * entry[to] + (1.0 - leave(from)) * f64::from(from == to);
            let differing =
                (panel.slots(word)[states[to].1] ^ alleles[word]) & called[word] & windows[index].mask();
            mismatches(differing.count_ones())
                * f64::from(is_native(&&states[to]))
                * (0..states.len()).map(|from| forward[from] * chance(from)).sum::<f64>()
        };
        forward = (0..states.len()).map(next).collect();
        likelihoods[index] = normalise(&mut forward);
        states.iter().zip(&forward).for_each(|(state, value)| usage[state.0] += value);
    }
    (likelihoods, usage)
}

#[test]
fn the_filter_equals_its_twin() {
    let affinities = [
        Affinity { own: 0, shares: vec![1.0, 0.0, 0.0], own_rate: 1.0, foreign_rate: 3.0 },
        Affinity { own: 1, shares: vec![0.1, 0.6, 0.3], own_rate: 0.5, foreign_rate: 3.0 },
    ];
    let (mut reference, genotypes) = sample(1, &[20, 3, 8], 150);
    reference.foreign.push(ForeignSegment { haplotype: 5, columns: 32..96 });
    let (chromosome, hidden) = (in_windows(&reference, 0.02), [&[][..], &[2, 3], &[38, 39, 48]]);
    let source = chromosome.source(0.001, 0.7);
    assert!((2..source.windows.len() / 2).contains(&source.bundles.tracks(Grain::Fine)[0].spans.len()));
    let targets = Targets::of_batch(&genotypes.words, source.panel, hidden.into_iter());
    let ancestries = [0, 1].map(|ancestry| std::array::from_fn(|lane| &affinities[(ancestry + lane) % 2]));
    for (lane, ancestry, side) in (0..12).map(|at| (at / 4, at / 2 % 2, at % 2)) {
        let Haplotypes { alleles, called } = &Haplotypes::of_lane(&genotypes.words, lane, source.panel);
        let [forward, backward] = Direction::BOTH.map(|direction| {
            plain_filter(
                &source,
                hidden[lane],
                ancestries[ancestry][lane],
                direction,
                [&alleles[side], called],
            )
        });
        at_every_level(|| {
            let ours = &copy(&source, &ancestries, &targets, &Direction::BOTH)[side];
            for (index, logs) in ours.logs.chunks(2).enumerate() {
                assert_close(logs[ancestry][lane].exp(), (forward.0[index] * backward.0[index]).sqrt(), 0.0);
            }
            for panel in 0..3 {
                assert_close(
                    ours.usage[3 * ancestry + panel][lane],
                    forward.1[panel] + backward.1[panel],
                    1e-6,
                );
            }
        });
    }
}

#[test]
fn breaks_follow_how_little_the_two_sides_say_about_each_other() {
    let (reference, genotypes) = sample(4, &[10, 8], 100);
    let chromosome = in_windows(&reference, 0.05);
    let (source, windows) = (chromosome.source(0.001, 0.2), &chromosome.windows);
    let affinities = [0, 1, 2].map(|nth| {
        let share = 0.1 + 0.4 * nth as f32;
        Affinity { own: 0, shares: vec![share, 1.0 - share], own_rate: 1.0, foreign_rate: 3.0 }
    });
    let Haplotypes { alleles, called } = &Haplotypes::of_lane(&genotypes.words, 0, source.panel);
    let targets = Targets::of_batch(&genotypes.words, source.panel, std::iter::empty());
    let ancestries = affinities.each_ref().map(|one| [one; LANES]);
    let [_, filtered] = copy(&source, &ancestries, &targets, &Direction::BOTH);
    let breaks = dispatch!(level(), simd => breaks(simd, windows, filtered.log_ratios, splat(simd, 0.8)));
    for (own, affinity) in affinities.iter().enumerate() {
        let log_likelihood = |windows: &[Window]| -> f64 {
            let part = Source { windows, ..source };
            let (likelihoods, _) =
                plain_filter(&part, &[], affinity, Direction::Forward, [&alleles[1], called]);
            likelihoods.into_iter().map(f64::ln).sum()
        };
        let mut redrawn = 0.0;
        for (index, factors) in breaks.chunks(3).enumerate() {
            let (left, right) = windows.split_at(index);
            let gain = log_likelihood(left) + log_likelihood(right) - log_likelihood(windows);
            assert_close(factors[own][0] / breaks[own][0], (0.4 * gain).exp(), 0.0);
            redrawn += windows[index].step * factors[own][0] * factors[(own + 1) % 3][0];
        }
        assert_close(redrawn, windows.iter().map(|window| f64::from(window.step)).sum(), 0.0);
    }
}

#[test]
fn mismatches_multiply() {
    assert!((0..=6).all(|n| (1.0..1.07).contains(&(mismatches(n) / 0.011f64.powi(n as i32) + 1e-9))));
}
