//! `syzring place`: fills a fast disk with what spares the hard disks the most reads.
//!
//! | Module | Its job |
//! |---|---|
//! | `load` | which tables requests read |
//! | `plan` | how much of each table goes to flash, and what that will do |
//! | `fill` | makes a folder follow a plan, for `place` and for `prefix` |
//! | `outlook` | what is said of it beforehand |
//! | `room` | finds the room for that, and frees it |
//! | `entry`, `copy`, `checksums` | one table, and its two files |
//! | `remarks` | what a server's start and `doctor` say about where tables are |

mod checksums;
mod copy;
mod entry;
mod fill;
mod load;
mod outlook;
mod plan;
mod remarks;
mod room;

use std::{path::PathBuf, slice};

use anyhow::ensure;
use bytesize::ByteSize;

pub(crate) use self::{copy::belongs_to, entry::Goal, fill::Filling, remarks::media};
pub use self::{
    load::Load,
    plan::{Candidate, Extent, Forecast, share_out},
    remarks::{Remark, remarks},
};
use crate::{
    demand::TrafficArgs,
    folders::{Unquoted, local_folder, locations},
    jobs::JobArgs,
    units,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Folders of tables, or single tables. Of two with one name, the later is used
    #[arg(value_name = "TABLES", required_unless_present_any = ["standard", "atomic", "antichess"])]
    paths: Vec<PathBuf>,

    /// The folder on the fast disk, which the server takes with the same flag
    #[arg(long, alias = "hot-prefix", value_name = "DIR", value_parser = Unquoted(local_folder))]
    flash: PathBuf,

    /// The most that these tables' files may take there [default: what leaves a 32nd of the disk free]
    ///
    /// Those that are there already count, and are cut or removed to fit.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    budget: Option<ByteSize>,

    #[command(flatten)]
    demand: TrafficArgs,

    /// Show the plan and what it will gain, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Make no checksum files, which takes one pass over each table that has none
    ///
    /// A table that has none is then only compared with its copy.
    #[arg(long)]
    trust: bool,

    /// Tables as the server's flag names them, in place of TABLES. Repeatable
    #[arg(long, value_name = "DIR")]
    standard: Vec<PathBuf>,

    /// Likewise
    #[arg(long, value_name = "DIR")]
    atomic: Vec<PathBuf>,

    /// Likewise
    #[arg(long, value_name = "DIR")]
    antichess: Vec<PathBuf>,

    #[command(flatten)]
    jobs: JobArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // The server would take such a name for a list.
    ensure!(locations(slice::from_ref(&args.flash)).count() == 1, "--flash: expected one folder");
    let paths = [&args.standard[..], &args.atomic, &args.antichess, &args.paths].concat();
    let filling = Filling {
        goal: Goal::Tail { seals: !args.trust },
        folder: Some(&args.flash),
        budget: args.budget,
        traffic: &args.demand.traffic,
        dry_run: args.dry_run,
        jobs: &args.jobs,
    };
    filling.run(&paths)
}
