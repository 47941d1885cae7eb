//! Confines a test's process. A limit or a filter holds for a whole process and cannot be lifted,
//! so such a test runs itself again in a child.

use std::{env, io, process::Command, thread};

/// Runs `test` in a process of its own, and fails if it does not pass there.
pub fn in_child(test: impl FnOnce()) {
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
    print!("{printed}");
}

/// The action for [`deny`] that makes a call fail with `EPERM`.
pub const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;

/// Has the kernel answer these system calls with `action`, in every thread of the process.
pub fn deny(calls: &[libc::c_long], action: u32) {
    let statement = |code: u32, k| libc::sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let mut program = vec![statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0)];
    for &call in calls {
        let is_it = statement(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32);
        program.extend([libc::sock_filter { jf: 1, ..is_it }, statement(libc::BPF_RET, action)]);
    }
    program.push(statement(libc::BPF_RET, libc::SECCOMP_RET_ALLOW));
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: `filter` describes `program`, which the kernel copies during the call.
    let installed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) == 0
            && libc::syscall(libc::SYS_seccomp, mode, all_threads, &filter) == 0
    };
    assert!(installed, "{}", io::Error::last_os_error());
}
