//! `syzring prefix`: the part of `place` that copies the index of each table.

use std::path::PathBuf;

use crate::{
    folders::{Unquoted, local_folder},
    place::{Filling, FillingArgs, Goal},
};

const BUDGET: &str = "Use at most this much space, where it saves the most reads. Prefix files \
                      that these tables already have count, and are cut or removed to fit";

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("traffic", |flag| flag.requires("budget")))]
#[command(mut_arg("budget", |flag| flag.help(BUDGET).long_help(None)))]
pub struct Args {
    /// Folders of tables, or single tables. Of two with one name, the later is used
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Where the prefix files go: the folder for --flash
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    #[arg(value_parser = Unquoted(local_folder))]
    out: Option<PathBuf>,

    #[command(flatten)]
    filling: FillingArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    Filling { goal: Goal::Indexes, folder: args.out.as_deref(), args: &args.filling }
        .run(&args.paths)
}
