//! Writes down the checksum file that a pass makes, so that a later run can go on with it, and
//! examines one that exists.

use std::{
    fs::{self, File},
    io::{BufReader, Read},
    path::Path,
    time::Instant,
};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use syzring_files::verify::Pass;
use syzring_syzygy::table::{
    SEGMENT_BYTES,
    seal::{self, SEGMENTS_PER_PAGE, Subject},
};

use super::{
    check::{self, Check, Checkpoint},
    files::Table,
    jobs::Progress,
    ledger::Ledger,
    partial::Partial,
    sha256::Sums,
    state::{self, State},
    turns::Turns,
    version::{self, Version},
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

/// Gives tables their checksum files, for `seal` and for `place`.
pub struct Sealer {
    pub sums: Sums,
    /// Which tables have passed those sums.
    pub ledger: Ledger,
    /// Whether the embedded checksums go unchecked.
    pub trust: bool,
    pub turns: Turns,
}

impl Sealer {
    pub fn new(tables: &[Table]) -> Sealer {
        let (sums, ledger) = Default::default();
        Sealer { sums, ledger, trust: false, turns: Turns::for_tables(tables) }
    }

    /// Writes `target` if the table proves intact, unless it is up to date. Says which.
    pub fn seal(
        &self,
        table: &Table,
        target: &Path,
        progress: &mut Progress,
    ) -> anyhow::Result<&'static str> {
        let Sealer { sums, ledger, trust, turns } = self;
        let sha256 = sums.expected(table.file_name())?;
        let mut check = Check::open(Pass::sealing, table.name, &table.path, sha256)?;
        // A sound checksum file does not always spare us reading the table. It does not record whether
        // a SHA-256 list was checked. And if it was made on trust from a damaged table, it also seems
        // to fit the repaired one, which has the same size and embedded checksum.
        let was_sealed = check_file(target, &check.pass.subject()).is_ok();
        let needs_reading =
            sums.is_given() || version::is_newer(&table.path, target).unwrap_or(true);
        if was_sealed && (!needs_reading || ledger.has_passed(&table.path, &check)) {
            return Ok("up to date");
        }
        check.header()?;

        let file = compute(&mut check, target, Some(progress), || turns.take(table))?;
        let is_same = was_sealed && fs::read(target)? == fs::read(Partial::path_for(target))?;
        let verdict = match trust {
            false => check.finish(),
            true if is_same || !was_sealed => check.finish_on_trust(),
            // The table differs from what was sealed, and the old checksums may be the only evidence of
            // damage. So even `--trust` replaces them only if the table proves intact.
            true => check.finish().context("it no longer matches its checksum file, which is kept"),
        };
        check::remember(table.name, &table.path, &verdict);
        if verdict.is_err() || is_same {
            file.discard();
            verdict?;
            version::confirm(&table.path, target);
        } else {
            file.commit()?;
        }
        ledger.note_end(&table.path, &check, true);
        Ok(if is_same { "up to date" } else { "sealed" })
    }
}

/// Takes a check that seals to the end of the table, and returns a whole checksum file that is not
/// yet named. Each read is made in a `turn`.
pub fn compute<T>(
    check: &mut Check,
    target: &Path,
    mut progress: Option<&mut Progress>,
    turn: impl Fn() -> T,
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
    while let Some(chunk) = check.next_chunk_paced(|left_bytes| (left_bytes, turn()))? {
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
