//! System calls that the standard library lacks, and checks of what this kernel allows.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    sync::LazyLock,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use io_uring::{IoUring, Probe, opcode};

use crate::IoPriority;

/// The same on every architecture. Since Linux 6.5.
const SYS_CACHESTAT: libc::c_long = 451;

static PAGE_BYTES: LazyLock<u64> = LazyLock::new(|| {
    // SAFETY: no memory is involved.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
});

fn check(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Says why this process cannot read through io_uring, if it cannot.
pub fn check_ring() -> io::Result<()> {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    if !calls.into_iter().all(survives) {
        return Err(io::Error::other("a system call filter forbids it"));
    }
    let mut probe = Probe::new();
    let ring = IoUring::new(1)?;
    ring.submit()?;
    ring.submitter().register_probe(&mut probe)?;
    if !probe.is_supported(opcode::Read::CODE) {
        return Err(io::Error::other("this kernel's rings cannot read"));
    }
    Ok(())
}

/// Whether a system call leaves the process alive. A filter such as systemd's answers a forbidden
/// one with `SIGSYS`, so under a filter a child tries it first.
fn survives(call: libc::c_long) -> bool {
    // SAFETY: the child makes only async-signal-safe calls. The one under test gets an invalid
    // descriptor or size and null pointers, and so fails without touching memory.
    unsafe {
        if libc::prctl(libc::PR_GET_SECCOMP) <= 0 {
            return true;
        }
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::syscall(call, -1, 0usize, 0usize, 0usize, 0usize, 0usize);
            libc::_exit(0);
        }
        let mut status = 0;
        child < 0 || libc::waitpid(child, &mut status, 0) < 0 || !libc::WIFSIGNALED(status)
    }
}

pub fn has_cachestat() -> bool {
    survives(SYS_CACHESTAT)
}

/// How many pages of a range the page cache has. Newer kernels tell only those who may write.
pub fn cached_pages(file: &File, offset: u64, len: u64) -> io::Result<u64> {
    let (range, mut counts) = ([offset, len], [0u64; 5]);
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
    check(unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), &range, &mut counts, 0) })?;
    Ok(counts[0])
}

pub fn is_cached(file: &File, offset: u64, len: u64) -> bool {
    cached_pages(file, offset, len).is_ok_and(|pages| pages >= len.div_ceil(*PAGE_BYTES))
}

pub fn read_without_waiting(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let vector = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let (fd, offset) = (file.as_raw_fd(), offset as libc::off_t);
    // SAFETY: the vector describes `buffer`, which is ours for the length of the call.
    check(unsafe { libc::preadv2(fd, &vector, 1, offset, libc::RWF_NOWAIT) } as libc::c_long)
}

/// A file's size and when it was written, without asking a remote file system.
pub fn size_and_time(file: &File) -> io::Result<(u64, SystemTime)> {
    let flags = libc::AT_EMPTY_PATH | libc::AT_STATX_DONT_SYNC;
    let fields = libc::STATX_SIZE | libc::STATX_MTIME;
    // SAFETY: the struct is plain integers, and is all that the call writes. The path is a C string.
    let status = unsafe {
        let mut status: libc::statx = std::mem::zeroed();
        check(libc::statx(file.as_raw_fd(), c"".as_ptr(), flags, fields, &mut status).into())?;
        status
    };
    let seconds = Duration::from_secs(status.stx_mtime.tv_sec.unsigned_abs());
    let second =
        if status.stx_mtime.tv_sec < 0 { UNIX_EPOCH - seconds } else { UNIX_EPOCH + seconds };
    Ok((status.stx_size, second + Duration::from_nanos(status.stx_mtime.tv_nsec.into())))
}

/// A `len` of 0 means the rest of the file.
pub fn advise(file: &File, offset: u64, len: u64, advice: libc::c_int) -> io::Result<()> {
    let (offset, len) = (offset as libc::off_t, len as libc::off_t);
    // SAFETY: no memory is involved.
    match unsafe { libc::posix_fadvise(file.as_raw_fd(), offset, len, advice) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// Gives the calling thread's reads a priority.
pub fn set_thread_priority(priority: IoPriority) -> io::Result<()> {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    let bits = libc::c_int::from(priority.bits());
    // SAFETY: no memory is involved.
    check(unsafe { libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, bits) }).map(drop)
}

/// Says why reads cannot have this priority, if they cannot.
pub fn check_priority(priority: IoPriority) -> io::Result<()> {
    let trial = std::thread::Builder::new().spawn(move || set_thread_priority(priority))?;
    trial.join().unwrap_or(Ok(()))
}

/// How many descriptors the process may have open.
pub fn descriptor_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}
