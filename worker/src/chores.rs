//! Work of a local job that needs nothing but its order, so that any process can do it.

use alloy::{Built, Step};
use serde::{Deserialize, Serialize};
use stripes::{Rows, Stripe};

/// One piece of such work.
#[derive(Deserialize, Serialize)]
pub enum Chore {
    /// A step in building a chromosome's model.
    Build(Box<Step>),
    /// The rows of a stripe.
    Format(Box<Stripe>),
}

/// The result of a [`Chore`].
#[derive(Deserialize, Serialize)]
pub enum Outcome {
    /// For [`Chore::Build`].
    Built(Built),
    /// For [`Chore::Format`], by file.
    Formatted(Vec<Rows>),
}

impl Chore {
    /// Does the work, on rayon's threads.
    pub fn run(self) -> Outcome {
        match self {
            Chore::Build(step) => Outcome::Built(step.run()),
            Chore::Format(stripe) => Outcome::Formatted(stripe.rows()),
        }
    }

    /// Whether this has the shape of its result.
    pub fn accepts(&self, outcome: &Outcome) -> bool {
        match (self, outcome) {
            (Chore::Build(step), Outcome::Built(built)) => step.accepts(built),
            (Chore::Format(stripe), Outcome::Formatted(rows)) => rows.len() == stripe.n_files(),
            _ => false,
        }
    }
}
