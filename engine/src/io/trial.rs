//! Checks at start that a back end works on this system, by making one read through it.
//!
//! A kernel can offer every feature of io_uring and still fail to wake the thread that waits for a
//! completion. Reading a file would not reveal that, because the bytes may arrive before the thread
//! goes to sleep. So the trial reads from an empty pipe, and a byte is written to the pipe only
//! once the thread is asleep.

use std::{
    any::Any,
    io::{self, PipeReader, Read, Write},
    os::fd::{AsRawFd, RawFd},
    rc::Rc,
    sync::mpsc,
    thread,
    time::Duration,
};

use tokio::sync::oneshot;

use super::{Driver, RingRead, Threads, block_on, kernel, ring_driver};
use crate::config::Config;

/// How long to wait for each step of the trial.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Long enough for a thread that has nothing to do to fall asleep.
const PAUSE: Duration = Duration::from_millis(1);

/// Checks that this process can read through the configured back end.
pub fn check_backend(config: &Config) -> io::Result<()> {
    if config.io.needs_ring() {
        kernel::check_ring_calls()?;
    }
    let (pipe, mut writer) = io::pipe()?;
    let (report, progress) = mpsc::channel();
    let (finish, finished) = oneshot::channel::<()>();
    let config = config.clone();
    let worker = thread::Builder::new().name("syzring-trial".into()).spawn(move || {
        let read = PipeRead { pipe, byte: vec![0], report: report.clone() };
        if let Err(error) = block_on(&config, work(&config, read, finished)).flatten() {
            let _ = report.send(Err(error));
        }
    })?;

    let await_progress = || {
        progress.recv_timeout(TIMEOUT).unwrap_or_else(|_| {
            let message = format!("a trial read did not come back within {TIMEOUT:?}");
            Err(io::Error::new(io::ErrorKind::TimedOut, message))
        })
    };
    // The thread reports twice: when it has submitted the read, and when the read has completed.
    await_progress()?;
    thread::sleep(PAUSE);
    // Writing fails only if the read has already ended, and then the read reports its own error.
    let _ = writer.write_all(b"!");
    await_progress()?;
    drop(finish);
    let _ = worker.join();
    Ok(())
}

/// Submits the read as an engine's thread would, reports that it has, and sleeps until `finished`.
/// It leaves no timer running, so only the read's completion can wake the thread meanwhile.
async fn work(config: &Config, read: PipeRead, finished: oneshot::Receiver<()>) -> io::Result<()> {
    let report = read.report.clone();
    let driver = if config.io.needs_ring() {
        ring_driver(config)?
    } else {
        Rc::new(Threads::new(1, config.io_priority))
    };
    driver.submit(vec![read]);
    // tokio-uring submits its entries only when the thread is idle, so let it be idle once.
    tokio::time::sleep(Duration::ZERO).await;
    let _ = report.send(Ok(()));
    let _ = finished.await;
    Ok(())
}

/// The trial's read of one byte from a pipe.
struct PipeRead {
    pipe: PipeReader,
    byte: Vec<u8>,
    report: mpsc::Sender<io::Result<()>>,
}

// SAFETY: the byte is on the heap and the read owns the pipe, so moving the read disturbs neither.
// `abandon` passes both on to its caller.
unsafe impl RingRead for PipeRead {
    fn target(&mut self) -> (RawFd, u64, &mut [u8]) {
        (self.pipe.as_raw_fd(), 0, &mut self.byte)
    }

    fn complete(self, result: io::Result<usize>, _next: &mut Vec<PipeRead>) {
        let _ = self.report.send(result.and_then(|_| match &self.byte[..] {
            b"!" => Ok(()),
            _ => Err(io::Error::other("a trial read came back without its byte")),
        }));
    }

    fn abandon(self) -> Box<dyn Any> {
        Box::new(self)
    }
}

impl Driver<PipeRead> for Threads {
    fn submit(&self, reads: Vec<PipeRead>) {
        for read in reads {
            let perform = |mut read: PipeRead| {
                let result = read.pipe.read(&mut read.byte);
                read.complete(result, &mut Vec::new());
            };
            if let Err((read, error)) = self.run_with(read, perform) {
                read.complete(Err(error), &mut Vec::new());
            }
        }
    }
}
