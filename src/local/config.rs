//! What a local analysis is asked to do.

use std::{collections::BTreeSet, path::PathBuf};

use alloy::{
    Assumptions, Extras, GENERATION_RANGE, GeneFlow, MAX_PUBLISHED_HAPLOTYPES, MarkerChoice, Settings,
};
use anyhow::{Context, Result, ensure};
use cohort::{
    MatchRules, Selection, Source,
    local::{Input, LabelSource, MapSource, QueryPloidy},
};
use serde::Serialize;
use stripes::Table;

/// The inputs and settings of a local analysis. Each field is the flag of its name, and `None` is its default.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Config {
    /// The people whose ancestry is wanted.
    pub query: Source,
    /// People of the source populations.
    pub reference: Source,
    /// The table of their populations. Without it, the reference's own groups are used.
    pub labels: Option<PathBuf>,
    /// The column of `labels` that holds the population.
    pub label_column: Option<String>,
    /// The genetic map.
    pub map: Vec<PathBuf>,
    /// A constant rate of recombination, in place of a map.
    pub cm_per_mb: Option<f64>,
    /// A saved model, in place of the reference, its labels and the map.
    pub model: Option<PathBuf>,
    /// Where to save a model of the reference, which the run then uses. It holds the reference's haplotypes.
    pub save_model: Option<PathBuf>,
    /// Whether all of every reference person is taken to be of their population.
    pub trust_labels: bool,
    /// A table of the query's own dates, for dates of admixture in calendar years.
    pub dates: Option<PathBuf>,
    /// The years in a generation, for those.
    pub generation_years: Option<f64>,
    /// The results that are wanted besides the calls.
    pub write: BTreeSet<Output>,
    /// The tables to leave out.
    pub skip: BTreeSet<Large>,
    /// The generations since the admixture began, if they are not to be estimated.
    pub generations: Option<f64>,
    /// Each population's share, by name or in the populations' order, if they are not to be estimated.
    pub proportions: Vec<(Option<String>, f64)>,
    /// How the ancestries arrived.
    pub gene_flow: GeneFlow,
    /// Whether each parent gets proportions and generations of their own.
    pub separate_parents: bool,
    /// How ancestry is inferred.
    pub method: Method,
    /// The probability of a wrong call.
    pub error_rate: Option<f64>,
    /// Browning's scale, for [`Method::Alloy2013`].
    pub merge_scale: Option<f64>,
    /// The most nodes in a level of a graph, for [`Method::TwoLayer`].
    pub graph_nodes: Option<u8>,
    /// One marker is used in each stretch of this many cM.
    pub marker_spacing: Option<f64>,
    /// Which one.
    pub marker_choice: Option<MarkerChoice>,
    /// Whether phased queries are treated as unphased.
    pub ignore_phase: bool,
    /// What the query's calls stand for.
    pub ploidy: QueryPloidy,
    /// The samples and variants that are used.
    pub selection: Selection,
    /// How the query's variants are matched to the reference's.
    pub matching: MatchRules,
    /// The same seed gives the same bytes.
    pub seed: u64,
}

/// A result that is only made on request.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    /// Each window's posterior over unordered ancestry pairs.
    Pairs,
    /// FLARE's VCF, with each allele's ancestry.
    Vcf,
    /// RFMix's posteriors for each haplotype.
    Fb,
    /// Tractor's dosage and hapcount tables.
    Tractor,
    /// Each variant's allele count, number and frequency in each ancestry.
    Frequencies,
    /// The tracts in the order of the genome, compressed and with a tabix index.
    Indexed,
}

/// A table that is written unless it is left out, and that is very large for a large cohort.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Large {
    /// `ancestry.msp.tsv`
    Msp,
    /// `tracts.tsv`
    Tracts,
    /// `chromosomes.tsv`
    Chromosomes,
}

/// How ancestry is inferred.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, Serialize)]
pub enum Method {
    /// A haplotype layer under an ancestry layer, on all markers.
    #[default]
    #[serde(rename = "two-layer")]
    TwoLayer,
    /// ALLOY as published.
    #[serde(rename = "alloy-2013")]
    Alloy2013,
}

impl Config {
    /// The fields that may differ on `--resume`: hashes stand for the files, and the rest are only checks.
    pub(super) const NOT_IN_IDENTITY: &[&str] = &[
        "query",
        "reference",
        "labels",
        "map",
        "model",
        "dates",
        "generation_years",
        "groups",
        "group_column",
        "groups",
        "keep",
        "remove",
        "extract",
        "exclude",
        "no_hash_check",
        "min_overlap",
        "skip",
    ];

    pub(crate) fn input(&self) -> Result<Input> {
        let n_maps = usize::from(!self.map.is_empty()) + usize::from(self.cm_per_mb.is_some());
        ensure!(self.model.is_some() || n_maps == 1, "give either --map or --cm-per-mb");
        ensure!(
            self.model.is_none()
                || n_maps == 0 && self.labels.is_none() && self.save_model.is_none() && !self.trust_labels,
            "--model holds the reference, its labels and its map; leave out the flags for those"
        );
        ensure!(
            self.cm_per_mb.is_none_or(|rate| rate > 0.0 && rate.is_finite()),
            "--cm-per-mb must be positive"
        );
        let table = |path| LabelSource::Table { path, column: self.label_column.clone() };
        Ok(Input {
            query: Some(self.query.clone()),
            reference: self.reference.clone(),
            labels: self.labels.clone().map_or(LabelSource::Groups, table),
            map: self.cm_per_mb.map_or(MapSource::Files(self.map.clone()), MapSource::CmPerMb),
            model: self.model.clone(),
            ploidy: self.ploidy,
            selection: self.selection.clone(),
            matching: self.matching,
        })
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let ranges = [
            ("--generations", self.generations, GENERATION_RANGE),
            ("--generation-years", self.generation_years, 1e-3..=1e3),
            ("--error-rate", self.error_rate, 1e-6..=0.3),
            ("--merge-scale", self.merge_scale, 0.0..=1e6),
            ("--graph-nodes", self.graph_nodes.map(f64::from), 1.0..=64.0),
            ("--marker-spacing", self.marker_spacing, 0.0..=100.0),
        ];
        let shares = self.proportions.iter().map(|&(_, share)| ("--proportions", Some(share), 0.0..=1.0));
        for (flag, value, range) in ranges.into_iter().chain(shares) {
            let (low, high) = (range.start(), range.end());
            ensure!(
                value.is_none_or(|value| range.contains(&value)),
                "{flag} takes a number from {low} to {high}"
            );
        }
        let mut settings = match self.method {
            Method::TwoLayer => Settings::default(),
            Method::Alloy2013 => Settings::published(),
        };
        let error_rate = match &mut settings.method {
            alloy::Method::Published { merge_scale, error_rate } => {
                ensure!(self.graph_nodes.is_none(), "--graph-nodes is a setting of --method two-layer");
                *merge_scale = self.merge_scale.unwrap_or(*merge_scale);
                error_rate
            }
            alloy::Method::TwoLayer => {
                ensure!(self.merge_scale.is_none(), "--merge-scale is a setting of --method alloy-2013");
                settings.graph_nodes = self.graph_nodes.map_or(settings.graph_nodes, usize::from);
                &mut settings.error_rate
            }
        };
        *error_rate = self.error_rate.map_or(*error_rate, |rate| rate as f32);
        let thinning = &mut settings.thinning;
        thinning.spacing = self.marker_spacing.unwrap_or(thinning.spacing);
        ensure!(
            self.marker_choice.is_none() || thinning.spacing > 0.0,
            "--marker-choice has nothing to choose while all markers are used; give --marker-spacing too"
        );
        thinning.choice = self.marker_choice.unwrap_or(thinning.choice);
        Ok(Settings { use_phase: !self.ignore_phase, seed: self.seed, ..settings })
    }

    /// Checks the settings against the populations and their `sizes`.
    pub(super) fn assumptions(&self, populations: &[String], sizes: &[usize]) -> Result<Assumptions> {
        for (name, size) in populations.iter().zip(sizes) {
            ensure!(
                self.method != Method::Alloy2013 || 2 * size <= MAX_PUBLISHED_HAPLOTYPES,
                "population {name} has more than {MAX_PUBLISHED_HAPLOTYPES} haplotypes, the limit of --method alloy-2013"
            );
        }
        let proportions = (!self.proportions.is_empty()).then(|| self.shares(populations)).transpose()?;
        let Config { generations, gene_flow, separate_parents, .. } = *self;
        Ok(Assumptions { generations, proportions, gene_flow, separate_parents })
    }

    /// Shares without names follow the order of the populations.
    fn shares(&self, populations: &[String]) -> Result<Vec<f64>> {
        let advice = format!("--proportions needs one share for each of {}", populations.join(", "));
        ensure!(self.proportions.len() == populations.len(), advice);
        let is_bare = self.proportions.iter().all(|(name, _)| name.is_none());
        let share = |(index, population): (usize, &String)| {
            let is_named = |name: &String| name.eq_ignore_ascii_case(population);
            let named = self.proportions.iter().find(|(name, _)| name.as_ref().is_some_and(is_named));
            named.or(is_bare.then(|| &self.proportions[index])).map(|(_, share)| *share)
        };
        let shares: Vec<f64> =
            populations.iter().enumerate().map(share).collect::<Option<_>>().context(advice)?;
        let total: f64 = shares.iter().sum();
        ensure!((total - 1.0).abs() <= 0.02, "--proportions must sum to 1, not {total:.2}");
        Ok(shares.iter().map(|share| share / total).collect())
    }

    pub(crate) fn generation_years(&self) -> f64 {
        self.generation_years.unwrap_or(crate::global::Config::default().generation_years)
    }

    /// What is to be written from stripes.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let table = |output: &Output| match output {
            Output::Pairs => Some(Table::Pairs),
            Output::Fb => Some(Table::Fb),
            Output::Vcf => Some(Table::Vcf),
            Output::Tractor => Some(Table::Tractor),
            Output::Frequencies => Some(Table::Frequencies),
            Output::Indexed => None,
        };
        self.write.iter().filter_map(table).collect()
    }

    pub(super) fn extras(&self) -> Extras {
        Table::extras(&self.tables())
    }
}
