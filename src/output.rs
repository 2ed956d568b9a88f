//! Every file and summary of a run. Nothing here computes a result.

mod destination;
pub mod figures;
mod folder;
pub mod fstats;
pub mod global;
pub mod local;
mod number;
pub mod project;
pub mod run_record;

pub use self::{
    destination::Destination,
    folder::{Blocks, Command, Kept, OutputFolder, Staged},
};
