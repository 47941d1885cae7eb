//! `syzring download`: makes a folder hold a set of tables, each of them verified and sealed.

mod budget;
mod client;
mod fetch;
mod folder;
mod index;
mod layout;
mod mirror;
mod names;
mod pause;
mod rate;
mod root;

use std::path::PathBuf;

use anyhow::anyhow;
use bytesize::ByteSize;
use clap::{ArgGroup, error::ErrorKind};
use serde_json::json;
use syzring_engine::{
    Metric, TableName, Variant,
    internals::{Material, seal},
};
use syzring_positions::variant_named;

use self::{
    fetch::{Download, Plan, Table, Wanted, lacking_bytes},
    folder::Folder,
    layout::Layout,
    mirror::Mirror,
    rate::Rate,
    root::Root,
};
use crate::{
    files,
    folders::data_folder,
    jobs::{self, Job, JobArgs},
    ledger::Ledger,
    partial,
    sha256::Sha256Args,
    units,
};

/// Which files an unfinished run has verified.
const STATE_FILE: &str = ".syzring-download";

#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("what").args(["pieces", "endgames", "budget"]).required(true).multiple(true))]
#[command(group = ArgGroup::new("named").args(["pieces", "endgames"]).multiple(true))]
pub struct Args {
    /// Endgames such as KRPvKR, each with all that it can become
    #[arg(value_name = "ENDGAME", value_parser = names::endgame)]
    endgames: Vec<Material>,

    /// All endgames of up to N pieces. In standard chess 5 take 0.9 GiB, 6 take 150 GiB, and 7 take 17 TiB
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(3..=7))]
    pieces: Option<u8>,

    /// standard, atomic or antichess
    #[arg(long, value_parser = variant_named, default_value = "standard")]
    variant: Variant,

    /// Take only the endgames that are named, or that have exactly --pieces
    ///
    /// A position is then unknown if it needs a capture or a promotion whose table is missing.
    #[arg(long, requires = "named")]
    no_dependencies: bool,

    /// Let the tables in the folder take at most this much, with those that are already there
    ///
    /// Nothing is deleted. Endgames and --pieces limit the choice. Without --traffic, tables with
    /// fewer pieces come first, and of those with as many, the WDL tables. A repair needs
    /// room beyond the budget, since a damaged table stays until its replacement is verified.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    budget: Option<ByteSize>,

    /// Spend the budget to answer the most of these requests: an access log, or a FEN on each line
    ///
    /// The file may be gzipped, and - is standard input.
    #[arg(long, value_name = "FILE", requires = "budget")]
    traffic: Option<PathBuf>,

    /// Where the tables go [default: the folder that a plain `syzring` serves, or one beside it
    /// that is named after the variant]
    #[arg(long, value_name = "DIR", value_parser = crate::folders::local_folder())]
    out: Option<PathBuf>,

    /// The address of a folder that has the tables, itself or in subfolders
    /// [default: https://tablebase.lichess.ovh/tables/VARIANT]
    ///
    /// A password goes into the variable SYZRING_LOGINS, as `https://USER:PASSWORD@HOST`.
    #[arg(long, value_name = "URL", value_parser = root::Parser)]
    mirror: Option<Root>,

    /// Receive at most this much a second, in all jobs together
    #[arg(long, value_name = "SIZE", value_parser = rate::parse)]
    limit_rate: Option<Rate>,

    /// Leave out the DTZ tables, about half of the size. Positions then have a result, but no distance
    #[arg(long)]
    wdl_only: bool,

    /// Take the DTZ tables of up to 6 pieces from 3-4-5-dtz-nr and 6-dtz-nr, which are not rounded
    #[arg(long, conflicts_with = "wdl_only")]
    unrounded: bool,

    #[command(flatten)]
    sha256: Sha256Args,

    /// How often in a row a transfer may fail. The pauses double from 0.25 s to a minute
    #[arg(long, value_name = "N", default_value_t = 8)]
    retries: u32,

    /// Give the files and their sizes, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    jobs: JobArgs,
}

impl Args {
    /// Ends the program if the flags ask for tables that the variant does not have.
    fn check_variant(&self) {
        let Args { variant, .. } = *self;
        let most = variant.max_pieces();
        let problem = if let Some(bad) =
            self.endgames.iter().find(|it| !names::exists(variant, **it))
        {
            format!("{bad} has no {variant} table: expected up to {most} pieces, such as KRPvKR")
        } else if self.pieces.is_some_and(|pieces| usize::from(pieces) > most) {
            format!("--pieces: {variant} tables have at most {most} pieces")
        } else if self.unrounded && variant != Variant::Standard {
            "--unrounded: only standard tables are published without rounding".to_owned()
        } else {
            return;
        };
        clap::Error::raw(ErrorKind::ValueValidation, problem + "\n").exit()
    }

    /// The tables that the flags ask for, or from which a budget may choose.
    fn tables(&self) -> Vec<TableName> {
        let every = self.endgames.is_empty().then_some(self.variant.max_pieces());
        let pieces = self.pieces.map(usize::from).or(every);
        let mut endgames = self.endgames.clone();
        endgames.extend(pieces.into_iter().flat_map(|it| names::with_pieces(self.variant, it)));
        let metrics: &[_] =
            if self.wdl_only { &[Metric::Wdl] } else { &[Metric::Wdl, Metric::Dtz] };
        names::tables(self.variant, endgames, !self.no_dependencies, metrics)
    }

    fn out(&self) -> anyhow::Result<PathBuf> {
        let default = || Ok(data_folder()?.with_file_name(self.variant.name()));
        self.out.clone().map_or_else(default, Ok)
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    args.check_variant();
    let (folder, sums) = (Folder::list(args.out()?), args.sha256.load()?);
    let mirror = Mirror::new(args.retries, args.limit_rate)?;
    let mut root = args.mirror.clone().unwrap_or_else(|| Root::default_for(args.variant));
    root.address = root.address.with_known_login()?;
    let layout = Layout::new(&mirror, root, args.jobs.jobs);

    let (names, document) = match args.budget {
        None => (args.tables(), json!({})),
        Some(budget) => {
            let (names, forecast) = budget::choose(args, budget, &folder, &layout)?;
            if !args.jobs.json {
                jobs::say(&forecast);
            }
            (names, json!({ "budget": forecast }))
        }
    };
    // An antichess table has two names, and only the mirror can tell which the list must have.
    for name in names.iter().filter(|&&name| names::file_names(name).len() == 1) {
        sums.expected(&name.to_string())?;
    }
    let jobs = plan(args, &folder, &names, &layout)?;
    for job in jobs.iter().filter(|job| !matches!(job.input.plan, Plan::Unavailable(_))) {
        sums.expected(&job.file.file_name().unwrap_or_default().to_string_lossy())?;
    }
    if args.dry_run {
        return jobs::run_with_fields(&args.jobs, document, &jobs, |job, _| {
            match &job.input.plan {
                Plan::Verify => Ok("to verify"),
                Plan::Fetch(_) => Ok("to download"),
                Plan::Unavailable(error) => Err(anyhow!("{error:#}")),
            }
        });
    }

    let out = &folder.path;
    partial::create_folder(out)?;
    let fetched = jobs.iter().filter(|job| matches!(job.input.plan, Plan::Fetch(_)));
    let lacking =
        fetched.flat_map(|job| [lacking_bytes(&job.file, job.bytes), seal::file_bytes(job.bytes)]);
    partial::require_room(out, lacking.fold(0, u64::saturating_add))?;

    let ledger = Ledger::open(Some(out.join(STATE_FILE)))?;
    let download = Download { mirror: &mirror, layout: &layout, sums, ledger };
    let outcome = jobs::run_with_fields(&args.jobs, document, &jobs, |job, progress| {
        download.carry_out(job, progress)
    });
    match outcome {
        Ok(()) => download.ledger.forget(),
        Err(_) => download.ledger.save(),
    }
    if args.variant != Variant::Standard && args.out.is_none() && !args.jobs.json {
        jobs::say(format_args!("To serve them, give syzring --{} {}", args.variant, out.display()));
    }
    outcome
}

/// Looks in the folder for each table, and on the mirror for the others.
fn plan(
    args: &Args,
    folder: &Folder,
    names: &[TableName],
    layout: &Layout,
) -> anyhow::Result<Vec<Table>> {
    layout.check_reachable(names.iter().find(|&&name| folder.usable(name).is_none()))?;
    jobs::map_with_progress(args.jobs.jobs, names, |&name| {
        let existing = folder.file(name).map(|table| table.path.clone());
        let file = existing.clone().unwrap_or_else(|| folder.path.join(name.to_string()));
        let parent = file.parent().and_then(|it| it.file_name()?.to_str());
        let unrounded = args.unrounded || parent.is_some_and(files::is_unrounded_folder);
        let (bytes, file, plan) = match folder.usable(name) {
            Some(table) => (table.bytes, file, Plan::Verify),
            None => match layout.find(name, unrounded) {
                Ok(it) => (it.bytes, file.with_file_name(&it.file_name), Plan::Fetch(it)),
                Err(error) => (0, file, Plan::Unavailable(error)),
            },
        };
        let is_ambiguous = names::has_unrounded_twin(name) && !args.unrounded;
        Job { file, bytes, input: Wanted { name, existing, is_ambiguous, unrounded, plan } }
    })
}
