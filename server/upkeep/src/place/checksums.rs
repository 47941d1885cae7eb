//! A table's checksum file on flash. It is copied if the table has one elsewhere, and else made.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use syzring_files::verify::{Pass, SealFolder};
use syzring_syzygy::table::{
    checksum::Checksum,
    seal::{self, Subject},
};

use crate::{
    check::{Check, Finding},
    files::Table,
    jobs::Progress,
    partial::{self, Partial},
    sealing::{self, Sealer},
    version,
};

/// The checksum files that may spare the table a pass, as far as their size and date tell.
pub fn at_hand(table: &Table, target: &Path) -> impl Iterator<Item = PathBuf> {
    let own = SealFolder::usual().map(|folder| folder.seal_path(table.name));
    [target.to_owned(), seal::path_beside(&table.path)].into_iter().chain(own).filter(|path| {
        partial::existing_bytes(path) == seal::file_bytes(table.bytes)
            && version::is_newer(&table.path, path).is_ok_and(|it| !it)
    })
}

/// What a checksum file of the table must name.
pub fn subject(table: &Table) -> anyhow::Result<Subject> {
    Ok(Check::open(Pass::verifying, table.name, &table.path, None)?.pass.subject())
}

/// The first of those at hand that is sound.
pub fn find(table: &Table, subject: &Subject, target: &Path) -> Option<PathBuf> {
    at_hand(table, target).find(|path| sealing::check_file(path, subject).is_ok())
}

/// Makes `target` a sound checksum file of the table, and says what it did. Gives `None` for a table
/// that was written without an embedded checksum, which nothing could vouch for.
pub fn update(
    sealer: &Sealer,
    table: &Table,
    target: &Path,
    progress: &mut Progress,
) -> anyhow::Result<Option<&'static str>> {
    let subject = subject(table)?;
    if subject.trailer == Checksum::NONE.0 {
        return Ok(None);
    }
    match find(table, &subject, target) {
        None => sealer.seal(table, target, progress).map(Some).map_err(|error| {
            match error.downcast_ref() {
                Some(Finding::Damaged(_)) => {
                    anyhow!("{error}. `syzring download` mends or replaces it")
                }
                _ => error,
            }
        }),
        Some(found) if found == target => Ok(Some("up to date")),
        Some(found) => {
            let mut file = Partial::open(target)?;
            file.truncate(0)?;
            file.append(&fs::read(found)?)?;
            sealing::check_file(&Partial::path_for(target), &subject)?;
            file.commit().map(|()| Some("sealed"))
        }
    }
}
