//! The limit on open files.

/// Raises the limit as far as is allowed, and returns what it is then.
///
/// The usual soft limit of 1,024 protects programs that use `select`, which we do not. A full set
/// of tables has 3,000 files.
pub fn raise_limit() -> usize {
    const USUAL: u64 = 1024;
    rlimit::increase_nofile_limit(u64::MAX).unwrap_or(USUAL).try_into().unwrap_or(usize::MAX)
}
