//! The `driftmix` command.

mod allocator;
mod demo;
mod flags;
mod logging;
mod manual;
mod signals;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::FromArgMatches;
use driftmix::{
    Execution,
    run::{self, Finished},
};

use crate::flags::{Cli, Command};

fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&manual::command().get_matches()).unwrap_or_else(|error| error.exit());
    let logs = logging::start(&cli.logging);
    let outcome = run(cli.command);
    logs.finish();
    match outcome.and_then(print_summary) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Runs a command, and returns the lines of its summary.
fn run(command: Command) -> Result<Vec<String>> {
    match command {
        Command::Global(args) => {
            let execution = args.job.execution();
            allocator::return_large_arrays();
            if execution.cluster.is_some() {
                allocator::share_one_pool();
                allocator::ask_for_huge_pages();
            }
            summary(&execution, || run::global(&args.config(), &execution, &args.job.destination()))
        }
        Command::Project(args) => {
            let execution = Execution { memory: args.memory, ..args.run.threads.execution() };
            allocator::return_large_arrays();
            summary(&execution, || run::project(&args.config(), &execution, &args.run.destination()))
        }
        Command::Fstats(args) => {
            let execution = args.run.threads.execution();
            summary(&execution, || run::fstats(&args.config(), &execution, &args.run.destination()))
        }
        Command::Qpadm(args) => {
            let execution = args.run.threads.execution();
            summary(&execution, || run::qpadm(&args.config(), &execution, &args.run.destination()))
        }
        Command::Local(args) if args.query.is_empty() => {
            let execution = args.job.execution();
            summary(&execution, || run::local_model(&args.config(), &execution, &args.job.destination()))
        }
        Command::Local(args) => {
            let execution = args.job.execution();
            summary(&execution, || run::local(&args.config(), &execution, &args.job.destination()))
        }
        Command::Plot(args) => {
            let execution = args.threads.execution();
            summary(&execution, || run::plot(&args.config(), &execution, &args.destination()))
        }
        Command::Worker(args) => {
            allocator::return_large_arrays();
            flags::worker::run(&args)
        }
        Command::Demo(args) => demo::run(&args),
        Command::Completions(args) => Ok(manual::completions(&args)),
        Command::Man => manual::man(),
    }
}

fn summary<R>(execution: &Execution, analysis: impl FnOnce() -> Result<Finished<R>>) -> Result<Vec<String>> {
    Ok(signals::watching(&execution.stop, analysis)?.summary)
}

fn print_summary(lines: Vec<String>) -> Result<()> {
    match lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}")) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
