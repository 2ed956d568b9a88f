//! The reference of a local analysis: from its files, or from a saved model.

use std::path::Path;

use alloy::{Builders, CallKind, Model, Reference, Screened, Settings};
use anyhow::Result;
use cohort::local::{Input, SavedModel};
use coordinator::Engine;

use super::config::Config;

/// The model that the run is to use, if it has one: read, or built from the reference and saved.
pub(super) fn saved_model(
    config: &Config,
    input: &Input,
    settings: &Settings,
    folder: &Path,
    engine: &Engine,
) -> Result<Option<SavedModel>> {
    if let Some(path) = &config.save_model {
        save(path, config, input, settings, folder, engine)?;
    }
    Ok(config.save_model.as_deref().or(config.model.as_deref()).map(SavedModel::read).transpose()?)
}

/// Builds a model of the reference, and writes it to `path`. Temporary files go in `folder`.
pub(crate) fn save(
    path: &Path,
    config: &Config,
    input: &Input,
    settings: &Settings,
    folder: &Path,
    engine: &Engine,
) -> Result<SavedModel> {
    SavedModel::check_replaceable(path)?;
    let mut saved = SavedModel::of_reference(input, folder)?;
    engine.check_model(&saved.references, settings)?;
    saved.screened = prepare(&mut saved.references, saved.people.len(), config, settings, engine);
    let (model, learned) = Model::build(saved.references.clone(), settings, None, engine);
    saved.learned = Some(learned);
    saved.write(model.chromosomes(), path)?;
    Ok(saved)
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
