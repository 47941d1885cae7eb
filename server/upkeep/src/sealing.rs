//! Writes a checksum file in the pass that checks its table, and examines one that exists.

use std::{
    fs::{self, File},
    io::{BufReader, Read},
    path::Path,
    time::Instant,
};

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};
use syzring_engine::{
    TableName,
    internals::seal::{self, SEGMENT_BYTES, SEGMENTS_PER_PAGE, Subject},
};

use super::{
    check::{self, Check, Checkpoint},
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

/// Takes `check` to the end of the table, and returns a whole checksum file that is not yet named.
pub fn compute(
    name: TableName,
    check: &mut Check,
    target: &Path,
    mut progress: Option<&mut Progress>,
) -> anyhow::Result<Partial> {
    let subject = subject(name, check);
    let mut pages = Pages { file: Partial::open(target)?, subject, crcs: Vec::new() };
    let state_file = target.with_extension("crc.state");
    match state::load::<SavedState>(&state_file) {
        Ok(Some(saved)) if pages.can_resume(&saved) && check.resume(&saved.check) => {
            pages.file.truncate(whole_pages(&saved) * SEGMENT_BYTES)?;
            pages.crcs = saved.crcs;
            progress.iter_mut().for_each(|progress| progress.jump_to(check.offset()));
        }
        _ => {
            let _ = fs::remove_file(&state_file);
            pages.file.truncate(0)?;
        }
    }

    let mut saved_at = Instant::now();
    while let Some(chunk) = check.next_chunk()? {
        pages.add(chunk)?;
        progress.iter_mut().for_each(|progress| progress.advance(chunk.len() as u64));
        if saved_at.elapsed() >= check.checkpoint_interval() {
            pages.file.sync()?;
            state::save(
                &state_file,
                &SavedState { check: check.checkpoint(), crcs: pages.crcs.clone() },
            )?;
            saved_at = Instant::now();
        }
    }

    let _ = fs::remove_file(&state_file);
    pages.finish()
}

fn whole_pages(saved: &SavedState) -> u64 {
    saved.check.offset.div_ceil(SEGMENT_BYTES) / SEGMENTS_PER_PAGE
}

/// A checksum file in the making.
struct Pages {
    file: Partial,
    subject: Subject,
    crcs: Vec<u32>,
}

impl Pages {
    fn can_resume(&self, saved: &SavedState) -> bool {
        let left_over = saved.check.offset.div_ceil(SEGMENT_BYTES) % SEGMENTS_PER_PAGE;
        saved.crcs.len() as u64 == left_over
            && whole_pages(saved) * SEGMENT_BYTES <= self.file.len_bytes()
    }

    fn add(&mut self, chunk: &[u8]) -> anyhow::Result<()> {
        for segment in chunk.chunks(SEGMENT_BYTES as usize) {
            self.crcs.push(seal::crc(segment));
            if self.crcs.len() as u64 == SEGMENTS_PER_PAGE {
                self.end_page()?;
            }
        }
        Ok(())
    }

    fn end_page(&mut self) -> anyhow::Result<()> {
        let number = self.file.len_bytes() / SEGMENT_BYTES;
        let page = seal::write_page(&self.subject, number, &self.crcs);
        self.crcs.clear();
        self.file.append(&page)
    }

    fn finish(mut self) -> anyhow::Result<Partial> {
        if !self.crcs.is_empty() {
            self.end_page()?;
        }
        Ok(self.file)
    }
}

/// What a checksum file for this table must name.
pub fn subject(name: TableName, check: &Check) -> Subject {
    let check::Subject { version, trailer, .. } = *check.subject();
    Subject { name, bytes: version.bytes, trailer }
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
