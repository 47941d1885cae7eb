//! What requests ask of the tables, so that limited room can go to those that matter.

pub mod needs;
mod sample;

use std::path::PathBuf;

pub use self::sample::{Demands, Sample};

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct TrafficArgs {
    /// Spend the budget for these requests, and not for the endgames that games usually reach. Repeatable
    ///
    /// Either names such as KRPPvKRP,KQPvKQ, or a file: an access log, games in PGN, a FEN on each
    /// line, or a name and perhaps a count on each line. It may be compressed, and - is standard input.
    #[arg(long, value_name = "FILE|ENDGAMES")]
    pub traffic: Vec<PathBuf>,
}
