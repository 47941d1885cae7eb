//! Whether any table is truncated, and whether prefix and checksum files match their
//! tables.
//!
//! Only the ends of each table are read. What lies between is for `verify` and the scrub.

use std::{fs::File, num::NonZeroUsize};

use anyhow::ensure;
use syzring_engine::{
    Backend, Catalog, CatalogError, Config, Statistics, TableName, Tablebase, Variant,
};
use syzring_files::{
    catalog::{Files, Listing, inspect::index_ends},
    verify::{Pass, open_uncached},
};
use syzring_positions::{abridged, permission::may_make_and_fill};
use syzring_syzygy::table::{generate, is_table_size};

use super::{
    findings::{Findings, Level},
    gaps,
};
use crate::{
    folders::{Added, Kind, Lister, Location, TableArgs, data_folder},
    jobs, prefix,
    scrub::ScrubArgs,
    sealing,
};

/// How many tables are examined at once, which is enough to keep the disks of an array busy.
const THREADS: NonZeroUsize = NonZeroUsize::new(16).unwrap();

const REPLACE: &str = "fetch it again; `syzring download` replaces damaged tables";

/// The state of a table's companion, which is its prefix file or its checksum file.
#[derive(PartialEq)]
enum Companion {
    Sound,
    Missing,
    /// A prefix that matches its table, but does not cover the whole index.
    Short,
    Unusable(String),
    /// It or its table is remote. To examine all such files would take thousands of requests.
    Unexamined,
}

/// Returns the local tables that a server would use, each with its other local files.
pub fn examine(
    args: &TableArgs,
    config: Config,
    findings: &mut Findings,
) -> anyhow::Result<Vec<Files>> {
    let catalog = list(args, findings)?;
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
    let verdicts =
        jobs::map_with_progress(THREADS, &whole, |(name, files)| examine_companions(*name, files))?;
    let (mut prefixes, mut checksums) = (Vec::new(), Vec::new());
    for ((name, files), verdict) in whole.into_iter().zip(verdicts) {
        match verdict {
            Ok([prefix, crcs]) => {
                prefixes.push((*name, prefix));
                checksums.push((*name, crcs));
            }
            Err(error) => {
                let message = format!("{}: {error:#}", files.table.path.display());
                findings.fault("tables", message, format!("check its permissions, or {REPLACE}"));
            }
        }
    }

    if args.hot_prefix.is_empty() {
        let remedy = "if the tables are on hard disks, run `syzring prefix` onto an SSD and use \
                      --hot-prefix";
        findings.advice("prefixes", "not in use", remedy);
    } else {
        // With `--budget` some tables get no prefix, but if none has one, something is wrong.
        let any = tables.iter().any(|(_, files)| files.prefix.is_some());
        let missing = if any { Level::Advice } else { Level::Fault };
        let passed = "one that matches at both ends; `syzring prefix` compares the rest";
        report_companions("prefixes", passed, "run `syzring prefix`", missing, &prefixes, findings);
    }
    examine_trust(catalog, config, findings)?;
    if !args.checksums.is_empty() {
        report_companions(
            "checksums",
            "a sound file",
            "run `syzring seal`",
            Level::Fault,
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

fn list(args: &TableArgs, findings: &mut Findings) -> anyhow::Result<Catalog> {
    let mut catalog = Catalog::new();
    let mut folders = args.folders();
    if args.are_default() {
        let folder = data_folder()?;
        if generate::lacks_any(&folder)
            && let Err(error) = may_make_and_fill(&folder)
        {
            let message = format!("cannot generate tables in {}: {error}", folder.display());
            findings.fault("tables", message, "set XDG_DATA_HOME, or use --standard DIR");
        }
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            folders.insert(0, (Kind::Tables(Variant::Standard), Location::Local(folder)));
        } else {
            let message = "none yet: the server would generate those of 3 pieces";
            findings.advice("tables", message, "run `syzring download --pieces 5`");
        }
    }
    let mut lister = Lister::new(args, None);
    for (kind, location) in folders {
        report_folder(kind, &location, lister.add(&mut catalog, kind, &location), findings);
    }
    Ok(catalog)
}

/// Reports what a folder's listing has found and rejected, and tries a read if it is remote.
fn report_folder(
    kind: Kind,
    location: &Location,
    added: anyhow::Result<Added>,
    findings: &mut Findings,
) {
    let check = match kind {
        Kind::Tables(_) => "tables",
        Kind::Prefixes => "prefixes",
        Kind::Checksums => "checksums",
    };
    let remedy = match location {
        Location::Local(_) => "check the path, its permissions, and that its disk is mounted",
        Location::Remote(_) => "check the address and the credentials; a mirror needs index pages",
    };
    let Added { folder, scan, remote } = match added {
        Ok(added) => added,
        Err(error) => return findings.fault(check, error, remedy),
    };
    for problem in scan.rejected {
        let is_truncated = matches!(problem, CatalogError::Truncated { .. });
        findings.fault(check, problem, if is_truncated { REPLACE } else { remedy });
    }
    if let Kind::Tables(variant) = kind {
        findings.ok(check, format!("{} {variant} files in {folder}", scan.files));
    }
    match remote.and_then(|remote| remote.try_reading()) {
        Some(Ok(())) => findings.ok("remote", format!("{folder} answers a read of a range")),
        Some(Err(error)) => findings.fault("remote", error, "mend the host, or use another"),
        None => {}
    }
}

/// The state of a table's prefix file and of its checksum file.
fn examine_companions(name: TableName, files: &Files) -> anyhow::Result<[Companion; 2]> {
    let table = &files.table;
    if table.is_remote() {
        let state =
            |it: &Option<_>| it.as_ref().map_or(Companion::Missing, |_| Companion::Unexamined);
        return Ok([&files.prefix, &files.checksums].map(state));
    }
    let [_, index_bytes] = index_ends(name, &File::open(&table.path)?)?;
    let prefix = files.prefix.as_ref().map_or(Companion::Missing, |prefix| {
        if prefix.is_remote() {
            return Companion::Unexamined;
        }
        let path = prefix.path.display();
        match prefix::belongs_to(&prefix.path, &table.path) {
            Ok(true) if prefix.bytes < index_bytes => Companion::Short,
            Ok(true) => Companion::Sound,
            Ok(false) => Companion::Unusable(format!("{path}: stale, it differs from its table")),
            Err(error) => Companion::Unusable(format!("{path}: {error}")),
        }
    });
    let subject = Pass::verifying(name, open_uncached(&table.path)?, table.bytes)?.subject();
    ensure!(subject.trailer != [0; _], "it ends in zeros, as after an interrupted download");
    let Some(checksums) = &files.checksums else { return Ok([prefix, Companion::Missing]) };
    if checksums.is_remote() {
        return Ok([prefix, Companion::Unexamined]);
    }
    match sealing::check_file(&checksums.path, &subject) {
        Ok(()) => Ok([prefix, Companion::Sound]),
        Err(e) => Ok([prefix, Companion::Unusable(format!("{}: {e}", checksums.path.display()))]),
    }
}

/// Sums up one kind of companion over all tables. `passed` describes a sound one.
fn report_companions(
    check: &'static str,
    passed: &str,
    remedy: &str,
    missing_level: Level,
    states: &[(TableName, Companion)],
    findings: &mut Findings,
) {
    let with = |wanted: Companion| -> Vec<TableName> {
        states.iter().filter(|(_, state)| *state == wanted).map(|(name, _)| *name).collect()
    };
    for (_, state) in states {
        if let Companion::Unusable(message) = state {
            findings.fault(check, message, remedy);
        }
    }
    let (missing, short) = (with(Companion::Missing), with(Companion::Short));
    if !missing.is_empty() {
        findings.add(missing_level, check, format!("missing for {}", abridged(&missing)), remedy);
    }
    if !short.is_empty() {
        let message = format!("short of the whole index for {}", abridged(&short));
        findings.advice(check, message, format!("{remedy}, with a larger --budget or none"));
    }
    if let sound @ 1.. = with(Companion::Sound).len() {
        findings.ok(check, format!("{sound} of {} tables have {passed}", states.len()));
    }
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
