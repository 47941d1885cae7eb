//! `syzring-bench` measures tablebase servers from outside, over HTTP.

mod answer;
mod baseline;
mod client;
mod experiment;
mod head_travel;
mod mount;
mod plot;
mod position;
mod replay;
mod samples;
mod simulate;
mod sparse;
mod workload;

use std::process::ExitCode;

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
    /// Measure a server on cold disks, changing one factor at a time
    Experiment(Box<experiment::Args>),
    /// Serve standard chess with blocking reads and a thread for each move, for comparison
    Baseline(baseline::Args),
    /// Run the engine on a modelled array in virtual time, and report its latency
    Simulate(Box<simulate::Command>),
    /// Serve sparse tables with the timing of a modelled array, through FUSE, until a signal
    Mount(Box<mount::Args>),
    /// Tell from a kernel trace how much head travel the I/O scheduler saved
    HeadTravel(head_travel::Args),
}

fn run(command: Command) -> Result<()> {
    // Each client takes a descriptor, and so does each table that the baseline opens.
    syzring::internals::raise_descriptor_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match command {
        Command::Walks(args) => workload::print_walks(&args),
        Command::Replay(args) => runtime.block_on(replay::run(args)),
        Command::Plot(args) => plot::run(&args),
        Command::Experiment(args) => runtime.block_on(experiment::run(*args)),
        Command::Baseline(args) => runtime.block_on(baseline::run(args)),
        Command::Simulate(command) => command.run(),
        Command::Mount(args) => runtime.block_on(mount::run(&args)),
        Command::HeadTravel(args) => head_travel::run(&args),
    }
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
