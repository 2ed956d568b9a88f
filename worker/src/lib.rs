//! Holds slices of the data, runs the kernels and returns sums.

pub mod chores;
pub mod fan_out;
pub mod files;
pub mod local;
mod precedence;
mod process;
mod session;
mod starts;

pub use self::{
    process::{Error, Options, work},
    session::TASKS_AT_ONCE,
};
