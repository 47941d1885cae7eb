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

use super::{Arrival, Device, FileId, Inbox};
use crate::{
    catalog::Listing,
    io::{Descriptor, OpenOptions},
};

/// One version of a table or prefix file.
pub struct File {
    pub id: FileId,
    pub listing: Listing,
    pub device: Arc<Device>,
    /// Whether it is a copy of a table's first bytes.
    pub is_prefix: bool,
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
    pub fn new(id: FileId, listing: Listing, device: Arc<Device>, is_prefix: bool) -> File {
        let (state, used_lately) = (Mutex::new(State::Closed), AtomicBool::new(false));
        File { id, listing, device, is_prefix, state, used_lately }
    }

    /// The descriptor, if the file is open.
    pub fn descriptor(&self) -> Option<Arc<Descriptor>> {
        let State::Open(descriptor) = &*self.state.lock() else { return None };
        self.used_lately.store(true, Relaxed);
        Some(Arc::clone(descriptor))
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
