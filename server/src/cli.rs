//! The command line: which command runs, and how it ends.

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use syzring_upkeep::{download, place, prefix, seal, verify};
use tracing::Level;

use crate::{
    commands::{doctor, label, manual, probe, report, serve},
    observe::log,
    query::sources,
};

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
    Probe(Box<probe::Args>),
    /// Add the tables' results to a file of positions, or review the endings of games
    Label(Box<label::Args>),
    /// Rank routes and endgames by their time, and the tables to get next, from an access log
    Report(report::Args),
    /// Fetch tables from a mirror, and verify them
    Download(download::Args),
    /// Fill a fast disk with what spares the hard disks the most, for --flash
    Place(place::Args),
    /// Copy only each table's index to a faster disk
    Prefix(prefix::Args),
    /// Check tables in full against their embedded checksums
    Verify(verify::Args),
    /// Write the checksum files that --checksums verifies every read with
    Seal(seal::Args),
    /// Take the server's flags, and say what is wrong with the set-up and how to mend it
    Doctor(Box<doctor::Args>),
    #[command(hide = true)]
    NativeHelper(sources::HelperArgs),
    #[command(flatten)]
    Manual(manual::Command),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let cli = match Cli::try_parse().map_err(|error| (error.to_string(), error)) {
        Ok(cli) => cli,
        Err((text, error)) if without_logins(&text) == text => error.exit(),
        Err((text, _)) => {
            let _ = write!(io::stderr(), "{}", without_logins(&text));
            return ExitCode::from(2);
        }
    };
    log::init(if cli.command.is_none() { Level::INFO } else { Level::WARN });
    let outcome = match cli.command {
        None => serve::run(cli.serve),
        Some(Command::Probe(args)) => probe::run(*args),
        Some(Command::Label(args)) => label::run(&args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Download(args)) => download::run(&args),
        Some(Command::Place(args)) => place::run(&args),
        Some(Command::Prefix(args)) => prefix::run(&args),
        Some(Command::Verify(args)) => verify::run(&args),
        Some(Command::Seal(args)) => seal::run(&args),
        Some(Command::Doctor(args)) => doctor::run(*args),
        Some(Command::NativeHelper(args)) => sources::run_helper(args),
        Some(Command::Manual(command)) => manual::run(command, Cli::command()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", without_logins(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// An address that stands in the wrong place is quoted like any other bad argument. This hides the
/// user names and passwords of all those on the command line.
fn without_logins(message: &str) -> String {
    env::args_os().fold(message.to_owned(), |message, argument| {
        let argument = argument.to_string_lossy();
        match argument.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')) {
            Some((login, _)) => message.replace(&format!("://{login}@"), "://***@"),
            None => message,
        }
    })
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manuals_command_lines_are_accepted() {
        syzring_fixtures::manual::assert_commands_parse(
            "syzring",
            |words| match Cli::try_parse_from(words) {
                Err(error) if error.use_stderr() => Err(error.to_string()),
                _ => Ok(()),
            },
        );
    }
}
