//! The ancestry scan: the cohort's share of each population, place by place, tested against the rest of the genome.

mod null;

use std::ops::Range;

use anyhow::Result;
use cohort::local::Chromosome;
use formats::chromosome::Kind;

pub use self::null::Test;
use self::null::{Genome, Observation};
use super::results::{Painting, Results, Tract};

/// The length of a place, in cM: well under that of the tracts that the method can find.
const PLACE_CM: f64 = 0.5;

/// The scan of a cohort.
pub struct Scan {
    /// In the order of the genome.
    pub places: Vec<Place>,
    /// The size of z that is passed, at any place and for any population, with a chance of 5%.
    pub threshold: f64,
}

/// A short stretch of a chromosome, whose ancestry is read at its middle marker.
pub struct Place {
    /// The index of the chromosome.
    pub chromosome: usize,
    /// The first and last base pair.
    pub bp: [u32; 2],
    /// The markers in it.
    pub n_markers: usize,
    /// The mean posterior of the tracts that cover it.
    pub quality: f64,
    /// For each population.
    pub tests: Vec<Test>,
}

/// Weighted sums over the haplotypes that cover a place, for one population.
#[derive(Clone, Copy, Default)]
struct Sums {
    /// Σ w, over those called as the population.
    called: f64,
    /// Σ w (1 − posterior), over the same.
    doubt: f64,
}

/// Weighted sums over the haplotypes of one chromosome, for one population, with q the person's own share.
#[derive(Clone, Copy, Default)]
struct Expectation {
    /// Σ w
    weight: f64,
    /// Σ w²
    squared_weight: f64,
    /// Σ w q
    share: f64,
    /// Σ w² q (1 − q)
    variance: f64,
}

/// One chromosome's places and sums.
struct Tally {
    sites: Vec<Range<usize>>,
    /// By population and place; at first, each is the difference from the place before.
    sums: Vec<Vec<Sums>>,
    expectations: Vec<Expectation>,
}

impl Tally {
    fn new(chromosome: &Chromosome, n_populations: usize) -> Self {
        let (all, mut sites, mut start) = (&chromosome.sites, Vec::new(), 0);
        while start < all.len() {
            let end = start + all[start..].partition_point(|site| site.cm < all[start].cm + PLACE_CM).max(1);
            sites.push(std::mem::replace(&mut start, end)..end);
        }
        Self {
            sums: vec![vec![Sums::default(); sites.len() + 1]; n_populations],
            expectations: vec![Expectation::default(); n_populations],
            sites,
        }
    }

    /// The position at which each place is read.
    fn middles(&self, chromosome: &Chromosome) -> Vec<u32> {
        self.sites.iter().map(|sites| chromosome.sites[sites.start.midpoint(sites.end)].pos).collect()
    }

    fn accumulate(&mut self) {
        for sums in &mut self.sums {
            for place in 1..sums.len() {
                sums[place].called += sums[place - 1].called;
                sums[place].doubt += sums[place - 1].doubt;
            }
        }
    }

    fn observations(&self, index: usize, chromosome: &Chromosome, population: usize) -> Vec<Observation> {
        let Expectation { weight, squared_weight, share, variance } = self.expectations[population];
        let observe = |(sites, sums): (&Range<usize>, &Sums)| Observation {
            chromosome: index,
            cm: chromosome.sites[sites.start.midpoint(sites.end)].cm,
            share: (sums.called / weight).clamp(0.0, 1.0),
            miscalled: sums.doubt.abs() / weight,
            people_mean: share / weight,
            people_variance: variance / weight.powi(2),
            n_haplotypes: weight.powi(2) / squared_weight,
        };
        self.sites.iter().zip(&self.sums[population]).map(observe).collect()
    }
}

/// The first place that each tract covers, and the first after it.
fn covered(middles: &[Vec<u32>], painting: &Painting) -> Vec<[usize; 2]> {
    let of_tract = |&Tract { call, bp: [first, last], .. }: &Tract| {
        let middles = &middles[call.chromosome as usize];
        [middles.partition_point(|&middle| middle < first), middles.partition_point(|&middle| middle <= last)]
    };
    painting.tracts.iter().map(of_tract).collect()
}

/// A person weighs as the square root of their calls, since the errors of their tracts fall about so.
/// A sparser array in part of the cohort then moves the shares less.
fn add(tallies: &mut [Tally], painting: &Painting, covered: &[[usize; 2]]) {
    let weight = (painting.person.n_calls as f64).sqrt();
    for (tract, &[first, end]) in painting.tracts.iter().zip(covered) {
        let tally = &mut tallies[tract.call.chromosome as usize];
        let sums = &mut tally.sums[usize::from(tract.call.population)];
        for (place, sign) in [(first, 1.0), (end, -1.0)] {
            let sums = &mut sums[place];
            sums.called += sign * weight;
            sums.doubt += sign * weight * f64::from(1.0 - tract.call.posterior);
        }
        // Each copy of a chromosome has one first tract.
        for (sums, share) in
            tally.expectations.iter_mut().zip(&painting.shares).filter(|_| tract.call.start == 0)
        {
            sums.weight += weight;
            sums.squared_weight += weight * weight;
            sums.share += weight * share;
            sums.variance += weight * weight * share * (1.0 - share);
        }
    }
}

impl Results {
    /// Scans the genome for places where the cohort has more or less of a population than elsewhere.
    pub fn scan(&self) -> Result<Scan> {
        let (chromosomes, n_populations) = (&self.inputs.genome.chromosomes, self.inputs.populations.len());
        let mut tallies: Vec<_> =
            chromosomes.iter().map(|chromosome| Tally::new(chromosome, n_populations)).collect();
        let middles = Vec::from_iter(
            tallies.iter().zip(chromosomes).map(|(tally, chromosome)| tally.middles(chromosome)),
        );
        let place = |painting| (covered(&middles, &painting), painting);
        self.map_people(
            |paintings| Ok(Vec::from_iter(paintings.into_iter().map(place))),
            |people| {
                people.iter().for_each(|(covered, painting)| add(&mut tallies, painting, covered));
                Ok(())
            },
        )?;
        tallies.iter_mut().for_each(Tally::accumulate);

        // X has another mean wherever admixture was sex-biased, so it is compared with itself alone.
        let (x, autosomes): (Vec<_>, Vec<_>) = (0..chromosomes.len())
            .filter(|&index| tallies[index].expectations[0].weight > 0.0)
            .partition(|&index| chromosomes[index].kind == Kind::X);
        let genomes = |indices: &[usize]| -> Vec<Genome> {
            let observe = |population| {
                indices
                    .iter()
                    .flat_map(|&i| tallies[i].observations(i, &chromosomes[i], population))
                    .collect()
            };
            (0..n_populations)
                .map(|population| Genome::new(observe(population), self.generations().unwrap_or(1.0)))
                .collect()
        };
        let parts = [autosomes, x].map(|indices| (genomes(&indices), indices));
        // Of two populations, one's excess is the other's deficit.
        let n_tested = if n_populations == 2 { 1 } else { n_populations };
        let threshold = null::threshold(parts.iter().flat_map(|(genomes, _)| &genomes[..n_tested]).collect());

        let mut places = Vec::new();
        for (genomes, indices) in &parts {
            let all = indices
                .iter()
                .flat_map(|&index| tallies[index].sites.iter().map(move |sites| (index, sites)));
            places.extend(all.enumerate().map(|(place, (index, sites))| Place {
                chromosome: index,
                bp: [chromosomes[index].sites[sites.start].pos, chromosomes[index].last_pos(sites)],
                n_markers: chromosomes[index].markers_at(sites.clone()).len(),
                quality: 1.0 - genomes.iter().map(|genome| genome.observations[place].miscalled).sum::<f64>(),
                tests: genomes.iter().map(|genome| genome.test(place, threshold)).collect(),
            }));
        }
        places.sort_by_key(|place| place.chromosome);
        Ok(Scan { places, threshold })
    }
}
