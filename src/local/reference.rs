//! The reference of a local analysis: from its files, or from a saved model.

use std::path::Path;

use alloy::{Builders, CallKind, Drafted, Learned, Reference, Screened, Settings};
use anyhow::Result;
use cohort::local::{Input, SavedModel};

use super::config::Config;

/// The model that the run is to use, if it has one: read, or built from the reference and saved.
pub(super) fn saved_model(
    config: &Config,
    input: &Input,
    settings: &Settings,
    folder: &Path,
    builders: &dyn Builders,
) -> Result<(Option<SavedModel>, Drafted)> {
    match &config.save_model {
        Some(path) => save(path, config, input, settings, folder, builders)
            .map(|(model, drafted)| (Some(model), drafted)),
        None => Ok((config.model.as_deref().map(SavedModel::read).transpose()?, Drafted::default())),
    }
}

/// Builds a model of the reference, and writes it to `path`. Temporary files go in `folder`.
pub(crate) fn save(
    path: &Path,
    config: &Config,
    input: &Input,
    settings: &Settings,
    folder: &Path,
    builders: &dyn Builders,
) -> Result<(SavedModel, Drafted)> {
    SavedModel::check_replaceable(path)?;
    let mut model = SavedModel::of_reference(input, folder)?;
    model.screened = prepare(&mut model.references, model.people.len(), config, settings, builders);
    let (learned, drafted) = Learned::new(&model.references, settings);
    model.learned = Some(learned);
    model.write(path)?;
    Ok((model, drafted))
}

/// Phases and screens the `n_people` of a reference.
pub(super) fn prepare(
    references: &mut [Reference],
    n_people: usize,
    config: &Config,
    settings: &Settings,
    builders: &dyn Builders,
) -> Vec<Screened> {
    let mut is_unphased = vec![false; n_people];
    for (_, member, _) in references.iter().flat_map(Reference::people) {
        is_unphased[member.index as usize] |= member.kind == CallKind::Unphased;
    }
    let n_unphased = is_unphased.into_iter().filter(|&is_unphased| is_unphased).count();
    if n_unphased > 0 {
        tracing::warn!(
            "{n_unphased} of {n_people} reference samples are unphased, or phased only in short blocks, so they are phased \
             against each other first; a panel phased with Beagle or SHAPEIT is a little more accurate"
        );
    }
    alloy::prepare(references, n_people, config.trust_labels, settings, builders)
}
