//! Runs a test on one thread with a clock of its own, and notices hangs, panics and leaks.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    pin::Pin,
    sync::Once,
    time::Duration,
};

use syzring_engine::{LocalEngine, Tablebase};
use tokio::{
    task::{JoinHandle, LocalSet},
    time::{Instant, timeout},
};

use crate::disk::SEEK;

/// The clock jumps whenever nothing can run, so a hang gets here at once.
const HANG: Duration = Duration::from_secs(24 * 3600);

/// Tasks and runtimes are compiled once for each type of future, so all get this one.
pub type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

thread_local! {
    static PANICS: Cell<u32> = const { Cell::new(0) };
    static ALLOCATED_BYTES: Cell<isize> = const { Cell::new(0) };
}

/// Runs `test` to its end. Fails if it hangs, or if any task panics, though nobody awaits it.
pub fn simulate<T>(test: impl Future<Output = T>) -> T {
    let mut outcome = None;
    simulate_boxed(Box::pin(async { outcome = Some(test.await) }));
    outcome.unwrap()
}

fn simulate_boxed(test: Boxed<()>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
    let panics_before = PANICS.get();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let outcome = LocalSet::new().block_on(&runtime, async { timeout(HANG, test).await });
    assert_eq!(PANICS.get(), panics_before, "a task has panicked");
    outcome.expect("the simulation hangs")
}

/// Runs the futures at once, each as a task, starting them in order.
pub async fn together(futures: impl IntoIterator<Item = impl Future<Output = ()> + 'static>) {
    for task in futures.into_iter().map(spawn).collect::<Vec<_>>() {
        task.await.unwrap();
    }
}

pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> JoinHandle<T> {
    tokio::task::spawn_local(Box::pin(future) as Boxed<T>)
}

/// Runs `work` with a local engine, on the real clock.
pub fn with_engine<T>(tablebase: &Tablebase, work: impl AsyncFnOnce(LocalEngine) -> T) -> T {
    fn run<'a>(tablebase: &Tablebase, work: Box<dyn FnOnce(LocalEngine) -> Boxed<'a, ()> + 'a>) {
        tablebase.run_local(async |engine| work(engine).await).unwrap();
    }
    let mut outcome = None;
    let place = &mut outcome;
    run(tablebase, Box::new(|engine| Box::pin(async { *place = Some(work(engine).await) })));
    outcome.unwrap()
}

/// Waits for what another thread brings about. Only a test that is going to fail runs out of tries.
pub async fn eventually(condition: impl Fn() -> bool) {
    for _ in 0..10_000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("waited in vain");
}

/// How many [`SEEK`]s a future takes.
pub async fn seeks(future: impl Future<Output = ()>) -> u32 {
    let start = Instant::now();
    future.await;
    (start.elapsed().as_millis() / SEEK.as_millis()) as u32
}

/// A deadline on the simulation's clock.
pub fn after(time: Duration) -> std::time::Instant {
    (Instant::now() + time).into_std()
}

/// What this thread has allocated, less what it has freed.
pub fn allocated_bytes() -> isize {
    ALLOCATED_BYTES.get()
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED_BYTES.set(ALLOCATED_BYTES.get() + layout.size() as isize);
        // SAFETY: our caller's promises are the ones that it asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        ALLOCATED_BYTES.set(ALLOCATED_BYTES.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}
