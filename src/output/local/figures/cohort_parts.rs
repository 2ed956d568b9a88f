//! The people, the chromosomes and the scan, as the report takes them.

use anyhow::Result;
use formats::chromosome::Kind;
use report::global::{GroupMean, Sample, Status};
use report::local::{self as page, Chromosome, Paintings, Person, Tract};
use report::{counted, decimal};

use crate::local::{ChromosomeMeans, Mean, Painting, Place, Results, Scan, Test};
use crate::words::list;

pub fn people(results @ Results { inputs, .. }: &Results) -> Result<(Vec<Sample>, Vec<Person>, Paintings)> {
    let extent = |cohort::local::Chromosome { name, sites, .. }: &cohort::local::Chromosome| Chromosome {
        name: name.clone(),
        start: sites[0].pos.into(),
        end: sites[sites.len() - 1].pos.into(),
    };
    let chromosomes = inputs.genome.chromosomes.iter().map(extent).collect();
    let mut paintings = Paintings::new(inputs.cohort.people.len(), inputs.populations.clone(), chromosomes);
    let (mut samples, mut people) = (Vec::new(), Vec::new());
    let describe = |painting: Painting| {
        let tract = |crate::local::Tract { call, bp, cm, .. }: &crate::local::Tract| Tract {
            sample: 0,
            haplotype: call.haplotype.into(),
            chromosome: call.chromosome as usize,
            start: bp[0].into(),
            end: bp[1].into(),
            length_cm: cm[1] - cm[0],
            population: call.population.into(),
        };
        let sample = Sample {
            id: painting.person.id.clone(),
            group: inputs.query.samples[painting.person.sample.index()].group.clone(),
            detail: counted(painting.person.n_calls as usize, "call"),
            status: Status::new(match painting.calls.misfit {
                Some(misfit) if misfit.is_poor() => "fits no source",
                Some(_) => "fitted",
                None => "too few calls to test the fit",
            }),
            ..Sample::default()
        };
        (sample, person(&painting), Vec::from_iter(painting.tracts.iter().map(tract)))
    };
    results.map_people(
        |group| Ok(Vec::from_iter(group.into_iter().map(describe))),
        |group| {
            for (sample, person, tracts) in group {
                tracts.into_iter().for_each(|tract| paintings.add(Tract { sample: samples.len(), ..tract }));
                samples.push(sample);
                people.push(person);
            }
            Ok(())
        },
    )?;
    Ok((samples, people, paintings))
}

fn person(Painting { tracts, calls, .. }: &Painting) -> Person {
    let lengths = || tracts.iter().map(|tract| (tract.cm[1] - tract.cm[0]) as f32);
    let posteriors = lengths().zip(tracts).map(|(cm, tract)| cm * tract.call.posterior);
    Person {
        generations: calls.date.map_or(f32::NAN, |likelihood| likelihood.date().generations as f32),
        posterior: posteriors.sum::<f32>() / lengths().sum::<f32>(),
        misfit: calls.misfit.map_or(f64::NAN, |misfit| misfit.ratio) as f32,
    }
}

/// Each autosome, then all of them together, then X.
pub fn by_chromosome(results: &Results, means: &ChromosomeMeans) -> Vec<GroupMean> {
    let row = |name: &str, mean: &Mean| {
        let (shares, errors) = mean.estimates().into_iter().unzip();
        GroupMean { name: name.to_owned(), n_samples: mean.n_people, shares, errors, ..GroupMean::default() }
    };
    let rows = |is_x: bool| {
        let all = results.inputs.genome.chromosomes.iter().zip(&means.chromosomes);
        all.filter(move |(chromosome, _)| (chromosome.kind == Kind::X) == is_x)
            .map(|(chromosome, mean)| row(&chromosome.name, mean))
    };
    rows(false)
        .chain([row("Autosomes", &means.autosomes)])
        .chain(rows(true))
        .filter(|row| row.n_samples > 0)
        .collect()
}

pub fn x_note(results: &Results, ChromosomeMeans { x_excess, .. }: &ChromosomeMeans) -> String {
    let part = |(name, (excess, error)): (&String, (f64, f64))| {
        format!("{} ± {} for {name}", decimal(excess, 3), decimal(error, 3))
    };
    let parts = list(results.inputs.populations.iter().zip(x_excess.estimates()).map(part));
    if parts.is_empty() {
        parts
    } else {
        format!("X less the autosomes, with its standard error, is {parts}.")
    }
}

pub fn scan(scan: &Scan) -> page::Scan {
    let test =
        |&Test { share, z, band: [low, high], .. }: &Test| [share, z, low, high].map(|value| value as f32);
    let place = |place: &Place| page::Place {
        chromosome: place.chromosome,
        bp: place.bp.map(u64::from),
        quality: place.quality as f32,
        tests: place.tests.iter().map(test).collect(),
    };
    page::Scan { threshold: scan.threshold, places: scan.places.iter().map(place).collect() }
}
