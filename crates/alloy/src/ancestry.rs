//! The ancestry layer: the hidden Markov model over windows, and the fit of its parameters.

pub(crate) mod bins;
pub(crate) mod chain;
pub(crate) mod cohort;
pub(crate) mod date;
pub(crate) mod fit;
pub(crate) mod history;
