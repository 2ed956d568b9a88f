//! What follows from the sums over all loci: starts, steps on θ and N, and errors.

pub mod attenuation;
pub mod axes;
pub mod covariance;
pub mod effective_size;
mod kronecker;
pub mod newton;
pub mod posterior;
pub mod quasi_newton;
mod row_problem;
pub mod shear;
pub mod standard_error;
pub mod start;
pub mod subspace;
pub mod svi;
