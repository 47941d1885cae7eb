//! One version of one file, and the checks of the bytes that are read from it.

use std::{
    io,
    sync::{Arc, OnceLock},
};

use syzring_files::{
    catalog::{Listing, Remote, UNREACHABLE, Version},
    disk_cache::{Entry, Key},
};
use syzring_syzygy::{
    ProbeError,
    table::{SEGMENT_BYTES, TableName, seal},
};

use super::{
    CacheDevice, Condemned, DamageLog, Device, Fault, FileIds, Stamp, Trust, Whole, WholeRoom,
    identity::{self, Identity, VersionCheck},
    opener::{DescriptorSlot, is_shortage},
};
use crate::{
    io::Descriptor,
    schedule::{FileId, SegmentKey},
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
    /// What its segments are checked against. A checksum file has none, and checks itself.
    pub trust: Option<Arc<Trust>>,
    /// Entries of the disk cache from before this epoch are read again, if nothing else checks them.
    pub(super) epoch: u32,
    /// Notices when the file changes on disk. A remote file has its own watch, and for a file in a
    /// [`Storage`](crate::Storage) none is possible.
    pub(super) identity: Option<Identity>,
    pub slot: DescriptorSlot,
    pub(super) whole_room: Option<Arc<WholeRoom>>,
    /// Whether it is kept in one piece. That is decided before its first segment is cached.
    pub(super) whole: OnceLock<Option<Whole>>,
    /// Takes the id back when this file is dropped.
    pub(super) ids: Arc<FileIds>,
}

impl File {
    /// Where it ends. A remote file whose size is not known yet may be read at any offset.
    pub fn end(&self) -> u64 {
        self.listing.size().unwrap_or(u64::MAX)
    }

    /// Its segments, if the block cache keeps them in one piece and not in the sets.
    #[inline]
    pub fn whole(&self) -> Option<&Whole> {
        self.whole.get()?.as_ref()
    }

    pub(super) fn make_whole(&self) -> Option<&Whole> {
        self.whole.get_or_init(|| self.whole_room.as_ref()?.take(self.listing.size()?)).as_ref()
    }

    /// Fills `words` from word `at` of a segment. Returns whether the block cache has that.
    pub fn copy_cached(&self, key: SegmentKey, at: usize, words: &mut [u64], stamp: Stamp) -> bool {
        match self.whole() {
            Some(whole) => whole.copy(key.offset() + 8 * at as u64, words, stamp),
            None => self.device.cache.copy(key, at, words, stamp),
        }
    }

    /// Whether the block cache has a segment. This counts as a use of it, and takes no lock.
    pub fn has_cached(&self, key: SegmentKey, stamp: Stamp) -> bool {
        self.copy_cached(key, 0, &mut [], stamp)
    }

    pub fn is_sealed(&self) -> bool {
        self.trust.as_ref().is_some_and(|trust| trust.is_sealed())
    }

    pub(super) fn is_unsettled(&self) -> bool {
        self.trust.as_ref().is_some_and(|trust| trust.basis().is_none())
    }

    /// A sealed file needs no watch on its version.
    pub(super) fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref().filter(|_| !self.is_sealed())
    }

    /// The error that a caller sees for a fault at this offset.
    pub fn error(&self, table: TableName, offset: u64, fault: Fault) -> ProbeError {
        let path = Arc::clone(&self.listing.path);
        let cause = match fault {
            Fault::Damaged(expected) => {
                return ProbeError::Corrupt { table, path, offset, expected };
            }
            Fault::Unreadable(cause) => cause,
        };
        if let Some(&Condemned { offset, expected }) =
            cause.get_ref().and_then(|it| it.downcast_ref())
        {
            ProbeError::Corrupt { table, path, offset, expected }
        } else if is_shortage(&cause) {
            tracing::warn!("cannot open {}: {cause}", path.display());
            ProbeError::Overloaded
        } else if self.listing.is_remote() && cause.kind() == UNREACHABLE {
            ProbeError::Unreachable { table, path, cause }
        } else {
            ProbeError::Read { table, path, offset, cause }
        }
    }

    /// The way to read a segment from the disk cache, if that has it. While a host is down, an entry
    /// of any age will do.
    pub fn in_disk_cache(self: &Arc<Self>, key: SegmentKey) -> Option<OpenFile> {
        let (CacheDevice { cache, descriptor, .. }, key) = self.cache_key(key)?;
        let entry = Some(cache.find(key, if self.device.is_down() { 0 } else { self.epoch })?);
        Some(OpenFile { file: Arc::clone(self), descriptor: Some(Arc::clone(descriptor)), entry })
    }

    /// Makes an old entry in the disk cache usable again, for lack of a reply from the host. Says
    /// whether there is one.
    pub(super) fn revive(&self, key: SegmentKey) -> bool {
        self.cache_key(key).is_some_and(|(from, key)| from.cache.revive(key))
    }

    fn cache_key(&self, key: SegmentKey) -> Option<(&CacheDevice, Key)> {
        Some((self.disk_cache.as_ref()?, Key::new(self.fingerprint()?, key.segment())))
    }

    fn fingerprint(&self) -> Option<u128> {
        self.listing.fingerprint(self.trust.as_ref().and_then(|it| it.version(&self.listing)))
    }

    /// Has the disk cache drop all that it holds of this file.
    pub(super) fn leave_disk_cache(&self) {
        if let Some((from, fingerprint)) = self.disk_cache.as_ref().zip(self.fingerprint()) {
            from.cache.forget(fingerprint, self.end().div_ceil(SEGMENT_BYTES));
        }
    }

    /// Fails if the open file is not the version that was listed. With checksums only the size is
    /// compared here, since each segment is verified when it is read. This may wait for a disk.
    pub(super) fn examine(&self, open: &Descriptor) -> io::Result<()> {
        let Some(identity) = self.identity() else {
            let same_size = Version::of(open.file())?.bytes == self.listing.bytes;
            return if same_size { Ok(()) } else { Err(identity::changed()) };
        };
        // Warn only about tables. A new date is normal for prefix files, because
        // `syzring prefix` renews the dates of those that it finds sound.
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
        match (self.file.identity(), &self.descriptor, self.entry) {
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

    /// Puts a verified segment into the block cache.
    pub fn cache(&self, key: SegmentKey, bytes: &[u8], stamp: Stamp) {
        let File { device, .. } = &*self.file;
        let Some(whole) = self.file.make_whole() else {
            return device.cache.insert(key, bytes, stamp);
        };
        // Without a descriptor, as in a simulation, the device may have no threads.
        if whole.insert(key.offset(), bytes, stamp) && self.descriptor.is_some() {
            let file = Arc::clone(&self.file);
            let _ = device
                .threads
                .run(move || file.whole().into_iter().for_each(Whole::move_to_huge_pages));
        }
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
