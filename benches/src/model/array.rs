//! The RAID 5: which members a read needs, and when all of them have delivered.

use std::{mem, ops::Range, time::Duration};

use anyhow::{Result, ensure};
use slab::Slab;

use super::{
    Command, Counters, HeadPosition, Priority, Purpose, Settings, integrity, member::Member,
};

/// The member that a degraded array lacks.
const FAILED: usize = 0;

/// A modelled block device. It holds what it is given, so the caller bounds the reads in flight.
pub struct Array {
    members: Vec<Member>,
    drive_bytes: u64,
    chunk_bytes: u64,
    /// The chunks of a stripe that are not parity.
    data_chunks: u64,
    degraded: bool,
    now: Duration,
    reads: Slab<Read>,
    /// The reads that have ended since the caller last asked.
    ended: Vec<u64>,
    heads: Vec<HeadPosition>,
    max_heads: usize,
}

struct Read {
    id: u64,
    missing_pieces: usize,
}

impl Array {
    /// An idle array at time zero. Fails if the settings contradict each other.
    pub fn new(settings: &Settings) -> Result<Self> {
        ensure!(settings.disks > 1 || !settings.degraded, "a single drive cannot be --degraded");
        let array = Self {
            members: (0..settings.disks).map(|_| Member::new(settings)).collect(),
            drive_bytes: settings.drive.capacity_bytes(),
            chunk_bytes: settings.chunk_bytes,
            data_chunks: u64::from(settings.disks.max(2) - 1),
            degraded: settings.degraded,
            now: Duration::ZERO,
            reads: Slab::new(),
            ended: Vec::new(),
            heads: Vec::new(),
            max_heads: 0,
        };
        ensure!(array.capacity_bytes() > 0, "--chunk-size is larger than the drive");
        Ok(array)
    }

    /// The room for files.
    pub fn capacity_bytes(&self) -> u64 {
        let stripes = integrity::data_bytes(self.drive_bytes) / self.chunk_bytes;
        stripes * self.data_chunks * self.chunk_bytes
    }

    /// Starts a read. [`Self::advance`] returns `id` once it has ended. Time never runs backwards:
    /// a `now` before that of an earlier call counts as equal to it.
    pub fn submit(&mut self, now: Duration, id: u64, bytes: Range<u64>, priority: Priority) {
        self.run_until(now);
        if bytes.is_empty() {
            return self.ended.push(id);
        }
        // A degraded md reads everything through its stripe cache, whose reads have no class.
        let priority = if self.degraded { Priority::BestEffort } else { priority };
        let read = self.reads.insert(Read { id, missing_pieces: 0 });
        let mut at = bytes.start;
        while at < bytes.end {
            let (holder, offset, room) = self.locate(at);
            let len = room.min(bytes.end - at);
            let is_lost = self.degraded && holder == FAILED;
            let members = if is_lost { FAILED + 1..self.members.len() } else { holder..holder + 1 };
            self.reads[read].missing_pieces += members.len();
            let command = Command { offset, len, priority, purpose: Purpose::Data { read } };
            self.members[members].iter_mut().for_each(|member| member.submit(self.now, command));
            at += len;
        }
    }

    /// When to call [`Self::advance`] next, unless the array is idle. No read ends before then, and
    /// perhaps none does then.
    pub fn next_event(&self) -> Option<Duration> {
        if self.ended.is_empty() { self.next_end().map(|(end, _)| end) } else { Some(self.now) }
    }

    /// Lets time pass, and returns the ids of the reads that have ended, earliest first.
    pub fn advance(&mut self, now: Duration) -> Vec<u64> {
        self.run_until(now);
        mem::take(&mut self.ended)
    }

    /// The totals of all members, over the commands that have started.
    pub fn counters(&self) -> Counters {
        self.members.iter().fold(Counters::default(), |sum, member| sum + member.drive.counters)
    }

    /// Sets those totals back to zero.
    pub fn reset_counters(&mut self) {
        self.members.iter_mut().for_each(|member| member.drive.counters = Counters::default());
    }

    /// Starts a new record of where the heads are, which stops after `limit` commands.
    pub fn record_heads(&mut self, limit: usize) {
        self.heads.clear();
        self.max_heads = limit;
    }

    /// That record, in order of time.
    pub fn heads(&self) -> &[HeadPosition] {
        &self.heads
    }

    /// The member that holds a byte, its offset there, and how far one command can read from it.
    ///
    /// In md's default layout, left-symmetric, parity moves back by one member with each stripe and
    /// the data starts just after it. So the chunks simply go round all the members.
    fn locate(&self, at: u64) -> (usize, u64, u64) {
        let (chunk, within) = (at / self.chunk_bytes, at % self.chunk_bytes);
        let offset = chunk / self.data_chunks * self.chunk_bytes + within;
        let mut room = integrity::COVERED_BYTES - offset % integrity::COVERED_BYTES;
        if self.members.len() > 1 {
            room = room.min(self.chunk_bytes - within);
        }
        ((chunk % self.members.len() as u64) as usize, offset, room)
    }

    fn next_end(&self) -> Option<(Duration, usize)> {
        let members = self.members.iter().enumerate();
        members.filter_map(|(disk, member)| Some((member.drive.next_end()?, disk))).min()
    }

    fn run_until(&mut self, now: Duration) {
        self.now = self.now.max(now);
        while let Some((time, disk)) = self.next_end().filter(|&(end, _)| end <= self.now) {
            let command = self.members[disk].finish(time, |read| {
                self.reads[read].missing_pieces -= 1;
                if self.reads[read].missing_pieces == 0 {
                    self.ended.push(self.reads.remove(read).id);
                }
            });
            if self.heads.len() < self.max_heads {
                let position = command.offset as f64 / self.drive_bytes as f64;
                self.heads.push(HeadPosition { time, disk, position });
            }
        }
    }
}
