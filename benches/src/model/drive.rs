//! One drive: which of its queued commands it takes next, and when each ends. It has no cache.

use std::{collections::VecDeque, time::Duration};

use super::{Command, Counters, Flash, Medium, Profile, Rotating};

/// Times are rounded to nanoseconds. Without this slack, in revolutions, a read that starts where
/// the last one ended could just miss its first sector.
const SLACK: f64 = 1e-4;

pub struct Drive {
    medium: Medium,
    capacity_bytes: f64,
    /// The commands that have not started, with their times of arrival, oldest first.
    queue: VecDeque<(Duration, Command)>,
    /// The commands that have started, with the times at which they end, earliest first.
    active: VecDeque<(Duration, Command)>,
    /// The end of the command that started last.
    head: u64,
    pub counters: Counters,
}

impl Drive {
    pub fn new(profile: &Profile) -> Self {
        Self {
            medium: profile.medium,
            capacity_bytes: profile.capacity_bytes() as f64,
            queue: VecDeque::new(),
            active: VecDeque::new(),
            head: 0,
            counters: Counters::default(),
        }
    }

    pub fn accept(&mut self, now: Duration, command: Command) {
        self.queue.push_back((now, command));
    }

    pub fn next_end(&self) -> Option<Duration> {
        self.active.front().map(|&(end, _)| end)
    }

    /// Takes out the command that ends at [`Self::next_end`].
    pub fn finish(&mut self) -> Option<Command> {
        self.active.pop_front().map(|(_, command)| command)
    }

    /// Starts all the commands that it can.
    pub fn work(&mut self, now: Duration) {
        let at_once = match self.medium {
            Medium::Rotating(_) => 1,
            Medium::Flash(flash) => flash.channels as usize,
        };
        while self.active.len() < at_once && !self.queue.is_empty() {
            let busy_until = self.active.back().map_or(now, |&(end, _)| end);
            let (index, end) = match self.medium {
                Medium::Rotating(disk) => self.choose(&disk, now),
                Medium::Flash(flash) => (0, self.flash_end(&flash, now, busy_until)),
            };
            let (_, command) = self.queue.remove(index).expect("it was chosen from the queue");
            self.counters.commands += 1;
            self.counters.bytes += command.len;
            self.counters.busy += end - busy_until;
            if matches!(self.medium, Medium::Rotating(_)) {
                self.counters.strokes +=
                    command.offset.abs_diff(self.head) as f64 / self.capacity_bytes;
            }
            self.head = command.offset + command.len;
            self.active.push_back((end, command));
        }
    }

    /// The command that the head can reach soonest, or the oldest if that has waited too long,
    /// and the time at which it would end.
    fn choose(&self, disk: &Rotating, now: Duration) -> (usize, Duration) {
        let (revolution_ms, track_bytes) = (disk.revolution_ms(), disk.track_kb * 1e3);
        let head_track = (self.head as f64 / track_bytes) as i64;
        let head_angle = (now.as_secs_f64() * 1e3 / revolution_ms).fract();
        let strokes_per_track = track_bytes / self.capacity_bytes;
        let reach_ms = |command: &Command| {
            let place = command.offset as f64 / track_bytes;
            let tracks = (place as i64).abs_diff(head_track);
            let seek_ms = disk.seek_ms(tracks as f64 * strokes_per_track);
            let ahead = place - head_angle - seek_ms / revolution_ms + SLACK;
            seek_ms + (ahead - ahead.floor() - SLACK) * revolution_ms
        };

        let starved = now - self.queue[0].0 > from_ms(disk.patience_ms);
        let candidates = self.queue.iter().take(if starved { 1 } else { usize::MAX });
        let (index, reach_ms) = (candidates.map(|(_, command)| reach_ms(command)).enumerate())
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .expect("the queue is not empty");
        let transfer_ms = self.queue[index].1.len as f64 / track_bytes * revolution_ms;
        (index, now + from_ms(reach_ms + transfer_ms))
    }

    /// When the oldest command would end. Latencies overlap, and transfers take turns on the link.
    fn flash_end(&self, flash: &Flash, now: Duration, link_free: Duration) -> Duration {
        let ready = now + from_ms(flash.latency_us / 1e3);
        ready.max(link_free) + from_ms(self.queue[0].1.len as f64 / flash.mb_per_s / 1e3)
    }
}

fn from_ms(ms: f64) -> Duration {
    Duration::from_nanos((ms * 1e6).round() as u64)
}
