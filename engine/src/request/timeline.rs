//! Why a request was slow: how long it stood in the devices' queues, and how long its reads took.
//!
//! Reads overlap, so their times cannot be added up. What counts is the *critical path*: the read
//! that ended last, the one whose end led to that being asked for, and so on back to the start.
//! Those follow each other, so their times never exceed the request's.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    fmt,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use syzring_files::sync::Mutex;
use syzring_syzygy::table::TableName;

use crate::{
    schedule::{SegmentKey, Ticket},
    store::{Device, now},
};

/// A timeline forgets its oldest waits beyond this many. A probe has a few hundred at most.
const MAX_WAITS: usize = 1 << 14;

/// What [timed](crate::Request::timed) requests have waited for, and are waiting for now.
///
/// Any thread may ask it at any time, so it also serves those who wait for such a request's answer.
#[derive(Default)]
pub struct Timeline(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    over: VecDeque<Wait>,
    under_way: BTreeMap<Ticket, Vec<Awaited>>,
}

/// How devices held a request up. The times are those of its longest chain of dependent reads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delay {
    /// How long those reads waited for their turn.
    pub queue: Duration,
    /// How long the back end had them. Opening a file counts as a read.
    pub disk: Duration,
    /// The [number](crate::Tablebase::device_name) of the device with the largest part in both.
    pub device: u64,
    /// Every table that was waited for, the one with the largest part first.
    pub tables: Vec<TableName>,
}

/// A wait for a needed segment, or for a file to be opened.
#[derive(Clone, Copy)]
pub struct Wait {
    pub table: TableName,
    pub device: u64,
    pub since: Instant,
    /// This is before `since` if another request had already started the read.
    pub submitted: Instant,
    pub ended: Instant,
}

/// Such a wait that is not over.
pub struct Awaited {
    pub table: TableName,
    pub device: Arc<Device>,
    pub since: Instant,
    /// This is `None` for the opening of a file.
    pub segment: Option<SegmentKey>,
}

impl Awaited {
    /// The wait as if it ended now. The device forgets a read that has ended, so until its news is
    /// taken, all of that wait counts as the disk's.
    fn so_far(&self) -> Wait {
        let Awaited { table, ref device, since, segment } = *self;
        let submitted = segment.and_then(|key| device.started(key)).unwrap_or(Some(since));
        let (device, ended) = (device.number, now());
        Wait { table, device, since, submitted: submitted.unwrap_or(ended), ended }
    }
}

impl Timeline {
    pub(super) fn add(&self, wait: Wait) {
        let over = &mut self.0.lock().over;
        if over.len() == MAX_WAITS {
            over.pop_front();
        }
        over.push_back(wait);
    }

    /// Replaces what a question is waiting for.
    pub(super) fn set_awaited(&self, question: Ticket, awaited: impl Iterator<Item = Awaited>) {
        self.0.lock().under_way.insert(question, awaited.collect());
    }

    /// Ends a question, and cuts short what it is still waiting for.
    pub(super) fn end(&self, question: Ticket, awaited: impl Iterator<Item = Awaited>) {
        let (waits, ended) = (Vec::from_iter(awaited.map(|it| it.so_far())), now());
        waits.into_iter().for_each(|wait| self.add(Wait { ended, ..wait }));
        self.0.lock().under_way.remove(&question);
    }

    /// The delay within a span of time that is over, or `None` if nothing was waited for in it.
    pub fn delay(&self, Range { start, end }: Range<Instant>) -> Option<Delay> {
        let mut waits = {
            let Waits { over, under_way } = &*self.0.lock();
            let so_far = under_way.values().flatten().map(Awaited::so_far);
            let all = over.iter().copied().chain(so_far);
            Vec::from_iter(all.filter(|it| it.ended >= start && it.since <= end))
        };
        // Of the waits that were cut short together, the oldest tells most.
        waits.sort_by_key(|it| (Reverse(it.ended.min(end)), it.since, it.submitted));

        let (mut queue, mut disk, mut reached) = (Duration::ZERO, Duration::ZERO, end);
        let (mut tables, mut devices) = (BTreeMap::new(), BTreeMap::new());
        for wait in waits {
            let (since, ended) = (wait.since.max(start), wait.ended.min(end));
            let table = tables.entry(wait.table).or_insert(Duration::ZERO);
            if ended <= reached {
                let submitted = wait.submitted.max(since).min(ended);
                (queue, disk) = (queue + (submitted - since), disk + (ended - submitted));
                *table += ended - since;
                *devices.entry(wait.device).or_insert(Duration::ZERO) += ended - since;
                reached = since;
            }
        }
        let (device, _) = devices.into_iter().max_by_key(|&(_, time)| time)?;
        let mut names = Vec::from_iter(tables.keys().copied());
        names.sort_by_key(|name| Reverse(tables[name]));
        Some(Delay { queue, disk, device, tables: names })
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeline").finish_non_exhaustive()
    }
}
