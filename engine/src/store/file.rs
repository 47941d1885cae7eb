//! One version of one file, and the checks of the bytes that are read from it.

use std::{io, sync::Arc};

use super::{
    DamageLog, Device, Fault, FileIds,
    identity::{self, Identity, Standing},
    opener::Slot,
};
use crate::{
    catalog::{Listing, Version},
    io::Descriptor,
    schedule::{FileId, SegmentKey},
    table::{SEGMENT_BYTES, TableName, seal},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Table,
    Prefix,
    Checksums { of: TableName, table_bytes: u64 },
}

/// One version of a file.
pub struct File {
    pub id: FileId,
    pub listing: Listing,
    pub device: Arc<Device>,
    pub role: Role,
    /// The file that has this one's checksums.
    pub checksums: Option<Arc<File>>,
    /// `None` with checksums, which tell versions apart by themselves, and for a stored file.
    pub(super) identity: Option<Identity>,
    pub slot: Slot,
    /// Where the id goes back to.
    pub(super) ids: Arc<FileIds>,
}

impl File {
    /// Fails if an open file is not this version. This may wait for a disk.
    pub(super) fn examine(&self, open: &Descriptor) -> io::Result<()> {
        let Some(identity) = &self.identity else {
            let same_size = Version::of(open.file())?.bytes == self.listing.bytes;
            return if same_size { Ok(()) } else { Err(identity::changed()) };
        };
        // `prefix` and `seal` renew the dates of the files that they find sound.
        if identity.examine(open.file())? && self.role == Role::Table {
            tracing::warn!(
                "{} has a new date, but passes for the table that was listed. If it was written \
                 to, verify it and reload the tables.",
                self.listing.path.display()
            );
        }
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.ids.retire(self.id);
    }
}

/// A file that can be read. It stays open for as long as this exists.
#[derive(Clone)]
pub struct OpenFile {
    pub file: Arc<File>,
    /// `None` under a [`Storage`](crate::Storage), which opens what it needs by itself.
    pub descriptor: Option<Arc<Descriptor>>,
}

impl OpenFile {
    /// Whether what has just been read is of the listed version. Fails if it is known not to be.
    pub(super) fn standing(&self) -> io::Result<Standing> {
        match (&self.file.identity, &self.descriptor) {
            (Some(identity), Some(open)) => identity.check(open.file()),
            _ => Ok(Standing::Listed),
        }
    }

    /// See [`File::examine`].
    pub(super) fn examine(&self) -> io::Result<()> {
        self.descriptor.as_ref().map_or(Ok(()), |open| self.file.examine(open))
    }

    /// Fills `bytes` with a segment, if the kernel's page cache has it and it is sound.
    pub fn peek(
        &self,
        key: SegmentKey,
        bytes: &mut [u8],
        crc: Option<u32>,
        log: &DamageLog,
    ) -> bool {
        let is_silent = || self.file.device.is_silent();
        self.descriptor.as_ref().is_some_and(|open| open.peek(key.offset(), bytes, is_silent))
            && self.standing().is_ok_and(|standing| standing == Standing::Listed)
            && self.verify(key, bytes, crc, log).is_ok()
    }

    /// Checks a segment that has just come from the kernel, against `crc` or against itself.
    pub(super) fn verify(
        &self,
        key: SegmentKey,
        bytes: &[u8],
        crc: Option<u32>,
        log: &DamageLog,
    ) -> Result<(), Fault> {
        let checked = match (self.file.role, crc) {
            (Role::Checksums { of, table_bytes }, _) => seal::check_page(bytes, key.segment())
                .and_then(|subject| {
                    let same = subject.name == of && subject.bytes == table_bytes;
                    if same { Ok(()) } else { Err(seal::OTHER_VERSION) }
                }),
            (_, Some(crc)) if crc != seal::crc(bytes) => Err(seal::MISMATCH),
            _ => Ok(()),
        };
        checked.map_err(|expected| {
            log.record(&self.file.listing.path, key.offset(), expected);
            // If the fault was in memory or on the way, the disk's own copy may be sound.
            self.descriptor.iter().for_each(|open| open.forget(key.offset(), SEGMENT_BYTES));
            Fault::Damaged(expected)
        })
    }
}
