//! `syzring download`: makes a folder hold a set of tables, each of them verified and sealed.

mod args;
mod budget;
mod damage;
mod fetch;
mod folder;
mod layout;
mod mend;
mod plan;

use anyhow::anyhow;
use serde_json::json;
use syzring_engine::Variant;
use syzring_remote::Mirror;
use syzring_syzygy::table::seal;

pub use self::args::Args;
use self::{
    fetch::Download,
    folder::Folder,
    layout::Layout,
    plan::{Plan, lacking_bytes, plan},
};
use crate::{jobs, ledger::Ledger, names, partial};

/// Which files an unfinished run has verified.
const STATE_FILE: &str = ".syzring-download";

pub fn run(args: &Args) -> anyhow::Result<()> {
    args.check_variant();
    let (folder, sums) = (Folder::list(args.out()?), args.sha256.load()?);
    let mirror = Mirror::new(args.mirror(), args.jobs.jobs, args.retries, args.limit_rate)?;
    let layout = Layout::new(mirror);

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
    let download = Download { layout, sums, ledger, flash: args.flash() };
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
