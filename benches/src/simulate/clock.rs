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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use syzring_benches::model::{Array, Priority, Settings};
    use syzring_engine::Storage;

    use super::*;
    use crate::{simulate::disks::Reading, sparse::TablesArgs};

    const OFFSET: u64 = 1 << 20;

    #[test]
    fn reads_end_when_the_model_says_and_timers_fire_in_between() {
        let model = Settings::from_flags(["--integrity=off"]).unwrap();
        let array = || Array::new(&model).unwrap();
        let tables = TablesArgs::default().load(array().capacity_bytes()).unwrap();
        let (name, place) =
            (tables.sparse[2000].name.to_string(), tables.sparse[2000].place + OFFSET);
        let mut alone = array();
        alone.submit(Duration::ZERO, 0, place..place + 4096, Priority::BestEffort);
        let seek = alone.next_event().unwrap();
        assert!(seek > Duration::from_millis(10));

        let reading = Reading {
            access: None,
            priority: Priority::BestEffort,
            has_prefixes: true,
            has_checksums: false,
        };
        let disks = Disks::new(tables, &model, 0, 0, reading).unwrap();
        let read = async |name: String| {
            disks.read_at(Path::new(&name), OFFSET, &mut [0; 4096]).await.unwrap();
            disks.now()
        };
        let sleep = async |ms| {
            time::sleep(Duration::from_millis(ms)).await;
            disks.now().as_nanos()
        };
        let all =
            async { tokio::join!(read(name.clone()), read(name + ".prefix"), sleep(3), sleep(90)) };
        let (table, prefix, early, late) = run(&disks, all).unwrap();
        // The flash drive takes 80 µs, and then sends 3,200 bytes a microsecond.
        assert_eq!((table, prefix.as_micros(), early, late), (seek, 81, 3_000_000, 90_000_000));
    }
}
