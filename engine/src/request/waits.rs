//! What a question does between two attempts: it tells the devices what it lacks, and waits for
//! something to arrive.

use std::sync::Arc;

use syzring_syzygy::ProbeError;

use super::{
    Request,
    account::{Account, Client, Queued},
    needs::{Needs, Wanted},
    openings::Closed,
};
use crate::{
    schedule::SegmentKey,
    store::{Arrival, Device, FinishedRead, Inbox, Outbox, now},
};

/// A question that has missed the cache. Dropping this withdraws it from the devices.
pub struct Waits {
    /// This is never `None`, but has the type in which an attempt takes it.
    pub needs: Option<Box<Needs>>,
    inbox: Arc<Inbox>,
    accounts: Vec<Account>,
    /// How many rounds the request's earlier questions took.
    earlier_rounds: u32,
    /// The round of the reads that arrived last. Whatever the next attempt lacks is taken to depend
    /// on them.
    round: u32,
}

impl Waits {
    /// Starts from what the first attempt has lacked.
    pub fn new(request: &Request, needs: Option<Box<Needs>>) -> Waits {
        let (ticket, home) = (request.worker.store().ticket(), request.worker.reader.mailbox());
        let arrived = now() + request.handicap;
        let inbox =
            Arc::new(Inbox::new(ticket, request.asker.stamp, home, arrived, request.deadline));
        Waits {
            needs,
            inbox,
            accounts: Vec::new(),
            earlier_rounds: request.cost().rounds,
            round: 0,
        }
    }

    /// Asks for what the last attempt lacked, and waits until another is worth making.
    pub async fn wait(&mut self, request: &mut Request) -> Result<(), ProbeError> {
        if request.deadline.is_some_and(|deadline| deadline <= now()) {
            return Err(ProbeError::TimedOut);
        }
        if self.submit(request)? {
            let arrivals = match request.deadline {
                None => self.inbox.arrivals().await,
                Some(deadline) => tokio::time::timeout_at(deadline.into(), self.inbox.arrivals())
                    .await
                    .map_err(|_| ProbeError::TimedOut)?,
            };
            self.receive(arrivals, request);
        }
        self.needs.get_or_insert_default().begin_attempt();
        Ok(())
    }

    /// Brings the devices up to date with what the question wants, and submits the reads that can
    /// start on this thread, all at once. Returns whether to wait for an arrival.
    ///
    /// If a device is too busy, this fails with [`ProbeError::Overloaded`] and queues nothing.
    fn submit(&mut self, request: &mut Request) -> Result<bool, ProbeError> {
        let Waits { needs, inbox, accounts, round, .. } = self;
        let needs = &mut **needs.get_or_insert_default();
        needs.end_attempt();
        let is_needed = |wanted: &Wanted| !wanted.reason().speculative;
        let closed = needs.files.end_attempt(needs.wanted.values().any(is_needed));

        let devices = needs.wanted.values().map(|wanted| wanted.file.device());
        for device in devices.chain(closed.iter().map(|closed| &closed.file.device)) {
            if !accounts.iter().any(|account| Arc::ptr_eq(&account.device, device)) {
                let (class, order) = (request.class, request.worker.store().config.order);
                let client = Client { inbox: Arc::clone(inbox), class, order };
                accounts.push(Account::new(Arc::clone(device), client));
            }
        }
        let news = news(needs, accounts, request.worker.store().config.sequential);

        // A device is asked only once for each request. To refuse one later would waste the reads
        // that it has already cost.
        for (account, keys) in accounts.iter().zip(&news) {
            let is_here = |device: &Arc<Device>| Arc::ptr_eq(device, &account.device);
            let segments = keys.iter().filter(|key| is_needed(&needs.wanted[key])).count();
            let opens = closed.iter().any(|it| !it.speculative && is_here(&it.file.device));
            let is_new = !request.admitted_by.iter().any(is_here);
            if (segments > 0 || opens) && is_new && request.may_be_refused {
                if !account.is_admitted(segments) {
                    return Err(ProbeError::Overloaded);
                }
                request.admitted_by.push(Arc::clone(&account.device));
            }
        }

        let (mut reads, mut must_wait) = (Vec::new(), true);
        let outbox = &mut Outbox::Keeping(&inbox.home, &mut reads);
        for (account, keys) in accounts.iter_mut().zip(&news) {
            must_wait &= account.update(needs, keys, *round, outbox);
        }
        if !reads.is_empty() {
            request.worker.reader.driver.submit(reads);
        }

        for Closed { file, speculative } in closed {
            let is_its = |it: &&mut Account| !speculative && Arc::ptr_eq(&it.device, &file.device);
            accounts.iter_mut().filter(is_its).for_each(|account| account.begin_opening(file.id));
            if let Some(opener) = &request.worker.store().opener
                && needs.files.begin(file.id)
            {
                opener.request(&request.worker.seat.store, &file, inbox);
            }
        }
        Ok(must_wait)
    }

    /// Takes what has arrived, and adds each read to the request's cost and trace.
    fn receive(&mut self, arrivals: Vec<Arrival>, request: &mut Request) {
        let mut latest = None;
        for arrival in arrivals {
            match arrival {
                Arrival::Opened(file, outcome) => {
                    self.accounts.iter_mut().for_each(|account| account.end_opening(file));
                    let needs = self.needs.get_or_insert_default();
                    needs.files.end(file, outcome);
                    needs.wake_all();
                }
                Arrival::Read(read) => {
                    let Some(first) = self.keep_segments(&read) else { continue };
                    latest = latest.max(Some(first.round));
                    request.count_read(&read, &first, self.earlier_rounds);
                }
            }
        }
        self.round = latest.unwrap_or(self.round);
    }

    /// Keeps the segments of a read. Of those that this question was waiting for, it returns the
    /// one under which the read is accounted: a needed one before a speculative one, and then the
    /// one of the earliest round.
    fn keep_segments(&mut self, read: &FinishedRead) -> Option<Queued> {
        let needs = self.needs.get_or_insert_default();
        let account = self.accounts.iter_mut().find(|it| it.device.number == read.device)?;
        let ours = read.segments.iter().filter_map(|(key, outcome)| {
            let queued = account.receive(*key)?;
            needs.receive(*key, outcome.as_ref());
            Some(queued)
        });
        ours.min_by_key(|queued| (queued.reason.speculative, queued.round))
    }
}

/// For each account, the segments of which its device has yet to be told. If reads are
/// `sequential`, that is only the first needed one of all, and none while a read is awaited.
fn news(needs: &Needs, accounts: &[Account], sequential: bool) -> Vec<Vec<SegmentKey>> {
    let first = || needs.wanted.iter().min_by_key(|(_, wanted)| wanted.rank());
    let only = sequential.then(|| {
        let is_free = !accounts.iter().any(|account| account.awaits_reads(needs));
        first().filter(|(_, wanted)| is_free && !wanted.reason().speculative).map(|(key, _)| *key)
    });
    let of = |account: &Account| {
        let is_new = |&(&key, wanted): &(&SegmentKey, &Wanted)| {
            Arc::ptr_eq(wanted.file.device(), &account.device)
                && account.lacks(key, wanted)
                && only.is_none_or(|only| only == Some(key))
        };
        needs.wanted.iter().filter(is_new).map(|(key, _)| *key).collect()
    };
    accounts.iter().map(of).collect()
}

impl Drop for Waits {
    fn drop(&mut self) {
        let needs = self.needs.get_or_insert_default();
        self.accounts.iter_mut().for_each(|account| account.note_used(needs));
    }
}
