//! Whether the folders can be listed, and whether a remote one can be read.

use syzring_engine::{Catalog, CatalogError, Variant};
use syzring_positions::permission::may_make_and_fill;
use syzring_syzygy::table::generate;

use super::findings::{Findings, REPLACE};
use crate::folders::{Added, Kind, Lister, Location, TableArgs, data_folder};

pub fn list(args: &TableArgs, findings: &mut Findings) -> anyhow::Result<Catalog> {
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
