//! Local ancestry from unphased and pseudo-haploid genotypes, after ALLOY (Rodriguez et al. 2013) and Li and
//! Stephens (2003).
//!
//! [`prepare`] phases and screens a reference, and [`Model::build`] turns it into a model. People then go
//! through that in batches of [`BATCH`]. [`Model::measure`] weighs the evidence of each window and fits each
//! person's history, [`CohortPrior::fit`] finds what a sample of them have in common, and [`Model::call`] paints them.
//!
//! | Module | Job | Method |
//! |---|---|---|
//! | `reference` | The panel, its windows, bundles, foreign segments and relatives | both |
//! | `building` | The steps of building that go by chromosome | both |
//! | `doubt` | Missed heterozygotes and genotype likelihoods | `two-layer` |
//! | `graphs` | Variable-length Markov chains of haplotypes | both |
//! | `published` | One factorial HMM over all the graphs | `alloy-2013` |
//! | `copying` | Li and Stephens' model, and the working phase | `two-layer` |
//! | `calibration`, `measure` | The haplotype layer: what is learned from the reference, and the evidence | `two-layer` |
//! | `shortlist` | Which of many populations each person may have, at each place | `two-layer` |
//! | `ancestry` | The ancestry layer: its chain, histories and dates | `two-layer` |
//! | `calls` | Tracts, posteriors and the test of fit | both |
//! | `tuning` | Every number that is set by hand | `two-layer` |

mod ancestry;
mod building;
mod calibration;
mod calls;
mod chromosome;
mod copying;
mod doubt;
mod evidence;
mod forecast;
mod genotypes;
mod graphs;
mod lanes;
mod measure;
mod model;
mod pairs;
mod prepare;
mod published;
mod reference;
mod settings;
mod shortlist;
pub mod simulate;
mod statistics;
mod tuning;
#[cfg(test)]
mod twin;
mod unlinked;

pub use ancestry::cohort::CohortPrior;
pub use ancestry::date::{Date, DateLikelihood, Undated};
pub use ancestry::fit::Summary;
pub use ancestry::history::{Assumptions, GENERATION_RANGE, GeneFlow, History};
pub use building::{Builders, Built, Step};
pub use calibration::{Calibration, Confusion, Learned};
pub use calls::misfit::Misfit;
pub use calls::{Calls, ChromosomeCalls, Extras, PersonCalls, PersonStretch, Probability, Tract};
pub use chromosome::Chromosome;
pub use doubt::Doubt;
pub use forecast::foreseen_bytes;
pub use genotypes::{
    BATCH, CallKind, ForeignSegment, GenotypeWord, Genotypes, LikelihoodWord, Member, Reference, WORD,
    count_columns,
};
pub use model::{Measured, Model};
pub use pairs::{n_pairs, pairs};
pub use prepare::prepare;
pub use reference::screen::{Screened, Status};
pub use reference::windows::Window;
pub use settings::{MAX_POPULATIONS, MAX_PUBLISHED_HAPLOTYPES, MarkerChoice, Method, Settings, Thinning};
