//! The genome in stretches on which nobody's ancestry changes.

use std::ops::Range;

use alloy::BATCH;
use anyhow::Result;
use worker::local::Switch;

use super::results::Results;

/// About the most changes that are held at once: 16 MB. A chromosome with more is read several times.
const MAX_CHANGES: usize = 2 << 20;

/// The batches that a thread reads at a time.
const GROUP_BATCHES: usize = 32;

/// A haplotype takes another ancestry.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Change {
    /// Twice the person's place among the people, and one more for their second.
    pub haplotype: u32,
    /// The index of the population.
    pub population: u8,
}

impl Results {
    /// Visits the sites of each stretch of a chromosome, with what changes at its start. The first has every haplotype.
    pub fn for_each_stretch(
        &self,
        chromosome: usize,
        mut visit: impl FnMut(Range<usize>, Vec<Change>) -> Result<()>,
    ) -> Result<()> {
        let n_sites = self.inputs.genome.chromosomes[chromosome].sites.len();
        let batches = Vec::from_iter(0..self.inputs.cohort.n_batches());
        let n_switches = batches.iter().map(|&batch| self.calls.n_switches(batch, chromosome));
        let length = n_sites.div_ceil(n_switches.sum::<Result<usize, _>>()?.div_ceil(MAX_CHANGES).max(1));
        let (groups, mut open) = (Vec::from_iter(batches.chunks(GROUP_BATCHES)), None);
        for start in (0..n_sites).step_by(length) {
            let sites = start..n_sites.min(start + length);
            let mut by_site = vec![Vec::new(); sites.len()];
            let read = |batches: &&[usize]| {
                let mut changes = Vec::new();
                batches
                    .iter()
                    .try_for_each(|&batch| self.add_changes(&mut changes, batch, chromosome, &sites))?;
                anyhow::Ok(changes)
            };
            threads::streamed(&groups, rayon::current_num_threads(), read, |changes| {
                changes.into_iter().for_each(|(site, change)| by_site[site as usize - start].push(change));
                Ok(())
            })?;
            for (site, changes) in sites.zip(by_site).filter(|(_, changes)| !changes.is_empty()) {
                open.replace((site, changes))
                    .map_or(Ok(()), |(first, changes)| visit(first..site, changes))?;
            }
        }
        open.map_or(Ok(()), |(first, changes)| visit(first..n_sites, changes))
    }

    /// Appends those of a batch at some sites, each with its site. A window without a site gives way to the next.
    fn add_changes(
        &self,
        changes: &mut Vec<(u32, Change)>,
        batch: usize,
        chromosome: usize,
        sites: &Range<usize>,
    ) -> Result<()> {
        let cohort = &self.inputs.cohort;
        let (first_person, mut person_in) =
            (cohort.people.partition_point(|person| person.batch < batch), [None; BATCH]);
        (first_person..)
            .zip(cohort.batch(batch))
            .for_each(|(nth, person)| person_in[person.lane] = Some(nth));
        let site_of =
            |switch: &Switch| self.sites(chromosome, switch.window as usize..switch.window as usize).start;
        let switches = self.calls.switches(batch, chromosome)?;
        let switches = Vec::from_iter(switches.into_iter().map(|switch| (site_of(&switch), switch)));
        let seat = |switch: &Switch| 2 * usize::from(switch.lane) + usize::from(switch.side);
        let (mut before, mut now) = ([None; 2 * BATCH], [0; 2 * BATCH]);
        for at_site in switches.chunk_by(|a, b| a.0 == b.0) {
            at_site.iter().for_each(|(_, switch)| now[seat(switch)] = switch.population as u8);
            for (site, switch) in at_site {
                let population = now[seat(switch)];
                let is_new = before[seat(switch)].replace(population) != Some(population);
                if let Some(person) =
                    person_in[usize::from(switch.lane)].filter(|_| is_new && sites.contains(site))
                {
                    let haplotype = (2 * person + usize::from(switch.side)) as u32;
                    changes.push((*site as u32, Change { haplotype, population }));
                }
            }
        }
        Ok(())
    }
}
