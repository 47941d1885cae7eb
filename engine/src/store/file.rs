//! One version of one file, and the checks of the bytes that are read from it.

use std::{io, sync::Arc};

use super::{
    CacheDevice, DamageLog, Device, Fault, FileIds,
    identity::{self, Identity, VersionCheck},
    opener::DescriptorSlot,
};
use crate::{
    catalog::{Listing, Remote, Version},
    disk_cache::{Entry, Key},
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
    /// The checksum file of the table with this name, and this size if that is known.
    Checksums { of: TableName, table_bytes: Option<u64> },
}

/// One version of a file. It is open only while its `slot`, or a read, holds a descriptor.
pub struct File {
    pub id: FileId,
    pub listing: Listing,
    pub device: Arc<Device>,
    /// Where its segments are kept, if they are.
    pub(super) disk_cache: Option<Arc<CacheDevice>>,
    pub role: Role,
    /// The checksum file against which this one is verified.
    pub checksums: Option<Arc<File>>,
    /// Notices when the file changes on disk. A file that is verified against checksums needs no
    /// such watch, a remote one has its own, and for a file in a [`Storage`](crate::Storage) none is
    /// possible.
    pub(super) identity: Option<Identity>,
    pub slot: DescriptorSlot,
    /// Takes the id back when this file is dropped.
    pub(super) ids: Arc<FileIds>,
}

impl File {
    /// Where it ends. A remote file whose size is not known yet may be read at any offset.
    pub fn end(&self) -> u64 {
        self.listing.size().unwrap_or(u64::MAX)
    }

    /// The way to read a segment from the disk cache, if that has it.
    pub fn in_disk_cache(self: &Arc<Self>, key: SegmentKey) -> Option<OpenFile> {
        let (CacheDevice { cache, descriptor, .. }, key) = self.cache_key(key)?;
        let entry = Some(cache.find(key)?);
        Some(OpenFile { file: Arc::clone(self), descriptor: Some(Arc::clone(descriptor)), entry })
    }

    fn cache_key(&self, key: SegmentKey) -> Option<(&CacheDevice, Key)> {
        Some((self.disk_cache.as_ref()?, Key::new(self.listing.fingerprint()?, key.segment())))
    }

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
    /// This is `None` if the file is remote or is read through a [`Storage`](crate::Storage).
    pub descriptor: Option<Arc<Descriptor>>,
    /// If this is set, only that one segment is read, and `descriptor` is the disk cache's.
    pub entry: Option<Entry>,
}

impl OpenFile {
    fn cached(&self) -> Option<(&CacheDevice, Entry)> {
        self.file.disk_cache.as_deref().zip(self.entry)
    }

    /// The device that makes the read.
    pub fn device(&self) -> &Arc<Device> {
        self.cached().map_or(&self.file.device, |(cache, _)| &cache.device)
    }

    /// The remote file, if the read goes there.
    pub fn remote(&self) -> Option<&Remote> {
        self.file.listing.remote.as_ref().filter(|_| self.entry.is_none())
    }

    /// Where a segment lies in what the descriptor reads.
    pub(super) fn offset(&self, key: SegmentKey) -> u64 {
        self.entry.map_or(key.offset(), Entry::offset)
    }

    /// Checks, after a read, that the bytes came from the version that was listed. Fails if the
    /// file is known to have changed. This never waits for a disk.
    pub(super) fn check_version(&self) -> io::Result<VersionCheck> {
        match (&self.file.identity, &self.descriptor, self.entry) {
            (Some(identity), Some(open), None) => identity.check(open.file()),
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
        let is_silent = || self.device().watchdog.is_silent();
        self.descriptor.as_ref().is_some_and(|open| open.peek(self.offset(key), bytes, is_silent))
            && self.check_version().is_ok_and(|check| check == VersionCheck::Unchanged)
            && self.accept(key, bytes, crc, log).is_some_and(|verdict| verdict.is_ok())
    }

    /// Verifies a segment that has just been read. If it is sound it is offered to the disk cache,
    /// and if not the failure is recorded in `log`.
    ///
    /// A bad segment from the disk cache says nothing about the file. It is discarded, and the result
    /// is `None`.
    pub(super) fn accept(
        &self,
        key: SegmentKey,
        bytes: &[u8],
        crc: Option<u32>,
        log: &DamageLog,
    ) -> Option<Result<(), Fault>> {
        Some(match (self.entry, self.verify(key, bytes, crc)) {
            (Some(entry), Ok(())) if entry.matches(bytes) => Ok(()),
            (Some(_), _) => return self.discard(),
            (None, Ok(())) => {
                self.file.cache_key(key).inspect(|(to, key)| to.cache.offer(*key, bytes));
                Ok(())
            }
            (None, Err(expected)) => {
                log.record(&self.file.listing.path, key.offset(), expected);
                // The damage may have happened in memory or on the way from the disk. Make the
                // kernel read the segment afresh next time, since the disk's copy may be sound.
                self.descriptor
                    .iter()
                    .for_each(|open| open.drop_from_page_cache(key.offset(), SEGMENT_BYTES));
                Err(Fault::Damaged(expected))
            }
        })
    }

    /// Drops the entry from the disk cache, so that the segment's own file is read next.
    pub(super) fn discard<T>(&self) -> Option<T> {
        self.cached().inspect(|(from, entry)| from.cache.discard(*entry));
        None
    }

    /// A page of a checksum file carries its own checksum. Any other segment is compared with
    /// `crc`, and passes if there is none. The error says what was expected.
    fn verify(&self, key: SegmentKey, bytes: &[u8], crc: Option<u32>) -> Result<(), &'static str> {
        match (self.file.role, crc) {
            (Role::Checksums { of, table_bytes }, _) => {
                let subject = seal::check_page(bytes, key.segment())?;
                let same = subject.name == of && table_bytes.is_none_or(|it| it == subject.bytes);
                if same { Ok(()) } else { Err(seal::OTHER_VERSION) }
            }
            (_, Some(crc)) if crc != seal::crc(bytes) => Err(seal::MISMATCH),
            _ => Ok(()),
        }
    }
}
