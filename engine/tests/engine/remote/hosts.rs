//! How a host is treated when it is slow, busy or down.

use std::{
    collections::HashSet,
    fs,
    sync::{
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use syzring_engine::{Config, ProbeError, Tablebase, Variant};

use super::{attempt_one, check_all, network, remote_catalog, remote_tablebase, when_idle};
use crate::{
    mirror::{Asked, Mirror, Reply},
    questions::Case,
    simulation::{together, with_engine},
    tables::{MADE_UP, copy_of},
};

#[test]
fn passing_faults_are_tried_again() {
    let (mirror, seen) = (Mirror::of(MADE_UP.folder()), Mutex::new(HashSet::new()));
    mirror.change(move |asked, reply| {
        let mut seen = seen.lock();
        if seen.insert((asked.path.clone(), asked.headers.get("range").cloned())) {
            match seen.len() % 5 {
                0 => {
                    reply.set("content-length", reply.body.len());
                    reply.body.pop();
                }
                kind => reply.status = [0, 429, 500, 503][kind - 1],
            }
        }
    });
    let tablebase = remote_tablebase(&mirror, |_| ());
    check_all(&tablebase, &MADE_UP);
    let host = tablebase.statistics().remotes[0];
    assert!(host.retries > 50 && !host.is_down, "{host:?}");
}

#[test]
fn nothing_is_asked_during_a_pause() {
    let pausing_for = |seconds: &'static str| {
        let (mirror, replies) = (Mirror::of(MADE_UP.folder()), AtomicUsize::new(0));
        let tablebase = remote_tablebase(&mirror, |config| config.connections = 1);
        mirror.take_requests();
        mirror.change(move |_, reply| {
            if replies.fetch_add(1, SeqCst) == 0 {
                *reply = Reply::new(429, &[("retry-after", seconds)], "");
            }
        });
        (mirror, tablebase)
    };
    let (mirror, tablebase) = pausing_for("1");
    attempt_one(&tablebase).unwrap();
    let asked = mirror.take_requests();
    assert!(asked[1].at - asked[0].at >= Duration::from_secs(1));

    // This one is longer than a read may take.
    let (mirror, tablebase) = pausing_for("3000");
    for _ in 0..3 {
        let error = attempt_one(&tablebase).unwrap_err();
        assert!(matches!(error, ProbeError::Unreachable { .. }), "{error}");
        assert!(error.to_string().contains("asked for a pause"), "{error}");
    }
    assert_eq!(mirror.take_requests().len(), 1);
}

#[test]
fn a_reload_ends_a_pause() {
    let (mirror, network) = (Mirror::of(MADE_UP.folder()), network(|_| ()));
    let list = || remote_catalog(&network, &mirror.address);
    let tablebase = Tablebase::new(list(), Config::default()).unwrap();
    mirror.change(|_, reply| *reply = Reply::new(503, &[("retry-after", "3000")], ""));
    attempt_one(&tablebase).unwrap_err();
    when_idle(&tablebase);
    mirror.come_back();
    attempt_one(&tablebase).unwrap_err();
    tablebase.reload(list());
    attempt_one(&tablebase).unwrap();
}

#[test]
fn errors_for_one_endgame_are_no_outage_but_errors_for_all_are() {
    let mirror = Mirror::of(MADE_UP.folder());
    let network = network(|_| ());
    let fresh = || remote_catalog(&network, &mirror.address);
    let tablebase = Tablebase::new(fresh(), Config::default()).unwrap();
    mirror.change(|asked, reply| {
        reply.status = if asked.path.starts_with("/KRPvKR.") { 500 } else { reply.status }
    });
    // The second time, what else it needs is cached, so no success follows the failures.
    for _ in 0..2 {
        attempt_one(&tablebase).unwrap_err();
        assert!(!when_idle(&tablebase).is_down);
    }

    tablebase.reload(fresh());
    mirror.change(|_, reply| reply.status = 502);
    with_engine(&tablebase, async |engine| {
        let fail = |case: &'static Case| {
            let mut request = engine.request();
            async move { drop(case.attempt(&mut request).await) }
        };
        together(MADE_UP.cases[..6].iter().map(fail)).await;
    });
    assert!(when_idle(&tablebase).is_down);
}

#[test]
fn a_straggler_gets_a_second_request() {
    let (mirror, (release, released)) = (Mirror::of(MADE_UP.folder()), mpsc::channel::<()>());
    let tablebase = remote_tablebase(&mirror, |_| ());
    let first = Mutex::new(Some(released));
    mirror.change(move |asked, _| {
        let held = first.lock().take_if(|_| asked.path == "/KRPvKR.rtbw");
        held.inspect(|released| _ = released.recv());
    });
    attempt_one(&tablebase).unwrap();
    let host = tablebase.statistics().remotes[0];
    assert!(host.hedges >= 1 && host.retries == 0, "{host:?}");
    drop(release);
}

#[test]
fn only_what_needs_a_mirror_fails_while_it_is_down() {
    let (mirror, local) = (Mirror::of(MADE_UP.folder()), copy_of(MADE_UP.folder()));
    fs::remove_file(local.path().join("KRPvKR.rtbw")).unwrap();
    let silence = |_: &Asked, _: &mut Reply| thread::sleep(Duration::from_secs(20));
    for is_silent in [false, true] {
        let network = network(|config| config.timeout = Duration::from_secs(6));
        let mut catalog = remote_catalog(&network, &mirror.address);
        catalog.add_folder(Variant::Standard, &local).unwrap();
        let tablebase = Tablebase::new(catalog, Config::default()).unwrap();
        if is_silent {
            mirror.change(silence)
        } else {
            mirror.go_down()
        }
        assert!(matches!(attempt_one(&tablebase), Err(ProbeError::Unreachable { .. })));
        with_engine(&tablebase, async |engine| MADE_UP.cases[2].check(&mut engine.request()).await);

        let before = when_idle(&tablebase);
        assert!(matches!(attempt_one(&tablebase), Err(ProbeError::Unreachable { .. })));
        let after = when_idle(&tablebase);
        assert!(before.is_down && before.retries > 0);
        assert_eq!(after.requests, before.requests + 1);

        mirror.come_back();
        attempt_one(&tablebase).unwrap();
        assert!(!tablebase.statistics().remotes[0].is_down);
    }
}

#[test]
fn connections_and_rate_are_bounded() {
    let mirror = Mirror::of(MADE_UP.folder());
    let start = Instant::now();
    let tablebase =
        remote_tablebase(&mirror, |it| (it.connections, it.requests_per_second) = (3, 100));
    check_all(&tablebase, &MADE_UP);
    // Of a request and its twin, the loser's connection is closed, and later replaced.
    let (hedges, asked) = (when_idle(&tablebase).hedges as usize, mirror.take_requests());
    let connections = HashSet::<u16>::from_iter(asked.iter().map(|it| it.port)).len();
    assert!((2..=3 + hedges).contains(&connections), "{connections}");
    assert!(asked.len() > 150, "{}", asked.len());
    for (earlier, asked) in asked.iter().enumerate() {
        assert!(earlier as f64 <= 100.0 * (1.0 + (asked.at - start).as_secs_f64()));
    }
}
