//! A pool of threads for work that blocks.
//! With every back end, files are opened and closed on such pools.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Condvar, PoisonError},
    thread,
    time::Duration,
};

use syzring_files::sync::Mutex;

use super::kernel;
use crate::config::IoPriority;

/// A thread ends when it has had nothing to do for this long.
const IDLE_LIFETIME: Duration = Duration::from_secs(10);
const STACK_BYTES: usize = 256 << 10;

type Job = Box<dyn FnOnce() + Send>;

/// A pool of threads that serves one device. Threads start when jobs need them, up to a limit, and
/// end when they have been idle for a while. Once the last clone is dropped, they end as soon as the
/// jobs have run. Nobody waits for that, since a disk may hold one up.
///
/// The queue of jobs has no limit of its own. It is bounded by what feeds it: the device's reads in
/// flight, and the number of files to open or close.
#[derive(Clone)]
pub struct Threads(Arc<Owner>);

/// Closes the pool when it is dropped.
struct Owner(Arc<Pool>);

struct Pool {
    limit: usize,
    priority: Option<IoPriority>,
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    /// How many of them wait for a job, or have been woken and have yet to take it.
    idle: usize,
    is_closed: bool,
}

impl Threads {
    pub fn new(limit: usize, priority: Option<IoPriority>) -> Threads {
        let pool = Pool { limit, priority, state: Mutex::default(), work: Condvar::new() };
        Threads(Arc::new(Owner(Arc::new(pool))))
    }

    /// Queues a job. Fails, and drops the job, if the pool has no thread and cannot start one.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.run_with((), |()| job()).map_err(|((), error)| error)
    }

    /// Queues `job(input)`. Fails as [`Threads::run`] does, but then gives the input back.
    pub fn run_with<T: Send + 'static>(
        &self,
        input: T,
        job: impl FnOnce(T) + Send + 'static,
    ) -> Result<(), (T, io::Error)> {
        let Owner(pool) = &*self.0;
        let mut state = pool.state.lock();
        if state.jobs.len() < state.idle {
            pool.work.notify_one();
        } else if state.threads < pool.limit {
            let pool = Arc::clone(pool);
            let builder = thread::Builder::new().name("syzring-io".into()).stack_size(STACK_BYTES);
            match builder.spawn(move || pool.serve()) {
                Ok(_) => state.threads += 1,
                Err(error) if state.threads == 0 => return Err((input, error)),
                // One of the threads that exist will get to the job.
                Err(_) => {}
            }
        }
        state.jobs.push_back(Box::new(move || job(input)));
        Ok(())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.work.notify_all();
    }
}

impl Pool {
    fn serve(&self) {
        // The engine checked at start that the process may use this priority.
        let _ = self.priority.map(kernel::set_thread_priority);
        loop {
            let mut state = self.state.lock();
            state.idle += 1;
            let must_wait = |state: &mut State| state.jobs.is_empty() && !state.is_closed;
            let waited = self.work.wait_timeout_while(state, IDLE_LIFETIME, must_wait);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            let Some(job) = state.jobs.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            job();
        }
    }
}
