//! Reads go through io_uring wherever the kernel allows it, and through `pread` elsewhere.
//!
//! The engine falls back to `pread` by itself, and then gives the same answers. So these tests ask
//! the kernel directly what it allows, and hold the engine to that.

use std::io;

use io_uring::{IoUring, Probe, opcode};
use syzring_engine::{Backend, Config, ProbeError, Tablebase};

use crate::{
    child::{REFUSE, deny, in_child},
    files::check_all,
    simulation::with_engine,
    tables::{MADE_UP, config},
};

const SYS_CACHESTAT: libc::c_long = 451;

/// What a sandbox that predates these calls would forbid.
const NEW_CALLS: [libc::c_long; 4] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    SYS_CACHESTAT,
];

/// Whether this process can make a ring that reads, found out without the engine.
pub fn kernel_allows_rings() -> bool {
    let try_one = || -> io::Result<bool> {
        let (ring, mut operations) = (IoUring::new(1)?, Probe::new());
        ring.submitter().register_probe(&mut operations)?;
        ring.submit()?;
        Ok(operations.is_supported(opcode::Read::CODE))
    };
    try_one().unwrap_or(false)
}

/// The back end that the engine must use here when it is asked for `wanted`.
pub fn expected_backend(wanted: Backend) -> Backend {
    let is_ring = matches!(wanted, Backend::Ring | Backend::TokioUring);
    if is_ring && !kernel_allows_rings() { Backend::Pread } else { wanted }
}

fn answer_all(tablebase: &Tablebase) {
    with_engine(tablebase, async |engine| check_all(&engine, &MADE_UP.cases).await);
}

fn reads(tablebase: &Tablebase) -> u64 {
    tablebase.statistics().devices[0].reads
}

/// Asserts that `pread` answers for both kinds of ring.
fn assert_fallback() {
    for (io, peek) in [(Backend::Ring, true), (Backend::Ring, false), (Backend::TokioUring, false)]
    {
        let config = config(|config| (config.io, config.peek) = (io, peek));
        let tablebase = Tablebase::new(MADE_UP.catalog.clone(), config).unwrap();
        assert_eq!(tablebase.backend(), Backend::Pread);
        answer_all(&tablebase);
        assert!(peek || reads(&tablebase) > 0);
    }
}

/// Takes `pread` away once the files are open, so that only a ring can still read them.
fn assert_rings_read_without_pread() {
    let [ring, tokio_uring, pread] =
        [Backend::Ring, Backend::TokioUring, Backend::Pread].map(|io| {
            let config = config(|c| (c.io, c.peek, c.block_cache_bytes) = (io, false, 0));
            let tablebase = Tablebase::new(MADE_UP.catalog.clone(), config).unwrap();
            assert_eq!(tablebase.backend(), io);
            answer_all(&tablebase);
            tablebase
        });
    deny(&[libc::SYS_pread64, libc::SYS_preadv, libc::SYS_preadv2], REFUSE);

    for tablebase in [ring, tokio_uring] {
        let before = reads(&tablebase);
        answer_all(&tablebase);
        assert!(reads(&tablebase) > before, "{} read nothing", tablebase.backend());
    }
    let control = with_engine(&pread, async |e| MADE_UP.cases[0].attempt(&mut e.request()).await);
    assert!(matches!(control, Err(ProbeError::Read { .. })), "{control:?}");
}

#[test]
fn reads_go_through_the_ring_unless_the_kernel_denies_it() {
    in_child(|| {
        if kernel_allows_rings() {
            assert_rings_read_without_pread();
        } else {
            println!("This kernel denies io_uring, so the fall-back is what is tested.");
            assert_fallback();
        }
    });
}

fn assert_fallback_under_filter(calls: &[libc::c_long], action: u32) {
    in_child(|| {
        deny(calls, action);
        // Asking the kernel directly would end the process under the other action.
        assert!(action != REFUSE || !kernel_allows_rings());
        assert_fallback();
    });
}

#[test]
fn pread_takes_over_when_the_ring_is_refused() {
    assert_fallback_under_filter(&NEW_CALLS, REFUSE);
}

#[test]
fn pread_takes_over_when_the_ring_would_kill() {
    assert_fallback_under_filter(&NEW_CALLS, libc::SECCOMP_RET_KILL_PROCESS);
}

#[test]
fn pread_takes_over_when_a_ring_can_be_made_but_not_entered() {
    in_child(|| {
        deny(&[libc::SYS_io_uring_enter], REFUSE);
        // The refusal itself must come back. Inside tokio-uring it would be a panic.
        let error = config(|config| config.io = Backend::TokioUring).check_backend().unwrap_err();
        assert!(error.raw_os_error().is_some(), "{error}");
        assert_fallback();
    });
}

#[test]
fn pread_takes_over_when_the_ring_would_kill_and_children_leave_no_status() {
    in_child(|| {
        // SAFETY: no handler is involved.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
        assert_fallback_under_filter(&NEW_CALLS, libc::SECCOMP_RET_KILL_PROCESS);
    });
}

/// The filter has the kernel report success without registering the eventfd, so reads complete
/// without waking anybody. Where there is no ring at all, the engine must say that instead.
#[test]
fn a_ring_that_cannot_wake_its_thread_is_found_out() {
    in_child(|| {
        let has_rings = kernel_allows_rings();
        deny(&[libc::SYS_io_uring_register], libc::SECCOMP_RET_ERRNO);
        let error = Config::default().check_backend().unwrap_err();
        assert_eq!(error.kind() == io::ErrorKind::TimedOut, has_rings, "{error}");
    });
}
