//! Virtual time.
//!
//! The engine and the clients take their time from tokio, whose clock is paused here. Left alone,
//! an idle runtime would jump to its next timer. But timers fire only on whole milliseconds, and a
//! read of flash takes a tenth of one. So while a read is under way, the clock is moved from here
//! instead, exactly to each of the model's events.

use std::{io, sync::Arc, time::Duration};

use tokio::{runtime::Builder, sync::Notify, task::LocalSet, time};

use super::disks::Disks;

/// Runs `work`, and the local tasks that it spawns, until `work` ends.
pub fn run<T>(disks: &Disks, work: impl Future<Output = T>) -> io::Result<T> {
    let idle = Arc::new(Notify::new());
    let on_idle = {
        let (idle, disks) = (Arc::clone(&idle), disks.clone());
        move || {
            if disks.next_event().is_some() {
                idle.notify_one();
            }
        }
    };
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).on_thread_park(on_idle).build()?;
    let (tasks, disks) = (LocalSet::new(), disks.clone());
    Ok(tasks.block_on(&runtime, async {
        disks.start();
        tokio::task::spawn_local(keep_time(disks, idle));
        work.await
    }))
}

/// Whenever no task can go on, moves to the next moment at which one might.
async fn keep_time(disks: Disks, idle: Arc<Notify>) {
    loop {
        idle.notified().await;
        let now = disks.now();
        // Stopping at each whole millisecond lets tokio's timers fire on time.
        let tick = Duration::from_millis(now.as_millis() as u64 + 1);
        let next = disks.next_event().map_or(now, |event| event.clamp(now, tick));
        time::advance(next - now).await;
        disks.deliver();
    }
}
