//! Tables on a mirror: that they give the same answers, and that no fault of the mirror gives a
//! wrong one.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::symlink,
    sync::{
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use syzring_engine::{
    Catalog, Config, LocalEngine, Network, NetworkConfig, ProbeError, Purpose, RemoteStatistics,
    Scope, Speculate, Tablebase, Variant,
};
use tempfile::TempDir;

use crate::{
    mirror::{Asked, Mirror, Reply},
    questions::{Case, Kind, chess},
    simulation::{eventually, together, with_engine},
    tables::{MADE_UP, OFFICIAL, Tables, catalog_of, config, copy_of},
};

/// So long that no test meets it by chance, however busy the machine is.
const NO_TIMEOUT: Duration = Duration::from_secs(600);

pub fn network(change: impl FnOnce(&mut NetworkConfig)) -> Network {
    let mut config = NetworkConfig::default();
    (config.timeout, config.requests_per_second) = (NO_TIMEOUT, 100_000);
    config.use_proxy = false;
    change(&mut config);
    Network::new(config).unwrap()
}

pub fn remote_catalog(network: &Network, address: &str) -> Catalog {
    let mut catalog = Catalog::new();
    catalog.add_remote_folder(Variant::Standard, &network.list(address).unwrap()).unwrap();
    catalog
}

fn remote_tablebase(mirror: &Mirror, change: impl FnOnce(&mut NetworkConfig)) -> Tablebase {
    Tablebase::new(remote_catalog(&network(change), &mirror.address), Config::default()).unwrap()
}

/// Asks all the questions at once, as batches, which are not refused.
pub fn check_all(tablebase: &Tablebase, tables: &'static Tables) {
    with_engine(tablebase, async |engine| {
        let check = |case: &'static Case| {
            let mut request = engine.request().batch();
            async move { case.check(&mut request).await }
        };
        together(tables.cases.iter().map(check)).await;
    });
}

/// Asks for the moves of a `KRPvKR` position.
pub fn attempt_one(tablebase: &Tablebase) -> Result<(), ProbeError> {
    with_engine(tablebase, async |engine| MADE_UP.cases[0].attempt(&mut engine.request()).await)
}

#[test]
fn any_layout_is_listed_without_reading_a_table() {
    let root = TempDir::new().unwrap();
    let folders = ["", "6 WDL", "7/4v3_pawnful", "7/5v2_pawnless"].map(|it| root.path().join(it));
    for (table, folder) in
        fs::read_dir(MADE_UP.folder()).unwrap().flatten().zip(folders.iter().cycle())
    {
        fs::create_dir_all(folder).unwrap();
        symlink(table.path(), folder.join(table.file_name())).unwrap();
    }
    fs::create_dir(root.path().join("private")).unwrap();
    fs::create_dir(root.path().join("endless")).unwrap();
    symlink(".", root.path().join("endless/again")).unwrap();
    let mirror = Mirror::of(root.path());
    mirror.change(|asked, reply| {
        reply.status = if asked.path == "/private/" { 403 } else { reply.status }
    });

    let (folder, mut catalog) = (network(|_| ()).list(&mirror.address).unwrap(), Catalog::new());
    let scan = catalog.add_remote_folder(Variant::Standard, &folder).unwrap();
    assert_eq!(scan.files, MADE_UP.catalog.table_count());
    let warning =
        format!("cannot read {}/private/: the remote host answered 403 Forbidden", mirror.address);
    assert_eq!(Vec::from_iter(scan.rejected.iter().map(ToString::to_string)), [warning]);
    assert!(!mirror.take_requests().iter().any(Asked::is_read));
    assert!(catalog.add_remote_folder(Variant::Atomic, &folder).is_err());

    check_all(&Tablebase::new(catalog, Config::default()).unwrap(), &MADE_UP);
    for asked in mirror.take_requests() {
        assert!(
            asked.is_read() && asked.headers["user-agent"].starts_with("syzring/"),
            "{asked:?}"
        );
    }
}

#[test]
fn a_subfolder_that_is_out_of_reach_fails_the_listing() {
    let mirror = Mirror::of(&MADE_UP.extras);
    mirror.change(|asked, reply| reply.status = if asked.path == "/copies/" { 502 } else { 200 });
    let error = network(|_| ()).list(&mirror.address).unwrap_err().to_string();
    assert!(error.ends_with("answered 502 Bad Gateway"), "{error}");
}

#[test]
fn tables_prefixes_and_checksums_may_each_be_local_or_remote() {
    // Prefixes as `syzring prefix` writes them, which end within a segment.
    let prefixes = copy_of(&MADE_UP.extras.join("prefixes"));
    for prefix in fs::read_dir(&prefixes).unwrap().flatten() {
        let file = fs::File::options().write(true).open(prefix.path()).unwrap();
        file.set_len(prefix.metadata().unwrap().len().saturating_sub(64)).unwrap();
    }
    let checksums = MADE_UP.extras.join("checksums");
    let (network, folders) = (network(|_| ()), [MADE_UP.folder(), prefixes.path(), &checksums]);
    let mirrors = folders.map(Mirror::of);
    for choice in 1..12 {
        let remote = |which: usize| {
            (choice >> which & 1 == 1).then(|| network.list(&mirrors[which].address).unwrap())
        };
        let mut catalog = catalog_of(folders[0]);
        remote(0).map(|it| catalog.add_remote_folder(Variant::Standard, &it).unwrap());
        catalog.add_prefix_folder(folders[1]).unwrap();
        remote(1).map(|it| catalog.add_remote_prefix_folder(&it));
        if choice < 8 {
            catalog.add_checksum_folder(folders[2]).unwrap();
            remote(2).map(|it| catalog.add_remote_checksum_folder(&it));
        }
        let tablebase = Tablebase::new(catalog, config(|c| c.peek = false)).unwrap();
        with_engine(&tablebase, async |engine| {
            let mut request = engine.request().traced();
            request.check_prefixes().await;
            assert!(choice == 8 || request.trace().is_empty(), "{choice}");
            MADE_UP.cases[0].check(&mut request).await;
            assert!(request.trace().iter().any(|read| read.from_prefix), "{choice}");
        });
        check_all(&tablebase, &MADE_UP);
        let statistics = tablebase.statistics();
        assert_eq!(statistics.checksum_failures, 0, "{choice}");
        assert!(statistics.devices.iter().all(|device| device.failed_reads == 0), "{choice}");
    }
}

/// A remote file's size becomes known at any moment of another thread's attempt.
#[test]
fn threads_may_race_to_a_files_first_read() {
    let mirrors = [MADE_UP.folder(), &MADE_UP.extras].map(Mirror::of);
    let network = network(|_| ());
    for round in 0..40 {
        let mut catalog = remote_catalog(&network, &mirrors[0].address);
        let extras = network.list(&mirrors[1].address).unwrap();
        catalog.add_remote_prefix_folder(&extras);
        (round % 2 == 0).then(|| catalog.add_remote_checksum_folder(&extras));
        let tablebase = Tablebase::new(catalog, Config::default()).unwrap();
        let ask =
            |case: &Case| with_engine(&tablebase, async |it| case.check(&mut it.request()).await);
        thread::scope(|scope| {
            MADE_UP.cases[..6].iter().for_each(|it| drop(scope.spawn(|| ask(it))))
        });
        let statistics = tablebase.statistics();
        assert_eq!(statistics.checksum_failures, 0);
        assert!(statistics.devices.iter().all(|device| device.failed_reads == 0));
    }
}

#[test]
fn a_mirror_stands_in_for_a_damaged_local_table() {
    let (local, mirror) = (copy_of(MADE_UP.folder()), Mirror::of(MADE_UP.folder()));
    let victim = local.path().join("KRPvKR.rtbw");
    fs::write(&victim, vec![7; victim.metadata().unwrap().len() as usize]).unwrap();
    let mut catalog = remote_catalog(&network(|_| ()), &mirror.address);
    catalog.add_folder(Variant::Standard, &local).unwrap();
    catalog.add_checksum_folder(MADE_UP.extras.join("checksums")).unwrap();
    check_all(&Tablebase::new(catalog, Config::default()).unwrap(), &MADE_UP);
    let reads = mirror.take_requests().into_iter().filter(Asked::is_read);
    assert_eq!(HashSet::from_iter(reads.map(|it| it.path)), HashSet::from(["/KRPvKR.rtbw".into()]));
}

#[test]
fn each_wrong_reply_is_named_and_leaves_nothing_behind() {
    const PAGE: &str = "\n<!DOCTYPE html><title>Please log in</title>";
    type Fault = fn(&mut Reply);
    let faults: [(&str, Fault); _] = [
        ("ignores Range", |it| *it = Reply::new(200, &[("content-length", "99999999999")], "")),
        ("far more than was asked", |it| it.set("content-length", 1u64 << 40)),
        ("empty file", |it| *it = Reply::new(200, &[], "")),
        ("compressed", |it| it.set("content-encoding", "gzip")),
        ("HTML page", |it| *it = Reply::new(200, &[("content-type", "Text/HTML")], PAGE)),
        ("HTML page", |it| drop(it.body.splice(..PAGE.len(), PAGE.bytes()))),
        ("shorter or longer", |it| it.body.truncate(10)),
        ("shorter or longer", |it| it.body.push(0)),
        ("not usable", |it| it.set("content-range", "bytes 1-2/3000000")),
        ("not usable", |it| drop(it.headers.remove("content-range"))),
        ("neither ETag nor Last-Modified", |it| drop(it.headers.remove("etag"))),
        ("redirects too often", |it| *it = Reply::new(302, &[("location", "")], "")),
        ("404 Not Found", |it| it.status = 404),
    ];
    for (expected, fault) in faults {
        let mirror = Mirror::of(MADE_UP.folder());
        let tablebase = remote_tablebase(&mirror, |_| ());
        mirror.change(move |_, reply| fault(reply));
        let error = attempt_one(&tablebase).unwrap_err();
        assert!(matches!(error, ProbeError::Read { .. }), "{error}");
        assert!(error.to_string().contains(expected), "{expected}: {error}");
        assert!(error.path().unwrap().to_str().unwrap().starts_with(&mirror.address));

        assert_eq!(when_idle(&tablebase).retries, 0, "{expected}");
        mirror.come_back();
        attempt_one(&tablebase).unwrap();
    }
}

/// Waits for the reads that outlast their question.
fn when_idle(tablebase: &Tablebase) -> RemoteStatistics {
    let is_idle = || tablebase.statistics().devices.iter().all(|device| device.in_flight == 0);
    with_engine(tablebase, async |_| eventually(is_idle).await);
    tablebase.statistics().remotes[0]
}

#[test]
fn a_chunked_reply_with_only_a_date_will_do() {
    let mirror = Mirror::of(MADE_UP.folder());
    mirror.change(|_, reply| {
        reply.headers.remove("etag");
        reply.set("last-modified", "Sun, 06 Nov 1994 08:00:00 GMT");
        reply.set("transfer-encoding", "chunked");
        let head = format!("{:x}\r\n", reply.body.len());
        reply.body = [head.as_bytes(), &reply.body, b"\r\n0\r\n\r\n"].concat();
    });
    check_all(&remote_tablebase(&mirror, |_| ()), &MADE_UP);
}

#[test]
fn a_changed_file_is_an_error_until_a_reload() {
    let changes: [fn(&mut Reply); _] = [
        |reply| *reply = Reply::new(412, &[], ""),
        |reply| reply.set("etag", "\"other\""),
        |reply| reply.set("content-range", format!("{}0", reply.headers["content-range"])),
    ];
    for change in changes {
        let (mirror, network) = (Mirror::of(MADE_UP.folder()), network(|_| ()));
        let tablebase =
            Tablebase::new(remote_catalog(&network, &mirror.address), Config::default()).unwrap();
        mirror.change(move |asked, reply| {
            if asked.headers.contains_key("if-match") {
                change(reply);
            }
        });
        let error = attempt_one(&tablebase).unwrap_err().to_string();
        assert!(error.contains("has changed since it was first read"), "{error}");
    }

    let (folder, network) = (copy_of(MADE_UP.folder()), network(|_| ()));
    let mirror = Mirror::of(folder.path());
    let list = || remote_catalog(&network, &mirror.address);
    let tablebase = Tablebase::new(list(), config(|c| c.block_cache_bytes = 0)).unwrap();
    attempt_one(&tablebase).unwrap();
    let table = fs::File::options().write(true).open(folder.path().join("KRPvKR.rtbw")).unwrap();
    table.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(attempt_one(&tablebase).unwrap_err().to_string().contains("has changed"));
    tablebase.reload(list());
    attempt_one(&tablebase).unwrap();
}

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

#[test]
fn look_ahead_reads_nothing_remote() {
    let (mirror, local) = (Mirror::of(MADE_UP.folder()), TempDir::new().unwrap());
    for name in ["KRPvKR.rtbw", "KRPvKR.rtbz"] {
        symlink(MADE_UP.folder().join(name), local.path().join(name)).unwrap();
    }
    mirror.change(|_, _| thread::sleep(Duration::from_millis(5)));
    let mut catalog = remote_catalog(&network(|_| ()), &mirror.address);
    catalog.add_folder(Variant::Standard, &local).unwrap();
    let settings = config(|c| (c.look_ahead, c.peek, c.speculate) = (32, false, Speculate::Never));
    let tablebase = Tablebase::new(catalog, settings).unwrap();
    // Taking the rook is slow to look up, which starts a look-ahead. That comes to a promotion.
    let position = chess("7k/1P6/8/8/8/8/r7/R5K1 b - - 0 1");
    with_engine(&tablebase, async |engine| {
        engine.request().probe(&position, Scope::FULL).await.unwrap();
        eventually(|| tablebase.statistics().look_ahead_segments > 0).await;
        tokio::time::sleep(Duration::from_millis(300)).await;
    });
    let paths = HashSet::<String>::from_iter(mirror.take_requests().into_iter().map(|it| it.path));
    assert!(paths.contains("/KRvKP.rtbw") && !paths.contains("/KQRvKR.rtbw"), "{paths:?}");
}

#[test]
fn a_sealed_copy_stands_in_for_a_mirror_that_is_down() {
    let (mirror, mut catalog) = (Mirror::of(MADE_UP.folder()), catalog_of(MADE_UP.folder()));
    let folder = network(|_| ()).list(&mirror.address).unwrap();
    catalog.add_remote_folder(Variant::Standard, &folder).unwrap();
    catalog.add_checksum_folder(MADE_UP.extras.join("checksums")).unwrap();
    mirror.go_down();
    check_all(&Tablebase::new(catalog, Config::default()).unwrap(), &MADE_UP);
}

#[test]
fn a_reload_keeps_what_is_cached_of_local_tables_and_of_a_mirror_that_is_down() {
    for is_local in [true, false] {
        let (mirror, network) = (Mirror::of(MADE_UP.folder()), network(|_| ()));
        let list = || {
            let mut catalog = remote_catalog(&network, &mirror.address);
            is_local.then(|| catalog.add_folder(Variant::Standard, MADE_UP.folder()).unwrap());
            catalog
        };
        let tablebase = Tablebase::new(list(), config(|c| c.peek = false)).unwrap();
        attempt_one(&tablebase).unwrap();
        if !is_local {
            mirror.change(|_, reply| *reply = Reply::new(200, &[], "Back soon"));
            assert_eq!(network.list(&mirror.address).unwrap().paths().count(), 0);
            mirror.go_down();
        }
        tablebase.reload(list());
        with_engine(&tablebase, async |engine| {
            let mut request = engine.request();
            MADE_UP.cases[0].check(&mut request).await;
            assert_eq!(request.cost().reads, 0);
        });
    }
}

#[test]
fn a_password_goes_to_its_own_host_alone_and_into_no_message() {
    let (mirror, other) = (Mirror::of(MADE_UP.folder()), Mirror::of(MADE_UP.folder()));
    let target = other.address.clone();
    mirror.change(move |asked, reply| {
        assert_eq!(asked.headers["authorization"], "Basic dG9rZW46c2VjcmV0");
        *reply = Reply::new(307, &[("location", &format!("{target}{}", asked.path))], "");
    });
    let (network, address) = (network(|_| ()), mirror.address.replace("//", "//token:secret@"));
    let catalog = remote_catalog(&network, &address);
    let tablebase = Tablebase::new(catalog.clone(), Config::default()).unwrap();
    attempt_one(&tablebase).unwrap();
    assert!(other.take_requests().iter().all(|it| !it.headers.contains_key("authorization")));

    other.change(|_, reply| *reply = Reply::new(403, &[], "the token secret is wrong"));
    let refused = attempt_one(&Tablebase::new(catalog.clone(), Config::default()).unwrap());
    let name = tablebase.device_name(tablebase.statistics().remotes[0].device);
    let mut shown = format!("{:?} {catalog:?} {network:?} {name}", refused.unwrap_err());
    let unusable = ["http://token:12/secret@127.0.0.1", "ftp://token:secret@127.0.0.1"];
    for address in unusable.into_iter().chain([&*address, "http://127.0.0.1/?token=secret"]) {
        shown += &format!("{:?}", network.list(address).unwrap_err());
    }
    assert!(!shown.contains("token") && !shown.contains("secret"), "{shown}");
}

/// Real tables have very different numbers of values in neighbouring blocks.
#[test]
#[ignore = "needs official tables"]
fn most_blocks_of_official_tables_are_guessed_right() {
    let mirror = Mirror::of(OFFICIAL.folder());
    let late_blocks = |speculate| {
        let catalog = remote_catalog(&network(|_| ()), &mirror.address);
        let settings = config(|c| (c.speculate, c.block_cache_bytes) = (speculate, 0));
        let tablebase = Tablebase::new(catalog, settings).unwrap();
        // An engine remembers where its last blocks lay, and would not have to guess those.
        let of_case = |case: &Case| {
            with_engine(&tablebase, async |engine: LocalEngine| {
                let mut request = engine.request().traced();
                case.check(&mut request).await;
                let blocks = request.trace().iter().filter(|read| read.purpose == Purpose::Block);
                blocks.filter(|read| !read.speculative).count()
            })
        };
        OFFICIAL.of_kind(Kind::Wdl).map(of_case).sum::<usize>()
    };
    let (guessing, not_guessing) = (late_blocks(Speculate::Idle), late_blocks(Speculate::Never));
    assert!(2 * guessing < not_guessing, "{guessing} against {not_guessing}");
    check_all(&remote_tablebase(&mirror, |_| ()), &OFFICIAL);
}
