//! System calls that no crate wraps, and checks of what this kernel allows.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsRawFd,
};

use rustix::process::{Resource, getrlimit};

use crate::config::IoPriority;

/// The same on every architecture. Since Linux 6.5.
const SYS_CACHESTAT: libc::c_long = 451;

fn check(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Fails if using io_uring could end the process.
pub fn check_ring_calls() -> io::Result<()> {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    calls.into_iter().try_for_each(check_call)
}

/// Fails if [`cached_pages`] could end the process.
pub fn check_cachestat_call() -> io::Result<()> {
    check_call(SYS_CACHESTAT)
}

/// Fails unless a system call is known to leave the process alive. A filter such as systemd's
/// answers a forbidden one with `SIGSYS`, so under a filter a child tries it first.
///
/// The child writes to a pipe that it has survived. Its exit status would not do, because a
/// program that ignores `SIGCHLD`, or reaps all children itself, leaves us none.
fn check_call(call: libc::c_long) -> io::Result<()> {
    // SAFETY: no memory is involved.
    match check(unsafe { libc::prctl(libc::PR_GET_SECCOMP) }.into()) {
        Ok(0) => return Ok(()),
        // This kernel was built without filters.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => return Ok(()),
        _ => {}
    }
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the child makes only async-signal-safe calls. The one under test gets an invalid
    // descriptor or size and null pointers, and so fails without touching memory.
    unsafe {
        let child = check(libc::fork().into())?;
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::syscall(call, -1, 0usize, 0usize, 0usize, 0usize, 0usize);
            libc::write(writer.as_raw_fd(), b"!".as_ptr().cast(), 1);
            libc::_exit(0);
        }
        libc::waitpid(child as libc::pid_t, std::ptr::null_mut(), 0);
    }
    drop(writer);
    reader.read_exact(&mut [0]).map_err(|_| io::Error::other("a system call filter forbids it"))
}

/// How many pages of a range the page cache has. Newer kernels tell only the file's owner, and
/// those who may write to it.
pub fn cached_pages(file: &File, offset: u64, len: u64) -> io::Result<u64> {
    let (range, mut counts) = ([offset, len], [0u64; 5]);
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
    check(unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), &range, &mut counts, 0) })?;
    Ok(counts[0])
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
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}
