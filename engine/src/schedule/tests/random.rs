//! Seeded random events, against a plain list of who wants what.

use std::{collections::BTreeMap, panic};

use fastrand::Rng;

use super::{Device, Event, MILLISECOND};
use crate::schedule::{
    Class, Limits, QUIET, SegmentKey, Waiter,
    scheduler::{BATCH_SHARE, LOOK_AHEAD_SHARE},
};

const SEGMENTS: u64 = 48;
const CLASSES: [Class; 4] = [Class::Needed, Class::Batch, Class::Speculative, Class::LookAhead];

struct Run {
    limits: Limits,
    device: Device,
    /// The wants that have been neither served nor taken back, by request and segment.
    wants: BTreeMap<(u64, u64), Class>,
}

impl Run {
    fn random_event(&self, step: u64, random: &mut Rng) -> Event {
        let read = random.choice(&self.device.reads).map(|read| read.keys.start.0);
        // The requests keep changing, or soon all that can expire would have.
        let request = step / 16 + random.u64(..6);
        match (random.u8(..16), read, random.choice(self.wants.keys())) {
            (0, ..) => Event::Arrives(request, 4 * QUIET),
            (1, ..) => Event::Passes(MILLISECOND * (1 << random.u32(..14))),
            (2..5, _, Some(&(request, segment))) => Event::Leaves(request, segment),
            (5, Some(read), _) => Event::Fails(read),
            (6..11, Some(read), _) => Event::Ends(read),
            _ => Event::Wants(request, random.choice(CLASSES).unwrap(), random.u64(..SEGMENTS)),
        }
    }

    /// The wants of the requests that have not expired.
    fn live(&self) -> impl Iterator<Item = (u64, u64, Class)> {
        let all = self.wants.iter().map(|(&(request, segment), &class)| (request, segment, class));
        all.filter(|(request, ..)| !self.device.requests[request].has_expired(self.device.now))
    }

    fn reads_of(&self, segment: u64) -> usize {
        self.device.reads.iter().filter(|read| read.keys.contains(&SegmentKey(segment))).count()
    }

    fn apply(&mut self, event: Event) {
        let started = self.device.apply(event).len();
        match event {
            Event::Wants(request, class, segment) => {
                _ = self.wants.insert((request, segment), class)
            }
            Event::Leaves(request, segment) => _ = self.wants.remove(&(request, segment)),
            _ => {}
        }
        for served in &self.device.served {
            assert!(self.wants.remove(served).is_some(), "{served:?} was not wanted");
        }
        self.check_starts(started);
        self.check_state();
    }

    fn check_starts(&self, started: usize) {
        let window = |key: SegmentKey| key.0 / self.limits.window_segments;
        for read in self.device.reads.iter().rev().take(started) {
            assert_eq!(window(read.keys.start), window(read.keys.end.minus(1)));
            let lead = (read.lead.waiter.number, read.lead.class);
            let is_lead = |(request, segment, class)| {
                (request, class) == lead && read.keys.contains(&SegmentKey(segment))
            };
            assert!(self.live().any(is_lead), "nobody has a use for {:?}", read.keys);

            for (request, segment, class) in self.live() {
                let overtaken = class == lead.1 && request < lead.0 && self.reads_of(segment) == 0;
                assert!(!overtaken, "{lead:?} went before {request}");
                assert!(lead.1 != Class::LookAhead || class > Class::Batch, "{request} waits");
            }
        }
    }

    fn check_state(&self) {
        let (Run { device, .. }, depth) = (self, self.limits.depth);
        assert_eq!(device.scheduler.in_flight(), device.reads.len());
        assert!(device.reads.len() <= depth);
        assert!(device.in_flight(Class::Speculative) <= self.limits.speculation_depth);
        assert!(device.in_flight(Class::LookAhead) <= depth.div_ceil(LOOK_AHEAD_SHARE));
        assert!((0..SEGMENTS).all(|segment| self.reads_of(segment) <= 1));

        for (_, segment, class) in self.live() {
            let has_started = self.reads_of(segment) == 1;
            assert_eq!(device.scheduler.has_started(SegmentKey(segment)), Some(has_started));
            let has_a_right = match class {
                Class::Needed => true,
                Class::Batch => device.in_flight(class) < depth.div_ceil(BATCH_SHARE),
                _ => false,
            };
            assert!(has_started || !has_a_right || device.reads.len() == depth, "{segment} waits");
        }
    }

    /// Lets reads end and time pass, which must serve everybody and leave nothing behind.
    fn drain(&mut self) {
        for _ in 0..=2 * SEGMENTS {
            self.apply(Event::Passes(QUIET));
            if let Some(read) = self.device.reads.first() {
                self.apply(Event::Ends(read.keys.start.0));
            }
        }
        let Device { scheduler, now, .. } = &self.device;
        assert_eq!((self.live().count(), scheduler.in_flight(), scheduler.queued()), (0, 0, 0));
        assert!(scheduler.is_quiet(*now), "somebody still counts as waiting");
    }
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (depth, window_segments) = (random.usize(1..12), 1 << random.u32(..4));
    let speculation_depth = random.usize(1..=depth);
    let limits =
        Limits { depth, window_segments, max_gap_segments: 2, speculation_depth, max_wait: None };
    let mut run = Run { limits, device: Device::new(limits), wants: BTreeMap::new() };
    for step in 0..random.u64(..400) {
        run.apply(run.random_event(step, &mut random));
    }
    run.drain();
}

#[test]
fn any_events_keep_the_promises_and_all_drains() {
    for seed in 0..200 {
        assert!(panic::catch_unwind(|| run(seed)).is_ok(), "with seed {seed}");
    }
}
