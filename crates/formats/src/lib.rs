//! Reads, checks and writes the files of driftmix.
//!
//! Every genotype format is located by [`genotypes::GenotypeFile`] and then read in one of two ways:
//! site by site with alleles and phase ([`sites`]), or as packed rows with random access ([`matrix`]).
//! Either way, a [`field::Field`] other than GT brings genotype likelihoods beside the calls.

pub mod admixture;
mod bgzf;
pub mod bgzip;
pub mod cell;
pub mod chromosome;
pub mod dates;
mod error;
pub mod field;
pub mod fingerprint;
pub mod genetic_map;
pub mod genotypes;
mod janno;
pub mod labels;
pub mod limits;
pub mod lists;
pub mod matrix;
pub mod model;
pub mod packed;
mod proof;
pub mod sample;
pub mod sites;
mod table;
mod text;
pub mod variant;

pub use error::{Error, Fault, Result, excerpt};
