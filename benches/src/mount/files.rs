//! One device's file system: a single folder of files that never change, and its running totals.

use std::{
    ffi::OsStr,
    io,
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEmpty,
    ReplyEntry, ReplyOpen, Request,
};
use parking_lot::Mutex;
use rustix::process::{getegid, geteuid};
use slab::Slab;

use super::device::Device;
use crate::sparse::SparseFile;

pub const STATS: &str = "stats";

/// The files' inodes are numbered from here, after the folder's.
const FIRST_INODE: u64 = INodeNo::ROOT.0 + 1;
/// How long the kernel may remember names and attributes.
const FOREVER: Duration = Duration::from_secs(1 << 30);
/// How many reads the kernel may send without waiting. With its default of 12 the queue would form
/// in the kernel, where the model cannot sort it.
const MAX_BACKGROUND: u16 = 4096;

pub struct File {
    pub name: String,
    pub bytes: u64,
    pub contents: Contents,
}

pub enum Contents {
    /// The start of a table, or all of it, which lies at `place` on the device.
    Sparse {
        table: Arc<SparseFile>,
        place: u64,
    },
    /// Bytes that take no time to read.
    Small(Vec<u8>),
    Stats,
}

pub struct Files {
    files: Vec<File>,
    device: Arc<Device>,
    /// The totals as each open handle found them, so that reading in pieces gives whole JSON.
    snapshots: Mutex<Slab<Vec<u8>>>,
}

impl Files {
    pub fn new(mut files: Vec<File>, device: Arc<Device>) -> Self {
        files.push(File { name: STATS.into(), bytes: 0, contents: Contents::Stats });
        Self { files, device, snapshots: Mutex::default() }
    }

    fn numbered(&self) -> impl Iterator<Item = (INodeNo, &File)> {
        (FIRST_INODE..).map(INodeNo).zip(&self.files)
    }

    fn file(&self, inode: INodeNo) -> Option<&File> {
        self.files.get(inode.0.checked_sub(FIRST_INODE)? as usize)
    }

    fn is_stats(&self, inode: INodeNo) -> bool {
        self.file(inode).is_some_and(|file| matches!(file.contents, Contents::Stats))
    }

    fn attributes(&self, ino: INodeNo) -> FileAttr {
        let (kind, perm, size) = match self.file(ino) {
            Some(file) => (FileType::RegularFile, 0o444, file.bytes),
            None => (FileType::Directory, 0o555, 0),
        };
        FileAttr {
            ino,
            size,
            blocks: size.div_ceil(512),
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind,
            perm,
            nlink: 1,
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            rdev: 0,
            blksize: 4096,
            flags: 0,
        }
    }
}

impl Filesystem for Files {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Both refuse only zero.
        config.set_max_background(MAX_BACKGROUND).ok();
        config.set_congestion_threshold(MAX_BACKGROUND).ok();
        // Without this, a thread's direct reads would go one at a time.
        let refused = |_| io::Error::other("this kernel's FUSE has no asynchronous direct reads");
        config.add_capabilities(InitFlags::FUSE_ASYNC_DIO).map_err(refused)
    }

    fn lookup(&self, _: &Request, _: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.numbered().find(|(_, file)| *file.name == *name) {
            Some((inode, _)) => reply.entry(&FOREVER, &self.attributes(inode), Generation(0)),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&FOREVER, &self.attributes(inode));
    }

    fn readdir(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        from: u64,
        mut reply: ReplyDirectory,
    ) {
        for ((inode, file), next) in self.numbered().zip(1..).skip(from as usize) {
            let full = reply.add(inode, next, FileType::RegularFile, &file.name);
            if full {
                break;
            }
        }
        reply.ok();
    }

    fn open(&self, _: &Request, inode: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        if !self.is_stats(inode) {
            return reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE);
        }
        let mut json = serde_json::to_vec(&self.device.stats()).expect("these are numbers");
        json.push(b'\n');
        let handle = self.snapshots.lock().insert(json);
        reply.opened(FileHandle(handle as u64), FopenFlags::FOPEN_DIRECT_IO);
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let arrival = Instant::now();
        let Some(file) = self.file(inode) else { return reply.error(Errno::EISDIR) };
        match &file.contents {
            Contents::Sparse { table, place } => {
                let offset = offset.min(file.bytes);
                let mut data = vec![0; (file.bytes - offset).min(size.into()) as usize];
                match table.read_at(offset, &mut data) {
                    Ok(_) => self.device.read(arrival, place + offset, data, reply),
                    Err(_) => reply.error(Errno::EIO),
                }
            }
            Contents::Small(bytes) => reply.data(part(bytes, offset, size)),
            Contents::Stats => match self.snapshots.lock().get(handle.0 as usize) {
                Some(json) => reply.data(part(json, offset, size)),
                None => reply.error(Errno::EBADF),
            },
        }
    }

    fn release(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        if self.is_stats(inode) {
            self.snapshots.lock().try_remove(handle.0 as usize);
        }
        reply.ok();
    }
}

fn part(bytes: &[u8], offset: u64, size: u32) -> &[u8] {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    &rest[..rest.len().min(size as usize)]
}
