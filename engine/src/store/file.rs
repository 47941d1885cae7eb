//! Files, which open on first use and close again when descriptors run short.

use std::{
    collections::VecDeque,
    io, mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::{Arrival, DamageLog, Device, Fault, FileId, Inbox, SEGMENT_BYTES, SegmentKey};
use crate::{
    TableName,
    catalog::Listing,
    io::{Descriptor, OpenOptions, check_version},
    seal,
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
    state: Mutex<State>,
    used_lately: AtomicBool,
}

enum State {
    Closed,
    Opening(Vec<Weak<Inbox>>),
    Open(Arc<Descriptor>),
}

/// A file that can be read. It stays open for as long as this exists.
#[derive(Clone)]
pub struct OpenFile {
    pub file: Arc<File>,
    /// `None` under a [`Storage`](crate::Storage), which opens what it needs by itself.
    pub descriptor: Option<Arc<Descriptor>>,
}

impl File {
    pub fn new(
        id: FileId,
        listing: Listing,
        device: Arc<Device>,
        role: Role,
        checksums: Option<Arc<File>>,
    ) -> File {
        let (state, used_lately) = (Mutex::new(State::Closed), AtomicBool::new(false));
        File { id, listing, device, role, checksums, state, used_lately }
    }

    /// The descriptor, if the file is open.
    pub fn descriptor(&self) -> Option<Arc<Descriptor>> {
        let State::Open(descriptor) = &*self.state.lock() else { return None };
        self.used_lately.store(true, Relaxed);
        Some(Arc::clone(descriptor))
    }
}

impl OpenFile {
    /// Fails if the file has been written over in place, so that what has just been read from it
    /// may be of another version. Checksums catch that by themselves.
    pub fn check_version(&self) -> io::Result<()> {
        match &self.descriptor {
            Some(open) if self.file.checksums.is_none() => {
                check_version(open.file(), &self.file.listing)
            }
            _ => Ok(()),
        }
    }

    /// Checks a segment that has just come from the kernel, against `crc` or against itself.
    pub fn verify(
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

/// Opens files on other threads, since that may wait for a disk, and bounds how many stay open.
pub struct Opener {
    options: OpenOptions,
    limit: usize,
    open: Mutex<VecDeque<Weak<File>>>,
}

impl Opener {
    pub fn new(options: OpenOptions, limit: usize) -> Opener {
        Opener { options, limit, open: Mutex::default() }
    }

    /// Opens a file once for all who ask meanwhile, and tells each of them.
    pub fn request(self: &Arc<Self>, file: &Arc<File>, inbox: &Arc<Inbox>) {
        let mut state = file.state.lock();
        match &mut *state {
            State::Open(open) => inbox.deliver(Arrival::Opened(file.id, Ok(Arc::clone(open)))),
            State::Opening(waiters) => {
                waiters.retain(|waiter| waiter.strong_count() > 0);
                waiters.push(Arc::downgrade(inbox));
            }
            State::Closed => {
                *state = State::Opening(vec![Arc::downgrade(inbox)]);
                drop(state);
                let (opener, opening) = (Arc::clone(self), Arc::clone(file));
                let job = move || opener.finish(&opening, opener.open(&opening.listing));
                if let Err(error) = file.device.threads.run(job) {
                    self.finish(file, Err(error));
                }
            }
        }
    }

    fn open(&self, listing: &Listing) -> io::Result<Descriptor> {
        self.close_down_to(self.limit.saturating_sub(1));
        Descriptor::open(listing, &self.options).or_else(|error| {
            if !matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
                return Err(error);
            }
            self.close_down_to(0);
            Descriptor::open(listing, &self.options)
        })
    }

    fn finish(&self, file: &Arc<File>, opened: io::Result<Descriptor>) {
        let opened = opened.map(Arc::new).map_err(Arc::new);
        let next = opened.clone().map_or(State::Closed, State::Open);
        let before = mem::replace(&mut *file.state.lock(), next);
        if opened.is_ok() {
            self.open.lock().push_back(Arc::downgrade(file));
        }
        if let State::Opening(waiters) = before {
            for waiter in waiters.iter().filter_map(Weak::upgrade) {
                waiter.deliver(Arrival::Opened(file.id, opened.clone()));
            }
        }
    }

    /// Closes the files opened longest ago, but passes once over those in use.
    fn close_down_to(&self, keep: usize) {
        let mut open = self.open.lock();
        let mut reprieves = open.len();
        while open.len() > keep {
            let Some(file) = open.pop_front().and_then(|file| file.upgrade()) else { continue };
            if file.used_lately.swap(false, Relaxed) && reprieves > 0 {
                reprieves -= 1;
                open.push_back(Arc::downgrade(&file));
            } else {
                let _closing = mem::replace(&mut *file.state.lock(), State::Closed);
            }
        }
    }
}
