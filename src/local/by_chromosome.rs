//! Shares by chromosome, with X apart from the autosomes.

use anyhow::Result;
use formats::chromosome::Kind;

use super::results::{Painting, Results, Tract};

/// Keeps the shares defined when all of a chromosome's markers lie at one genetic position.
const LEAST_CM: f64 = 1e-9;

/// One person's ancestry on a chromosome, or on the autosomes together.
pub struct Part {
    /// The index of the chromosome; `None` for the autosomes together.
    pub chromosome: Option<usize>,
    /// The genetic length of all its copies.
    pub cm: f64,
    /// Each population's share of that length.
    pub shares: Vec<f64>,
}

impl Painting<'_> {
    /// Each chromosome on which the person has calls, then the autosomes together if there are any.
    pub fn by_chromosome(&self) -> Vec<Part> {
        let part = |chromosome, tracts: &mut dyn Iterator<Item = &Tract>| {
            let mut lengths = vec![0.0; self.shares.len()];
            tracts.for_each(|tract| {
                lengths[usize::from(tract.call.population)] += (tract.cm[1] - tract.cm[0]).max(LEAST_CM)
            });
            let cm: f64 = lengths.iter().sum();
            (cm > 0.0).then(|| Part {
                chromosome,
                cm,
                shares: lengths.iter().map(|length| length / cm).collect(),
            })
        };
        let each = self.tracts.chunk_by(|a, b| a.call.chromosome == b.call.chromosome);
        let each =
            each.filter_map(|tracts| part(Some(tracts[0].call.chromosome as usize), &mut tracts.iter()));
        each.chain(part(None, &mut self.tracts.iter().filter(|tract| tract.chromosome.kind != Kind::X)))
            .collect()
    }
}

/// The mean over people of a value for each population.
#[derive(Clone, Default)]
pub struct Mean {
    /// The people in it.
    pub n_people: usize,
    /// Σ x and Σ x².
    sums: Vec<[f64; 2]>,
}

impl Mean {
    fn add(&mut self, values: &[f64]) {
        self.n_people += 1;
        self.sums.resize(values.len(), [0.0; 2]);
        self.sums
            .iter_mut()
            .zip(values)
            .for_each(|(sums, value)| *sums = [sums[0] + value, sums[1] + value * value]);
    }

    /// For each population, the mean and its standard error, s/√n; that is NaN for one person.
    pub fn estimates(&self) -> Vec<(f64, f64)> {
        let n = self.n_people as f64;
        self.sums
            .iter()
            .map(|[sum, squares]| (sum / n, ((squares - sum * sum / n).max(0.0) / (n * (n - 1.0))).sqrt()))
            .collect()
    }
}

/// The cohort's mean shares.
pub struct ChromosomeMeans {
    /// For each chromosome.
    pub chromosomes: Vec<Mean>,
    /// For the autosomes together.
    pub autosomes: Mean,
    /// Of each person's share on X less that on their autosomes, which sex-biased admixture moves from zero.
    pub x_excess: Mean,
}

impl Results {
    /// The cohort's mean shares of each chromosome.
    pub fn chromosome_means(&self) -> Result<ChromosomeMeans> {
        let all = &self.inputs.genome.chromosomes;
        let (mut chromosomes, mut autosomes, mut x_excess) =
            (vec![Mean::default(); all.len()], Mean::default(), Mean::default());
        let mut add = |parts: Vec<Part>| {
            for part in &parts {
                part.chromosome.map_or(&mut autosomes, |index| &mut chromosomes[index]).add(&part.shares);
            }
            let x = parts.iter().find(|part| part.chromosome.is_some_and(|index| all[index].kind == Kind::X));
            if let Some((x, rest)) = x.zip(parts.last().filter(|part| part.chromosome.is_none())) {
                x_excess
                    .add(&x.shares.iter().zip(&rest.shares).map(|(x, rest)| x - rest).collect::<Vec<_>>());
            }
        };
        let parts =
            |paintings: Vec<Painting>| Ok(Vec::from_iter(paintings.iter().map(Painting::by_chromosome)));
        self.map_people(parts, |people| {
            people.into_iter().for_each(&mut add);
            Ok(())
        })?;
        Ok(ChromosomeMeans { chromosomes, autosomes, x_excess })
    }
}
