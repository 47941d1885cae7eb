//! The command line: which command runs, and how it ends.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;

use crate::{logging, manual, operate, probe, report, serve, sources};

/// A Syzygy chess tablebase server on io_uring.
///
/// With no command it serves HTTP. With no folders it serves its own data folder, in which it
/// first generates the 3-piece tables.
#[derive(Parser)]
#[command(name = "syzring", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Look up positions without a server
    Probe(probe::Args),
    /// Rank routes and endgames by their time, from an access log
    Report(report::Args),
    #[command(flatten)]
    Operate(operate::Command),
    #[command(hide = true)]
    NativeHelper(sources::HelperArgs),
    #[command(flatten)]
    Manual(manual::Command),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    logging::init(if cli.command.is_none() { Level::INFO } else { Level::WARN });
    let outcome = match cli.command {
        None => serve::run(cli.serve),
        Some(Command::Probe(args)) => probe::run(args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Operate(command)) => operate::run(command),
        Some(Command::NativeHelper(args)) => sources::run_helper(args),
        Some(Command::Manual(command)) => manual::run(command, Cli::command()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
