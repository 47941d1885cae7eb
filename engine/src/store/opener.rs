//! Files open on first use, and close again when descriptors run short. Both may wait for a disk,
//! so both happen on other threads.

use std::{
    collections::VecDeque,
    io, mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Arrival, File, Inbox, device::MAX_WAITING};
use crate::io::{Descriptor, OpenOptions};

/// How long to wait for a descriptor when the process has none left, and how often to try. Reads
/// keep their files open, and give them back as they end.
const SHORTAGE_PATIENCE: Duration = Duration::from_secs(1);
const SHORTAGE_PAUSE: Duration = Duration::from_millis(5);

/// Where a file keeps its descriptor.
#[derive(Default)]
pub struct Slot {
    state: Mutex<State>,
    used_lately: AtomicBool,
}

enum State {
    /// Reads may still hold the last descriptor, and then it serves others too.
    Closed(Weak<Descriptor>),
    Opening(Vec<Weak<Inbox>>),
    Open(Arc<Descriptor>),
}

impl Default for State {
    fn default() -> State {
        State::Closed(Weak::new())
    }
}

impl State {
    fn descriptor(&self) -> Option<Arc<Descriptor>> {
        match self {
            State::Closed(last) => last.upgrade(),
            State::Opening(_) => None,
            State::Open(descriptor) => Some(Arc::clone(descriptor)),
        }
    }
}

impl Slot {
    /// The descriptor, if the file is open.
    pub fn descriptor(&self) -> Option<Arc<Descriptor>> {
        self.state.lock().descriptor().inspect(|_| self.used_lately.store(true, Relaxed))
    }

    /// Lets go of the descriptor, and closes it unless somebody else holds it.
    fn close(&self) {
        let mut state = self.state.lock();
        let Some(descriptor) = state.descriptor() else { return };
        *state = State::Closed(Arc::downgrade(&descriptor));
        drop(state);
        Arc::into_inner(descriptor).into_iter().for_each(Descriptor::close);
    }
}

/// Opens files, and bounds how many stay open.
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
        let mut state = file.slot.state.lock();
        if let Some(descriptor) = state.descriptor() {
            return inbox.deliver(Arrival::Opened(file.id, Ok(descriptor)));
        }
        if let State::Opening(waiters) = &mut *state {
            if waiters.len() == MAX_WAITING {
                waiters.retain(|waiter| waiter.strong_count() > 0);
            }
            if waiters.len() < MAX_WAITING {
                return waiters.push(Arc::downgrade(inbox));
            }
            let refusal =
                io::Error::new(io::ErrorKind::ResourceBusy, "too many requests wait for it");
            return inbox.deliver(Arrival::Opened(file.id, Err(Arc::new(refusal))));
        }
        *state = State::Opening(vec![Arc::downgrade(inbox)]);
        drop(state);

        let opening = file.device.watchdog.begin_opening();
        let job = {
            let (opener, file) = (Arc::clone(self), Arc::clone(file));
            move || {
                let opened = opener.open(&file).map(Arc::new);
                let descriptor = opened.as_ref().ok().cloned();
                opener.finish(&file, opening, opened);
                // This comes last, so that no request waits for it.
                if let Some((identity, descriptor)) = file.identity.as_ref().zip(descriptor) {
                    identity.note_end(descriptor.file());
                }
            }
        };
        if let Err(error) = file.device.threads.run(job) {
            self.finish(file, opening, Err(error));
        }
    }

    fn open(&self, file: &File) -> io::Result<Descriptor> {
        self.close_down_to(self.limit.saturating_sub(1));
        let deadline = Instant::now() + SHORTAGE_PATIENCE;
        let descriptor = loop {
            match Descriptor::open(&file.listing.path, &self.options, file.device.closer.clone()) {
                Err(error) if is_shortage(&error) && Instant::now() < deadline => {
                    self.close_down_to(0);
                    thread::sleep(SHORTAGE_PAUSE);
                }
                opened => break opened?,
            }
        };
        file.examine(&descriptor).map(|()| descriptor)
    }

    fn finish(&self, file: &Arc<File>, opening: usize, opened: io::Result<Arc<Descriptor>>) {
        file.device.watchdog.end_opening(opening);
        let opened = opened.map_err(Arc::new);
        let next = opened.clone().map(State::Open).unwrap_or_default();
        let before = mem::replace(&mut *file.slot.state.lock(), next);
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
        let (mut reprieves, mut closing) = (open.len(), Vec::new());
        while open.len() > keep {
            let Some(file) = open.pop_front().and_then(|file| file.upgrade()) else { continue };
            if file.slot.used_lately.swap(false, Relaxed) && reprieves > 0 {
                reprieves -= 1;
                open.push_back(Arc::downgrade(&file));
            } else {
                closing.push(file);
            }
        }
        drop(open);
        closing.iter().for_each(|file| file.slot.close());
    }
}

/// Whether a file cannot be opened only because of the load: descriptors have run out, or too many
/// requests are waiting.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
        || error.kind() == io::ErrorKind::ResourceBusy
}
