//! `syzring prefix`: copies the start of each table, for a faster disk.

mod budget;
mod traffic;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use syzring_engine::internals::{index_ends, seal::SEGMENT_BYTES, table_material};

use self::{budget::Demand, traffic::Traffic};
use super::{
    files::{self, Table},
    jobs::{self, Job, JobArgs, Progress},
    partial::{self, Partial},
    uncached::{Buffer, Uncached},
};
use crate::size::Size;

const SUFFIX: &str = ".prefix";
const READ_BYTES: u64 = 8 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Folders of tables, or single tables. Of two with one name, the later is used
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Where the prefix files go: the folder for --hot-prefix
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    out: Option<PathBuf>,

    /// Use at most this much space, where it saves the most reads
    ///
    /// Prefix files that these tables already have are cut or removed to fit.
    #[arg(long, value_name = "SIZE")]
    budget: Option<Size>,

    /// Spend the budget for these requests: an access log, or a FEN on each line
    ///
    /// Without it, all tables count as equally busy.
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
    let headers = jobs::survey(args.jobs.jobs, &tables, |table| demand(table, &traffic))?;
    let unusable = Demand { ends: [0, 0], weight: 0.0 };
    let demands: Vec<_> = headers.iter().map(|it| *it.as_ref().unwrap_or(&unusable)).collect();
    let sizes = budget::share_out(&demands, args.budget.map_or(u64::MAX, |budget| budget.0));
    if args.budget.is_some() && !args.jobs.json {
        say_what_is_saved(&demands, &sizes);
    }

    let out = args.out.clone().unwrap_or_default();
    let mut jobs: Vec<_> = (tables.iter().zip(&headers).zip(sizes))
        .map(|(input, bytes)| Job { file: input.0.companion(&out, SUFFIX), bytes, input })
        .collect();
    if !args.dry_run {
        // What shrinks makes room for what grows.
        jobs.sort_by_cached_key(|job| job.bytes >= partial::existing_bytes(&job.file));
        partial::create_folder(&out)?;
        let present: u64 = jobs.iter().map(|job| partial::occupied_bytes(&job.file)).sum();
        let planned: u64 = jobs.iter().map(|job| job.bytes).sum();
        partial::require_room(&out, planned.saturating_sub(present))?;
    }
    jobs::run(&args.jobs, &jobs, |&Job { ref file, bytes, input: (table, header) }, progress| {
        let outcome = match header {
            Err(error) => Err(anyhow::anyhow!("{error}")),
            Ok(_) if args.dry_run => Ok(if bytes == 0 { "left out" } else { "planned" }),
            Ok(_) if bytes == 0 => remove(file),
            Ok(_) => copy(&table.path, file, bytes, progress),
        };
        outcome.with_context(|| table.path.display().to_string())
    })
}

fn demand(table: &Table, traffic: &Traffic) -> io::Result<Demand> {
    let ends = index_ends(table.name, &File::open(&table.path)?)?;
    let lookups = traffic.get(&(table.name.variant(), table_material(table.name)));
    Ok(Demand {
        // With checksums, only whole segments of a prefix are used.
        ends: ends.map(|end| end.next_multiple_of(SEGMENT_BYTES).min(table.bytes)),
        // An endgame that the sample missed is rare, not absent.
        weight: 1.0 + lookups.map_or(0.0, |&lookups| lookups as f64),
    })
}

fn say_what_is_saved(demands: &[Demand], sizes: &[u64]) {
    let saved = demands.iter().zip(sizes).map(|(it, &bytes)| it.weight * it.saved_reads(bytes));
    let lookups = demands.iter().map(|it| it.weight).sum::<f64>().max(1.0);
    let full = Size(demands.iter().map(|it| it.ends[1]).sum()).rounded();
    let reads = 3.0 - saved.sum::<f64>() / lookups;
    jobs::say(format_args!(
        "An uncached lookup will read the table {reads:.2} times on average: 3 without prefixes, \
         1 with full ones ({full})."
    ));
}

fn remove(target: &Path) -> anyhow::Result<&'static str> {
    let _ = fs::remove_file(Partial::path_for(target));
    match fs::remove_file(target) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok("left out"),
        removed => removed.map(|()| "removed").context("cannot remove its prefix file"),
    }
}

fn copy(
    table: &Path,
    target: &Path,
    bytes: u64,
    progress: &mut Progress,
) -> anyhow::Result<&'static str> {
    let belongs = |prefix: &Path| belongs_to(prefix, table).unwrap_or(false);
    if partial::existing_bytes(target) == bytes && belongs(target) {
        return Ok("up to date");
    }
    // An unfinished copy is begun again: the largest takes seconds.
    let (source, mut prefix) = (Uncached::open(table)?, Partial::open(target)?);
    prefix.truncate(0)?;
    let mut buffer = Buffer::new(bytes.min(READ_BYTES) as usize);
    for offset in (0..bytes).step_by(READ_BYTES as usize) {
        let len = (bytes - offset).min(READ_BYTES) as usize;
        source.read(offset, len, buffer.bytes())?;
        prefix.append(&buffer.bytes()[..len])?;
        progress.advance(len as u64);
    }
    prefix.commit().map(|()| "written")
}

/// Whether a prefix file was made from this version of a table, to judge by both its ends.
pub fn belongs_to(prefix: &Path, table: &Path) -> io::Result<bool> {
    const SAMPLE_BYTES: u64 = 64 << 10;
    let (prefix, table) = (File::open(prefix)?, File::open(table)?);
    let bytes = prefix.metadata()?.len();
    let len = bytes.min(SAMPLE_BYTES);
    let sample = |file: &File, offset| {
        let mut sample = vec![0; len as usize];
        file.read_exact_at(&mut sample, offset).map(|()| sample)
    };
    let agree = |offset| io::Result::Ok(sample(&prefix, offset)? == sample(&table, offset)?);
    Ok(bytes <= table.metadata()?.len() && agree(0)? && agree(bytes - len)?)
}
