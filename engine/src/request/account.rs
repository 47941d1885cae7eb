//! One question's dealings with one device: what the device's scheduler has been told that the
//! question wants.

use std::{sync::Arc, time::Instant};

use rustc_hash::FxHashMap;
use syzring_syzygy::table::Purpose;

use super::needs::{Needs, Reason, Wanted};
use crate::{
    schedule::{Class, FileId, Order, SegmentKey, Standing, Want},
    store::{Device, DeviceState, Inbox, Outbox, Role},
};

/// The request as devices see it.
pub struct Client {
    pub inbox: Arc<Inbox>,
    /// The class of the reads that it needs for certain.
    pub class: Class,
    pub order: Order,
}

/// A segment that the device has queued for this question.
pub struct Queued {
    pub reason: Reason,
    pub role: Role,
    pub from_disk_cache: bool,
    /// The place of its read in the question's chain of dependent reads.
    pub round: u32,
    pub since: Instant,
    /// Whether the scheduler has it as speculative.
    is_guess: bool,
}

/// Dropping this withdraws the question from the device, which cancels the reads that have not
/// started and that no other request wants.
pub struct Account {
    pub device: Arc<Device>,
    client: Client,
    queued: FxHashMap<SegmentKey, Queued>,
    /// The files that the question needs and that are being opened.
    opening: Vec<FileId>,
    /// How many segments the question has needed of this device.
    segments: u32,
    /// The segments that only this question's speculation caused to be queued, each with whether it
    /// belongs to a data block and has not been needed.
    guesses: FxHashMap<SegmentKey, bool>,
}

impl Account {
    pub fn new(device: Arc<Device>, client: Client) -> Account {
        let (queued, opening, guesses) = Default::default();
        Account { device, client, queued, opening, segments: 0, guesses }
    }

    /// Whether the device takes on this question, which needs this many segments at first.
    pub fn is_admitted(&self, segments: usize) -> bool {
        self.device.update(&mut Outbox::Sending, |state, now| {
            let admitted = state.scheduler.admits(self.client.class, segments, now);
            state.statistics.refusals += u64::from(!admitted);
            admitted
        })
    }

    /// Whether the device has yet to be told that this segment is wanted, or how urgently.
    pub fn lacks(&self, key: SegmentKey, wanted: &Wanted) -> bool {
        self.queued.get(&key).is_none_or(|queued| queued.is_guess && !wanted.reason().speculative)
    }

    /// Whether a read is sure to arrive. One that has become needless may yet be taken back.
    pub fn awaits_reads(&self, needs: &Needs) -> bool {
        self.queued.keys().any(|key| needs.wanted.contains_key(key))
    }

    /// Takes back the segments that have turned out to be needless, and queues or promotes those in
    /// `keys`, whose reads come after `round`.
    ///
    /// Returns false if one of them needs no read, because another request's has just put it into
    /// the cache.
    pub fn update(
        &mut self,
        needs: &mut Needs,
        keys: &[SegmentKey],
        round: u32,
        outbox: &mut Outbox,
    ) -> bool {
        let is_needless = |key: &SegmentKey| !needs.wanted.contains_key(key);
        let needless = Vec::from_iter(self.queued.keys().copied().filter(is_needless));
        if keys.is_empty() && needless.is_empty() {
            return true;
        }
        let (device, Client { inbox, class, order }) = (Arc::clone(&self.device), &self.client);
        let needed = keys.iter().filter(|key| !needs.wanted[key].reason().speculative).count();
        let are_first = self.segments == 0;
        self.segments = self.segments.saturating_add(needed as u32);
        let due = (order.due)(Standing { arrived: inbox.arrived, segments: self.segments });
        let want = Want { waiter: Arc::clone(inbox), class: *class, due };

        device.update(outbox, |state, now| {
            // A read that has started is still waited for, in case it is needed after all.
            for key in needless {
                if state.scheduler.has_started(key) != Some(true) {
                    self.withdraw(key, state, now);
                }
            }
            if needed > 0 && want.class == Class::Needed {
                state.scheduler.note_growth(needed, are_first);
            }
            let mut all_queued = true;
            for &key in keys {
                if !self.enqueue(key, &needs.wanted[&key], want.clone(), round, state, now) {
                    needs.found(key);
                    all_queued = false;
                }
            }
            all_queued
        })
    }

    /// Queues or promotes a segment, unless it has turned up in the cache.
    fn enqueue(
        &mut self,
        key: SegmentKey,
        wanted: &Wanted,
        mut want: Want<Arc<Inbox>>,
        round: u32,
        state: &mut DeviceState,
        now: Instant,
    ) -> bool {
        let (reason, role) = (wanted.reason(), wanted.file.file.role);
        let started = state.scheduler.has_started(key);
        match (started, self.queued.contains_key(&key)) {
            // Its read has ended, and is on its way to the inbox.
            (None, true) => return true,
            (None, false) if self.device.has_cached(key, want.waiter.stamp) => return false,
            (None, false) if reason.speculative => {
                self.guesses.insert(key, reason.purpose == Purpose::Block);
            }
            (Some(false), true) => _ = self.guesses.remove(&key),
            _ => {}
        }
        match self.queued.get_mut(&key) {
            // A guess that is already being read has saved its round, and keeps its reason.
            Some(queued) if started == Some(true) => queued.is_guess = false,
            _ => {
                let (from_disk_cache, is_guess) = (wanted.file.entry.is_some(), reason.speculative);
                let is_slow =
                    self.device.host.is_some() || (role == Role::Table && !from_disk_cache);
                let round = round + u32::from(is_slow);
                let queued = Queued { reason, role, from_disk_cache, round, since: now, is_guess };
                self.queued.insert(key, queued);
            }
        }
        if reason.speculative {
            want.class = Class::Speculative;
        }
        state.scheduler.want(&wanted.file, key, wanted.crc, want, now);
        true
    }

    fn withdraw(&mut self, key: SegmentKey, state: &mut DeviceState, now: Instant) {
        if state.scheduler.has_started(key) == Some(false) {
            self.guesses.remove(&key);
        }
        self.queued.remove(&key);
        state.scheduler.leave(key, self.client.inbox.ticket, now);
    }

    /// Notes that a segment has arrived. Returns `None` if it was not queued here.
    pub fn receive(&mut self, key: SegmentKey) -> Option<Queued> {
        self.queued.remove(&key)
    }

    /// Counts the question among those that wait for the device until it has seen a file open.
    pub fn begin_opening(&mut self, file: FileId) {
        if !self.opening.contains(&file) {
            self.opening.push(file);
            let Client { inbox, class, .. } = &self.client;
            self.device.update(&mut Outbox::Sending, |state, now| {
                state.scheduler.begin_wait(inbox, *class, now);
            });
        }
    }

    pub fn end_opening(&mut self, file: FileId) {
        let Client { inbox, class, .. } = &self.client;
        for _ in self.opening.extract_if(.., |opening| *opening == file) {
            self.device.update(&mut Outbox::Sending, |state, now| {
                state.scheduler.end_wait(inbox.ticket, *class, now);
            });
        }
    }

    /// Notes which guesses were no waste.
    pub fn note_used(&mut self, needs: &Needs) {
        self.guesses.iter_mut().for_each(|(key, wasted)| *wasted &= !needs.used.contains(key));
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        Arc::clone(&self.device).update(&mut Outbox::Sending, |state, now| {
            for key in Vec::from_iter(self.queued.keys().copied()) {
                self.withdraw(key, state, now);
            }
            for _ in &self.opening {
                state.scheduler.end_wait(self.client.inbox.ticket, self.client.class, now);
            }
            let wasted = self.guesses.values().filter(|&&wasted| wasted).count();
            state.statistics.speculative_segments += self.guesses.len() as u64;
            state.statistics.wasted_segments += wasted as u64;
        });
    }
}
