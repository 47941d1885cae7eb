//! The two ways in which Python waits for a future: in a call, and on an event loop.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use pyo3::prelude::*;
use rustix::event::{EventfdFlags, eventfd};

use crate::{errors::Failure, fork::LeakedByForks, question::Answer};

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);

/// Waits without the GIL. If a signal's handler raises, as that of Ctrl-C does, the future is dropped.
pub fn block_on<T: Send>(py: Python<'_>, future: impl Future<Output = T> + Send) -> PyResult<T> {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Sleeper(thread::current()))));
    loop {
        let until = Instant::now() + BETWEEN_SIGNAL_CHECKS;
        let output = py.detach(|| {
            loop {
                match future.poll_unpin(&mut Context::from_waker(&waker)) {
                    Poll::Ready(output) => return Some(output),
                    Poll::Pending => {
                        thread::park_timeout(until.checked_duration_since(Instant::now())?)
                    }
                }
            }
        });
        py.check_signals()?;
        if let Some(output) = output {
            return Ok(output);
        }
    }
}

struct Sleeper(Thread);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

type Later = BoxFuture<'static, Result<Answer, Failure>>;

/// An answer on its way. Its descriptor becomes readable when it is worth another `poll`.
#[pyclass(frozen, module = "syzring._native")]
pub struct Pending {
    /// This is `None` once it has been answered.
    future: LeakedByForks<Mutex<Option<Later>>>,
    bell: Arc<Bell>,
}

impl Pending {
    pub fn new(future: Later) -> io::Result<Pending> {
        let bell = Arc::new(Bell(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?));
        Ok(Pending { future: LeakedByForks::new(Mutex::new(Some(future))), bell })
    }
}

#[pymethods]
impl Pending {
    fn fileno(&self) -> RawFd {
        self.bell.0.as_raw_fd()
    }

    fn poll(&self) -> Result<Option<Answer>, Failure> {
        // This empties the counter, and fails only if it was empty.
        let _ = rustix::io::read(&self.bell.0, &mut [0; 8]);
        let mut slot = self.future.lock().unwrap_or_else(PoisonError::into_inner);
        let waker = Waker::from(Arc::clone(&self.bell));
        let Some(mut future) = slot.take() else { return Ok(None) };
        match future.poll_unpin(&mut Context::from_waker(&waker)) {
            Poll::Ready(answer) => answer.map(Some),
            Poll::Pending => {
                *slot = Some(future);
                Ok(None)
            }
        }
    }
}

struct Bell(OwnedFd);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // This fails only if the counter is full, and then the bell has rung.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}
