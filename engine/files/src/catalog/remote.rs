//! A file across a network, as far as the rest of the engine knows it. `syzring-remote`, which
//! is optional, has the implementation.

use std::{
    fmt, io,
    ops::{Deref, Range},
    panic::{RefUnwindSafe, UnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
};

/// The most that one request asks for. The header of any table fits.
pub const MAX_REMOTE_READ_BYTES: u64 = 128 << 10;

/// The kind of error with which a read fails if a later one may well succeed.
pub const UNREACHABLE: io::ErrorKind = io::ErrorKind::HostUnreachable;

/// Takes the bytes that were asked for, up to the file's end. It gets `None` if the read has only
/// found out the file's version, because the disk cache may then have the bytes or they lie beyond
/// the end.
pub type ReadDone = Box<dyn FnOnce(io::Result<Option<&[u8]>>) + Send>;

pub trait RemoteFile: Send + Sync {
    /// Its size, and a fingerprint of its address and version. An index page gives neither, so they
    /// may be unknown until a read has succeeded. They never change.
    fn version(&self) -> Option<(u64, u128)>;

    fn host(&self) -> &Arc<HostStatus>;

    /// Starts a read, and later calls `done` on another thread.
    fn read(self: Arc<Self>, bytes: Range<u64>, done: ReadDone);
}

/// What a mirror or a bucket shows of itself as a device.
#[derive(Debug, Default)]
pub struct HostStatus {
    /// A number that no other device has.
    pub device: u64,
    /// As in `https://example.org` or `s3://bucket`.
    pub name: String,
    /// The most reads to keep in flight.
    pub depth: usize,
    pub requests: AtomicU64,
    pub retries: AtomicU64,
    pub hedges: AtomicU64,
    /// Whether it seems out of reach as a whole.
    pub is_down: AtomicBool,
}

/// Two are equal if they are sure to have the same bytes.
#[derive(Clone)]
pub struct Remote(pub Arc<dyn RemoteFile>);

// A catalog promises these, and a panic cannot make a file's version wrong.
impl UnwindSafe for Remote {}
impl RefUnwindSafe for Remote {}

impl Deref for Remote {
    type Target = Arc<dyn RemoteFile>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl PartialEq for Remote {
    fn eq(&self, other: &Remote) -> bool {
        Arc::ptr_eq(self, other) || self.version().is_some_and(|it| other.version() == Some(it))
    }
}

impl Eq for Remote {}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Remote").field(&self.version()).finish()
    }
}
