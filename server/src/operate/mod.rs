//! The operator's commands, and the scrub.
//!
//! Any of them may be killed at any moment: a file gets its final name only when it is whole, and
//! the same command goes on from what the last one left.

mod check;
mod files;
mod jobs;
mod partial;
#[allow(dead_code)]
pub mod scrub;
mod seal;
mod sha256;
mod state;
mod uncached;
mod verify;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check tables in full against their embedded checksums
    Verify(verify::Args),
    /// Write the checksum files that --checksums verifies every read with
    Seal(seal::Args),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Verify(args) => verify::run(&args),
        Command::Seal(args) => seal::run(&args),
    }
}
