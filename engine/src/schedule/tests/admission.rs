//! Who is refused, and what the expected wait rests on.

use std::time::Duration;

use super::{Device, Event::*, MILLISECOND, depth};
use crate::schedule::{
    Class::*,
    Limits,
    scheduler::{FEW_REQUESTS, MAX_REQUESTS, STUCK_AGE, STUCK_REQUESTS},
};

/// Serves many requests of this many segments, each of which takes a millisecond times `slowness`.
fn teach(device: &mut Device, segments: usize, slowness: u32) {
    for _ in 0..1000 {
        device.scheduler.note_growth(segments, true);
    }
    device.crowd(Needed, 3000);
    while !device.reads.is_empty() {
        device.apply(Passes(slowness * MILLISECOND));
        device.end_oldest();
    }
}

/// An idle device that is known to serve a segment each millisecond.
fn taught(max_wait: Option<Duration>, segments_per_request: usize) -> Device {
    let mut device = Device::new(Limits { max_wait, ..depth(1) });
    teach(&mut device, segments_per_request, 1);
    device
}

/// Lets requests in until one is refused, and counts them.
fn fill(device: &mut Device) -> usize {
    let admit = |_: &usize| {
        let admitted = device.admits(Needed);
        device.crowd(Needed, admitted.into());
        admitted
    };
    (0..2 * MAX_REQUESTS).take_while(admit).count()
}

fn expected_millis(device: &Device, segments: usize) -> u64 {
    (device.scheduler.expected_wait(segments).as_secs_f64() * 1000.0).round() as u64
}

#[test]
fn the_expected_wait_counts_what_requests_have_yet_to_ask_for() {
    let mut device = taught(None, 5);
    assert_eq!((expected_millis(&device, 0), expected_millis(&device, 3)), (0, 3));
    device.crowd(Needed, 10);
    assert_eq!(expected_millis(&device, 3), 10 * 5 + 3);
    // Once more than the usual is queued, that counts.
    (0..90).for_each(|segment| _ = device.apply(Wants(1, Needed, segment)));
    assert_eq!(expected_millis(&device, 3), 10 + 90 + 3);
}

#[test]
fn the_expected_wait_follows_the_device_and_ignores_idle_time() {
    let mut device = taught(None, 1);
    for _ in 0..100 {
        device.play(&[
            (Wants(1, Needed, 10), "10"),
            (Passes(1000 * MILLISECOND), ""),
            (Ends(10), ""),
        ]);
    }
    assert_eq!(expected_millis(&device, 10), 10);
    teach(&mut device, 1, 7);
    assert_eq!(expected_millis(&device, 10), 70);
}

#[test]
fn a_stall_is_not_taken_for_the_rate() {
    let mut device = taught(None, 1);
    device.crowd(Needed, 2);
    device.apply(Passes(Duration::from_secs(60)));
    device.drain();
    assert!(expected_millis(&device, 1) <= 3, "{} ms", expected_millis(&device, 1));
}

#[test]
fn a_slow_opening_gets_nobody_refused_by_the_expected_wait() {
    let mut device = taught(Some(Duration::ZERO), 5);
    for ticket in 0..2 * FEW_REQUESTS {
        let opener = device.request(ticket as _, None);
        device.scheduler.begin_wait(&opener, Needed, device.now);
    }
    assert!(device.admits(Needed));
}

#[test]
fn a_request_is_refused_if_it_would_wait_too_long() {
    let room = 2 * FEW_REQUESTS;
    let mut device = taught(Some((5 * room) as u32 * MILLISECOND), 5);
    assert_eq!(fill(&mut device), room);
    device.end_oldest();
    assert!(device.admits(Needed));
    assert!(!device.scheduler.admits(Needed, 7, device.now), "a larger one would wait longer");
}

#[test]
fn a_few_requests_are_admitted_however_slow_the_device() {
    assert_eq!(fill(&mut taught(Some(Duration::ZERO), 5)), FEW_REQUESTS);
}

#[test]
fn the_number_that_wait_is_bounded_with_or_without_an_expected_wait() {
    let unknown = Device::new(Limits { max_wait: Some(MILLISECOND), ..depth(1) });
    for mut device in [unknown, taught(None, 5)] {
        assert_eq!(fill(&mut device), MAX_REQUESTS);
        assert!(device.admits(Batch));
        device.crowd(Batch, MAX_REQUESTS - 1);
        assert!(device.admits(Batch));
        device.crowd(Batch, 1);
        assert!(!device.admits(Batch));
        device.drain();
        assert!(device.admits(Needed) && device.admits(Batch));
    }
}

#[test]
fn a_device_that_has_stopped_takes_fewer() {
    let mut device = Device::new(depth(1));
    device.crowd(Needed, 1);
    device.apply(Passes(STUCK_AGE));
    assert_eq!(1 + fill(&mut device), STUCK_REQUESTS);

    // The others have only just come.
    device.crowd(Needed, 1);
    device.end_oldest();
    assert!(device.admits(Needed));
}

#[test]
fn a_request_counts_once_and_also_while_it_waits_for_a_file() {
    let mut device = Device::new(depth(1));
    device.crowd(Needed, MAX_REQUESTS - 2);
    (0..10).for_each(|segment| _ = device.apply(Wants(1, Needed, segment)));
    let opener = device.request(2, None);
    for waits in [true, false] {
        // It waits for two files, and so still counts when one is open.
        for admitted_after in [false, !waits] {
            match waits {
                true => device.scheduler.begin_wait(&opener, Needed, device.now),
                false => device.scheduler.end_wait(opener.ticket, Needed, device.now),
            }
            assert_eq!(device.admits(Needed), admitted_after);
        }
    }
}

#[test]
fn no_other_class_causes_a_refusal() {
    let crowded_by = |classes: &[_]| {
        let mut device = taught(Some(10 * FEW_REQUESTS as u32 * MILLISECOND), 5);
        classes.iter().for_each(|&class| device.crowd(class, MAX_REQUESTS));
        device.apply(Passes(STUCK_AGE));
        (device.admits(Batch), fill(&mut device))
    };
    let (_, room) = crowded_by(&[]);
    assert_eq!(crowded_by(&[Speculative, LookAhead]), (true, room));
    assert_eq!(crowded_by(&[Batch]), (false, room));
}
