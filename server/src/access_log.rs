//! `--access-log`: a line of JSON for each request.
//!
//! Each worker gathers lines in a buffer of its own, and one thread writes the buffers. When that
//! thread falls behind, lines are dropped and counted, so a stuck log never holds up a request.
//!
//! A line has no header, and of the query only the parameters that we know, so it holds no
//! credentials.

use std::{
    cell::RefCell,
    fs::{self, File},
    io::{self, Write},
    mem,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, SyncSender, TrySendError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde::Serialize;

const BUFFER_BYTES: usize = 64 << 10;

/// Full buffers that may wait for the writer.
const WAITING_BUFFERS: usize = 128;

#[derive(Serialize)]
pub struct Line<'a> {
    /// When the request arrived, in Unix seconds.
    pub time: f64,
    pub method: &'a str,
    pub path: &'a str,
    pub status: u16,
    pub duration_ms: f64,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
}

enum Job {
    Write(Vec<u8>),
    /// Dropping the sender says that all before it has been written.
    Mark(#[expect(dead_code)] SyncSender<()>),
}

#[derive(Clone)]
pub struct AccessLog {
    jobs: SyncSender<Job>,
    dropped_lines: Arc<AtomicU64>,
}

impl AccessLog {
    /// Appends to a file, or to standard output for `-`.
    pub fn open(path: &Path) -> anyhow::Result<AccessLog> {
        let path = (path != Path::new("-")).then(|| path.to_owned());
        let file = match &path {
            Some(path) => append_to(path)
                .with_context(|| format!("cannot open the access log {}", path.display()))?,
            None => io::stdout().as_fd().try_clone_to_owned()?.into(),
        };
        let (jobs, queue) = mpsc::sync_channel(WAITING_BUFFERS);
        let log = AccessLog { jobs, dropped_lines: Arc::default() };
        let writer = Writer { file, path, dropped_lines: Arc::clone(&log.dropped_lines) };
        thread::Builder::new().name("access-log".into()).spawn(|| writer.run(queue))?;
        Ok(log)
    }

    pub fn buffer(&self) -> Buffer {
        Buffer { log: self.clone(), text: RefCell::default() }
    }

    pub fn dropped_lines(&self) -> u64 {
        self.dropped_lines.load(Relaxed)
    }

    /// Waits until what has been flushed is written, but no longer than `patience`.
    pub fn finish(&self, patience: Duration) {
        let (mark, passed) = mpsc::sync_channel(0);
        let (mut job, start) = (Job::Mark(mark), Instant::now());
        while let Err(TrySendError::Full(unsent)) = self.jobs.try_send(job)
            && start.elapsed() < patience
        {
            job = unsent;
            thread::sleep(patience / 100);
        }
        let _ = passed.recv_timeout(patience.saturating_sub(start.elapsed()));
    }
}

/// One worker's lines that the writer does not have yet.
pub struct Buffer {
    log: AccessLog,
    text: RefCell<Vec<u8>>,
}

impl Buffer {
    pub fn add(&self, line: &Line<'_>) {
        let mut text = self.text.borrow_mut();
        serde_json::to_writer(&mut *text, line).expect("plain fields serialise");
        text.push(b'\n');
        if text.len() >= BUFFER_BYTES {
            drop(text);
            self.flush();
        }
    }

    pub fn flush(&self) {
        let text = mem::take(&mut *self.text.borrow_mut());
        if !text.is_empty()
            && let Err(TrySendError::Full(Job::Write(text))) =
                self.log.jobs.try_send(Job::Write(text))
        {
            count_lines(&text, &self.log.dropped_lines);
        }
    }
}

struct Writer {
    file: File,
    /// `None` for standard output.
    path: Option<PathBuf>,
    dropped_lines: Arc<AtomicU64>,
}

impl Writer {
    fn run(mut self, jobs: Receiver<Job>) {
        let mut failing = false;
        for job in jobs {
            let Job::Write(text) = job else { continue };
            // A failed write may have left half a line.
            let line_end: &[u8] = if failing { b"\n" } else { b"" };
            let written = self.follow_rotation().and_then(|()| {
                self.file.write_all(line_end)?;
                self.file.write_all(&text)
            });
            if let Err(error) = &written {
                count_lines(&text, &self.dropped_lines);
                if !failing {
                    tracing::warn!("cannot write the access log: {error}");
                }
            }
            failing = written.is_err();
        }
    }

    /// Opens the path anew if the file has been renamed or removed.
    fn follow_rotation(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        if fs::metadata(path).map(identity).ok() != Some(identity(self.file.metadata()?)) {
            self.file = append_to(path)?;
        }
        Ok(())
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

fn count_lines(text: &[u8], total: &AtomicU64) {
    total.fetch_add(memchr::memchr_iter(b'\n', text).count() as u64, Relaxed);
}

#[cfg(test)]
mod tests {
    use std::{io::Read, os::fd::AsRawFd};

    use super::*;

    #[test]
    fn a_log_that_nobody_reads_loses_only_whole_counted_lines() {
        const LINES: u64 = 2 * WAITING_BUFFERS as u64;
        let (mut pipe, end) = io::pipe().unwrap();
        let log = AccessLog::open(format!("/proc/self/fd/{}", end.as_raw_fd()).as_ref()).unwrap();
        let (buffer, path) = (log.buffer(), "/".repeat(BUFFER_BYTES));
        let (method, status, reads, rounds) = ("GET", 404, None, None);
        let (time, duration_ms, bytes, cached) = (0.0, 0.0, 0, false);
        let line =
            Line { time, method, path: &path, status, duration_ms, bytes, reads, rounds, cached };
        (0..LINES).for_each(|_| buffer.add(&line));

        let reader = thread::spawn(move || {
            let mut text = String::new();
            pipe.read_to_string(&mut text).map(|_| text)
        });
        log.finish(Duration::from_secs(60));
        let dropped = log.dropped_lines();
        drop((log, buffer, end));
        let text = reader.join().unwrap().unwrap();
        assert!(dropped > 0 && text.lines().all(|line| line.ends_with('}')));
        assert_eq!(text.lines().count() as u64 + dropped, LINES);
    }
}
