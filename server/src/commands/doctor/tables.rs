//! Whether any table is truncated or missing, and whether prefix and checksum files match their
//! tables.
//!
//! Only the ends of each table are read. What lies between is for `verify` and the scrub.

use std::{collections::BTreeSet, fs::File, num::NonZeroUsize, path::PathBuf};

use syzring_engine::{
    Catalog, CatalogError, Metric, Scan, TableName, Variant,
    internals::{
        Files, catalog_files, generate, index_ends, is_table_size, reachable, seal::Subject,
        table_material,
    },
};

use super::{Findings, Level};
use crate::{
    commands::{
        flags::{TableArgs, abridged, data_folder, folders},
        prefix,
        scrub::ScrubArgs,
        seal,
        upkeep::{check::Check, jobs},
    },
    util::permission::may_make_and_fill,
};

/// How many tables are examined at once, which is enough to keep the disks of an array busy.
const THREADS: NonZeroUsize = NonZeroUsize::new(16).unwrap();

const REPLACE: &str = "fetch it again; `syzring download` replaces damaged standard tables";

/// The state of a table's companion, which is its prefix file or its checksum file.
#[derive(PartialEq)]
enum Companion {
    Sound,
    Missing,
    /// A prefix that matches its table, but does not cover the whole index.
    Short,
    Unusable(String),
}

/// Returns the files that a server would use.
pub fn examine(args: &TableArgs, findings: &mut Findings) -> anyhow::Result<Vec<Files>> {
    let catalog = list(args, findings)?;
    examine_gaps(&catalog, findings);

    let tables: Vec<_> = catalog_files(&catalog).collect();
    // Tables of an impossible size were reported when their folder was listed.
    let whole: Vec<_> = tables.iter().filter(|(_, it)| is_table_size(it.table.bytes)).collect();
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
    if args.checksums.is_empty() {
        let remedy =
            "run `syzring seal` and use --checksums, unless the storage checks reads itself";
        findings.advice("checksums", "not in use", remedy);
    } else {
        report_companions(
            "checksums",
            "a sound file",
            "run `syzring seal`",
            Level::Fault,
            &checksums,
            findings,
        );
    }
    Ok(tables.into_iter().map(|(_, files)| files).collect())
}

fn list(args: &TableArgs, findings: &mut Findings) -> anyhow::Result<Catalog> {
    let mut catalog = Catalog::new();
    let mut sources: Vec<(Variant, PathBuf)> = args
        .variants()
        .flat_map(|(it, lists)| folders(lists).map(move |path| (it, path)))
        .collect();
    if args.are_default() {
        let folder = data_folder()?;
        if generate::lacks_any(&folder)
            && let Err(error) = may_make_and_fill(&folder)
        {
            let message = format!("cannot generate tables in {}: {error}", folder.display());
            findings.fault("tables", message, "set XDG_DATA_HOME, or use --standard DIR");
        }
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            sources.push((Variant::Standard, folder));
        } else {
            let message = "none yet: the server would generate those of 3 pieces";
            findings.advice("tables", message, "run `syzring download --pieces 5`");
        }
    }
    for (variant, folder) in sources {
        if let Some(files) = report_scan("tables", catalog.add_folder(variant, &folder), findings) {
            findings.ok("tables", format!("{files} {variant} files in {}", folder.display()));
        }
    }
    for folder in folders(&args.hot_prefix) {
        report_scan("prefixes", catalog.add_prefix_folder(folder), findings);
    }
    for folder in folders(&args.checksums) {
        report_scan("checksums", catalog.add_checksum_folder(folder), findings);
    }
    Ok(catalog)
}

/// Reports what a folder's listing has rejected, and returns the number of its files.
fn report_scan(
    check: &'static str,
    scan: Result<Scan, CatalogError>,
    findings: &mut Findings,
) -> Option<usize> {
    let (files, problems) = match scan {
        Ok(scan) => (Some(scan.files), scan.rejected),
        Err(error) => (None, vec![error]),
    };
    for problem in problems {
        let remedy = match problem {
            CatalogError::Truncated { .. } => REPLACE,
            _ => "check the path, its permissions, and that its disk is mounted",
        };
        findings.fault(check, problem, remedy);
    }
    files
}

fn examine_gaps(catalog: &Catalog, findings: &mut Findings) {
    for gap in catalog.gaps() {
        let Some(first) = gap.tables.first() else { continue };
        // An operator may choose to leave out the largest DTZ tables. A gap is a fault only if it
        // is in the WDL tables, or if a DTZ table that is present depends on a missing one.
        let dtz_tables = catalog_files(catalog)
            .map(|(name, _)| name)
            .filter(|name| (name.variant(), name.metric()) == (first.variant(), Metric::Dtz));
        let needed: BTreeSet<_> = reachable(first.variant(), dtz_tables.map(table_material));
        let harmful = first.metric() == Metric::Wdl
            || gap.tables.iter().any(|&name| needed.contains(&table_material(name)));
        let remedy = match (first.variant(), gap.tables.as_slice()) {
            (Variant::Standard, few) if few.len() <= 3 => {
                let names: Vec<_> = few.iter().map(|&it| table_material(it).to_string()).collect();
                format!("run `syzring download --out DIR {}`", names.join(" "))
            }
            (Variant::Standard, _) => "fetch them with `syzring download`".to_owned(),
            _ => "add them to one of the folders".to_owned(),
        };
        findings.add(if harmful { Level::Fault } else { Level::Advice }, "tables", gap, remedy);
    }
}

/// The state of a table's prefix file and of its checksum file.
fn examine_companions(name: TableName, files: &Files) -> anyhow::Result<[Companion; 2]> {
    let table = &files.table;
    let [_, index_bytes] = index_ends(name, &File::open(&table.path)?)?;
    let prefix = files.prefix.as_ref().map_or(Companion::Missing, |prefix| {
        let path = prefix.path.display();
        match prefix::belongs_to(&prefix.path, &table.path) {
            Ok(true) if prefix.bytes < index_bytes => Companion::Short,
            Ok(true) => Companion::Sound,
            Ok(false) => Companion::Unusable(format!("{path}: stale, it differs from its table")),
            Err(error) => Companion::Unusable(format!("{path}: {error}")),
        }
    });
    let Some(checksums) = &files.checksums else { return Ok([prefix, Companion::Missing]) };
    let trailer = Check::open(&table.path, None)?.subject().trailer;
    match seal::check_file(&checksums.path, &Subject { name, bytes: table.bytes, trailer }) {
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
