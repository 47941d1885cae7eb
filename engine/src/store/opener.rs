//! Opens files when they are first needed, and closes them again when too many are open. Opening
//! and closing can both wait for a disk, so they happen on the device's threads.

use std::{
    collections::VecDeque,
    future::pending,
    io, mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::io::Errno;
use syzring_files::{memory::Memory, sync::Mutex};
use tokio::sync::Notify;

use super::{Arrival, File, Inbox, Store};
use crate::{
    config::Config,
    io::{Descriptor, OpenOptions, descriptor_limit},
};

/// How long to keep trying when the process has run out of descriptors. Waiting helps, because
/// reads in flight keep their files open and release them as they end.
const SHORTAGE_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause between two such tries.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(5);

/// Where a [`File`] keeps its descriptor while it is open.
#[derive(Default)]
pub struct DescriptorSlot {
    state: Mutex<State>,
    /// Whether the descriptor has been used since the opener last considered closing it.
    used_lately: AtomicBool,
}

enum State {
    /// The slot holds no descriptor. If a read still keeps the last one open, others may use it
    /// too.
    Closed(Weak<Descriptor>),
    /// A thread is opening the file, and these requests are waiting for it.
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

impl DescriptorSlot {
    /// The descriptor, if the file is open.
    pub fn descriptor(&self) -> Option<Arc<Descriptor>> {
        self.state.lock().descriptor().inspect(|_| self.used_lately.store(true, Relaxed))
    }

    /// Gives up the slot's descriptor. If nobody else holds it, the file is closed on this thread.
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
    /// Whether the block cache has most of the memory. The page cache could then hold little but the same
    /// bytes again, which is worth its price only in front of a slow device.
    has_most_memory: bool,
    /// How much a pass may hold, if the block cache leaves too little memory for whole chunks.
    pub pass_bytes: Option<usize>,
    pub limit: usize,
    /// The open files, in the order in which they will be considered for closing.
    open: Mutex<VecDeque<Weak<File>>>,
    shortage: Notify,
}

impl Opener {
    pub fn new(config: &Config) -> Opener {
        let limit = config.max_open_files.unwrap_or_else(|| descriptor_limit() / 2);
        let (memory, cache) = (Memory::of_process().bytes, config.block_cache_bytes);
        let has_most_memory = cache >= memory / 2;
        if has_most_memory {
            tracing::info!("the block cache has most of the memory, so flash is read directly");
        }
        let pass_bytes = (memory.saturating_sub(cache) < 256 << 20).then_some(1 << 20);
        Opener {
            options: OpenOptions::new(config),
            has_most_memory,
            pass_bytes,
            limit,
            open: Mutex::default(),
            shortage: Notify::new(),
        }
    }

    /// Has a file opened, and delivers the outcome to `inbox`. All requests that ask while the file
    /// is being opened share that one attempt. Each of them has been admitted by some device, or is
    /// one of a bounded number of look-aheads.
    pub fn request(self: &Arc<Self>, store: &Arc<Store>, file: &Arc<File>, inbox: &Arc<Inbox>) {
        let mut state = file.slot.state.lock();
        if let Some(descriptor) = state.descriptor() {
            return inbox.deliver(Arrival::Opened(file.id, Ok(descriptor)));
        }
        if let State::Opening(waiters) = &mut *state {
            // Before the list grows, forget the requests that have gone.
            if waiters.len() == waiters.capacity() {
                waiters.retain(|waiter| waiter.strong_count() > 0);
            }
            return waiters.push(Arc::downgrade(inbox));
        }
        *state = State::Opening(vec![Arc::downgrade(inbox)]);
        drop(state);

        let opening = file.device.watchdog.begin_opening();
        let job = {
            let (opener, file) = (Arc::clone(self), Arc::clone(file));
            // Only a table's first opening needs the store, and keeps it alive.
            let store = file.is_unsettled().then(|| Arc::clone(store));
            move || {
                let opened = opener.open(&file, store).map(Arc::new);
                let descriptor = opened.as_ref().ok().cloned();
                opener.finish(&file, opening, opened);
                // These read from the disk, so they are done after the requests have been woken.
                let Some(descriptor) = descriptor else { return };
                file.identity().inspect(|identity| identity.note_end(descriptor.file()));
                if file.device.try_speed() {
                    descriptor.load_extents();
                }
            }
        };
        let takes_a_pass = file.trust.as_ref().is_some_and(|trust| trust.takes_a_pass(store));
        let threads = if takes_a_pass { &file.device.verifiers } else { &file.device.threads };
        if let Err(error) = threads.run(job) {
            self.finish(file, opening, Err(error));
        }
    }

    /// Makes room for one more open file, opens it, and checks that it is the version that was
    /// listed. With a `store`, it also settles the file's table. This blocks.
    fn open(&self, file: &File, store: Option<Arc<Store>>) -> io::Result<Descriptor> {
        self.close_down_to(self.limit.saturating_sub(1));
        let deadline = Instant::now() + SHORTAGE_TIMEOUT;
        let is_direct = self.has_most_memory && file.device.try_speed();
        let options = if is_direct { self.options.directly() } else { self.options };
        let descriptor = loop {
            let open = Descriptor::open(&file.listing.path, &options, file.device.closer.clone());
            let settle = |open: Descriptor| {
                store.iter().try_for_each(|store| store.settle(file, open.file())).map(|()| open)
            };
            match open.and_then(settle) {
                Err(error) if is_shortage(&error) && Instant::now() < deadline => {
                    self.shortage.notify_waiters();
                    self.close_down_to(0);
                    thread::sleep(SHORTAGE_PAUSE);
                }
                opened => break opened?,
            }
        };
        file.examine(&descriptor).map(|()| descriptor)
    }

    /// Stores the outcome of an attempt to open a file, and tells the requests that waited for it.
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

    /// Closes files until at most `keep` are open, starting with the one that was opened first. A
    /// file that has been used lately gets a second chance, and moves to the back of the line.
    fn close_down_to(&self, keep: usize) {
        let mut open = self.open.lock();
        let (mut second_chances, mut closing) = (open.len(), Vec::new());
        while open.len() > keep {
            let Some(file) = open.pop_front().and_then(|file| file.upgrade()) else { continue };
            if file.slot.used_lately.swap(false, Relaxed) && second_chances > 0 {
                second_chances -= 1;
                open.push_back(Arc::downgrade(&file));
            } else {
                closing.push(file);
            }
        }
        drop(open);
        closing.iter().for_each(|file| file.slot.close());
    }
}

impl Store {
    /// Runs work for which nobody waits, and drops it if the process runs out of descriptors. Its
    /// queued reads hold files open, and may not start while a request waits for one to be closed.
    ///
    /// Returns whether the work was finished.
    pub async fn while_descriptors_last(&self, work: impl Future<Output = ()>) -> bool {
        let shortage = async {
            let Some(opener) = &self.opener else { return pending().await };
            opener.shortage.notified().await;
        };
        tokio::select! {
            biased;
            () = shortage => false,
            () = work => true,
        }
    }
}

/// Whether an error is due to load rather than to the file: descriptors have run out.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
