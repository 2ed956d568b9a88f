//! Decides where work runs and what survives a fault: placement, replay, checkpoints and memory.

pub mod checkpoint;
mod checkpoint_writer;
pub mod cluster;
mod engine;
mod execution;
pub mod global;
mod helpers;
pub mod local;
pub mod memory;

pub use self::{
    checkpoint_writer::CheckpointWriter,
    engine::Engine,
    execution::{Execution, Stop, Stopped},
    helpers::Helpers,
};
