//! Whether the tables are whole, have their prefix and checksum files, and have been found damaged.
//!
//! Only the ends of each table are read. What lies between is for `verify` and the scrub.

use std::{collections::HashMap, num::NonZeroUsize};

use syzring_engine::{Backend, Catalog, Config, Statistics, Tablebase};
use syzring_files::catalog::{Files, Listing, Medium};
use syzring_positions::{abridged, permission::may_make_and_fill};
use syzring_syzygy::table::is_table_size;

use super::{
    companions,
    findings::{Findings, Level, REPLACE},
    folders, gaps,
};
use crate::{
    folders::TableArgs,
    jobs,
    place::{self, Forecast, Load, Remark},
    scrub::ScrubArgs,
};

/// How many tables are examined at once, which is enough to keep the disks of an array busy.
const THREADS: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// With this share of the requests making several reads of a hard disk for a lookup, flash is short.
const TOO_SLOW: f64 = 0.25;

/// Returns the local tables that a server would use, each with its other local files.
pub fn examine(
    args: &TableArgs,
    config: Config,
    findings: &mut Findings,
) -> anyhow::Result<Vec<Files>> {
    let catalog = folders::list(args, findings)?;
    gaps::examine(&catalog, findings);

    let tables: Vec<_> = catalog.tables().collect();
    if let remote @ 1.. = tables.iter().filter(|(_, it)| in_use(it).any(Listing::is_remote)).count()
    {
        let message = format!("{remote} tables have remote files, whose contents are not examined");
        findings.advice("remote", message, "run doctor where those files are local");
    }
    // Tables of an impossible size were reported when their folder was listed.
    let whole: Vec<_> =
        tables.iter().filter(|(_, it)| it.table.size().is_none_or(is_table_size)).collect();
    let verdicts = jobs::map_with_progress(THREADS, &whole, "files", |(name, files)| {
        companions::examine(*name, files)
    });
    let (mut prefixes, mut checksums, mut extents) = (Vec::new(), Vec::new(), HashMap::new());
    let mut medium = place::media(&catalog);
    for ((name, files), verdict) in whole.into_iter().zip(verdicts) {
        match verdict {
            Ok(([prefix, crcs], extent)) => {
                let is_slow = medium(&files.table) != Medium::Flash;
                extents.extend(extent.filter(|_| is_slow).map(|extent| (*name, extent)));
                prefixes.push((*name, prefix));
                checksums.push((*name, crcs));
            }
            Err(error) => {
                let message = format!("{}: {error:#}", files.table.path.display());
                findings.fault("tables", message, format!("check its permissions, or {REPLACE}"));
            }
        }
    }

    let remarks = place::remarks(&catalog);
    for Remark { message, remedy, .. } in &remarks {
        findings.advice("flash", message, remedy);
    }
    if !args.flash.is_empty() {
        // A plan leaves some tables out, but if none has anything, something is wrong.
        let is_unused = !extents.is_empty() && tables.iter().all(|(_, it)| it.prefix.is_none());
        let passed = "one that matches at both ends; `syzring place` checks the rest";
        let missing = is_unused.then_some(Level::Fault);
        let remedy = "run `syzring place`, which also tells if a table is damaged";
        companions::report("prefixes", passed, remedy, missing, &prefixes, findings);
        match Forecast::of(&Load::estimate(catalog.table_names()), &extents) {
            _ if extents.is_empty() => {}
            forecast if forecast.more_reads < TOO_SLOW => findings.ok("flash", forecast),
            forecast => findings.advice("flash", forecast, "run `syzring place`, with more room"),
        }
    } else if remarks.is_empty() && !extents.is_empty() {
        let remedy = "if the tables are on hard disks, run `syzring place`, and use --flash";
        findings.advice("flash", "not in use", remedy);
    }
    examine_trust(catalog, config, findings)?;
    if !args.checksums.is_empty() {
        companions::report(
            "checksums",
            "a sound file",
            "run `syzring seal`",
            Some(Level::Fault),
            &checksums,
            findings,
        );
    }
    Ok(tables.into_iter().filter_map(|(_, files)| local_part(files)).collect())
}

/// Reports the tables that a server would start with as unchecked or damaged.
fn examine_trust(catalog: Catalog, server: Config, findings: &mut Findings) -> anyhow::Result<()> {
    if server.trust {
        findings.advice("checksums", "not in use", "drop --trust, unless the storage checks reads");
        return Ok(());
    }
    // The server's other settings are tried by themselves.
    let mut config = Config::default();
    (config.io, config.block_cache_bytes) = (Backend::Pread, 0);
    let Statistics { unchecked_tables, damaged_tables, .. } =
        Tablebase::new(catalog, config)?.statistics();
    for table in damaged_tables {
        findings.fault("checksums", format!("{table} has failed its checksum"), REPLACE);
    }
    if unchecked_tables.is_empty() {
        findings.ok("checksums", "every table has some, or is small enough to get them at once");
    } else {
        let message = format!("none yet for {}", abridged(&unchecked_tables));
        let remedy =
            "run `syzring seal` where the tables are, or leave local ones to an idle server";
        findings.advice("checksums", message, remedy);
    }
    if let Some(folder) = &server.seal_folder
        && let Err(error) = may_make_and_fill(folder)
    {
        let message = format!("cannot write to {}: {error}", folder.display());
        findings.advice("checksums", message, "set XDG_CACHE_HOME, or each start verifies again");
    }
    Ok(())
}

fn in_use(files: &Files) -> impl Iterator<Item = &Listing> {
    [&files.table].into_iter().chain(&files.prefix).chain(&files.checksums)
}

fn local_part(mut files: Files) -> Option<Files> {
    files.copies.retain(|it| !it.is_remote());
    files.prefix.take_if(|it| it.is_remote());
    files.checksums.take_if(|it| it.is_remote());
    (!files.table.is_remote()).then_some(files)
}

pub fn examine_scrub(args: &ScrubArgs, findings: &mut Findings) {
    if !args.scrub {
        return findings.advice(
            "scrub",
            "not in use",
            "use --scrub to find damage before a request does",
        );
    }
    match args.damaged() {
        Ok(damaged) if damaged.is_empty() => findings.ok("scrub", "no damage on record"),
        Ok(damaged) => {
            for path in damaged {
                let remedy = format!("confirm with `syzring verify`, then {REPLACE}");
                findings.fault("scrub", format!("{path} failed its last check"), remedy);
            }
        }
        Err(error) => findings.fault(
            "scrub",
            format!("{error:#}"),
            "mend or remove the file, or name another with --scrub-state",
        ),
    }
}
