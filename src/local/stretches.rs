//! The genome in stretches on which nobody's ancestry changes.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;
use worker::local::Switch;

use super::results::Results;

/// About the most changes that are held at once: 24 MB. A chromosome with more is read several times.
const MAX_CHANGES: usize = 2 << 20;

/// A haplotype takes another ancestry.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Change {
    site: u32,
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
        mut visit: impl FnMut(Range<usize>, &[Change]) -> Result<()>,
    ) -> Result<()> {
        let (n_sites, batches) =
            (self.inputs.genome.chromosomes[chromosome].sites.len(), 0..self.inputs.cohort.n_batches());
        let n_switches =
            batches.clone().into_par_iter().map(|batch| self.calls.n_switches(batch, chromosome));
        let length = n_sites.div_ceil(n_switches.sum::<Result<usize, _>>()?.div_ceil(MAX_CHANGES).max(1));
        let mut open = Vec::<Change>::new();
        for start in (0..n_sites).step_by(length) {
            let of_batch = |batch| self.changes(batch, chromosome, start..n_sites.min(start + length));
            let mut changes =
                batches.clone().into_par_iter().map(of_batch).collect::<Result<Vec<_>>>()?.concat();
            changes.par_sort_unstable_by_key(|change| change.site);
            for next in changes.chunk_by(|a, b| a.site == b.site) {
                open.first()
                    .map_or(Ok(()), |first| visit(first.site as usize..next[0].site as usize, &open))?;
                next.clone_into(&mut open);
            }
        }
        open.first().map_or(Ok(()), |first| visit(first.site as usize..n_sites, &open))
    }

    /// Those of a batch at some sites. A window without a site gives way to the next.
    fn changes(&self, batch: usize, chromosome: usize, sites: Range<usize>) -> Result<Vec<Change>> {
        let cohort = &self.inputs.cohort;
        let first_person = cohort.people.partition_point(|person| person.batch < batch);
        let site_of =
            |switch: &Switch| self.sites(chromosome, switch.window as usize..switch.window as usize).start;
        let (mut changes, mut ancestries) = (Vec::new(), [[None; 2]; alloy::BATCH]);
        let (switches, people) = (self.calls.switches(batch, chromosome)?, cohort.batch(batch));
        for at_site in switches.chunk_by(|a, b| site_of(a) == site_of(b)) {
            let (site, before) = (site_of(&at_site[0]), ancestries);
            for switch in at_site {
                ancestries[usize::from(switch.lane)][usize::from(switch.side)] =
                    Some(switch.population as u8);
            }
            for (nth, person) in people.iter().enumerate().filter(|_| sites.contains(&site)) {
                for (side, now) in ancestries[person.lane].into_iter().enumerate() {
                    if let Some(population) = now.filter(|_| now != before[person.lane][side]) {
                        let haplotype = (2 * (first_person + nth) + side) as u32;
                        changes.push(Change { site: site as u32, haplotype, population });
                    }
                }
            }
        }
        Ok(changes)
    }
}
