//! System calls that rustix does not wrap, and checks of what this kernel allows the process to do.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsRawFd,
};

use rustix::{
    fs::{SeekFrom, fstatfs, ioctl_getflags, seek},
    io::Errno,
    process::{
        DumpableBehavior, Pid, RawPid, Resource, WaitOptions, getrlimit, set_dumpable_behavior,
        waitpid,
    },
    thread::{SecureComputingMode, secure_computing_mode},
};

use crate::config::IoPriority;

/// The number of `cachestat`, which came with Linux 6.5. It is the same on every architecture.
const SYS_CACHESTAT: libc::c_long = 451;

const EXT4_MAGIC: u32 = 0xef53;
const FS_EXTENT_FL: u32 = 0x8_0000;
const XFS_MAGIC: u32 = 0x5846_5342;

/// Turns the return value of a libc call into a result.
fn check(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Fails if the process may not make a ring and enter it, or would be killed for trying.
pub fn check_ring_calls() -> io::Result<()> {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    calls.into_iter().try_for_each(check_call)?;
    // tokio-uring panics if it cannot enter its ring, and may then abort the process as it unwinds.
    io_uring::IoUring::new(1)?.submit().map(drop)
}

/// Fails if a system call filter would kill the process for calling [`cached_pages`].
pub fn check_cachestat_call() -> io::Result<()> {
    check_call(SYS_CACHESTAT)
}

/// Fails unless the process is known to survive making this system call.
///
/// A seccomp filter such as systemd's answers a forbidden call with `SIGSYS`, which is fatal. So if
/// the process runs under a filter, a child process makes the call first.
///
/// The child reports that it survived by writing to a pipe. We cannot rely on its exit status,
/// because we never get one if the program ignores `SIGCHLD` or reaps all children itself.
fn check_call(call: libc::c_long) -> io::Result<()> {
    // A kernel that was built without filters does not know the question.
    if matches!(secure_computing_mode(), Ok(SecureComputingMode::Disabled) | Err(Errno::INVAL)) {
        return Ok(());
    }
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the child makes only bare system calls and then exits, so it needs no lock that
    // another thread may have held at the time of the fork.
    let child = check(unsafe { libc::fork() }.into())?;
    let Some(child) = Pid::from_raw(child as RawPid) else {
        // If the filter kills the child, it should leave no core dump.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        // SAFETY: the call gets an invalid descriptor or size and null pointers, so it fails
        // without touching memory.
        unsafe { libc::syscall(call, -1, 0usize, 0usize, 0usize, 0usize, 0usize) };
        let _ = rustix::io::write(&writer, b"!");
        // SAFETY: this ends the child at once, without running any of the parent's exit handlers.
        unsafe { libc::_exit(0) }
    };
    let _ = waitpid(Some(child), WaitOptions::empty());
    drop(writer);
    reader.read_exact(&mut [0]).map_err(|_| io::Error::other("a system call filter forbids it"))
}

/// How many pages of this range are in the page cache. Newer kernels answer only if the process
/// owns the file or may write to it.
pub fn cached_pages(file: &File, offset: u64, len: u64) -> io::Result<u64> {
    let (range, mut counts) = ([offset, len], [0u64; 5]);
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
    check(unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), &range, &mut counts, 0) })?;
    Ok(counts[0])
}

/// Has the kernel hold in memory where a file lies on its disk, which may wait for that. Returns
/// whether a read can then be started without fetching any such map.
pub fn load_extents(file: &File) -> bool {
    const EXT4_IOC_PRECACHE_EXTENTS: libc::Ioctl = libc::_IO(b'f' as u32, 18);
    // A file from ext2 or ext3 has indirect blocks instead, which cannot be held.
    let has_extents = || ioctl_getflags(file).is_ok_and(|it| it.bits() & FS_EXTENT_FL != 0);
    match fstatfs(file).map(|it| it.f_type as u32) {
        // SAFETY: on this file system the call takes no argument, and touches none of our memory.
        Ok(EXT4_MAGIC) if has_extents() => unsafe {
            libc::ioctl(file.as_raw_fd(), EXT4_IOC_PRECACHE_EXTENTS) == 0
        },
        // XFS keeps a file's whole map once it has had to look into it, as it must to find a hole.
        Ok(XFS_MAGIC) => seek(file, SeekFrom::Hole(0)).is_ok(),
        _ => false,
    }
}

/// Gives the calling thread's reads a priority.
pub fn set_thread_priority(priority: IoPriority) -> io::Result<()> {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    let bits = libc::c_int::from(priority.bits());
    // SAFETY: the call takes only integers, and touches none of our memory.
    check(unsafe { libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, bits) }).map(drop)
}

/// Fails if the process may not give its reads this priority. It tries on a new thread, so that the
/// caller's own priority stays as it is.
pub fn check_priority(priority: IoPriority) -> io::Result<()> {
    let trial = std::thread::Builder::new().spawn(move || set_thread_priority(priority))?;
    trial.join().unwrap_or(Ok(()))
}

/// How many descriptors the process may have open.
pub fn descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}
