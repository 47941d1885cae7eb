//! The command line: which command runs, and how it ends.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{
    CommandFactory, FromArgMatches, Parser, Subcommand,
    error::{ContextKind, ContextValue, ErrorKind},
};
use syzring_upkeep::{download, place, prefix, seal, verify};
use tracing::Level;

use crate::{
    commands::{doctor, label, manual, probe, report, serve},
    observe::log,
    query::sources,
    settings::{self, Source},
};

/// A Syzygy chess tablebase server on io_uring.
///
/// With no command it serves HTTP. Its flags can also stand in /etc/syzring.toml. With no folders it serves its own data folder, in which it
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

pub(crate) fn definitions() -> clap::Command {
    settings::with_flag(Cli::command())
}

/// Parses a command line, after adding the settings file to it.
fn parse(
    words: &mut Vec<OsString>,
    default_file: Option<PathBuf>,
) -> Result<(Cli, Option<Source>), clap::Error> {
    let definitions = definitions();
    let source = settings::add_to(words, &definitions, default_file)
        .map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, format!("{error:#}\n")))?;
    let matches = definitions.try_get_matches_from(&*words).map_err(|mut error| {
        if let Some(source) = &source {
            let tip = match source {
                Source::Read(_) => format!("the flags include the {source}"),
                Source::PassedOver(_) => source.to_string(),
            };
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error
    })?;
    Ok((Cli::from_arg_matches(&matches)?, source))
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let mut words = Vec::from_iter(env::args_os());
    let parsed = parse(&mut words, settings::default_file());
    let without_logins = |message: &str| without_logins(message, &words);
    let (cli, settings) = match parsed.map_err(|error| (error.to_string(), error)) {
        Ok(parsed) => parsed,
        Err((text, error)) if without_logins(&text) == text => error.exit(),
        Err((text, _)) => {
            let _ = write!(io::stderr(), "{}", without_logins(&text));
            return ExitCode::from(2);
        }
    };
    log::init(if cli.command.is_none() { Level::INFO } else { Level::WARN });
    if let Some(source) = &settings {
        tracing::info!("{source}");
    }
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
        Some(Command::Doctor(args)) => doctor::run(*args, settings),
        Some(Command::NativeHelper(args)) => sources::run_helper(args),
        Some(Command::Manual(command)) => manual::run(command, definitions()),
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
/// user names and passwords of all those in `words`.
fn without_logins(message: &str, words: &[OsString]) -> String {
    words.iter().fold(message.to_owned(), |message, argument| {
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
    use std::fs;

    use super::*;

    /// A line may rest on the settings that the operator's guide writes.
    #[test]
    fn the_manuals_command_lines_are_accepted() {
        let guide = include_str!("../../docs/operating.md");
        let (_, settings) = guide.split_once("/etc/syzring.toml <<'END'").unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, settings.split_once("\nEND").unwrap().0).unwrap();
        let check = |words: &[String], file: Option<PathBuf>| match parse(
            &mut words.iter().map(OsString::from).collect(),
            file,
        ) {
            Err(error) if error.use_stderr() => Err(error.to_string()),
            _ => Ok(()),
        };
        let with_settings = |words: &[String]| check(words, Some(file.path().into()));
        with_settings(&["syzring".into()]).unwrap();
        syzring_fixtures::manual::assert_commands_parse("syzring", |words| {
            check(words, None).or_else(|_| with_settings(words))
        });
    }
}
