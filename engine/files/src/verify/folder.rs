//! The folder that remembers what passes have found, across restarts and for every program.
//!
//! It has at most three files for each table's name, which bounds it. Any of them may be lost or
//! damaged at any time, at the price of another pass.
//!
//! | File | Holds |
//! |---|---|
//! | `NAME.crc` | the checksum file of the last intact table of that name |
//! | `NAME.journal` | a pass that is not finished |
//! | `NAME.damaged` | the fingerprints of the last few files of that name that failed, one on each line |

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use syzring_syzygy::table::{TableName, seal};

use crate::catalog::Version;

/// A tenth of the file system is left free, or this much of a large one.
const RESERVE_BYTES: u64 = 1 << 30;

/// How many fingerprints of damaged files are kept for one name.
const FINGERPRINTS: usize = 16;

pub struct SealFolder(pub PathBuf);

/// Names one version of a table in the seal folder.
pub(super) fn key(name: TableName, version: Version) -> u128 {
    version.fingerprint(name.to_string().as_bytes())
}

/// Has every program doubt a table that a command has found damaged, until it has passed.
pub fn put_in_doubt(name: TableName, table: &Path) -> io::Result<()> {
    let version = Version::listed(&table.metadata()?).size_alone();
    SealFolder::usual().map_or(Ok(()), |folder| folder.keep_damaged(name, &[version]))
}

impl SealFolder {
    /// The one in the user's cache folder. The XDG specification has relative paths ignored.
    pub fn usual() -> Option<SealFolder> {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let cache = named.or_else(|| Some(env::home_dir()?.join(".cache")))?;
        Some(SealFolder(cache.join("syzring/checksums")))
    }

    pub(super) fn file(&self, name: TableName, suffix: &str) -> PathBuf {
        self.0.join(format!("{name}{suffix}"))
    }

    pub fn seal_path(&self, name: TableName) -> PathBuf {
        self.file(name, seal::SUFFIX)
    }

    pub fn keep_seal(&self, name: TableName, seal: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        require_room(&self.0, seal.len() as u64)?;
        self.replace(&self.seal_path(name), seal)
    }

    pub fn is_damaged(&self, name: TableName, version: Version) -> bool {
        self.damaged(name).contains(&key(name, version))
    }

    pub fn keep_damaged(&self, name: TableName, versions: &[Version]) -> io::Result<()> {
        let fingerprints = Vec::from_iter(versions.iter().map(|&version| key(name, version)));
        let earlier = self.damaged(name).into_iter().filter(|it| !fingerprints.contains(it));
        let kept = fingerprints.iter().copied().chain(earlier).take(FINGERPRINTS);
        let text = String::from_iter(kept.map(|fingerprint| format!("{fingerprint:032x}\n")));
        fs::create_dir_all(&self.0)?;
        self.replace(&self.file(name, ".damaged"), text.as_bytes())
    }

    fn damaged(&self, name: TableName) -> Vec<u128> {
        let text = fs::read_to_string(self.file(name, ".damaged")).unwrap_or_default();
        text.lines().filter_map(|line| u128::from_str_radix(line, 16).ok()).collect()
    }

    /// Other processes may be reading the old file, or writing the same new one. It is not synced,
    /// since a request may be waiting, and whatever a crash leaves fails its checks.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::Builder::new().make_in(&self.0, |it| File::create_new(it))?;
        draft.write_all(bytes)?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    }
}

/// Fails if writing this much more at `path` would leave its file system nearly full.
pub(super) fn require_room(path: &Path, bytes: u64) -> io::Result<()> {
    let usage = rustix::fs::statvfs(path)?;
    let [free, all] = [usage.f_bavail, usage.f_blocks].map(|it| it.saturating_mul(usage.f_frsize));
    if free.saturating_sub(bytes) < (all / 10).min(RESERVE_BYTES) {
        return Err(io::Error::new(io::ErrorKind::StorageFull, "its disk is nearly full"));
    }
    Ok(())
}
