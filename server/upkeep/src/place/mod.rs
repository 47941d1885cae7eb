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

pub(crate) use self::{
    copy::belongs_to,
    entry::Goal,
    fill::{Filling, FillingArgs},
    remarks::media,
};
pub use self::{
    load::Load,
    plan::{Candidate, Extent, Forecast, share_out},
    remarks::{Remark, remarks},
};
use crate::folders::{Unquoted, local_folder, locations};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Folders of tables, or single tables. Of two with one name, the later is used
    #[arg(value_name = "TABLES", required_unless_present_any = ["standard", "atomic", "antichess"])]
    paths: Vec<PathBuf>,

    /// The folder on the fast disk, which the server takes with the same flag
    #[arg(long, alias = "hot-prefix", value_name = "DIR", value_parser = Unquoted(local_folder))]
    flash: PathBuf,

    #[command(flatten)]
    filling: FillingArgs,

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
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // The server would take such a name for a list.
    ensure!(locations(slice::from_ref(&args.flash)).count() == 1, "--flash: expected one folder");
    let paths = [&args.standard[..], &args.atomic, &args.antichess, &args.paths].concat();
    let goal = Goal::Tail { seals: !args.trust };
    Filling { goal, folder: Some(&args.flash), args: &args.filling }.run(&paths)
}
