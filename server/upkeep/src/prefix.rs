//! `syzring prefix`: the part of `place` that copies the index of each table.

use std::path::PathBuf;

use bytesize::ByteSize;

use crate::{
    demand::TrafficArgs,
    folders::{Unquoted, local_folder},
    jobs::JobArgs,
    place::{Filling, Goal},
    units,
};

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("traffic", |flag| flag.requires("budget")))]
pub struct Args {
    /// Folders of tables, or single tables. Of two with one name, the later is used
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Where the prefix files go: the folder for --flash
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    #[arg(value_parser = Unquoted(local_folder))]
    out: Option<PathBuf>,

    /// Use at most this much space, where it saves the most reads
    ///
    /// Prefix files that these tables already have count, and are cut or removed to fit.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    budget: Option<ByteSize>,

    #[command(flatten)]
    demand: TrafficArgs,

    /// Give the sizes, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    jobs: JobArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let filling = Filling {
        goal: Goal::Indexes,
        folder: args.out.as_deref(),
        budget: args.budget,
        traffic: &args.demand.traffic,
        dry_run: args.dry_run,
        jobs: &args.jobs,
    };
    filling.run(&args.paths)
}
