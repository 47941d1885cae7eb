//! Writes down the checksum file that a pass makes, so that a later run can go on with it, and
//! examines one that exists.

use std::{
    fs::{self, File},
    io::{BufReader, Read},
    path::Path,
    time::Instant,
};

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};
use syzring_syzygy::table::{
    SEGMENT_BYTES,
    seal::{self, SEGMENTS_PER_PAGE, Subject},
};

use super::{
    check::{Check, Checkpoint},
    jobs::Progress,
    partial::Partial,
    state::{self, State},
    version::Version,
};

/// What is needed to resume sealing a table, besides the whole pages in its unfinished checksum
/// file.
#[derive(Serialize, Deserialize)]
struct SavedState {
    check: Checkpoint,
    /// The CRCs after the last whole page.
    crcs: Vec<u32>,
}

impl State for SavedState {
    const FORMAT: &'static str = "syzring seal 1";

    fn versions(&mut self) -> impl Iterator<Item = &mut Version> {
        [&mut self.check.subject.version].into_iter()
    }
}

/// Takes a check that seals to the end of the table, and returns a whole checksum file that is not
/// yet named.
pub fn compute(
    check: &mut Check,
    target: &Path,
    mut progress: Option<&mut Progress>,
) -> anyhow::Result<Partial> {
    let (mut file, state_file) = (Partial::open(target)?, target.with_extension("crc.state"));
    let saved = state::load::<SavedState>(&state_file).ok().flatten();
    let kept_bytes = saved.and_then(|saved| {
        let pages = saved.check.offset.div_ceil(SEGMENT_BYTES) / SEGMENTS_PER_PAGE;
        let fits = pages * SEGMENT_BYTES <= file.len_bytes()
            && (saved.crcs.len() as u64) < SEGMENTS_PER_PAGE;
        (fits && check.resume(&saved.check, saved.crcs)).then_some(pages * SEGMENT_BYTES)
    });
    if kept_bytes.is_none() {
        let _ = fs::remove_file(&state_file);
    }
    file.truncate(kept_bytes.unwrap_or(0))?;
    progress.iter_mut().for_each(|progress| progress.jump_to(check.offset()));

    let mut saved_at = Instant::now();
    while let Some(chunk) = check.next_chunk()? {
        progress.iter_mut().for_each(|progress| progress.advance(chunk.len() as u64));
        file.append(&check.pass.take_full_pages())?;
        if saved_at.elapsed() >= check.checkpoint_interval() {
            file.sync()?;
            let saved = SavedState { check: check.checkpoint(), crcs: check.pass.crcs().to_vec() };
            state::save(&state_file, &saved)?;
            saved_at = Instant::now();
        }
    }

    let _ = fs::remove_file(&state_file);
    let (last_page, _) = check.pass.finish();
    file.append(&last_page).map(|()| file)
}

/// Requires that every page of a checksum file is sound, and was made from `subject`.
pub fn check_file(path: &Path, subject: &Subject) -> anyhow::Result<()> {
    const STALE: &str = "made from another version of the table";
    let file = File::open(path)?;
    let bytes = file.metadata()?.len();
    ensure!(bytes > 0, "empty");
    let (mut file, mut page) = (BufReader::with_capacity(1 << 20, file), Vec::new());
    for number in 0..bytes.div_ceil(SEGMENT_BYTES) {
        page.clear();
        file.by_ref().take(SEGMENT_BYTES).read_to_end(&mut page)?;
        let named = seal::check_page(&page, number).map_err(|expected| {
            anyhow!("damaged at offset {}: expected {expected}", number * SEGMENT_BYTES)
        })?;
        ensure!(named == *subject, STALE);
    }
    ensure!(bytes == seal::file_bytes(subject.bytes), "truncated");
    Ok(())
}
