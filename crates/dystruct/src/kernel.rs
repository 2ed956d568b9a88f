//! Vectorised work on one block of loci. `twin` holds each kernel to the same sums in plain f64.

pub mod block;
pub mod curvature;
pub mod frequency_newton;
pub mod holdout;
pub mod information;
pub mod pairs;
pub mod pools;
pub mod profile;
mod residuals;
pub mod smoother;
pub mod spectral;
pub mod standardised;
pub mod sums;
pub mod sweep;
pub mod tile;
pub mod totals;
#[cfg(test)]
mod twin;
pub mod uncertain;
