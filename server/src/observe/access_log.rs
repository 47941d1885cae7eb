//! Writes the access log without ever holding up a request.
//!
//! Each worker gathers lines in a buffer of its own, and one thread writes the buffers. When that
//! thread falls behind, lines are dropped and counted, so a stuck log never holds up a request.
//! The same goes for a FIFO while it has no reader.

use std::{
    cell::RefCell,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    mem,
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
    },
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
use rustix::{
    fs::{OFlags, fcntl_setfl},
    io::Errno,
};
use syzring_positions::{access_log::Line, permission::may_append_to};

const BUFFER_BYTES: usize = 64 << 10;

/// Full buffers that may wait for the writer.
const WAITING_BUFFERS: usize = 128;

const STANDARD_OUTPUT: &str = "-";

enum Job {
    Write(Vec<u8>),
    /// The writer drops this sender when it gets here, which shows that all earlier jobs are done.
    Mark(#[expect(dead_code)] SyncSender<()>),
}

#[derive(Clone)]
pub struct AccessLog {
    jobs: SyncSender<Job>,
    dropped_lines: Arc<AtomicU64>,
}

impl AccessLog {
    /// Appends to a file, or to standard output for `-`. It does not wait for a FIFO's reader.
    pub fn open(path: &Path) -> anyhow::Result<AccessLog> {
        let output = match Output::open(path) {
            Err(error) if error.kind() == ErrorKind::NotConnected => {
                warn_of(&error);
                None
            }
            opened => Some(opened.with_context(|| cannot_open(path))?),
        };
        let (jobs, queue) = mpsc::sync_channel(WAITING_BUFFERS);
        let log = AccessLog { jobs, dropped_lines: Arc::default() };
        let dropped_lines = Arc::clone(&log.dropped_lines);
        let writer = Writer { path: path.to_owned(), output, dropped_lines };
        thread::Builder::new().name("access-log".into()).spawn(|| writer.run(queue))?;
        Ok(log)
    }

    /// Fails where [`AccessLog::open`] would. It opens nothing, since that could create a file, or
    /// show a FIFO's reader the end of its input.
    pub fn check(path: &Path) -> anyhow::Result<()> {
        if path == Path::new(STANDARD_OUTPUT) {
            return Ok(());
        }
        may_append_to(path).with_context(|| cannot_open(path))
    }

    pub fn buffer(&self) -> Buffer {
        Buffer { log: self.clone(), text: RefCell::default() }
    }

    pub fn dropped_lines(&self) -> u64 {
        self.dropped_lines.load(Relaxed)
    }

    /// Waits until what has been flushed is written, but no longer than `timeout`.
    pub fn finish(&self, timeout: Duration) {
        let (mark, passed) = mpsc::sync_channel(0);
        let (mut job, start) = (Job::Mark(mark), Instant::now());
        while let Err(TrySendError::Full(unsent)) = self.jobs.try_send(job)
            && start.elapsed() < timeout
        {
            job = unsent;
            thread::sleep(timeout / 100);
        }
        let _ = passed.recv_timeout(timeout.saturating_sub(start.elapsed()));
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
    path: PathBuf,
    /// `None` while the path cannot be opened.
    output: Option<Output>,
    dropped_lines: Arc<AtomicU64>,
}

impl Writer {
    fn run(mut self, jobs: Receiver<Job>) {
        let mut failing = self.output.is_none();
        for job in jobs {
            let Job::Write(text) = job else { continue };
            let written = self.write(&text);
            match &written {
                Err(error) if !failing => warn_of(error),
                Ok(()) if failing => tracing::info!("now writing the access log"),
                _ => {}
            }
            failing = written.is_err();
            if failing {
                count_lines(&text, &self.dropped_lines);
            }
        }
    }

    /// Writes to the file that the path names now, so that a rotated log is opened anew.
    fn write(&mut self, text: &[u8]) -> io::Result<()> {
        self.output.take_if(|output| !output.is_at(&self.path));
        let output = match &mut self.output {
            Some(output) => output,
            closed => closed.insert(Output::open(&self.path)?),
        };
        let written = output.write(text);
        // Closing a FIFO discards what its last reader left, so the next starts with a whole line.
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            self.output = None;
        }
        written
    }
}

struct Output {
    file: File,
    /// A failed write may have left half a line.
    torn: bool,
}

impl Output {
    fn open(path: &Path) -> io::Result<Output> {
        let file = if path == Path::new(STANDARD_OUTPUT) {
            io::stdout().as_fd().try_clone_to_owned()?.into()
        } else {
            append_to(path)?
        };
        Ok(Output { file, torn: false })
    }

    /// False once the file has been renamed or removed.
    fn is_at(&self, path: &Path) -> bool {
        let identity = |file: io::Result<fs::Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        path == Path::new(STANDARD_OUTPUT)
            || identity(fs::metadata(path)) == identity(self.file.metadata())
    }

    fn write(&mut self, text: &[u8]) -> io::Result<()> {
        let line_end: &[u8] = if self.torn { b"\n" } else { b"" };
        let written = self.file.write_all(line_end).and_then(|()| self.file.write_all(text));
        self.torn = written.is_err();
        written
    }
}

/// Fails at once, with [`ErrorKind::NotConnected`], for a FIFO that has no reader.
fn append_to(path: &Path) -> io::Result<File> {
    // Opening a socket fails with `ENXIO` too, but unlike a FIFO it will never take lines.
    let is_fifo = || fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo());
    let file = match File::options()
        .append(true)
        .create(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(path)
    {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NXIO) && is_fifo() => {
            let message = format!("the FIFO {} has no reader", path.display());
            return Err(io::Error::new(ErrorKind::NotConnected, message));
        }
        opened => opened?,
    };
    // This clears `O_NONBLOCK`. Writes may wait for a slow reader, since they hold up only the
    // log's own thread.
    fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file)
}

fn cannot_open(path: &Path) -> String {
    format!("cannot open the access log {}", path.display())
}

fn warn_of(error: &io::Error) {
    tracing::warn!("cannot write the access log: {error}; lines are dropped meanwhile");
}

fn count_lines(text: &[u8], total: &AtomicU64) {
    total.fetch_add(memchr::memchr_iter(b'\n', text).count() as u64, Relaxed);
}

#[cfg(test)]
mod tests {
    use std::{
        io::Read,
        os::{
            fd::AsRawFd,
            unix::{fs::symlink, net::UnixListener},
        },
    };

    use rustix::fs::{CWD, Mode, mkfifoat};

    use super::*;

    #[test]
    fn a_log_that_nobody_reads_loses_only_whole_counted_lines() {
        const LINES: u64 = 2 * WAITING_BUFFERS as u64;
        let (mut pipe, end) = io::pipe().unwrap();
        let log = AccessLog::open(format!("/proc/self/fd/{}", end.as_raw_fd()).as_ref()).unwrap();
        let (buffer, path) = (log.buffer(), "/".repeat(BUFFER_BYTES));
        let line = Line { path: &path, ..Line::default() };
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

    #[test]
    fn a_check_foretells_what_opening_says_and_creates_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::write(at("file"), "").unwrap();
        mkfifoat(CWD, at("fifo"), Mode::RWXU).unwrap();
        UnixListener::bind(at("socket")).unwrap();
        for (link, target) in [("link", "target"), ("astray", "absent/log"), ("loop", "loop")] {
            symlink(target, at(link)).unwrap();
        }
        let sound = ["file", "new", "fifo", "link"].map(|name| (at(name), true));
        let faulty = [".", "socket", "absent/log", "absent/", "file/log", "astray", "loop"];
        let cases = sound.into_iter().chain(faulty.map(|name| (at(name), false)));
        for (path, opens) in cases.chain([("-".into(), true), ("".into(), false)]) {
            let files = || fs::read_dir(folder.path()).unwrap().count();
            let (before, foretold) = (files(), AccessLog::check(&path));
            assert_eq!((foretold.is_ok(), files()), (opens, before), "{path:?}");
            let message = |result: anyhow::Result<()>| result.map_err(|error| format!("{error:#}"));
            assert_eq!(message(foretold), message(AccessLog::open(&path).map(drop)));
        }
    }
}
