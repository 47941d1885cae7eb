//! The operator's commands, and the scrub.
//!
//! Any of them may be killed at any moment: a file gets its final name only when it is whole, and
//! the same command goes on from what the last one left.

mod check;
mod doctor;
mod download;
mod files;
mod jobs;
mod ledger;
mod partial;
mod prefix;
pub mod scrub;
mod seal;
mod sha256;
mod state;
mod uncached;
mod verify;
mod version;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch standard tables from a mirror, and verify them
    Download(download::Args),
    /// Copy each table's index to a faster disk, for --hot-prefix
    Prefix(prefix::Args),
    /// Check tables in full against their embedded checksums
    Verify(verify::Args),
    /// Write the checksum files that --checksums verifies every read with
    Seal(seal::Args),
    /// Take the server's flags, and say what is wrong with the set-up and how to mend it
    Doctor(Box<doctor::Args>),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Download(args) => download::run(&args),
        Command::Prefix(args) => prefix::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Seal(args) => seal::run(&args),
        Command::Doctor(args) => doctor::run(*args),
    }
}
