//! Why a table's bytes may be believed, and how that is settled before its first answer.
//!
//! | State | Means | Answers |
//! |---|---|---|
//! | sealed | there is a CRC for each segment | each segment is checked as it comes |
//! | unchecked | it is remote, or too large to verify while somebody waits | given, and marked |
//! | damaged | it has failed its embedded checksum, and has no seal | none, until the file changes |
//!
//! A local table is settled when its file is first opened. A damaged one never is: each request
//! opens it again, so a repair is noticed. A [`Basis`] never changes. When a pass gives a table a
//! better one, the whole [`Table`](super::Table) is replaced, and with it all that is cached of it.

use std::{
    fs,
    io::{self, Read},
    path::Path,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
    time::Instant,
};

use syzring_files::{
    catalog::{Files, Listing, Version},
    sync::Mutex,
    verify::Pass,
};
use syzring_syzygy::table::{
    SEGMENT_BYTES, TRAILER_OF_ZEROS, TableName, WRONG_SIZE,
    checksum::Checksum,
    is_table_size,
    seal::{self, Subject},
};

use super::{
    Condemned, File, Role, Store, identity,
    sealer::{Errand, Urgency},
};

/// What is expected of a damaged table, for error messages.
pub const INTACT: &str = "the checksum of its contents";

const CLEARED: &str = "the pass that is now under way to show that it is intact";

/// A table that is in doubt must pass before it answers. Up to this size its requests wait for that.
const WORTH_WAITING_BYTES: u64 = 1 << 30;

/// What there is to go by before a table has been read.
pub enum Known {
    Basis(Basis),
    Doubt,
    Nothing,
}

/// What a table's bytes are checked against.
#[derive(Clone)]
pub enum Basis {
    /// A checksum file, whose pages are read as they are needed.
    Pages(Arc<File>),
    /// A whole checksum file in memory.
    Held(Arc<Vec<u8>>),
    /// Nothing yet.
    Unchecked,
    /// Nothing, by the wish of the user or of the table's writer.
    Trusted,
}

impl Basis {
    pub fn is_sealed(&self) -> bool {
        matches!(self, Basis::Pages(_) | Basis::Held(_))
    }
}

/// What a table's own file, its copies and its prefix file have in common.
pub struct Trust {
    pub name: TableName,
    pub listed: Files,
    /// The basis, and the version of a local table that was found to have it.
    settled: OnceLock<(Basis, Option<Version>)>,
    /// The version that has failed, if the file still had it when it was last opened.
    damaged: Mutex<Option<Version>>,
    /// Whether there was a checksum file of the right size when the table was listed.
    has_seal_to_try: bool,
    pub(super) errand: Mutex<Errand>,
    /// When the caches last dropped what they held of it, on a sign of damage.
    pub(super) forgotten: Option<Instant>,
}

impl Trust {
    /// For a table that has just been listed. This looks into the seal folder if it is local.
    pub(super) fn new(name: TableName, listed: Files, store: &Store) -> Trust {
        let is_local = store.is_local(&listed.table);
        let folder = store.seal_folder.as_ref().filter(|_| is_local && !store.config.trust);
        let is_on_record = |it: &Version| folder.is_some() && store.is_on_record(name, *it);
        let damaged = listed.table.version.filter(is_on_record);
        let basis = match &listed.checksums {
            _ if store.config.trust => (!is_local).then_some(Basis::Trusted),
            Some(named) if damaged.is_none() => Some(store.pages(name, &listed, named)),
            _ => (!is_local).then_some(Basis::Unchecked),
        };
        let own = folder.and_then(|folder| folder.seal_path(name).metadata().ok());
        let mut sizes = listed.seals.iter().map(|it| it.bytes).chain(own.map(|it| it.len()));
        let has_seal_to_try =
            !store.config.trust && sizes.any(|it| it == seal::file_bytes(listed.table.bytes));
        let trust = Trust { has_seal_to_try, ..Trust::unsettled(name, listed) };
        basis.into_iter().for_each(|basis| _ = trust.settled.set((basis, None)));
        damaged.into_iter().for_each(|version| _ = trust.note_damaged(version, ON_RECORD));
        trust
    }

    pub(super) fn unsettled(name: TableName, listed: Files) -> Trust {
        let (settled, damaged, errand) = Default::default();
        Trust { name, listed, settled, damaged, has_seal_to_try: false, errand, forgotten: None }
    }

    #[inline]
    pub fn basis(&self) -> Option<&Basis> {
        self.settled.get().map(|(basis, _)| basis)
    }

    /// Gives it a basis, unless it has one. Returns whether it did.
    pub(super) fn settle_on(&self, basis: Basis, version: Option<Version>) -> bool {
        let is_first = self.settled.set((basis, version)).is_ok();
        self.damaged.lock().take_if(|damaged| is_first && Some(*damaged) != version);
        is_first
    }

    /// The version that it was settled on, if `file` is the table's own.
    pub(super) fn version(&self, file: &Listing) -> Option<Version> {
        self.settled.get()?.1.filter(|_| file.path == self.listed.table.path)
    }

    /// The version of the table's open file. Any will do that has the size that was listed.
    pub(super) fn version_of(&self, open: &fs::File) -> io::Result<Version> {
        match Version::of(open)? {
            version if version.bytes != self.listed.table.bytes => Err(identity::changed()),
            version if is_table_size(version.bytes) => Ok(version),
            version => Err(Condemned::at(version.bytes, WRONG_SIZE)),
        }
    }

    pub fn is_sealed(&self) -> bool {
        self.basis().is_some_and(Basis::is_sealed)
    }

    pub fn is_unchecked(&self) -> bool {
        matches!(self.basis(), Some(Basis::Unchecked))
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.damaged.lock().is_some()
    }

    pub(super) fn inherit_damage(&mut self, from: &Trust) {
        *self.damaged.get_mut() = *from.damaged.lock();
    }

    /// Whether it gives unchecked answers, or is expected to once it is asked.
    pub(super) fn lacks_seal(&self, store: &Store) -> bool {
        match self.basis() {
            Some(basis) => !basis.is_sealed(),
            None => !(self.has_seal_to_try || self.takes_a_pass(store) || self.is_damaged()),
        }
    }

    /// Whether its first opening is expected to read all of it.
    pub fn takes_a_pass(&self, store: &Store) -> bool {
        self.basis().is_none() && self.is_small() && !self.has_seal_to_try && !store.config.trust
    }

    pub(super) fn is_small(&self) -> bool {
        self.listed.table.is_small()
    }

    /// Logs the first refusal of each version, and returns the error for those who ask.
    pub(super) fn note_damaged(&self, version: Version, finding: &str) -> io::Error {
        if self.damaged.lock().replace(version) != Some(version) {
            let path = self.listed.table.path.display();
            tracing::error!("{path} is damaged, and gives errors until it changes: {finding}");
        }
        Condemned::at_end(version.bytes, INTACT)
    }
}

const ON_RECORD: &str =
    "it has failed its checksum before. If `syzring verify` passes it, touch it";

impl Store {
    /// Whether this process can read all of a table by itself.
    pub fn is_local(&self, table: &Listing) -> bool {
        self.opener.is_some() && !table.is_remote()
    }

    fn is_on_record(&self, name: TableName, version: Version) -> bool {
        self.seal_folder.as_ref().is_some_and(|folder| folder.is_damaged(name, version))
    }

    /// Settles a table whose own file has just been opened, or fails if that is damaged. This blocks,
    /// for as long as it takes to read a small table, or one that is in doubt.
    pub(super) fn settle(self: &Arc<Self>, table: &File, open: &fs::File) -> io::Result<()> {
        let Some(trust) = table.trust.as_ref().filter(|it| it.basis().is_none()) else {
            return Ok(());
        };
        let version = trust.version_of(open)?;
        let basis = if self.config.trust {
            Basis::Trusted
        } else {
            let mut sealing =
                Pass::sealing(trust.name, open, version.bytes)?.holding(self.pass_bytes());
            match self.known(trust, version, &sealing.subject())? {
                Known::Basis(basis) => basis,
                Known::Nothing if !trust.is_small() => Basis::Unchecked,
                Known::Doubt if version.bytes > WORTH_WAITING_BYTES => {
                    trust.errand.lock().urgency = Some(Urgency::AtOnce);
                    self.wake_sealer(&table.device);
                    return Err(Condemned::at_end(version.bytes, CLEARED));
                }
                Known::Nothing | Known::Doubt => {
                    table.device.try_speed();
                    while !sealing.is_done() {
                        sealing.advance(usize::MAX, ())?;
                    }
                    match sealing.finish() {
                        (seal, true) => self.keep_seal(trust, seal),
                        _ => return Err(self.condemn(trust, version, open)),
                    }
                }
            }
        };
        let is_due = matches!(basis, Basis::Unchecked) && self.seals_when_idle.load(Relaxed);
        table.identity.iter().for_each(|identity| identity.begin_at(version));
        trust.settle_on(basis, Some(version));
        if is_due {
            self.wake_sealer(&table.device);
        }
        Ok(())
    }

    /// What is known of a table without reading more than its end. Fails if that is damage.
    pub(super) fn known(
        &self,
        trust: &Trust,
        version: Version,
        table: &Subject,
    ) -> io::Result<Known> {
        let Trust { name, listed, .. } = trust;
        if table.trailer == Checksum::NONE.0 {
            return Ok(Known::Basis(Basis::Trusted));
        }
        let ends_in_zeros = table.trailer == [0; _];
        let has_failed = !ends_in_zeros && *trust.damaged.lock() == Some(version);
        if has_failed || self.is_on_record(*name, version) {
            return Err(trust.note_damaged(version, ON_RECORD));
        }
        // It may have been mended since it failed, or only have been touched or copied.
        let mut is_in_doubt = self.is_on_record(*name, version.size_alone());
        let own = self.seal_folder.as_ref().map(|folder| folder.seal_path(*name));
        let found = listed.checksums.iter().chain(&listed.seals).filter(|it| !it.is_remote());
        let mut paths = Vec::from_iter(own.as_deref().into_iter().chain(found.map(|it| &*it.path)));
        // Our own comes first, since it may have been made to replace one of the others. But a later
        // one that lies apart from its table has been put on a fast disk.
        let written = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        if let (Some(_), [own, other, ..]) = (&own, paths.as_mut_slice())
            && **other != seal::path_beside(&listed.table.path)
            && written(other) > written(own)
        {
            std::mem::swap(own, other);
        }
        for path in paths {
            match self.try_seal(trust, path) {
                Ok(Some((trailer, basis))) if trailer == table.trailer || ends_in_zeros => {
                    return Ok(Known::Basis(basis));
                }
                // Two versions seldom have one size, so the end may be what is damaged.
                Ok(Some(_)) => is_in_doubt = true,
                Err(error) if super::is_shortage(&error) => return Err(error),
                _ => {}
            }
        }
        if ends_in_zeros {
            trust.note_damaged(version, "it ends in zeros, as after an interrupted download");
            return Err(Condemned::at_end(version.bytes, TRAILER_OF_ZEROS));
        }
        Ok(if is_in_doubt { Known::Doubt } else { Known::Nothing })
    }

    /// The checksum file at `path` with the end that it expects, if it is for a table of this name and
    /// size. Of a large one only the first page is looked at, since each is checked when it is read.
    fn try_seal(&self, trust: &Trust, path: &Path) -> io::Result<Option<([u8; 16], Basis)>> {
        let (metadata, table_bytes) = (path.metadata()?, trust.listed.table.bytes);
        if !metadata.is_file() || metadata.len() != seal::file_bytes(table_bytes) {
            return Ok(None);
        }
        let (mut pages, len) =
            (Vec::new(), if trust.is_small() { metadata.len() } else { SEGMENT_BYTES });
        fs::File::open(path)?.take(len).read_to_end(&mut pages)?;
        let subject = seal::subject_of(&pages).filter(|_| pages.len() as u64 == len);
        let subject = subject.filter(|it| (it.name, it.bytes) == (trust.name, table_bytes));
        let basis = || match trust.is_small() {
            true => Basis::Held(Arc::new(pages)),
            false => self.pages(trust.name, &trust.listed, &Listing::new(path, &metadata)),
        };
        Ok(subject.map(|subject| (subject.trailer, basis())))
    }

    fn pages(&self, of: TableName, listed: &Files, checksums: &Listing) -> Basis {
        let role = Role::Checksums { of, table_bytes: listed.table.size() };
        Basis::Pages(self.file(checksums, role, None))
    }

    /// Remembers the seal of an intact table. It stays in memory if it is small, or cannot be written.
    pub(super) fn keep_seal(&self, trust: &Trust, seal: Vec<u8>) -> Basis {
        let written = self.in_seal_folder(|folder| {
            let path = folder.seal_path(trust.name);
            folder.keep_seal(trust.name, &seal)?;
            Ok(Listing::new(&path, &path.metadata()?))
        });
        match written.filter(|_| !trust.is_small()) {
            Some(listing) => self.pages(trust.name, &trust.listed, &listing),
            None => Basis::Held(Arc::new(seal)),
        }
    }

    /// Records that a version of a table is damaged, unless the file has changed while it was read.
    ///
    /// A small table without a seal is simply verified again by the next process, so that one bad
    /// read cannot condemn it for good.
    pub(super) fn condemn(&self, trust: &Trust, version: Version, open: &fs::File) -> io::Error {
        if Version::of(open).ok() != Some(version) {
            return io::Error::other("the file changed while it was verified");
        }
        if !trust.is_small() || trust.errand.lock().was_suspected {
            let versions = [version, version.size_alone()];
            self.in_seal_folder(|folder| folder.keep_damaged(trust.name, &versions));
        }
        trust.note_damaged(version, "it fails its checksum")
    }
}
