//! Reference people as queries, in batches.

use rayon::prelude::*;

use super::{Calibrator, Scored};
use crate::chromosome::Chromosome;
use crate::copying::haploid::{Affinity, Filtered, copy};
use crate::copying::phase::{Plan, assess, discordance, phase};
use crate::copying::source::{Haplotypes, Source, Targets};
use crate::lanes::{LANES, Lanes};
use crate::reference::windows::Direction;
use crate::statistics::median;
use crate::tuning;

/// A reference person on one chromosome.
#[derive(Clone)]
pub(super) struct HeldOut<'a> {
    pub chromosome: &'a Chromosome,
    pub population: usize,
    pub slots: Vec<usize>,
    pub haplotypes: Haplotypes,
}

/// The sum of one lane.
pub(super) fn total(values: &[Lanes], lane: usize) -> f32 {
    values.iter().map(|lanes| lanes[lane]).sum()
}

impl<'a> Calibrator<'a> {
    /// So many people of each population, spread over its panel. Those with much foreign ancestry come last.
    pub(super) fn hold_out(&self, n_people: impl Fn(usize) -> usize) -> Vec<HeldOut<'a>> {
        let mut held_out = Vec::new();
        for (&chromosome, population) in
            self.chromosomes.iter().flat_map(|one| (0..self.n).map(move |a| (one, a)))
        {
            let people = chromosome.panel.people.iter().filter(|person| person.population == population);
            let mut people = Vec::from_iter(people.filter(|person| person.foreign_share < 1.0).enumerate());
            people.sort_by_key(|(nth, person)| ((10.0 * person.foreign_share) as u8, nth.reverse_bits()));
            held_out.extend(people.iter().take(n_people(population)).map(|(_, person)| HeldOut {
                chromosome,
                population,
                slots: person.slots.clone().collect(),
                haplotypes: Haplotypes::of_panel(&chromosome.panel, person),
            }));
        }
        held_out
    }

    pub(super) fn source<'b>(&self, person: &HeldOut<'b>) -> Source<'b> {
        person.chromosome.source(self.error_rate, self.ld_scale)
    }

    /// A result for each person. `work` gets a batch of them with the index of its first, and returns one for each.
    fn in_batches<T: Send>(
        &self,
        people: &[&HeldOut<'a>],
        work: impl Fn(usize, &[&HeldOut<'a>], &Source, Targets) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let batches = people
            .chunk_by(|a, b| std::ptr::eq(a.chromosome, b.chromosome))
            .flat_map(|all| all.chunks(LANES));
        let batches = Vec::from_iter(
            batches.scan(0, |next, batch| Some((std::mem::replace(next, *next + batch.len()), batch))),
        );
        let run = |(first, batch): (usize, &[&HeldOut<'a>])| {
            let source = self.source(batch[0]);
            let targets =
                Targets::of_people(source.panel, batch.iter().map(|one| (&one.haplotypes, &one.slots[..])));
            work(first, batch, &source, targets)
        };
        batches.into_par_iter().flat_map_iter(run).collect()
    }

    /// Copies each person under an affinity of their own, and keeps what `summary` makes of their lane.
    pub(super) fn copy_each<T: Send>(
        &self,
        people: &[(&HeldOut<'a>, &Affinity)],
        summary: impl Fn(&[Filtered; 2], usize) -> T + Sync,
    ) -> Vec<T> {
        self.in_batches(&Vec::from_iter(people.iter().map(|one| one.0)), |first, batch, source, targets| {
            let affinities = std::array::from_fn(|lane| people[first + lane % batch.len()].1);
            let filtered = copy(source, &[affinities], &targets, &[Direction::Forward]);
            (0..batch.len()).map(|lane| summary(&filtered, lane)).collect()
        })
    }

    /// The people with a working phase in place of their own, as if they had come unphased.
    pub(super) fn phased(&self, people: &[HeldOut<'a>], plan: &Plan) -> Vec<HeldOut<'a>> {
        self.in_batches(&Vec::from_iter(people), |_, batch, source, mut targets| {
            phase(source, plan, &mut targets, [true; LANES]);
            let phased = |(lane, &person): (usize, &&HeldOut<'a>)| HeldOut {
                haplotypes: Haplotypes::of_lane(&targets.words, lane, source.panel),
                ..person.clone()
            };
            batch.iter().enumerate().map(phased).collect()
        })
    }

    pub(super) fn discordance(&self, people: &[HeldOut<'a>]) -> f32 {
        let diploids = Vec::from_iter(people.iter().filter(|person| person.slots.len() == 2));
        median(self.in_batches(&diploids, |_, batch, source, targets| {
            discordance(&assess(source, &targets))[..batch.len()].to_vec()
        }))
    }

    /// Leaves out the haplotypes that are predicted so well that they must have a relative in the panel.
    pub(super) fn score(&self, people: &[HeldOut<'a>], affinities: &[Affinity]) -> Vec<Scored<'a>> {
        let ancestries = Vec::from_iter(affinities.iter().map(|one| [one; LANES]));
        let all = self.in_batches(&Vec::from_iter(people), |_, batch, source, targets| {
            let (filtered, mut all) = (copy(source, &ancestries, &targets, &Direction::BOTH), Vec::new());
            for (lane, &&HeldOut { chromosome, population, ref slots, ref haplotypes }) in
                batch.iter().enumerate()
            {
                let called: u32 = haplotypes.called.iter().map(|word| word.count_ones()).sum();
                for Filtered { logs, .. } in &filtered[..slots.len()] {
                    let logs = Vec::from_iter(logs.iter().map(|lanes| lanes[lane]));
                    let best =
                        logs.chunks_exact(self.n).map(|logs| logs.iter().copied().fold(f32::MIN, f32::max));
                    all.push((
                        -best.sum::<f32>() / called.max(1) as f32,
                        Scored { chromosome, population, logs },
                    ));
                }
            }
            all
        });
        let peers = all.chunk_by(|(_, a), (_, b)| {
            std::ptr::eq(a.chromosome, b.chromosome) && a.population == b.population
        });
        let least = |peers: &[(f32, Scored)]| {
            vec![
                tuning::RELATED_ENTROPY * median(peers.iter().map(|(entropy, _)| *entropy).collect()).max(0.0);
                peers.len()
            ]
        };
        let least = Vec::from_iter(peers.flat_map(least));
        all.into_iter()
            .zip(least)
            .filter(|((entropy, _), least)| entropy.max(0.0) >= *least)
            .map(|((_, scored), _)| scored)
            .collect()
    }
}
