//! `syzring prefix`: copies the start of each table, for a faster disk.

mod budget;
mod file;
mod traffic;

use std::{fs::File, io, path::PathBuf};

use anyhow::{Context, anyhow};
use bytesize::ByteSize;
use syzring_files::catalog::inspect::index_ends;
use syzring_syzygy::table::SEGMENT_BYTES;

use self::{budget::Demand, traffic::Traffic};
use crate::{
    files::{self, Table},
    folders::{Unquoted, local_folder},
    jobs::{self, Job, JobArgs},
    partial, units,
};

pub(crate) use self::file::belongs_to;

const SUFFIX: &str = ".prefix";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Folders of tables, or single tables. Of two with one name, the later is used
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Where the prefix files go: the folder for --hot-prefix
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    #[arg(value_parser = Unquoted(local_folder))]
    out: Option<PathBuf>,

    /// Use at most this much space, where it saves the most reads
    ///
    /// Prefix files that these tables already have are first cut or removed to fit.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    budget: Option<ByteSize>,

    /// Spend the budget for these requests: an access log, or a FEN on each line
    ///
    /// The file may be gzipped, and - is standard input. Without it, all tables count as equally
    /// busy.
    #[arg(long, value_name = "FILE", requires = "budget")]
    traffic: Option<PathBuf>,

    /// Give the sizes, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    jobs: JobArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let tables = files::served(files::find(&args.paths)?);
    let traffic = args.traffic.as_deref().map(traffic::count).transpose()?.unwrap_or_default();
    let headers =
        jobs::map_with_progress(args.jobs.jobs, &tables, "files", |table| demand(table, &traffic));
    let unusable = Demand { ends: [0, 0], weight: 0.0 };
    let demands: Vec<_> = headers.iter().map(|it| *it.as_ref().unwrap_or(&unusable)).collect();
    let out = args.out.clone().unwrap_or_default();
    // The prefix of a table that cannot be read is left alone, so its space is taken.
    let occupied = |table: &Table| partial::occupied_bytes(&table.companion(&out, SUFFIX));
    let unread = tables.iter().zip(&headers).filter(|(_, header)| header.is_err());
    let taken: u64 = unread.map(|(table, _)| occupied(table)).sum();
    let budget_bytes = args.budget.map_or(u64::MAX, |budget| budget.0.saturating_sub(taken));
    let sizes = budget::share_out(&demands, budget_bytes);
    if args.budget.is_some() && !args.jobs.json {
        say_what_is_saved(&demands, &sizes);
    }

    if !args.dry_run {
        partial::create_folder(&out)?;
        let present: u64 = tables.iter().map(occupied).sum();
        partial::require_room(&out, (taken + sizes.iter().sum::<u64>()).saturating_sub(present))?;
    }
    // Remove every prefix that must shrink before writing any, so that the space is never exceeded.
    let mut jobs = Vec::new();
    for ((table, header), bytes) in tables.iter().zip(headers).zip(sizes) {
        let file = table.companion(&out, SUFFIX);
        let removed = match header {
            Err(error) => Err(error.into()),
            Ok(_) if args.dry_run => Ok(false),
            Ok(_) => file::make_room(&file, bytes),
        };
        jobs.push(Job { file, bytes, input: (table, removed) });
    }
    jobs::run(&args.jobs, &jobs, |Job { file, bytes, input: (table, removed) }, progress| {
        let outcome = match (removed, bytes) {
            (Err(error), _) => Err(anyhow!("{error:#}")),
            (Ok(true), 0) => Ok("removed"),
            (Ok(false), 0) => Ok("left out"),
            _ if args.dry_run => Ok("planned"),
            _ => file::update(table, file, *bytes, progress),
        };
        outcome.with_context(|| table.path.display().to_string())
    })
}

fn demand(table: &Table, traffic: &Traffic) -> io::Result<Demand> {
    let ends = index_ends(table.name, &File::open(&table.path)?)?;
    let lookups = traffic.get(&(table.name.variant(), table.name.material));
    Ok(Demand {
        // With checksums, only whole segments of a prefix are used.
        ends: ends.map(|end| end.next_multiple_of(SEGMENT_BYTES).min(table.bytes)),
        // The 1 is for endgames that the sample missed, which are rare but still asked for.
        weight: 1.0 + lookups.map_or(0.0, |&lookups| lookups as f64),
    })
}

fn say_what_is_saved(demands: &[Demand], sizes: &[u64]) {
    let saved = demands.iter().zip(sizes).map(|(it, &bytes)| it.weight * it.saved_reads(bytes));
    let lookups = demands.iter().map(|it| it.weight).sum::<f64>().max(1.0);
    let full = ByteSize(demands.iter().map(|it| it.ends[1]).sum());
    let reads = 3.0 - saved.sum::<f64>() / lookups;
    jobs::say(format_args!(
        "An uncached lookup will read the table {reads:.2} times on average: 3 without prefixes, \
         1 with full ones ({full})."
    ));
}
