//! The choices that shape a model.

use serde::{Deserialize, Serialize};

use crate::tuning;

/// The most populations.
pub const MAX_POPULATIONS: usize = 40;
/// The most reference haplotypes in one population under [`Method::Published`], whose nodes have 16 bits.
pub const MAX_PUBLISHED_HAPLOTYPES: usize = 60_000;

/// How ancestry is inferred.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A haplotype layer of graphs and copying, under an ancestry layer.
    TwoLayer,
    /// ALLOY as published in 2013.
    Published {
        /// Browning's scale: 0 keeps every haplotype apart, and a large one makes markers independent.
        merge_scale: f64,
        /// The chance of each wrong genotype.
        error_rate: f32,
    },
}

/// Which marker of a stretch is used.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkerChoice {
    /// The one with the most mutual information with ancestry.
    Informative,
    /// Any.
    Random,
}

/// The use of only one marker in each stretch of the map.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Thinning {
    /// The length of a stretch in cM. Zero uses every marker.
    pub spacing: f64,
    /// Which marker.
    pub choice: MarkerChoice,
}

/// Everything besides the reference that decides a model.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Settings {
    /// How ancestry is inferred.
    pub method: Method,
    /// Which markers the method uses.
    pub thinning: Thinning,
    /// The chance that an allele is called wrongly, in the two-layer model.
    pub error_rate: f32,
    /// The most nodes in a level of the two-layer model's graphs.
    pub graph_nodes: usize,
    /// Whether the phase of phased people is used.
    pub use_phase: bool,
    /// The seed of every random choice.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            method: Method::TwoLayer,
            thinning: Thinning { spacing: 0.0, choice: MarkerChoice::Informative },
            error_rate: 0.001,
            graph_nodes: 4,
            use_phase: true,
            seed: 1,
        }
    }
}

impl Settings {
    /// Whether people get shortlists of so many populations.
    pub(crate) fn has_shortlists(&self, n_populations: usize) -> bool {
        self.method == Method::TwoLayer && n_populations > tuning::MOST_WITHOUT_LISTS
    }

    /// The settings of the paper.
    pub fn published() -> Self {
        Settings {
            method: Method::Published { merge_scale: 1.0, error_rate: 0.01 },
            thinning: Thinning { spacing: 0.05, choice: MarkerChoice::Informative },
            ..Settings::default()
        }
    }
}
