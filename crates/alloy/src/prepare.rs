//! Makes a reference as users have it fit to be copied from: phased, and free of other ancestries.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rayon::prelude::*;

use crate::building::{Builders, Built, Drafts, Goal};
use crate::calibration::learn_ld_scale;
use crate::chromosome::Chromosome;
use crate::copying::phase::{Plan, phase};
use crate::copying::source::{Haplotypes, Targets};
use crate::genotypes::{CallKind, Reference};
use crate::lanes::LANES;
use crate::reference::screen::{Screened, Status, screen};
use crate::settings::{Method, Settings};
use crate::tuning;

/// Phases the references' unphased people and, unless `trusts_labels`, marks everyone's foreign segments. The
/// published method has no screen.
/// Returns the verdict on each of `n_people`, by their index.
pub fn prepare(
    references: &mut [Reference],
    n_people: usize,
    trusts_labels: bool,
    settings: &Settings,
    builders: &dyn Builders,
) -> Vec<Screened> {
    let is_unphased =
        |reference: &Reference| reference.people().any(|(_, member, _)| member.kind == CallKind::Unphased);
    if references.iter().any(is_unphased) {
        phase_panels(
            references,
            &Settings { error_rate: settings.error_rate, seed: settings.seed, ..Settings::default() },
            builders,
        );
    }
    if !trusts_labels && settings.method == Method::TwoLayer {
        return screen(references, n_people);
    }
    vec![Screened { own_share: 1.0, resembles: None, status: Status::Used }; n_people]
}

/// From a random phase, each round phases every unphased person against everyone else as they stand.
fn phase_panels(references: &mut [Reference], settings: &Settings, builders: &dyn Builders) {
    let rng = &mut ChaCha8Rng::seed_from_u64(settings.seed);
    for reference in references.iter_mut() {
        for first in unphased(reference).into_iter().map(|(_, first)| first) {
            reference.set_phase(first, (0..reference.n_words()).map(|_| rng.random()));
        }
    }
    for _ in 0..tuning::PANEL_PHASING_ROUNDS {
        let mut drafts = Drafts::new(references.iter_mut().map(std::mem::take), settings);
        let ld_scale = drafts.learn(|chromosomes| learn_ld_scale(chromosomes, settings.error_rate));
        for (reference, built) in references.iter_mut().zip(drafts.reach(Goal::Phase { ld_scale }, builders))
        {
            let Built::Reference(phased) = built else { unreachable!("it was only to be phased") };
            *reference = phased;
        }
    }
    for member in references.iter_mut().flat_map(|reference| &mut reference.members).flatten() {
        member.kind = if member.kind == CallKind::Unphased { CallKind::Phased } else { member.kind };
    }
}

/// One round on one chromosome, which was made of the `reference` as it stands.
pub(crate) fn phase_round(
    reference: &mut Reference,
    chromosome: &Chromosome,
    settings: &Settings,
    ld_scale: f32,
) {
    let phased = |batch: &[(usize, usize)]| {
        let (panel, source) = (&chromosome.panel, chromosome.source(settings.error_rate, ld_scale));
        let people = batch.iter().map(|&(person, _)| &panel.people[person]);
        let people = Vec::from_iter(
            people.map(|one| (Haplotypes::of_panel(panel, one), Vec::from_iter(one.slots.clone()))),
        );
        let mut targets = Targets::of_people(panel, people.iter().map(|(own, slots)| (own, &slots[..])));
        phase(&source, &Plan::thorough(), &mut targets, [true; LANES]);
        targets.words
    };
    let people = unphased(reference);
    for (batch, words) in people.chunks(LANES).zip(people.par_chunks(LANES).map(phased).collect::<Vec<_>>()) {
        for (lane, &(_, first)) in batch.iter().enumerate() {
            reference.set_phase(first, words.iter().map(|word| word.first[lane]));
        }
    }
}

/// Each unphased person's place among the people, and their first haplotype.
fn unphased(reference: &Reference) -> Vec<(usize, usize)> {
    let people =
        reference.people().enumerate().filter(|(_, (_, member, _))| member.kind == CallKind::Unphased);
    people.map(|(person, (.., haplotypes))| (person, haplotypes.start)).collect()
}
