//! The engine in a confined process: few descriptors, or a filter that denies io_uring.
//!
//! Such limits hold for a whole process, so each test runs itself again in a child.

use std::{env, fs, io, iter, process::Command, thread};

use fastrand::Rng;
use syzring_engine::{
    Backend, Config, LocalEngine, Metric, ProbeError, Tablebase, Variant, Wdl,
    internals::{
        check_backend, reachable,
        write::{Durability, SubtableFormat, TableWriter},
    },
    shakmaty::variant::VariantPosition,
};

use crate::{
    questions::random_position,
    simulation::{together, with_engine},
    tables::{Extras, MADE_UP, catalog_of, config, material},
};

fn in_child(test: impl FnOnce()) {
    const MARK: &str = "SYZRING_TEST_CHILD";
    if env::var_os(MARK).is_some() {
        return test();
    }
    // The test harness names each thread after its test.
    let name = thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.args(["--exact", &name, "--nocapture"]).env(MARK, "").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(printed.contains("1 passed"), "{}: {printed}", output.status);
}

/// Has this thread, and those that it starts, answer these system calls with `action`.
fn deny(calls: &[libc::c_long], action: u32) {
    let statement = |code: u32, k| libc::sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let mut program = vec![statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0)];
    for &call in calls {
        let is_it = statement(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32);
        program.extend([libc::sock_filter { jf: 1, ..is_it }, statement(libc::BPF_RET, action)]);
    }
    program.push(statement(libc::BPF_RET, libc::SECCOMP_RET_ALLOW));
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: `filter` describes `program`, which the kernel copies during the call.
    let installed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter) == 0
    };
    assert!(installed, "{}", io::Error::last_os_error());
}

const SYS_CACHESTAT: libc::c_long = 451;

/// What a sandbox that predates these calls would forbid.
const NEW_CALLS: [libc::c_long; 4] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    SYS_CACHESTAT,
];

fn check_fallback(calls: &[libc::c_long], action: u32) {
    in_child(|| {
        deny(calls, action);
        for (io, peek) in
            [(Backend::Ring, true), (Backend::Ring, false), (Backend::TokioUring, false)]
        {
            let config = config(|config| (config.io, config.peek) = (io, peek));
            let tablebase = Tablebase::new(MADE_UP.catalog.clone(), config).unwrap();
            assert_eq!(tablebase.backend(), Backend::Pread);
            let work = async |engine: LocalEngine| {
                for case in &MADE_UP.cases {
                    case.check(&mut engine.request()).await;
                }
            };
            with_engine(&tablebase, work);
            assert!(peek || tablebase.statistics().devices[0].reads > 0);
        }
    });
}

#[test]
fn pread_takes_over_when_the_ring_is_refused() {
    check_fallback(&NEW_CALLS, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
}

#[test]
fn pread_takes_over_when_the_ring_would_kill() {
    check_fallback(&NEW_CALLS, libc::SECCOMP_RET_KILL_PROCESS);
}

#[test]
fn pread_takes_over_when_a_ring_can_be_made_but_not_entered() {
    check_fallback(&[libc::SYS_io_uring_enter], libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
}

#[test]
fn pread_takes_over_when_the_ring_would_kill_and_children_leave_no_status() {
    in_child(|| {
        // SAFETY: no handler is involved.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
        check_fallback(&NEW_CALLS, libc::SECCOMP_RET_KILL_PROCESS);
    });
}

/// The eventfd seems to be registered and is not, so reads complete without waking anybody.
#[test]
#[ignore = "needs a kernel that allows io_uring"]
fn a_ring_that_never_wakes_its_thread_is_found_out() {
    in_child(|| {
        deny(&[libc::SYS_io_uring_register], libc::SECCOMP_RET_ERRNO);
        let error = check_backend(&Config::default()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut, "{error}");
    });
}

fn limit_descriptors(limit: u64) {
    let limit = libc::rlimit { rlim_cur: limit, rlim_max: limit };
    // SAFETY: `limit` is valid for the length of the call.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
}

/// Both tables of every endgame of up to 7 pieces. Each holds a single value, which is returned
/// with a position.
fn write_all_endgames(folder: &std::path::Path) -> Vec<(VariantPosition, Wdl)> {
    let mut random = Rng::with_seed(1);
    let endgames = reachable(Variant::Standard, ["KPPPPPvK", "KPPPPvKP", "KPPPvKPP"].map(material));
    let write = |endgame| {
        let wdl = random.choice([Wdl::Loss, Wdl::Draw, Wdl::CursedWin, Wdl::Win]).unwrap();
        for metric in [Metric::Wdl, Metric::Dtz] {
            let format = || SubtableFormat::plain(endgame);
            let writer = TableWriter::new(Variant::Standard, endgame, metric, Some(wdl), format);
            writer.unwrap().save(folder, Durability::Scratch).unwrap();
        }
        (random_position(Variant::Standard, endgame, &mut random), wdl)
    };
    endgames.into_iter().map(write).collect()
}

#[test]
fn thousands_of_files_are_served_with_few_descriptors() {
    const CLIENTS: usize = 100;
    in_child(|| {
        let folder = tempfile::tempdir().unwrap();
        let positions = write_all_endgames(folder.path());
        assert_eq!(2 * positions.len(), 3022);
        limit_descriptors(1024);

        for (&io, max_open_files) in Backend::ALL.iter().zip([None, None, Some(16), Some(16)]) {
            let mut config = config(|config| (config.io, config.peek) = (io, false));
            config.max_open_files = max_open_files;
            let tablebase = Tablebase::new(catalog_of(folder.path()), config).unwrap();
            with_engine(&tablebase, async |engine| {
                together(positions.chunks(positions.len().div_ceil(CLIENTS)).map(|share| {
                    let (mut request, share) = (engine.request(), share.to_vec());
                    async move {
                        for (position, wdl) in share {
                            let VariantPosition::Chess(position) = position else { unreachable!() };
                            assert_eq!(request.stored_wdl(&position).await.unwrap(), wdl);
                            request.stored_dtz(&position, Wdl::Win).await.unwrap();
                        }
                    }
                }))
                .await;
            });
            assert_eq!(tablebase.statistics().devices[0].reads, 3022);
            // Files that are opened at the same time can each take the last place.
            let open = fs::read_dir("/proc/self/fd").unwrap().count();
            assert!(open <= max_open_files.unwrap_or(512) + CLIENTS + 16, "{open} open on {io}");
        }
    });
}

#[test]
fn a_lack_of_descriptors_is_an_overload_that_passes() {
    in_child(|| {
        let tablebase = Tablebase::new(MADE_UP.with_prefixes(), Config::default()).unwrap();
        limit_descriptors(256);
        with_engine(&tablebase, async |engine| {
            let all_the_rest: Vec<_> = iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
            let outcome = MADE_UP.cases[0].attempt(&mut engine.request()).await;
            assert!(matches!(outcome, Err(ProbeError::Overloaded)), "{outcome:?}");
            drop(all_the_rest);
            // An opening that began in the shortage may still fail for whoever joins it.
            while let Err(error) = MADE_UP.cases[0].attempt(&mut engine.request()).await {
                assert!(matches!(error, ProbeError::Overloaded), "{error}");
            }
        });
    });
}

#[test]
fn a_few_free_descriptors_are_enough_for_a_lone_request() {
    in_child(|| {
        let catalog = MADE_UP.with(Extras { prefixes: true, checksums: true, copies: false });
        limit_descriptors(256);
        for peek in [true, false] {
            let config = config(|config| (config.peek, config.block_cache_bytes) = (peek, 0));
            with_engine(&Tablebase::new(catalog.clone(), config).unwrap(), async |engine| {
                let mut the_rest: Vec<_> =
                    iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
                the_rest.truncate(the_rest.len() - 4);
                for case in &MADE_UP.cases[..40] {
                    case.check(&mut engine.request()).await;
                }
            });
        }
    });
}
