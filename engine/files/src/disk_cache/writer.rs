//! The one thread that writes to the cache, so that no request waits for a write.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use syzring_syzygy::table::SEGMENT_BYTES;

use super::{
    Key, Shared,
    index::{EPOCH_BYTES, RECORD_BYTES},
};

/// How many segments may wait to be written: 32 MiB.
const QUEUE_LENGTH: usize = 4096;

/// After a write has failed, as on a full disk, only the existing slots are used for this long. If
/// that fails too, nothing is written for as long, since each try costs an entry.
const REST: Duration = Duration::from_secs(60);

enum Job {
    Segment {
        key: Key,
        bytes: Vec<u8>,
        epoch: u32,
    },
    Forget {
        fingerprint: u128,
        segments: u64,
    },
    /// Only the notes and the latest epoch, which are written before every job.
    Notes,
    /// The sender is dropped when its turn has come.
    Flush(mpsc::Sender<()>),
    Stop,
}

pub struct Writer {
    jobs: SyncSender<Job>,
    unwritten: Arc<AtomicU64>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(
        shared: Arc<Shared>,
        segments: File,
        records: File,
        epochs: File,
    ) -> io::Result<Writer> {
        let (jobs, queue) = mpsc::sync_channel(QUEUE_LENGTH);
        let unwritten = Arc::<AtomicU64>::default();
        let (now, failures) = (Instant::now(), Arc::clone(&unwritten));
        let mut files =
            Files { shared, segments, records, epochs, grows_from: now, writes_from: now };
        let work = move || {
            let mut noted_epoch = files.shared.first_epoch;
            for job in queue {
                let epoch = files.shared.epoch.load(Relaxed);
                if epoch != noted_epoch
                    && files.epochs.write_all_at(&epoch.to_le_bytes(), 0).is_ok()
                {
                    noted_epoch = epoch;
                }
                files.shared.notes.write(&files.shared.folder);
                match job {
                    Job::Segment { key, bytes, epoch } => {
                        failures.fetch_add(u64::from(!files.keep(key, bytes, epoch)), Relaxed);
                    }
                    Job::Forget { fingerprint, segments } => {
                        (0..segments)
                            .for_each(|segment| files.erase(Key::new(fingerprint, segment)));
                    }
                    Job::Notes => {}
                    Job::Flush(done) => drop(done),
                    Job::Stop => break,
                }
            }
        };
        let thread = thread::Builder::new().name("syzring-cache".into()).spawn(work)?;
        Ok(Writer { jobs, unwritten, thread: Some(thread) })
    }

    pub fn offer(&self, key: Key, bytes: &[u8], epoch: u32) {
        if self.jobs.try_send(Job::Segment { key, bytes: bytes.to_vec(), epoch }).is_err() {
            self.unwritten.fetch_add(1, Relaxed);
        }
    }

    /// If the queue is full the entries stay, and only their epoch keeps them from being used.
    pub fn forget(&self, fingerprint: u128, segments: u64) {
        let _ = self.jobs.try_send(Job::Forget { fingerprint, segments });
    }

    /// Has the notes written soon. If the queue is full, they will be anyway.
    pub fn wake(&self) {
        let _ = self.jobs.try_send(Job::Notes);
    }

    pub fn flush(&self) {
        let (done, flushed) = mpsc::channel();
        drop(self.jobs.send(Job::Flush(done)));
        let _ = flushed.recv();
    }

    pub fn unwritten(&self) -> u64 {
        self.unwritten.load(Relaxed)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Files {
    shared: Arc<Shared>,
    segments: File,
    records: File,
    epochs: File,
    grows_from: Instant,
    writes_from: Instant,
}

impl Files {
    /// Returns whether the cache now has the segment.
    fn keep(&mut self, key: Key, mut bytes: Vec<u8>, epoch: u32) -> bool {
        let (index, now, record) = (&self.shared.index, Instant::now(), key.record(&bytes));
        let may_grow = self.grows_from <= now;
        if index.lock().revive(key, Some(record), epoch) {
            self.note_epoch(key, epoch);
            return true;
        }
        self.erase(key);
        if now < self.writes_from {
            return false;
        }
        let Some(slot) = index.lock().free_slot(may_grow) else { return false };
        bytes.resize(SEGMENT_BYTES as usize, 0);
        let written =
            (self.segments.write_all_at(&bytes, slot as u64 * SEGMENT_BYTES)).and_then(|()| {
                self.records.write_all_at(&record.to_bytes(), slot as u64 * RECORD_BYTES)
            });
        match &written {
            Ok(()) => index.lock().fill(slot, record, epoch),
            Err(error) if may_grow => {
                let folder = self.shared.folder.display();
                tracing::warn!("cannot write to the disk cache in {folder}: {error}");
                self.grows_from = now + REST;
            }
            Err(_) => self.writes_from = now + REST,
        }
        self.note_epoch(key, epoch);
        written.is_ok()
    }

    /// If this is lost, the entry is only read again after a restart.
    fn note_epoch(&self, key: Key, epoch: u32) {
        let Some(slot) = self.shared.index.lock().slot_of(key).filter(|_| epoch > 0) else {
            return;
        };
        let _ = self.epochs.write_all_at(&epoch.to_le_bytes(), (slot as u64 + 1) * EPOCH_BYTES);
    }

    /// Drops an entry from the index file too, so that a restart does not bring it back.
    fn erase(&self, key: Key) {
        let mut index = self.shared.index.lock();
        let Some(slot) = index.slot_of(key) else { return };
        index.empty(slot);
        drop(index);
        let _ = self.records.write_all_at(&[0; RECORD_BYTES as usize], slot as u64 * RECORD_BYTES);
    }
}
