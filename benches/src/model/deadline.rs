//! The order in which Linux 6.1's mq-deadline hands reads to a drive. Nothing is merged.

use std::{collections::BTreeMap, time::Duration};

use super::{Command, Priority, QueueSettings};

/// A held read's offset and serial number, by which reads sort.
type SortKey = (u64, u64);

pub struct Deadline {
    fifo_batch: u32,
    read_expire: Duration,
    prio_aging_expire: Duration,
    classes: [Class; 3],
    /// The length of the present batch. The classes share it.
    batched: u32,
    serial: u64,
}

/// The reads of one priority.
#[derive(Default)]
struct Class {
    by_offset: BTreeMap<SortKey, (Duration, Command)>,
    by_serial: BTreeMap<u64, SortKey>,
    /// Where the sweep goes on. It is settled when the read before is issued, so the sweep passes
    /// over one that arrives in between. Later kernels look it up afresh.
    successor: Option<SortKey>,
    /// The reads that are held here or are in the drive.
    unfinished: usize,
}

impl Deadline {
    pub fn new(settings: &QueueSettings) -> Self {
        Self {
            fifo_batch: settings.fifo_batch,
            read_expire: Duration::from_millis(settings.read_expire_ms.into()),
            prio_aging_expire: Duration::from_millis(settings.prio_aging_expire_ms.into()),
            classes: Default::default(),
            batched: 0,
            serial: 0,
        }
    }

    pub fn insert(&mut self, now: Duration, command: Command) {
        let class = &mut self.classes[command.priority as usize];
        self.serial += 1;
        let key = (command.offset, self.serial);
        class.by_offset.insert(key, (now, command));
        class.by_serial.insert(self.serial, key);
        class.unfinished += 1;
    }

    pub fn finish(&mut self, priority: Priority) {
        self.classes[priority as usize].unfinished -= 1;
    }

    /// The next read for a drive that has room. A class is served only once all reads of the
    /// higher ones have *ended*, unless its next read has aged.
    pub fn dispatch(&mut self, now: Duration) -> Option<Command> {
        let mut busy = (0..self.classes.len()).filter(|&class| self.classes[class].unfinished > 0);
        let highest = busy.next()?;
        if busy.next().is_some() {
            for class in Priority::BestEffort as usize..self.classes.len() {
                if let Some(aged) = self.take(class, now, self.prio_aging_expire) {
                    return Some(aged);
                }
            }
        }
        self.take(highest, now, Duration::ZERO)
    }

    /// Takes out the class's next read, if that has waited for `least_wait`.
    fn take(&mut self, class: usize, now: Duration, least_wait: Duration) -> Option<Command> {
        let class = &mut self.classes[class];
        let waited = |key| now - class.by_offset[&key].0;
        let oldest = *class.by_serial.values().next()?;
        let key = match class.successor {
            Some(successor) if self.batched < self.fifo_batch => successor,
            successor => {
                // As in the kernel, this holds even if the read then turns out to be too young.
                self.batched = 0;
                successor.filter(|_| waited(oldest) < self.read_expire).unwrap_or(oldest)
            }
        };
        if waited(key) < least_wait {
            return None;
        }
        self.batched += 1;
        class.by_serial.remove(&key.1);
        let (_, command) = class.by_offset.remove(&key)?;
        class.successor = class.by_offset.range(key..).next().map(|(&key, _)| key);
        Some(command)
    }
}
