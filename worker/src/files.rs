//! The job's genotype files, where this worker sees them itself.

use std::sync::OnceLock;

use cohort::{KeptSamples, delegated, local::pieces};
use dystruct::{RawBlock, Shard};
use formats::{
    matrix::{Reopened, Whereabouts},
    sites::seekable::{self, Seekable},
};
use serde::{Deserialize, Serialize};

/// Work on the files.
#[derive(Serialize, Deserialize)]
pub enum Order<Pass = delegated::Order, Piece = pieces::Order> {
    /// Opens them, once in a job.
    Open(Whereabouts),
    /// Counts or selects genotypes.
    Pass(Pass),
    /// Names the files' samples that blocks hold, once in a job.
    Choose(KeptSamples),
    /// Loads a block, whose genotypes are left for the worker to read.
    Load {
        /// All but its genotypes.
        block: RawBlock,
        /// The files' variants that it holds.
        variants: Vec<u32>,
    },
    /// Opens the query of a local job, once.
    OpenQuery(seekable::Whereabouts),
    /// Lists or packs a piece of it.
    Piece(Piece),
}

/// What an [`Order`] gives.
#[derive(Serialize, Deserialize)]
pub enum Found {
    /// It was only to be carried out.
    Nothing,
    /// For [`Order::Pass`].
    Pass(delegated::Answer),
    /// For [`Order::Piece`].
    Piece(pieces::Answer),
}

/// What was found, or why an order could not be carried out. That is no fault of the worker's, and it goes on with
/// what it is sent.
pub type Answer = Result<Found, String>;

pub(crate) struct Files {
    may_open: bool,
    opened: OnceLock<Reopened>,
    samples: OnceLock<KeptSamples>,
    query: OnceLock<Seekable>,
}

impl Files {
    pub fn new(may_open: bool) -> Self {
        Self { may_open, opened: OnceLock::new(), samples: OnceLock::new(), query: OnceLock::new() }
    }

    /// `None` if the order came out of turn.
    pub fn run(&self, order: Order, shard: Option<&Shard>) -> Option<Answer> {
        let outcome = match order {
            Order::Open(_) | Order::OpenQuery(_) if !self.may_open => {
                return Some(Err("it was started with --no-files".into()));
            }
            Order::Open(_) | Order::OpenQuery(_)
                if self.opened.get().is_some() || self.query.get().is_some() =>
            {
                return None;
            }
            Order::Open(files) => {
                files.open().map(|opened| _ = self.opened.set(opened)).map(|()| Found::Nothing)
            }
            Order::OpenQuery(files) => {
                files.open().map(|query| _ = self.query.set(query)).map(|()| Found::Nothing)
            }
            Order::Piece(piece) => {
                let query = self.query.get()?;
                let answer = piece.run(query);
                query.check().map(|()| Found::Piece(answer))
            }
            Order::Pass(pass) => self.opened.get()?.with(|matrix| pass.run(matrix)).map(Found::Pass),
            Order::Choose(samples) => self.samples.set(samples).ok().map(|()| Ok(Found::Nothing))?,
            Order::Load { block, variants } => {
                let samples = self.samples.get()?;
                match self.opened.get()?.with(|matrix| samples.read(matrix, &variants)) {
                    Ok((rows, likelihoods)) => {
                        shard?.load(&block.filled(rows, &likelihoods)).ok().map(|()| Ok(Found::Nothing))?
                    }
                    Err(error) => Err(error),
                }
            }
        };
        Some(outcome.map_err(|error| error.to_string()))
    }
}
