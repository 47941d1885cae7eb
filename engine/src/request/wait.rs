//! What a question does between two attempts: it tells the devices what it lacks, and waits for
//! something to arrive.

use std::{mem, sync::Arc, time::Instant};

use syzring_syzygy::{ProbeError, table::Purpose};

use super::{
    Request,
    miss::{Guess, Lacking, Miss, Opening, Parts, Queued, Segment, State},
    timeline::{Awaited, Wait},
};
use crate::{
    schedule::{Class, SegmentKey, Standing, Want},
    store::{Arrival, Device, DeviceState, FinishedRead, Inbox, Outbox, Role, now},
};

/// A segment of which its device has yet to be told, or to be told that it is now needed.
struct News {
    key: SegmentKey,
    device: u64,
    is_needed: bool,
}

impl Miss {
    /// Asks for what the last attempt lacked, and waits until another is worth making.
    pub async fn wait(&mut self, request: &mut Request) -> Result<(), ProbeError> {
        if request.options.deadline.is_some_and(|deadline| deadline <= now()) {
            return Err(ProbeError::TimedOut);
        }
        if self.inbox.is_none() {
            self.round = request.cost.rounds;
            if let Some(get) = request.get_timeline.take() {
                request.timeline = Some(get());
            }
            self.timeline.clone_from(&request.timeline);
        }
        let inbox = Arc::clone(self.inbox.get_or_insert_with(|| request.new_inbox()));
        self.end_attempt();
        let news = self.news(request.worker.store().config.sequential);
        self.note_devices();
        if request.options.may_be_refused {
            self.be_admitted(&news, request)?;
        }

        let mut reads = Vec::new();
        let (outbox, mut must_wait) = (&mut Outbox::Keeping(&inbox.home, &mut reads), true);
        for index in 0..self.devices.len() {
            must_wait &= self.tell_device(index, &news, &inbox, request, outbox);
        }
        if !reads.is_empty() {
            request.worker.reader.driver.submit(reads);
        }
        self.open_files(&inbox, request);
        self.note_awaited(&inbox);

        while must_wait {
            let arrivals = match request.options.deadline {
                None => inbox.arrivals().await,
                Some(deadline) => tokio::time::timeout_at(deadline.into(), inbox.arrivals())
                    .await
                    .map_err(|_| ProbeError::TimedOut)?,
            };
            self.receive(arrivals, &inbox, request);
            self.note_awaited(&inbox);
            // On flash, to wait for the rest of a round takes less time than another attempt.
            let is_due = |it: &Lacking| it.is_needed() && it.queued.is_some();
            must_wait = self.lacking().any(|(_, it)| is_due(it) && it.file.device().is_fast());
        }
        self.begin_attempt();
        Ok(())
    }

    /// If reads are `sequential`, only the first needed segment is news, and none while a read is
    /// awaited.
    fn news(&self, sequential: bool) -> Vec<News> {
        let wanted = || self.lacking().filter(|(_, it)| it.parts() != 0);
        let only = sequential.then(|| {
            let is_free = wanted().all(|(_, it)| it.queued.is_none());
            let first = wanted().min_by_key(|(_, it)| it.rank());
            first.filter(|(_, it)| is_free && it.is_needed()).map(|(key, _)| key)
        });
        let news = |(key, it): (_, &Lacking)| {
            let (device, is_needed) = (it.file.device().number, it.is_needed());
            let is_new = it.queued.is_none_or(|queued| queued.is_guess && is_needed);
            let is_next = only.is_none_or(|only| only == Some(key));
            (is_new && is_next).then_some(News { key, device, is_needed })
        };
        wanted().filter_map(news).collect()
    }

    /// The device of each closed file that the last attempt has needed.
    fn devices_of_files(&self) -> impl Iterator<Item = &Arc<Device>> {
        self.files.values().filter(|it| it.is_needed == Some(true)).map(|it| &it.file.device)
    }

    /// Adds the devices that the question turns to for the first time.
    fn note_devices(&mut self) {
        let mut devices = mem::take(&mut self.devices);
        for device in self.lacking().map(|(_, it)| it.file.device()).chain(self.devices_of_files())
        {
            if !devices.iter().any(|(known, _)| known.number == device.number) {
                devices.push((Arc::clone(device), 0));
            }
        }
        self.devices = devices;
    }

    /// Fails with [`ProbeError::Overloaded`] if a device that it needs is too busy.
    ///
    /// A device is asked only once for each request. To refuse one later would waste the reads
    /// that it has already cost.
    fn be_admitted(&self, news: &[News], request: &mut Request) -> Result<(), ProbeError> {
        for (device, _) in &self.devices {
            let number = device.number;
            let segments = news.iter().filter(|it| it.device == number && it.is_needed).count();
            let opens = self.devices_of_files().any(|it| it.number == number);
            if (segments > 0 || opens) && !request.admitted_by.contains(&number) {
                device.admit(request.options.class, segments)?;
                request.admitted_by.push(number);
            }
        }
        Ok(())
    }

    /// Takes back from one device the segments that have turned out to be needless, and gives it its
    /// part of the news.
    ///
    /// Returns false if one of those needs no read, because another request's has just put it into
    /// the cache.
    fn tell_device(
        &mut self,
        index: usize,
        news: &[News],
        inbox: &Arc<Inbox>,
        request: &Request,
        outbox: &mut Outbox,
    ) -> bool {
        let device = Arc::clone(&self.devices[index].0);
        let news = || news.iter().filter(|it| it.device == device.number);
        let needless = Vec::from_iter(self.queued_at(&device, |it| it.parts() == 0));
        if news().next().is_none() && needless.is_empty() {
            return true;
        }
        let (needed, segments) =
            (news().filter(|it| it.is_needed).count(), &mut self.devices[index].1);
        let are_first = *segments == 0;
        *segments = segments.saturating_add(needed as u32);
        let standing = Standing { arrived: inbox.arrived, segments: *segments };
        let due = (request.worker.store().config.order.due)(standing);

        device.update(outbox, |state, now| {
            // A read that has started is still waited for, in case it is needed after all.
            for key in needless {
                if state.scheduler.has_started(key) == Some(false) {
                    state.scheduler.leave(key, inbox.ticket, now);
                    self.segments.remove(&key);
                }
            }
            if needed > 0 && inbox.class == Class::Needed {
                state.scheduler.note_growth(needed, are_first);
            }
            let mut all_queued = true;
            for &News { key, is_needed, .. } in news() {
                let class = if is_needed { inbox.class } else { Class::Speculative };
                let want = Want { waiter: Arc::clone(inbox), class, due };
                all_queued &= self.enqueue(key, want, state, now);
            }
            all_queued
        })
    }

    /// Queues or promotes a segment, unless it has turned up in the cache.
    fn enqueue(
        &mut self,
        key: SegmentKey,
        want: Want<Arc<Inbox>>,
        DeviceState { scheduler, .. }: &mut DeviceState,
        now: Instant,
    ) -> bool {
        let Some(Segment { state: State::Lacking(it), guess }) = self.segments.get_mut(&key) else {
            unreachable!("news is of lacking segments");
        };
        let (device, is_guess) = (it.file.device(), !it.is_needed());
        let is_slow = device.host.is_some() || it.is_read_from_table();
        let round = self.round.saturating_add(is_slow.into());
        let fresh = Queued { since: now, round, is_guess, began_as_guess: is_guess };
        match (scheduler.has_started(key), &mut it.queued) {
            // Its read has ended, and is on its way to the inbox.
            (None, Some(_)) => return true,
            (None, None) if it.file.file.has_cached(key, want.waiter.stamp) => {
                self.woken |= it.parts();
                self.segments.remove(&key);
                return false;
            }
            // A guess that is already being read has saved its round.
            (Some(true), Some(queued)) => queued.is_guess = false,
            (started, queued) => {
                let is_wasted = it.purpose == Purpose::Block;
                let is_own_guess = is_guess && started.is_none();
                *guess = is_own_guess.then_some(Guess { device: device.number, is_wasted });
                self.has_guessed |= is_own_guess;
                *queued = Some(fresh);
            }
        }
        scheduler.want(&it.file, key, it.crc, want, now);
        true
    }

    fn queued_at(
        &self,
        device: &Device,
        keep: impl Fn(&Lacking) -> bool,
    ) -> impl Iterator<Item = SegmentKey> {
        let is_here =
            |it: &Lacking| it.queued.is_some() && it.file.device().number == device.number;
        self.lacking().filter(move |(_, it)| is_here(it) && keep(it)).map(|(key, _)| key)
    }

    /// Has the files opened that the last attempt has lacked.
    fn open_files(&mut self, inbox: &Arc<Inbox>, request: &Request) {
        for closed in self.files.values_mut() {
            let Some(is_needed) = closed.is_needed else { continue };
            if is_needed && closed.awaited_since.is_none() {
                closed.file.device.update(&mut Outbox::Sending, |state, now| {
                    closed.awaited_since = Some(now);
                    state.scheduler.begin_wait(inbox, inbox.class, now);
                });
            }
            if let Some(opener) = &request.worker.store().opener
                && !matches!(mem::replace(&mut closed.opening, Opening::Asked), Opening::Asked)
            {
                opener.request(&request.worker.thread.store, &closed.file, inbox);
            }
        }
    }

    /// The reads and the openings that it cannot do without.
    fn awaited(&self) -> impl Iterator<Item = Awaited> {
        let needed = self.lacking().filter(|(_, it)| it.is_needed());
        let reads = needed.filter_map(|(key, it)| it.awaited(key));
        let files = self.files.values().filter(|it| it.is_needed == Some(true));
        reads.chain(files.filter_map(|it| {
            let (since, device) = (it.awaited_since?, Arc::clone(&it.file.device));
            Some(Awaited { table: it.table, device, since, segment: None })
        }))
    }

    /// The needed reads whose bytes are cached, but whose news has not been taken. An attempt that was
    /// woken by another read may have used them.
    fn overtaken(&self, inbox: &Inbox) -> impl Iterator<Item = Awaited> {
        self.lacking()
            .filter(|(key, it)| {
                it.queued.is_some_and(|queued| !queued.is_guess)
                    && it.file.file.has_cached(*key, inbox.stamp)
            })
            .filter_map(|(key, it)| it.awaited(key))
    }

    /// Tells the timeline, if there is one, what the question is waiting for now.
    fn note_awaited(&self, inbox: &Inbox) {
        if let Some(timeline) = &self.timeline {
            timeline.set_awaited(inbox.ticket, self.awaited());
        }
    }

    /// Takes what has arrived, and adds each read to the request's cost and trace.
    fn receive(&mut self, arrivals: Vec<Arrival>, inbox: &Inbox, request: &mut Request) {
        let mut latest = None;
        for arrival in arrivals {
            match arrival {
                Arrival::Opened(file, outcome) => {
                    let Some(closed) = self.files.get_mut(&file) else { continue };
                    if let Some(since) = closed.awaited_since.take() {
                        let ended =
                            closed.file.device.update(&mut Outbox::Sending, |state, now| {
                                state.scheduler.end_wait(inbox.ticket, inbox.class, now);
                                now
                            });
                        if let Some(timeline) = &self.timeline {
                            let (table, device) = (closed.table, closed.file.device.number);
                            timeline.add(Wait { table, device, since, submitted: since, ended });
                        }
                    }
                    closed.opening = outcome.map_or_else(Opening::Failed, Opening::Open);
                    self.woken = Parts::MAX;
                }
                Arrival::Read(read) => {
                    let Some((lacking, queued)) = self.keep_segments(&read) else { continue };
                    latest = latest.max(Some(queued.round));
                    request.count_read(&read, &lacking, queued);
                }
            }
        }
        self.round = latest.unwrap_or(self.round);
    }

    /// Keeps the segments of a read. Of those that this question was waiting for, it returns the
    /// one under which the read is accounted: a needed one before a speculative one, and then the
    /// one of the earliest round.
    fn keep_segments(&mut self, read: &FinishedRead) -> Option<(Lacking, Queued)> {
        let ours = read.segments.iter().filter_map(|(key, outcome)| {
            let state = &mut self.segments.get_mut(key)?.state;
            let State::Lacking(lacking) = state else { return None };
            let queued = lacking.queued.filter(|_| lacking.file.device().number == read.device)?;
            self.woken |= lacking.parts();
            if let Some(timeline) = self.timeline.as_ref().filter(|_| lacking.is_needed()) {
                let FinishedRead { device, submitted, completed: ended, .. } = *read;
                let (table, since) = (lacking.table, queued.since);
                timeline.add(Wait { table, device, since, submitted, ended });
            }
            let old = match outcome {
                Some(Err(_)) if !lacking.is_needed() => mem::replace(state, State::GuessFailed),
                Some(outcome) => mem::replace(state, State::Arrived(outcome.clone())),
                // The next attempt asks for it again.
                None => self.segments.remove(key)?.state,
            };
            let State::Lacking(lacking) = old else { return None };
            Some((lacking, queued))
        });
        ours.min_by_key(|(_, queued)| (queued.began_as_guess, queued.round))
    }
}

impl Lacking {
    /// The wait for it, if it is queued.
    fn awaited(&self, key: SegmentKey) -> Option<Awaited> {
        let (since, device) = (self.queued?.since, Arc::clone(self.file.device()));
        Some(Awaited { table: self.table, device, since, segment: Some(key) })
    }

    /// Whether it comes from the table itself, and not from a faster file.
    pub fn is_read_from_table(&self) -> bool {
        self.file.file.role == Role::Table && self.file.entry.is_none()
    }
}

impl Drop for Miss {
    fn drop(&mut self) {
        let Some(inbox) = self.inbox.take() else { return };
        if let Some(timeline) = &self.timeline {
            timeline.end(inbox.ticket, self.awaited().chain(self.overtaken(&inbox)));
        }
        for (device, _) in mem::take(&mut self.devices) {
            let queued = Vec::from_iter(self.queued_at(&device, |_| true));
            device.update(
                &mut Outbox::Sending,
                |DeviceState { scheduler, statistics, .. }, now| {
                    for key in queued {
                        if scheduler.has_started(key) == Some(false) {
                            self.segments.remove(&key);
                        }
                        scheduler.leave(key, inbox.ticket, now);
                    }
                    let files =
                        self.files.values().filter(|it| it.file.device.number == device.number);
                    for _ in files.filter(|it| it.awaited_since.is_some()) {
                        scheduler.end_wait(inbox.ticket, inbox.class, now);
                    }
                    let guesses = self.segments.values().filter_map(|it| it.guess.as_ref());
                    for guess in guesses.filter(|it| it.device == device.number) {
                        statistics.speculative_segments += 1;
                        statistics.wasted_segments += u64::from(guess.is_wasted);
                    }
                },
            );
        }
    }
}
