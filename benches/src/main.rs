//! `syzring-bench` measures tablebase servers over HTTP, and the engine on a model of the disks.

mod all_names;
mod answer;
mod baseline;
mod beside_bulk;
mod calibrate;
mod client;
mod difference;
mod experiment;
mod flash;
mod head_travel;
mod headline;
mod in_memory;
mod load;
mod mount;
mod output;
mod plot;
mod position;
mod process;
mod rehearsal;
mod replay;
mod samples;
mod signals;
mod simulate;
mod sparse;
mod study;
mod workload;

use std::{env, process::ExitCode};

use anyhow::Result;
use clap::Parser;

/// Measures tablebase servers and the disks beneath them.
#[derive(Parser)]
#[command(name = "syzring-bench", version)]
enum Command {
    /// Print generated positions as FENs, in short walks as a person analyses them
    Walks(workload::WalksArgs),
    /// Send generated positions, a list of them or an access log to a server, and report its latency
    Replay(replay::Args),
    /// Draw the latency distributions of several runs as an SVG
    Plot(plot::Args),
    /// Compare settings on cold disks, modelled or real, with confidence intervals and a report
    Experiment(Box<experiment::Args>),
    /// Repeat Lichess's measurement of four designs on the model, and add syzring to it
    Study(study::Args),
    /// Compare syzring with lila-tablebase's design on the model's mount, with every request cold
    Headline(headline::Args),
    /// Measure requests a CPU-second with the tables in memory, beside a peer
    InMemory(in_memory::Args),
    /// Measure what reads from a real disk cost in CPU time, beside pread and fio
    Flash(flash::Args),
    /// Write invented tables of all 3,022 names, and print positions to ask them about
    AllNames(all_names::Args),
    /// Serve standard chess with blocking reads and a thread for each move, for comparison
    Baseline(baseline::Args),
    /// Run the engine on a modelled array in virtual time, and report its latency
    Simulate(Box<simulate::Command>),
    /// Serve sparse tables with the timing of a modelled array, through FUSE, until a signal
    Mount(Box<mount::Args>),
    /// Fit a profile for the model to a real drive, which is only read
    Calibrate(calibrate::Args),
    /// Tell from a kernel trace how much head travel the I/O scheduler saved
    HeadTravel(head_travel::Args),
}

fn run(command: Command) -> Result<()> {
    // Each client takes a descriptor, and so does each table that the baseline opens.
    syzring::raise_descriptor_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match command {
        Command::Walks(args) => workload::print_walks(&args),
        Command::Replay(args) => runtime.block_on(replay::run(args)),
        Command::Plot(args) => plot::run(&args),
        Command::Experiment(args) => runtime.block_on(experiment::run(*args)),
        Command::Study(args) => study::run(&args),
        Command::Headline(args) => runtime.block_on(headline::run(args)),
        Command::InMemory(args) => runtime.block_on(in_memory::run(&args)),
        Command::Flash(args) => runtime.block_on(flash::run(&args)),
        Command::AllNames(args) => all_names::run(&args),
        Command::Baseline(args) => runtime.block_on(baseline::run(args)),
        Command::Simulate(command) => command.run(),
        Command::Mount(args) => runtime.block_on(mount::run(&args)),
        Command::Calibrate(args) => calibrate::run(&args),
        Command::HeadTravel(args) => head_travel::run(&args),
    }
}

fn main() -> ExitCode {
    if env::args_os().next().is_some_and(|name| name == process::BUILT_IN_SERVER) {
        return syzring::run();
    }
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manuals_command_lines_are_accepted() {
        syzring_fixtures::manual::assert_commands_parse("syzring-bench", |words| {
            // The parser loads a drive's profile, and the reader's own is not here.
            let words = words.iter().map(|word| if word.ends_with(".toml") { "hdd" } else { word });
            match Command::try_parse_from(words) {
                Err(error) if error.use_stderr() => Err(error.to_string()),
                _ => Ok(()),
            }
        });
    }
}
