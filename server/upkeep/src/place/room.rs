//! How much room a folder has for a plan, and how that is freed.
//!
//! No prefix is cut in place, which would kill a server that has it mapped. But a removed file gives
//! its room back only when it is closed, and until then the disk seems smaller than it is.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use syzring_files::verify::first_difference;

use super::entry::Entry;
use crate::partial::{self, Partial};

/// A server closes removed files within a few seconds, or when its slowest request has ended.
const CLOSING_TIME: Duration = Duration::from_secs(60);

/// While a plan is carried out, the unfinished file of this name is locked, and holds the plan's size.
const CLAIM_FILE: &str = ".syzring-place";

/// The room of one run, which no other run can have meanwhile.
pub struct Claim {
    file: Partial,
    /// What the disk will have left.
    pub left_bytes: u64,
}

impl Claim {
    /// Shrinks every prefix that must, before any grows. The size of the plan is kept for the next run
    /// if it `follows_the_disk`, and not a budget that was given.
    pub fn make(
        folder: &Path,
        entries: &mut [Entry],
        follows_the_disk: bool,
    ) -> anyhow::Result<Claim> {
        partial::create_folder(folder)?;
        let mut file = Partial::open(&folder.join(CLAIM_FILE))?;
        // The files that an interrupted run has removed may still be open.
        let fits = if claimed_bytes(folder) > 0 { wait_for } else { partial::require_room };
        if let Err(error) = fits(folder, lacking_bytes(entries)) {
            file.discard();
            return Err(error);
        }
        let claimed = if follows_the_disk { total(entries, Entry::planned_bytes) } else { 0 };
        // A full disk cannot take even this, but then there is little that could be lost.
        let _ = file.truncate(0).and_then(|()| file.append(claimed.to_string().as_bytes()));

        // A cut takes room before it gives any, so the shortest come first.
        entries.sort_by_key(|entry| entry.bytes);
        for entry in entries.iter_mut().filter(|entry| entry.candidate.is_ok()) {
            if let Err(error) = shrink(entry) {
                entry.candidate = Err(error);
            }
        }
        wait_for(folder, lacking_bytes(entries))?;
        Ok(Claim {
            file,
            left_bytes: partial::free_bytes(folder)?.saturating_sub(lacking_bytes(entries)),
        })
    }

    pub fn end(self) {
        self.file.discard();
    }
}

/// The size of a plan that has not been carried out to its end, or 0.
fn claimed_bytes(folder: &Path) -> u64 {
    let text = fs::read_to_string(Partial::path_for(&folder.join(CLAIM_FILE)));
    text.unwrap_or_default().parse().unwrap_or(0)
}

/// What the disk can spare, up to `most_bytes`. It is never less than what is there, or than an
/// interrupted run has planned. `nearest` is the folder, or the one in which it will be made.
pub fn default_budget(
    folder: &Path,
    nearest: &Path,
    entries: &[Entry],
    most_bytes: u64,
) -> anyhow::Result<u64> {
    let files = || entries.iter().flat_map(Entry::files);
    let present_bytes = files().map(|file| partial::existing_bytes(file)).sum();
    let spare_bytes = partial::spare_bytes(nearest, files())?.min(most_bytes);
    Ok(spare_bytes.max(present_bytes).max(claimed_bytes(folder)))
}

/// How much more the plan takes than is there.
pub fn lacking_bytes(entries: &[Entry]) -> u64 {
    total(entries, Entry::planned_bytes).saturating_sub(total(entries, Entry::occupied_bytes))
}

fn total<'a>(entries: &[Entry<'a>], bytes: fn(&Entry<'a>) -> u64) -> u64 {
    entries.iter().map(bytes).sum()
}

/// Leaves a prefix no longer than planned, and removes any unfinished copy that will not be resumed.
fn shrink(&Entry { table, ref prefix, bytes, .. }: &Entry) -> anyhow::Result<()> {
    let (unfinished, present_bytes) = (Partial::path_for(prefix), partial::existing_bytes(prefix));
    let is_of_use =
        present_bytes < bytes && (1..=bytes).contains(&partial::existing_bytes(&unfinished));
    if unfinished.exists() && !is_of_use {
        Partial::open(prefix)?.discard();
    }
    if bytes > 0 {
        if present_bytes <= bytes || cut(prefix, bytes).is_ok() {
            return Ok(());
        }
        // What cannot be cut, as on a full disk, is copied from its table later.
        let difference = first_difference(prefix, &table.path, 0..bytes, drop)?;
        ensure!(difference.is_none(), "it differs from its prefix file, which is kept");
    }
    remove(prefix)
}

/// Puts a copy of its start in the place of a prefix, so that its table is never without one.
fn cut(prefix: &Path, bytes: u64) -> anyhow::Result<()> {
    let (old, mut new) = (File::open(prefix)?, Partial::open(prefix)?);
    // It keeps the date, which tells whether its table has changed since.
    let copied = new.append_from(&mut (&old).take(bytes)).and_then(|()| {
        Ok(File::open(Partial::path_for(prefix))?.set_modified(old.metadata()?.modified()?)?)
    });
    match copied {
        Ok(()) => new.commit(),
        Err(_) => {
            new.discard();
            copied
        }
    }
}

pub fn remove(prefix: &Path) -> anyhow::Result<()> {
    match fs::remove_file(prefix) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.context("cannot remove its prefix file"),
    }
}

/// Waits until a folder has this much room. After one wait in vain, thousands more would not help.
pub fn wait_for(folder: &Path, bytes: u64) -> anyhow::Result<()> {
    static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
    let start = Instant::now();
    while partial::require_room(folder, bytes).is_err() && !HAS_GIVEN_UP.load(Relaxed) {
        thread::sleep(Duration::from_millis(100));
        HAS_GIVEN_UP.fetch_or(start.elapsed() > CLOSING_TIME, Relaxed);
    }
    partial::require_room(folder, bytes)
        .context("restart any program that holds removed files open, and run this again")
}
