//! What local ancestry reads.

use std::path::PathBuf;

use formats::fingerprint::Fingerprint;
use formats::genetic_map::GeneticMap;
use serde::{Deserialize, Serialize};

use crate::{Error, MatchRules, Result, Selection, Source};

/// The query, the reference, its labels and the map.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Input {
    /// The people whose ancestry is called. There are none when only a model is saved.
    pub query: Option<Source>,
    /// The people of the source populations.
    pub reference: Source,
    /// The population of each reference sample.
    pub labels: LabelSource,
    /// The genetic positions.
    pub map: MapSource,
    /// A saved model, which takes the place of the last three.
    pub model: Option<PathBuf>,
    /// What the query's calls stand for.
    pub ploidy: QueryPloidy,
    /// Which of the query's samples and variants to use.
    pub selection: Selection,
    /// How strictly the query must agree with the reference.
    pub matching: MatchRules,
}

/// What the query's calls stand for.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum QueryPloidy {
    /// The calls say, for each sample.
    #[default]
    Auto,
    /// Two alleles: a haploid call counts as homozygous.
    Diploid,
    /// One haplotype, as of an inbred line.
    Haploid,
    /// One allele at random of two, but on a male's X.
    PseudoHaploid,
}

/// Where the populations of the reference's samples come from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelSource {
    /// The samples' own groups.
    #[default]
    Groups,
    /// A table of sample and population.
    Table {
        /// The file.
        path: PathBuf,
        /// The heading of the populations' column.
        column: Option<String>,
    },
}

/// Where genetic positions come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MapSource {
    /// Genetic maps.
    Files(Vec<PathBuf>),
    /// A constant rate of recombination.
    CmPerMb(f64),
}

impl Default for MapSource {
    fn default() -> Self {
        Self::Files(Vec::new())
    }
}

impl Input {
    /// Every file that will be read.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        let tables = self.tables().flat_map(|(_, paths)| paths).cloned();
        let reference = if self.model.is_some() { Vec::new() } else { self.reference.paths()? };
        let query = self.query.as_ref().map(Source::paths).transpose()?.unwrap_or_default();
        Ok(query.into_iter().chain(reference).chain(tables).collect())
    }

    /// A hash of each input.
    pub fn fingerprints(&self) -> Result<Vec<Fingerprint>> {
        let (query, reference) = rayon::join(
            || self.query.as_ref().map(|query| query.fingerprint("query")),
            || self.model.is_none().then(|| self.reference.fingerprint("reference")),
        );
        let tables = self.tables().map(|(name, paths)| Ok(Fingerprint::of_files(name, paths)?));
        query.into_iter().chain(reference).chain(tables).collect()
    }

    pub(super) fn query(&self) -> Result<&Source> {
        self.query.as_ref().ok_or(Error::NoGenotypes)
    }

    pub(super) fn genetic_map(&self) -> Result<GeneticMap> {
        Ok(match &self.map {
            MapSource::Files(paths) => GeneticMap::read(paths)?,
            MapSource::CmPerMb(rate) => GeneticMap::constant(*rate),
        })
    }

    fn tables(&self) -> impl Iterator<Item = (&'static str, &[PathBuf])> {
        let mut tables = Vec::new();
        if let LabelSource::Table { path, .. } = &self.labels {
            tables.push(("labels", std::slice::from_ref(path)));
        }
        if let Some(path) = &self.model {
            tables.push(("model", std::slice::from_ref(path)));
        } else if let MapSource::Files(paths) = &self.map {
            tables.push(("map", paths));
        }
        tables
            .into_iter()
            .chain(self.selection.lists().map(|(name, path)| (name, std::slice::from_ref(path))))
    }
}
