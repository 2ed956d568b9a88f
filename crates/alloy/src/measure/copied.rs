//! What copying makes of a batch on one chromosome, by the means that suit each lane.

use rayon::prelude::*;

use super::Measurer;
use crate::chromosome::Chromosome;
use crate::copying::diploid::{self, Donors, Observation};
use crate::copying::haploid;
use crate::copying::phase::{Plan, assess, discordance, phase};
use crate::copying::source::{Haplotypes, Source, Targets};
use crate::doubt::Reading;
use crate::genotypes::{CallKind, WORD};
use crate::lanes::{LANES, Lanes, set_lane};
use crate::pairs::{n_pairs, pairs};
use crate::reference::windows::Direction;
use crate::tuning;
use crate::unlinked::Unlinked;

/// One person on the chromosome.
pub(super) struct Person<'a> {
    pub kind: CallKind,
    pub reading: Reading<'a>,
    /// The slots that they may not copy.
    pub hidden: Vec<usize>,
}

/// How one person's evidence is weighed.
#[derive(Clone, Copy, Default)]
pub(super) struct Weights {
    pub kind: CallKind,
    /// Their haplotypes that are weighed one at a time.
    pub n_single: usize,
    /// From 0 for a phase that was fitted to the reference to 1 for one that is independent of it.
    pub independence: f32,
    /// The factor on every weight for calls so dense that they repeat each other.
    pub density_factor: f32,
    /// The weight β, and the graphs' share γ of it.
    pub weight: f32,
    pub graph_share: f32,
    /// The power on the factors for breaks.
    pub break_power: f32,
}

#[derive(Clone)]
pub(super) struct Copied {
    pub people: [Weights; LANES],
    /// By word.
    pub first_haplotypes: Vec<[u32; LANES]>,
    pub swap_odds: Vec<Lanes>,
    /// By haplotype, window and ancestry.
    pub logs: [Vec<Lanes>; 2],
    /// Likewise, the forward log-likelihood less the backward one.
    pub log_ratios: [Vec<Lanes>; 2],
    /// By window and unordered pair of ancestries. Empty if nobody has them.
    pub pair_logs: Vec<Lanes>,
}

impl Copied {
    fn set_pair_logs(&mut self, lane: usize, logs: &[f32]) {
        self.pair_logs.resize(logs.len(), [0.0; LANES]);
        set_lane(&mut self.pair_logs, lane, logs.iter().copied());
    }

    /// Gives the haplotypes that nobody copied one at a time no evidence.
    fn fill_singles(&mut self, n_populations: usize) {
        let len = self.swap_odds.len() * n_populations;
        self.logs.iter_mut().chain(&mut self.log_ratios).for_each(|all| all.resize(len, [0.0; LANES]));
    }
}

impl Measurer<'_> {
    pub(super) fn copy(&self, chromosome: &Chromosome, people: &[Person]) -> Copied {
        let (source, words) = (&self.source(chromosome), &people[0].reading.genotypes.words);
        let mut targets =
            Targets::of_batch(words, source.panel, people.iter().map(|person| &person.hidden[..]));
        let kind = |lane: usize| match people[lane].kind {
            CallKind::Phased if !self.settings.use_phase => CallKind::Unphased,
            kind => kind,
        };
        let plain =
            |lane| Weights { kind: kind(lane), density_factor: 1.0, weight: 1.0, ..Weights::default() };
        let mut copied = Copied {
            people: std::array::from_fn(plain),
            first_haplotypes: Vec::new(),
            swap_odds: vec![[0.0; LANES]; source.windows.len()],
            logs: Default::default(),
            pair_logs: Vec::new(),
            log_ratios: Default::default(),
        };
        if let Some(excess) = self.calibration.design_excess {
            count(source, chromosome, people, excess, &mut copied);
        } else {
            self.settle_phases(source, &mut targets, &mut copied);
            for (lane, (weights, person)) in copied.people.iter_mut().zip(people).enumerate() {
                let n_called: u32 = targets.words.iter().map(|word| word.missing[lane].count_zeros()).sum();
                self.weigh(source, person, n_called as f32 / (WORD * words.len()) as f32, weights);
            }
            if copied.people.iter().any(|weights| weights.n_single > 0) {
                let ancestries = Vec::from_iter(self.calibration.affinities.iter().map(|one| [one; LANES]));
                let [first, second] = haploid::copy(source, &ancestries, &targets, &Direction::BOTH);
                (copied.logs, copied.log_ratios) =
                    ([first.logs, second.logs], [first.log_ratios, second.log_ratios]);
            }
            copy_pairs(source, &self.calibration.groups, people, &mut copied);
        }
        copied.first_haplotypes = targets.words.iter().map(|word| word.first).collect();
        copied
    }

    /// Judges each given phase, and finds a working one where there is none or the reference contradicts it.
    fn settle_phases(
        &self,
        source: &Source,
        targets: &mut Targets,
        Copied { people, swap_odds, .. }: &mut Copied,
    ) {
        if people.iter().any(|person| person.kind == CallKind::Phased) {
            let (odds, usual) = (assess(source, targets), self.calibration.true_discordance);
            for (lane, (person, discordance)) in people.iter_mut().zip(discordance(&odds)).enumerate() {
                if person.kind == CallKind::Phased && discordance <= usual + tuning::CONTRADICTED_PHASE {
                    person.independence = (discordance / usual.max(1e-3)).min(1.0);
                    set_lane(swap_odds, lane, odds.iter().map(|odds| odds[lane].min(tuning::MOST_SWAP_ODDS)));
                } else if person.kind == CallKind::Phased {
                    person.kind = CallKind::Unphased;
                }
            }
        }
        let is_unphased = people.map(|person| person.kind == CallKind::Unphased);
        if is_unphased.contains(&true) {
            let scale = if self.are_distinct() {
                tuning::WORKING_SWAP_SCALE
            } else {
                tuning::WORKING_SWAP_SCALE_IF_CLOSE
            };
            // The odds are zero in the other lanes.
            let odds = phase(source, &Plan::for_groups(&self.calibration.groups), targets, is_unphased);
            swap_odds
                .as_flattened_mut()
                .iter_mut()
                .zip(odds.as_flattened())
                .for_each(|(all, odds)| *all += scale * odds);
        }
    }

    fn are_distinct(&self) -> bool {
        self.calibration.groups.len() == self.calibration.affinities.len()
    }

    /// For a person who has calls at this `share` of the columns.
    fn weigh(&self, source: &Source, person: &Person, share: f32, weights: &mut Weights) {
        let seen = person.reading.doubt.seen() * share * self.calibration.density;
        weights.density_factor =
            (tuning::REDUNDANT_DENSITY / seen).sqrt().clamp(tuning::LEAST_DENSITY_FACTOR, 1.0);
        let graph_share = match weights.kind {
            CallKind::PseudoHaploid | CallKind::Uncertain => {
                weights.break_power = tuning::PAIR_BREAK_POWER;
                return;
            }
            CallKind::Unphased => tuning::GRAPH_SHARE_UNPHASED,
            CallKind::Phased => tuning::GRAPH_SHARE_PHASED,
            _ => {
                weights.independence = 1.0;
                0.0
            }
        };
        let size = |group: &Vec<usize>| {
            group.iter().map(|&one| source.usable(one, &person.hidden).len()).sum::<usize>()
        };
        let smallest = self.calibration.groups.iter().map(size).min().unwrap_or(0) as f32;
        weights.n_single = weights.kind.ploidy();
        weights.weight = tuning::WEIGHT * smallest / (smallest + tuning::NOISE_HAPLOTYPES);
        // The longer the matches with the panel, the better the working phase, and the less the graphs add.
        weights.graph_share = f32::from(seen < tuning::GRAPHLESS_DENSITY && source.needs_graphs())
            * graph_share
            * (1.0 - tuning::GRAPH_FADE * source.match_length())
            * (smallest / tuning::ENOUGH_FOR_GRAPHS).min(1.0);
        // Short matches end everywhere, so where they do says nothing of ancestry.
        let least_power = if self.are_distinct() { tuning::DISTINCT_BREAK_POWER } else { 0.0 };
        weights.break_power = (tuning::BREAK_POWER * source.match_length()).max(least_power);
    }
}

/// Copies both haplotypes at once, for the people whose heterozygotes are unseen or in doubt.
fn copy_pairs(source: &Source, groups: &[Vec<usize>], people: &[Person], copied: &mut Copied) {
    let filter = |(lane, Person { reading, hidden, .. }): (usize, &Person)| {
        let (seen, donors) =
            (Observation::all(source, |column| reading.at(column)), Donors::by_population(source, hidden));
        (lane, Direction::BOTH.map(|direction| diploid::filter(source, &donors, &seen, direction)))
    };
    let is_paired =
        |(_, person): &(usize, &Person)| matches!(person.kind, CallKind::PseudoHaploid | CallKind::Uncertain);
    let n = n_pairs(source.panel.populations.len());
    copied.fill_singles(source.panel.populations.len());
    for (lane, [mut forward, backward]) in
        people.par_iter().enumerate().filter(is_paired).map(filter).collect::<Vec<_>>()
    {
        let ratio = |(forward, backward): (&[f32], &[f32])| {
            let mean = forward.iter().zip(backward).map(|(f, b)| f - b).sum::<f32>() / n as f32;
            std::iter::repeat_n(mean, source.panel.populations.len())
        };
        for ratios in &mut copied.log_ratios {
            set_lane(ratios, lane, forward.chunks(n).zip(backward.chunks(n)).flat_map(ratio));
        }
        forward
            .iter_mut()
            .zip(backward)
            .for_each(|(forward, backward)| *forward = (*forward + backward) / 2.0);
        temper(groups, &mut forward);
        copied.set_pair_logs(lane, &forward);
    }
}

/// Draws each window's `logs` towards their mean over the pairs of populations that belong to the same two groups.
fn temper(groups: &[Vec<usize>], logs: &mut [f32]) {
    let all = Vec::from_iter(pairs(groups.iter().map(Vec::len).sum()));
    for (g, h) in pairs(groups.len()).filter(|&(g, h)| groups[g].len() * groups[h].len() > 1) {
        let joins = |a: usize, b: usize| groups[g].contains(&a) && groups[h].contains(&b);
        let alike = Vec::from_iter(
            (0..all.len()).filter(|&at| joins(all[at].0, all[at].1) || joins(all[at].1, all[at].0)),
        );
        for logs in logs.chunks_exact_mut(all.len()) {
            let mean = alike.iter().map(|&at| logs[at]).sum::<f32>() / alike.len() as f32;
            alike
                .iter()
                .for_each(|&at| logs[at] = mean + tuning::PAIR_WEIGHT_WITHIN_GROUP * (logs[at] - mean));
        }
    }
}

/// In place of copying, where allele frequencies serve. The reference cannot judge a phase then.
fn count(source: &Source, chromosome: &Chromosome, people: &[Person], excess: f32, copied: &mut Copied) {
    let kinds = copied.people.map(|weights| weights.kind);
    let of_person = |(Person { reading, .. }, kind): (&Person, CallKind)| {
        let haplotypes = &Haplotypes::of_lane(&reading.genotypes.words, reading.lane, source.panel);
        let unlinked = Unlinked { chromosome, haplotypes, own: None, error_rate: source.error_rate };
        let weight = 1.0 / (1.0 + excess * unlinked.density() * reading.doubt.seen());
        match kind {
            CallKind::Unphased | CallKind::PseudoHaploid | CallKind::Uncertain => {
                (Some(unlinked.pair_logs(reading, weight)), Vec::new())
            }
            _ => (None, Vec::from_iter((0..kind.ploidy()).map(|side| unlinked.haplotype_logs(side, weight)))),
        }
    };
    copied.fill_singles(source.panel.populations.len());
    for (lane, (pair_logs, singles)) in
        people.par_iter().zip(kinds).map(of_person).collect::<Vec<_>>().into_iter().enumerate()
    {
        pair_logs.inspect(|logs| copied.set_pair_logs(lane, logs));
        copied.people[lane].n_single = singles.len();
        copied.logs.iter_mut().zip(singles).for_each(|(logs, own)| set_lane(logs, lane, own));
        if kinds[lane] == CallKind::Phased {
            set_lane(&mut copied.swap_odds, lane, std::iter::repeat(tuning::UNJUDGED_SWAP_ODDS));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_differences_between_close_populations_are_tempered() {
        // The pairs are 00, 01, 02, 11, 12 and 22.
        let mut logs = [1.0, 10.0, 2.0, 20.0, 14.0, 6.0];
        super::temper(&[vec![1], vec![0, 2]], &mut logs);
        assert_eq!(logs, [2.0, 11.0, 2.5, 20.0, 13.0, 4.5]);
    }
}
