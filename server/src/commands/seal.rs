//! `syzring seal`: writes a checksum file for each table that proves intact.
//!
//! The CRCs come from the very bytes that the embedded checksum vouches for, in a single pass.

use std::{
    fs::{self, File},
    io::{BufReader, Read},
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use syzring_engine::internals::seal::{self, SEGMENT_BYTES, SEGMENTS_PER_PAGE, SUFFIX, Subject};

use super::upkeep::{
    check::{self, Check, Checkpoint},
    files::{self, Table},
    jobs::{self, Job, JobArgs, Progress},
    ledger::Ledger,
    partial::{self, Partial},
    sha256::{Sha256Args, Sums},
    state::{self, State},
    version::{self, Version},
};

/// The file that records which tables an unfinished run has checked against a SHA-256 list.
const LEDGER_FILE: &str = ".syzring-seal";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Tables, or folders of them. Of two tables with one name, the later is sealed
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Where the checksum files go, best on a fast disk. They take 0.05% of the tables' size
    #[arg(long, value_name = "DIR", value_parser = super::flags::local_folder())]
    out: PathBuf,

    #[command(flatten)]
    sha256: Sha256Args,

    /// Seal the tables as they are, without checking their embedded checksums
    ///
    /// Damage that is already there will then pass for sound data.
    #[arg(long, conflicts_with = "sha256")]
    trust: bool,

    #[command(flatten)]
    jobs: JobArgs,
}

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

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (tables, sums) = (files::served(files::find(&args.paths)?), args.sha256.load()?);
    let jobs: Vec<_> = tables.iter().map(|it| it.job(it.companion(&args.out, SUFFIX))).collect();
    partial::create_folder(&args.out)?;
    let lacking = |job: &Job<_>| {
        seal::file_bytes(job.bytes).saturating_sub(partial::occupied_bytes(&job.file))
    };
    partial::require_room(&args.out, jobs.iter().map(lacking).sum())?;
    let ledger = Ledger::open(sums.is_given().then(|| args.out.join(LEDGER_FILE)))?;
    let outcome = jobs::run(&args.jobs, &jobs, |job, progress| {
        let sealed = seal_table(args, &sums, &ledger, job, progress);
        sealed.with_context(|| job.input.path.display().to_string())
    });
    ledger.forget();
    outcome
}

fn seal_table(
    args: &Args,
    sums: &Sums,
    ledger: &Ledger,
    Job { file: target, input: table, .. }: &Job<&Table>,
    progress: &mut Progress,
) -> anyhow::Result<&'static str> {
    let mut check = Check::open(&table.path, sums.expected(table.file_name())?)?;
    // A sound checksum file does not always spare us reading the table. It does not record whether
    // a SHA-256 list was checked. And if it was made on trust from a damaged table, it also seems
    // to fit the repaired one, which has the same size and embedded checksum.
    let was_sealed = check_file(target, &subject(table, &check)).is_ok();
    let needs_reading = sums.is_given() || version::is_newer(&table.path, target).unwrap_or(true);
    if was_sealed && (!needs_reading || ledger.has_passed(&table.path, &check)) {
        return Ok("up to date");
    }
    check::header(table.name, &table.path)?;

    let file = compute(table, &mut check, target, progress)?;
    let is_same = was_sealed && fs::read(target)? == fs::read(Partial::path_for(target))?;
    let verdict = match args.trust {
        false => check.finish(),
        true if is_same || !was_sealed => check.finish_on_trust(),
        // The table differs from what was sealed, and the old checksums may be the only evidence of
        // damage. So even `--trust` replaces them only if the table proves intact.
        true => check.finish().context("it no longer matches its checksum file, which is kept"),
    };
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

/// Takes `check` to the end of the table, and returns a whole checksum file that is not yet named.
fn compute(
    table: &Table,
    check: &mut Check,
    target: &Path,
    progress: &mut Progress,
) -> anyhow::Result<Partial> {
    let subject = subject(table, check);
    let mut pages = Pages { file: Partial::open(target)?, subject, crcs: Vec::new() };
    let state_file = target.with_file_name(format!("{}{SUFFIX}.state", table.file_name()));
    match state::load::<SavedState>(&state_file) {
        Ok(Some(saved)) if pages.can_resume(&saved) && check.resume(&saved.check) => {
            pages.file.truncate(whole_pages(&saved) * SEGMENT_BYTES)?;
            pages.crcs = saved.crcs;
            progress.jump_to(check.offset());
        }
        _ => {
            let _ = fs::remove_file(&state_file);
            pages.file.truncate(0)?;
        }
    }

    let mut saved_at = Instant::now();
    while let Some(chunk) = check.next_chunk()? {
        pages.add(chunk)?;
        progress.advance(chunk.len() as u64);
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
fn subject(table: &Table, check: &Check) -> Subject {
    let check::Subject { version, trailer, .. } = *check.subject();
    Subject { name: table.name, bytes: version.bytes, trailer }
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
