//! What is learned by treating reference people as queries, each held out of the panel in turn.
//!
//! They show how soon matches end, how often each ancestry copies from each panel, which populations are close,
//! how far the likelihood leans towards a larger or more uniform panel, and how much of an unadmixed haplotype
//! looks foreign. They also make the reference check.

mod check;
mod circles;
mod closeness;
mod held_out;
mod leakage;
mod linkage;
mod miscopying;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::check::Confusion;
use self::check::ReferenceCheck;
use self::closeness::{closeness, groups, normalised, sharpened};
use self::held_out::{HeldOut, total};
use self::leakage::Leakage;
use crate::ancestry::chain::Miscopying;
use crate::ancestry::fit::commonest;
use crate::chromosome::Chromosome;
use crate::copying::haploid::Affinity;
use crate::copying::phase::Plan;
use crate::genotypes::{Reference, WORD};
use crate::lanes::LANES;
use crate::settings::Settings;
use crate::statistics::{median, peak};
use crate::tuning;

/// The constants of the two-layer model that come from the reference.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Calibration {
    /// How soon matches end along the map: about one in humans, and more in a larger population.
    pub(crate) ld_scale: f32,
    /// The heterozygous calls a cM of someone who has every marker.
    pub(crate) density: f32,
    pub(crate) affinities: Vec<Affinity>,
    /// Sets of populations so close that one graph serves them.
    pub(crate) groups: Vec<Vec<usize>>,
    /// What is added to each ancestry's log-likelihood in a window, under a working phase and under a true one.
    pub(crate) working_offsets: Vec<f32>,
    pub(crate) true_offsets: Vec<f32>,
    /// How much the reference disagrees with its own people's phase.
    pub(crate) true_discordance: f32,
    pub(crate) miscopying: Miscopying,
    /// The weight of the evidence between populations of one group.
    pub(crate) weight_within: f32,
    pub(crate) leakage: Leakage,
    /// The power to which posteriors are raised, which changes no call.
    pub(crate) power: f32,
    /// Present if allele frequencies serve in place of haplotypes: the excess over one of their design effect.
    pub(crate) design_excess: Option<f32>,
}

/// All that is learned from a reference under some settings. It is slow to find and small, so a saved model keeps it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Learned {
    pub(crate) settings: Settings,
    pub(crate) calibration: Calibration,
    /// For stretches of 1 cM, 2 cM and so on.
    confusions: Vec<Confusion>,
}

impl Learned {
    pub(crate) fn of_chromosomes(chromosomes: &[Chromosome], settings: &Settings) -> Learned {
        let calibrator = Calibrator::new(chromosomes, settings.error_rate);
        let fsts = calibrator.chromosomes[0].frequencies.fsts();
        let in_circles =
            settings.has_shortlists(calibrator.n).then(|| circles::learn(&calibrator, &fsts, settings));
        in_circles.flatten().unwrap_or_else(|| {
            let ld_scale = learn_ld_scale(chromosomes, settings.error_rate);
            Calibrator { ld_scale, ..calibrator }.learn(&fsts, settings)
        })
    }

    /// Whether it holds for so many populations under these `settings`.
    pub(crate) fn suits(&self, n_populations: usize, settings: &Settings) -> bool {
        // The seed and the size of the graphs play no part in it, unless markers are drawn at random.
        let seed = if settings.thinning.spacing > 0.0 { settings.seed } else { self.settings.seed };
        self.calibration.affinities.len() == n_populations
            && self.settings == Settings { seed, graph_nodes: self.settings.graph_nodes, ..settings.clone() }
    }

    /// How stretches as long as the tracts of an admixture so many `generations` ago are assigned.
    pub fn confusion(&self, generations: Option<f64>) -> Confusion {
        let cm = (100.0 / generations.unwrap_or(1.0)).round() as usize;
        self.confusions[cm.clamp(1, self.confusions.len()) - 1].clone()
    }
}

/// The chromosomes that people are held out of, and their indices among the `references`.
pub(crate) fn calibrating(references: &[&Reference], settings: &Settings) -> (Vec<usize>, Vec<Chromosome>) {
    let indices = Vec::from_iter(0..references.len());
    let length =
        |&index: &usize| references[index].cm[references[index].cm.len() - 1] - references[index].cm[0];
    longest(&indices, length)
        .into_par_iter()
        .map(|&index| (index, Chromosome::new(references[index], settings)))
        .unzip()
}

/// The longest chromosomes, until they have enough cM.
fn longest<T>(all: &[T], length: impl Fn(&T) -> f64) -> Vec<&T> {
    let (mut chosen, mut total) = (Vec::from_iter(all), 0.0);
    chosen.sort_by(|a, b| length(b).total_cmp(&length(a)));
    chosen.retain(|one| {
        total += length(one);
        total - length(one) < tuning::HELD_OUT_CM
    });
    chosen
}

impl Calibration {
    /// Whether the reference's haplotypes are copied. If not, its allele frequencies serve.
    pub fn uses_haplotypes(&self) -> bool {
        self.design_excess.is_none()
    }

    /// Whether a person has more than one ancestry, given the population and the cM of each of their `tracts`.
    pub(crate) fn is_admixed(&self, tracts: &[(usize, f64)]) -> bool {
        let cm = |counts: &dyn Fn(usize, f64) -> bool| -> f64 {
            tracts.iter().filter(|&&(population, cm)| counts(population, cm)).map(|(_, cm)| cm).sum()
        };
        let lengths =
            Vec::from_iter((0..self.affinities.len()).map(|one| cm(&|population, _| population == one)));
        let (top, total) = (commonest(&lengths), lengths.iter().sum::<f64>());
        let group = self.groups.iter().find(|group| group.contains(&top) && self.uses_haplotypes());
        let is_near =
            |population: usize| group.map_or(population == top, |group| group.contains(&population));
        let background = tuning::CALLED_MISCOPYING * f64::from(self.miscopying.share);
        cm(&|population, cm| !is_near(population) && cm >= tuning::RECENT_TRACT_CM)
            > tuning::ADMIXED_SHARE * total
            || cm(&|population, _| !is_near(population)) > (tuning::ADMIXED_SHARE + background) * total
            || cm(&|population, _| is_near(population) && population != top)
                > tuning::ADMIXED_SHARE_IF_CLOSE * total
    }

    /// How much tracts are blurred for each generation of their age. Without copying they are not.
    pub(crate) fn blur(&self) -> f64 {
        f64::from(self.uses_haplotypes()) / (tuning::RESOLVED_GENERATIONS * f64::from(self.sharpness()))
    }

    /// How many times shorter than in humans the tracts are that can be told apart.
    pub(crate) fn sharpness(&self) -> f32 {
        (self.ld_scale / tuning::RESOLVED_LD_SCALE).max(1.0)
    }
}

/// A held-out haplotype's log-likelihoods, by window and ancestry.
struct Scored<'a> {
    chromosome: &'a Chromosome,
    population: usize,
    logs: Vec<f32>,
}

struct Calibrator<'a> {
    /// The longest chromosomes.
    chromosomes: Vec<&'a Chromosome>,
    n: usize,
    error_rate: f32,
    ld_scale: f32,
    /// The people who are held out of a population that is far from the others.
    n_few: usize,
}

fn calibrate(
    calibrator: &Calibrator,
    fsts: &[Vec<f32>],
    settings: &Settings,
) -> (Calibration, ReferenceCheck) {
    let (n, people) = (calibrator.n, calibrator.hold_out(|_| calibrator.n_few));
    let plain = Vec::from_iter((0..n).map(|own| calibrator.plain_affinity(own)));
    let (logs, usages): (Vec<f32>, _) =
        calibrator.copy_own(&Vec::from_iter(&people), &plain).into_iter().unzip();
    if calibrator.prefers_frequencies(&people, logs.iter().sum()) {
        return calibrator.for_frequencies();
    }
    let learned = calibrator.learn_affinities(&people, plain, usages);
    let closeness = closeness(&learned);
    let groups = groups(n, |a, b| closeness[a * n + b] > tuning::CLOSE || fsts[a][b] < tuning::CLOSE_FST);
    let affinities: Vec<Affinity> =
        learned.iter().map(|affinity| sharpened(affinity, &closeness[affinity.own * n..][..n])).collect();

    // Only the offsets between close populations matter, and they need more people.
    let is_close =
        |population: usize| groups.iter().any(|group| group.len() > 1 && group.contains(&population));
    let people = calibrator
        .hold_out(|population| if is_close(population) { tuning::MANY_HELD_OUT } else { calibrator.n_few });
    let scored = calibrator.score(&calibrator.phased(&people, &Plan::for_groups(&groups)), &affinities);
    let check = ReferenceCheck::new(n, &scored);
    let (mut true_offsets, mut true_discordance) = (check.offsets.clone(), 0.0);
    if settings.use_phase {
        true_offsets = ReferenceCheck::new(n, &calibrator.score(&people, &affinities)).offsets;
        true_discordance = calibrator.discordance(&people);
    }
    // An admixed source, for one, looks like its neighbours over longer stretches than the chain allows for.
    let has_close = groups.len() < n;
    let power =
        if has_close { (check.slope_within(&groups) / tuning::CALIBRATED_SLOPE).min(1.0) } else { 1.0 };
    let leakage = if has_close { check.leakage(&groups) } else { Leakage::default() };
    let miscopying = miscopying::learn(&learned, &scored, &check.offsets, has_close);
    let working_offsets = check.offsets.clone();
    (
        Calibration {
            ld_scale: calibrator.ld_scale,
            density: calibrator.density(),
            affinities,
            groups,
            working_offsets,
            true_offsets,
            true_discordance,
            miscopying,
            weight_within: tuning::WEIGHT_WITHIN_GROUP,
            leakage,
            power,
            design_excess: None,
        },
        check,
    )
}

/// The median over held-out haplotypes of the likeliest scale, so that a few relatives do not sway it.
pub(crate) fn learn_ld_scale(chromosomes: &[Chromosome], error_rate: f32) -> f32 {
    let calibrator = Calibrator::new(chromosomes, error_rate);
    median(ld_scales(&calibrator, &calibrator.hold_out(|_| tuning::FEW_HELD_OUT.div_ceil(calibrator.n))))
}

/// Each haplotype's likeliest scale, relative to the calibrator's.
fn ld_scales<'a>(calibrator: &Calibrator<'a>, people: &[HeldOut<'a>]) -> Vec<f32> {
    /// The scales that are tried are powers of this, from −3 to 3.
    const STEP: f32 = 3.5;
    let trials = |population: usize| {
        let plain = calibrator.plain_affinity(population);
        [-3, -2, -1, 0, 1, 2, 3].map(|power| Affinity {
            own_rate: STEP.powi(power),
            foreign_rate: STEP.powi(power),
            ..plain.clone()
        })
    };
    let trials = Vec::from_iter((0..calibrator.n).map(trials));
    let each =
        people.iter().flat_map(|person| trials[person.population].iter().map(move |trial| (person, trial)));
    let totals = calibrator
        .copy_each(&Vec::from_iter(each), |sides, lane| sides.each_ref().map(|side| total(&side.logs, lane)));
    let likeliest = |totals: &[[f32; 2]]| {
        [0, 1].map(|side| STEP.powf(peak(&Vec::from_iter(totals.iter().map(|both| both[side]))) - 3.0))
    };
    totals.chunks(trials[0].len()).flat_map(likeliest).collect()
}

impl<'a> Calibrator<'a> {
    fn new(all: &'a [Chromosome], error_rate: f32) -> Self {
        let (chromosomes, n) = (longest(all, Chromosome::length), all[0].panel.populations.len());
        let n_batches = |n_each: usize| (n * n_each).div_ceil(LANES);
        let n_few = tuning::FEW_HELD_OUT
            - usize::from(n_batches(tuning::FEW_HELD_OUT - 1) < n_batches(tuning::FEW_HELD_OUT));
        Calibrator { chromosomes, n, error_rate, ld_scale: 1.0, n_few }
    }

    fn learn(&self, fsts: &[Vec<f32>], settings: &Settings) -> Learned {
        let (calibration, check) = calibrate(self, fsts, settings);
        let confusions = (1..=tuning::LONGEST_CHECKED_CM).map(|cm| check.confusion(cm.into())).collect();
        Learned { settings: settings.clone(), calibration, confusions }
    }

    /// The calibration when allele frequencies serve in place of haplotypes.
    fn for_frequencies(&self) -> (Calibration, ReferenceCheck) {
        let people = self.hold_out(|_| tuning::MANY_HELD_OUT);
        let excess = self.design_excess(&people);
        let score = |person: &HeldOut<'a>| {
            let unlinked = self.unlinked(person);
            let weight = 1.0 / (1.0 + excess * unlinked.density() * person.slots.len() as f32 / 2.0);
            Scored {
                chromosome: person.chromosome,
                population: person.population,
                logs: unlinked.haplotype_logs(0, weight),
            }
        };
        let scored: Vec<Scored> = people.par_iter().map(score).collect();
        let (check, affinities) = (
            ReferenceCheck::new(self.n, &scored),
            Vec::from_iter((0..self.n).map(|own| self.plain_affinity(own))),
        );
        let calibration = Calibration {
            ld_scale: self.ld_scale,
            density: self.density(),
            miscopying: miscopying::learn(&affinities, &scored, &check.offsets, false),
            affinities,
            groups: vec![(0..self.n).collect()],
            working_offsets: vec![0.0; self.n],
            true_offsets: vec![0.0; self.n],
            true_discordance: 0.0,
            weight_within: 1.0,
            leakage: Leakage::default(),
            power: 1.0,
            design_excess: Some(excess),
        };
        (calibration, check)
    }

    /// Σ 2p(1 − p) for each cM, averaged over the populations.
    fn density(&self) -> f32 {
        let sum = |chromosome: &&Chromosome| {
            let cells =
                (0..chromosome.n_words() * WORD).flat_map(|column| (0..self.n).map(move |a| (a, column)));
            cells
                .map(|(a, column)| chromosome.frequencies.of(a, column))
                .map(|p| f64::from(2.0 * p * (1.0 - p)))
                .sum::<f64>()
        };
        let cm: f64 = self.chromosomes.iter().map(|chromosome| chromosome.length()).sum();
        (self.chromosomes.iter().map(sum).sum::<f64>() / self.n as f64 / cm.max(1e-6)) as f32
    }

    /// A first guess at how a population copies.
    fn plain_affinity(&self, own: usize) -> Affinity {
        let other = (1.0 - tuning::FIRST_AFFINITY) / (self.n - 1) as f32;
        let shares =
            (0..self.n).map(|panel| if panel == own { tuning::FIRST_AFFINITY } else { other }).collect();
        Affinity { own, shares, own_rate: 1.0, foreign_rate: 1.0 }
    }

    /// For each person under their population's affinity, the log-likelihood of their first haplotype, and how much they
    /// copy from each panel.
    fn copy_own(&self, people: &[&HeldOut<'a>], affinities: &[Affinity]) -> Vec<(f32, Vec<f32>)> {
        let trials = Vec::from_iter(people.iter().map(|&person| (person, &affinities[person.population])));
        self.copy_each(&trials, |[first, second], lane| {
            let usage = first.usage.iter().zip(&second.usage).map(|(a, b)| a[lane] + b[lane]);
            (total(&first.logs, lane), usage.collect())
        })
    }

    /// Expectation-maximisation of the shares that each population's haplotypes copy, from some `affinities` and the
    /// people's `usages` under them. Matches end at one rate in all panels here, or a panel would gain by having the rate
    /// that fits better.
    fn learn_affinities(
        &self,
        people: &[HeldOut<'a>],
        mut affinities: Vec<Affinity>,
        mut usages: Vec<Vec<f32>>,
    ) -> Vec<Affinity> {
        let mut moving = Vec::from_iter(people);
        for round in 0..tuning::AFFINITY_ROUNDS {
            if round > 0 {
                usages = self.copy_own(&moving, &affinities).into_iter().map(|(_, usage)| usage).collect();
            }
            let mut has_settled = vec![true; self.n];
            for Affinity { own, shares, .. } in &mut affinities {
                let usages = moving.iter().zip(&usages).filter(|(person, _)| person.population == *own);
                if usages.clone().next().is_none() {
                    continue;
                }
                let seen = normalised(
                    (0..self.n)
                        .map(|panel| usages.clone().map(|(_, usage)| usage[panel]).sum::<f32>() + 0.01),
                );
                let stretched =
                    |(old, seen): (&f32, f32)| old * (seen / old).powf(tuning::AFFINITY_STRETCH) + 1e-6;
                let next = normalised(shares.iter().zip(seen).map(stretched));
                let moved: f32 = next.iter().zip(&*shares).map(|(new, old)| (new - old).abs()).sum();
                has_settled[*own] = moved < tuning::AFFINITY_TOLERANCE * (1.2 - next[*own]);
                *shares = next;
            }
            moving.retain(|person| !has_settled[person.population]);
        }
        affinities
    }
}
