//! Shares a worker's CPU between single requests and bulk work.
//!
//! tokio runs whatever is ready in order, so a single request would wait for a slice of every batch
//! and mainline. Here those stand in a line instead, and the whole line gets one slice in each round
//! of the runtime. A round serves all else that is ready, and then looks for more.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    pin::pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use tokio::{
    sync::{Notify, oneshot},
    task,
};

/// A slice is this part of the round before it, so that single requests cannot starve the line.
const SHARE: u32 = 6;
const SHORTEST_SLICE: Duration = Duration::from_micros(500);
const LONGEST_SLICE: Duration = Duration::from_millis(5);

type Call = oneshot::Sender<()>;

/// One line of bulk work on one thread.
#[derive(Default)]
pub struct Turns {
    line: RefCell<VecDeque<Call>>,
    slice_left: Cell<Duration>,
    /// Whether a task is handing out slices. The work does not do that itself, since one whose
    /// client has stopped reading may never be polled again.
    is_served: Cell<bool>,
}

impl Turns {
    /// Polls `work` only when it has the turn. It should pause often, with a yield that is ready
    /// again at once, as that of futures-lite is and that of tokio is not. And it should be done in
    /// some milliseconds, because what has begun goes before what has not.
    pub async fn run<T>(self: &Rc<Self>, work: impl Future<Output = T>) -> T {
        let (mut work, alarm) = (pin!(work), Arc::new(Alarm::default()));
        let waker = Waker::from(Arc::clone(&alarm));
        if self.slice_left.get().is_zero() || !self.line.borrow().is_empty() {
            self.wait(VecDeque::push_back).await;
        }
        loop {
            let start = Instant::now();
            let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
            self.slice_left.set(self.slice_left.get().saturating_sub(start.elapsed()));
            if let Poll::Ready(output) = polled {
                self.call_next();
                return output;
            }
            if alarm.0.notified().now_or_never().is_none() {
                self.call_next();
                alarm.0.notified().await;
            }
            if self.slice_left.get().is_zero() {
                self.wait(VecDeque::push_front).await;
            }
        }
    }

    async fn wait(self: &Rc<Self>, join: impl FnOnce(&mut VecDeque<Call>, Call)) {
        let (call, called) = oneshot::channel();
        join(&mut self.line.borrow_mut(), call);
        if !self.is_served.replace(true) {
            task::spawn_local(Rc::clone(self).serve());
        }
        let _ = called.await;
    }

    async fn serve(self: Rc<Self>) {
        loop {
            let start = Instant::now();
            task::yield_now().await;
            self.slice_left.set((start.elapsed() / SHARE).clamp(SHORTEST_SLICE, LONGEST_SLICE));
            if self.line.borrow().is_empty() {
                break;
            }
            self.call_next();
        }
        self.is_served.set(false);
    }

    /// Gives what is left of the slice to the first who still waits.
    fn call_next(&self) {
        while !self.slice_left.get().is_zero()
            && let Some(call) = self.line.borrow_mut().pop_front()
            && call.send(()).is_err()
        {}
    }
}

/// Tells the work's own wake-ups from those that its task gets for other reasons.
#[derive(Default)]
struct Alarm(Notify);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, thread};

    use futures_lite::future::yield_now;
    use futures_util::future::{join_all, poll_immediate};
    use tokio::task::{JoinHandle, LocalSet};

    use super::*;

    type Log = Rc<RefCell<String>>;

    /// Starts work that logs its name at each of two steps. Either step uses up a slice.
    fn bulk(turns: &Rc<Turns>, log: &Log, name: char) -> JoinHandle<()> {
        let (turns, log) = (Rc::clone(turns), Rc::clone(log));
        let work = async move {
            log.borrow_mut().push(name);
            thread::sleep(LONGEST_SLICE);
            yield_now().await;
            log.borrow_mut().push(name);
            thread::sleep(LONGEST_SLICE);
        };
        task::spawn_local(async move { turns.run(work).await })
    }

    #[tokio::test]
    async fn bulk_work_goes_in_order_and_all_else_goes_between_its_slices() {
        let (turns, log) = (Rc::default(), Log::default());
        let test = async {
            let work = ['a', 'b', 'c'].map(|name| bulk(&turns, &log, name));
            while !work.iter().all(JoinHandle::is_finished) {
                log.borrow_mut().push(' ');
                task::yield_now().await;
            }
        };
        LocalSet::new().run_until(test).await;
        assert_eq!(Vec::from_iter(log.borrow().split_whitespace()), ["a", "a", "b", "b", "c", "c"]);
    }

    #[tokio::test]
    async fn the_slice_grows_with_the_time_that_others_take() {
        let turns = Rc::<Turns>::default();
        let test = async {
            task::spawn_local(async {
                loop {
                    thread::sleep(SHARE * LONGEST_SLICE);
                    task::yield_now().await;
                }
            });
            // The first round may have begun after the other task's step.
            let slices = [(); 3].map(|()| turns.run(async { turns.slice_left.take() }));
            join_all(slices).await
        };
        assert!(LocalSet::new().run_until(test).await.contains(&LONGEST_SLICE));
    }

    #[tokio::test]
    async fn work_that_waits_or_is_dropped_or_forgotten_holds_nobody_up() {
        let turns = Rc::<Turns>::default();
        let test = async {
            let mut forgotten = pin!(turns.run(yield_now()));
            assert!(poll_immediate(forgotten.as_mut()).await.is_none());
            assert!(poll_immediate(turns.run(yield_now())).await.is_none());
            tokio::select! {
                biased;
                () = turns.run(pending()) => unreachable!(),
                () = turns.run(yield_now()) => {}
            }
        };
        LocalSet::new().run_until(test).await;
    }
}
