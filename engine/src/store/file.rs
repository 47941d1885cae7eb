//! One version of one file, and the checks of the bytes that are read from it.

use std::{io, sync::Arc};

use super::{
    DamageLog, Device, Fault, FileIds,
    identity::{self, Identity, VersionCheck},
    opener::DescriptorSlot,
};
use crate::{
    catalog::{Listing, Version},
    io::Descriptor,
    schedule::{FileId, SegmentKey},
    table::{SEGMENT_BYTES, TableName, seal},
};

/// What a file is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A table, or a copy of one.
    Table,
    /// The first bytes of a table, usually on a faster device.
    Prefix,
    /// The checksum file of the table with this name and size.
    Checksums { of: TableName, table_bytes: u64 },
}

/// One version of a file. It is open only while its `slot`, or a read, holds a descriptor.
pub struct File {
    pub id: FileId,
    pub listing: Listing,
    pub device: Arc<Device>,
    pub role: Role,
    /// The checksum file against which this one is verified.
    pub checksums: Option<Arc<File>>,
    /// Notices when the file changes on disk. A file that is verified against checksums needs no
    /// such watch, and for a file in a [`Storage`](crate::Storage) none is possible.
    pub(super) identity: Option<Identity>,
    pub slot: DescriptorSlot,
    /// Takes the id back when this file is dropped.
    pub(super) ids: Arc<FileIds>,
}

impl File {
    /// Fails if the open file is not the version that was listed. With checksums only the size is
    /// compared here, since each segment is verified when it is read. This may wait for a disk.
    pub(super) fn examine(&self, open: &Descriptor) -> io::Result<()> {
        let Some(identity) = &self.identity else {
            let same_size = Version::of(open.file())?.bytes == self.listing.bytes;
            return if same_size { Ok(()) } else { Err(identity::changed()) };
        };
        // Warn only about tables. A new date is normal for prefix and checksum files, because
        // `syzring prefix` and `syzring seal` renew the dates of those that they find sound.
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
    /// This is `None` if the file is read through a [`Storage`](crate::Storage), which opens what
    /// it needs by itself.
    pub descriptor: Option<Arc<Descriptor>>,
}

impl OpenFile {
    /// Checks, after a read, that the bytes came from the version that was listed. Fails if the
    /// file is known to have changed. This never waits for a disk.
    pub(super) fn check_version(&self) -> io::Result<VersionCheck> {
        match (&self.file.identity, &self.descriptor) {
            (Some(identity), Some(open)) => identity.check(open.file()),
            _ => Ok(VersionCheck::Unchanged),
        }
    }

    /// See [`File::examine`].
    pub(super) fn examine(&self) -> io::Result<()> {
        self.descriptor.as_ref().map_or(Ok(()), |open| self.file.examine(open))
    }

    /// Fills `bytes` with a segment from the kernel's page cache. Returns false if the segment is
    /// not there, may be from another version of the file, or fails its checksum.
    pub fn peek(
        &self,
        key: SegmentKey,
        bytes: &mut [u8],
        crc: Option<u32>,
        log: &DamageLog,
    ) -> bool {
        let is_silent = || self.file.device.watchdog.is_silent();
        self.descriptor.as_ref().is_some_and(|open| open.peek(key.offset(), bytes, is_silent))
            && self.check_version().is_ok_and(|check| check == VersionCheck::Unchanged)
            && self.verify(key, bytes, crc, log).is_ok()
    }

    /// Verifies a segment that has just been read, and records a failure in `log`.
    ///
    /// A page of a checksum file carries its own checksum. Any other segment is compared with
    /// `crc`, and passes if there is none.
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
            // The damage may have happened in memory or on the way from the disk. Make the kernel
            // read the segment afresh next time, since the disk's copy may be sound.
            self.descriptor
                .iter()
                .for_each(|open| open.drop_from_page_cache(key.offset(), SEGMENT_BYTES));
            Fault::Damaged(expected)
        })
    }
}
