//! A model of when reads end on a drive or a RAID 5 under Linux. It moves no bytes.
//!
//! It touches no clock, thread or file: each call brings the time with it. So the same [`Array`]
//! runs in virtual time, where it repeats exactly, and behind a mount in real time.

mod array;
mod deadline;
mod drive;
mod integrity;
mod member;
mod profile;
mod queue;
mod settings;
mod trace;

use std::{ops::Add, time::Duration};

use serde::{Serialize, Serializer};

pub use self::{
    array::Array,
    profile::{Flash, Medium, Profile, Rotating},
    settings::{QueueSettings, Scheduler, Settings},
    trace::{TraceEvent, issue_order},
};

/// A read's I/O priority class. Only mq-deadline looks at it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    /// `IOPRIO_CLASS_RT`.
    RealTime,
    /// `IOPRIO_CLASS_BE`, or no class at all.
    #[default]
    BestEffort,
    /// `IOPRIO_CLASS_IDLE`.
    Idle,
}

/// The work that drives have done, reads of tags included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counters {
    /// The number of commands.
    pub commands: u64,
    /// Their lengths.
    pub bytes: u64,
    /// The time for which each drive was at work, added up.
    #[serde(rename = "busy_ms", serialize_with = "as_ms")]
    pub busy: Duration,
    /// The heads' travel, in widths of a disk.
    pub strokes: f64,
}

impl Add for Counters {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            commands: self.commands + other.commands,
            bytes: self.bytes + other.bytes,
            busy: self.busy + other.busy,
            strokes: self.strokes + other.strokes,
        }
    }
}

/// Where a head was when a command ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeadPosition {
    /// When the command ended.
    pub time: Duration,
    /// The member, counted from 0.
    pub disk: usize,
    /// From 0 at the start of the drive to 1 at its end.
    pub position: f64,
}

fn as_ms<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_nanos() as f64 / 1e6)
}

/// A read of one drive.
#[derive(Clone, Copy)]
struct Command {
    offset: u64,
    len: u64,
    priority: Priority,
    purpose: Purpose,
}

#[derive(Clone, Copy)]
enum Purpose {
    /// A piece of one of the array's reads.
    Data { read: usize },
    /// One of dm-integrity's buffers.
    Tags { buffer: u64 },
}
