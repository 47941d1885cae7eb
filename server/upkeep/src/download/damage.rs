//! Finds the segments in which a damaged table differs from its checksum files.
//!
//! The pass that has found the table damaged leaves a *draft*, which is a checksum file of what it
//! read. So the table is read here only where that pass did not get to, as after a bad sector.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use rustix::io::Errno;
use syzring_engine::TableName;
use syzring_files::{
    buffer::{ALIGNMENT, Buffer},
    verify::{Pass, SealFolder, open_uncached},
};
use syzring_syzygy::table::{
    SEGMENT_BYTES,
    seal::{self, SEGMENTS_PER_PAGE, Subject},
};

use crate::{jobs::Progress, names};

/// The most bad segments that are kept track of, which is 2 GiB of a table.
const MOST_SEGMENTS: usize = 1 << 18;

/// How much of a table one page of a checksum file covers.
const SPAN_BYTES: u64 = SEGMENTS_PER_PAGE * SEGMENT_BYTES;

pub struct Damage {
    /// The file that has it.
    pub table: File,
    pub table_bytes: u64,
    /// The offset of each bad segment, with the CRC that each checksum file has for it. These differ
    /// only if one was made on trust.
    pub segments: BTreeMap<u64, Vec<u32>>,
}

impl Damage {
    /// Fails if the checksum files show no damage, or too much. What none of them has a sound page
    /// for is taken to be good.
    pub fn find(
        name: TableName,
        path: &Path,
        flash: &[PathBuf],
        draft: Option<File>,
        progress: &mut Progress,
    ) -> anyhow::Result<Damage> {
        let table = open_uncached(path).context("cannot open the table")?;
        let table_bytes = table.metadata()?.len();
        let present = Pass::verifying(name, &table, table_bytes).ok().map(|pass| pass.subject());
        let as_seal = |file| Seal::new(file, name, table_bytes);
        let draft = draft.and_then(as_seal).filter(|draft| Some(draft.subject) == present);
        let files = places(name, path, flash).filter(|it| it.is_file()).flat_map(File::open);
        let mut seals = Vec::from_iter(files.filter_map(as_seal));

        // If none is for a table that ends as this one does, its end may be what is damaged. But
        // only the end tells a table from its twin, into which the twin's checksums would turn it.
        let other = seals.first().filter(|_| !names::has_unrounded_twin(name));
        let fitting = seals.iter().find(|seal| Some(seal.subject) == present).or(other);
        let subject = fitting.context("no checksum file fits it")?.subject;
        seals.retain(|seal| seal.subject == subject);

        let (mut segments, mut buffer) = (BTreeMap::new(), Buffer::default());
        for start in (0..table_bytes).step_by(SPAN_BYTES as usize) {
            let span = start..table_bytes.min(start + SPAN_BYTES);
            let sealed = Vec::from_iter(seals.iter().filter_map(|seal| seal.crcs(&span)));
            if sealed.is_empty() {
                continue;
            }
            let found = match draft.as_ref().and_then(|draft| draft.crcs(&span)) {
                Some(crcs) => crcs.into_iter().map(Some).collect(),
                None => {
                    progress.jump_to(start);
                    progress.advance(span.end - start);
                    read_crcs(&table, span.clone(), &mut buffer)
                }
            };
            for (index, (offset, found)) in offsets(&span).zip(found).enumerate() {
                let wanted = sealed.iter().map(|crcs| crcs[index]);
                if wanted.clone().any(|crc| Some(crc) != found) {
                    segments.insert(offset, wanted.collect());
                }
            }
            ensure!(segments.len() <= MOST_SEGMENTS, "too much of it is damaged");
        }
        ensure!(!segments.is_empty(), "its checksum file does not show where it is damaged");
        Ok(Damage { table, table_bytes, segments })
    }
}

/// Whether the disk, dm-integrity or the file system has lost part of a file.
pub fn is_bad_sector(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::IO | Errno::ILSEQ | Errno::NODATA | Errno::BADMSG | Errno::UCLEAN))
}

/// Where a table's checksum files may be.
fn places(name: TableName, table: &Path, flash: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let linked = table.canonicalize().ok().filter(|_| table.is_symlink());
    let on_flash = flash.iter().map(|folder| folder.join(table.file_name().unwrap_or_default()));
    let tables = [table.to_owned()].into_iter().chain(linked).chain(on_flash);
    let own = SealFolder::usual().map(|folder| folder.seal_path(name));
    tables.map(|table| seal::path_beside(&table)).chain(own)
}

/// A checksum file of which any page may be damaged or missing.
struct Seal {
    file: File,
    subject: Subject,
}

impl Seal {
    /// Gives `None` unless its first sound page is for a table of this name and size.
    fn new(file: File, name: TableName, table_bytes: u64) -> Option<Seal> {
        let mut numbers = 0..table_bytes.div_ceil(SPAN_BYTES);
        let (subject, _) = numbers.find_map(|number| read_page(&file, table_bytes, number))?;
        ((subject.name, subject.bytes) == (name, table_bytes)).then_some(Seal { file, subject })
    }

    /// The CRCs in the page that covers `span`, if that is sound.
    fn crcs(&self, span: &Range<u64>) -> Option<Vec<u32>> {
        let page = read_page(&self.file, self.subject.bytes, span.start / SPAN_BYTES);
        let (_, page) = page.filter(|(subject, _)| *subject == self.subject)?;
        offsets(span).map(|offset| seal::crc_in(&page, offset - span.start)).collect()
    }
}

fn read_page(file: &File, table_bytes: u64, number: u64) -> Option<(Subject, Vec<u8>)> {
    let offset = number * SEGMENT_BYTES;
    let mut page = vec![0; SEGMENT_BYTES.min(seal::file_bytes(table_bytes) - offset) as usize];
    file.read_exact_at(&mut page, offset).ok()?;
    Some((seal::check_page(&page, number).ok()?, page))
}

/// Where the segments of a part of a table start.
fn offsets(part: &Range<u64>) -> impl Iterator<Item = u64> + use<> {
    part.clone().step_by(SEGMENT_BYTES as usize)
}

/// The CRC of each segment in a part of a table, or `None` for one that cannot be read.
fn read_crcs(table: &File, part: Range<u64>, buffer: &mut Buffer) -> Vec<Option<u32>> {
    let len = (part.end - part.start) as usize;
    let room = &mut buffer.reserve(len)[..len.next_multiple_of(ALIGNMENT)];
    if table.read_at(room, part.start).is_ok_and(|read| read >= len) {
        room[..len].chunks(SEGMENT_BYTES as usize).map(|it| Some(seal::crc(it))).collect()
    } else if len <= SEGMENT_BYTES as usize {
        vec![None]
    } else {
        let alone = |offset| read_crcs(table, offset..part.end.min(offset + SEGMENT_BYTES), buffer);
        offsets(&part).flat_map(alone).collect()
    }
}
