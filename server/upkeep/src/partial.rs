//! A file that is being written. It is `NAME.part` until it is whole and on disk.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use rustix::fs::{FlockOperation, StatVfs, flock};

/// An unfinished file, open and locked. Dropping it leaves the file for the next run to resume.
pub struct Partial {
    file: File,
    path: PathBuf,
    target: PathBuf,
    len_bytes: u64,
}

impl Partial {
    /// Where the unfinished `target` is kept.
    pub fn path_for(target: &Path) -> PathBuf {
        let mut path = target.as_os_str().to_owned();
        path.push(".part");
        path.into()
    }

    /// Takes over what an earlier run wrote, if anything, and locks other runs out.
    pub fn open(target: &Path) -> anyhow::Result<Partial> {
        let path = Partial::path_for(target);
        // To cut it or add to it would change another file too.
        let is_link = fs::symlink_metadata(&path)
            .is_ok_and(|it| it.is_symlink() || (it.is_file() && it.nlink() > 1));
        ensure!(!is_link, "{} is a link; remove it, or put a copy in its place", path.display());
        let mut options = File::options();
        options.write(true).create(true).truncate(false).custom_flags(libc::O_NOFOLLOW);
        let mut file = options.open(&path).with_context(|| cannot_write(&path))?;
        // Only a lock that somebody else holds is an obstacle, and not a file system without locks.
        // The inode is compared because the last holder may have renamed the file after we opened
        // it.
        let locked = flock(&file, FlockOperation::NonBlockingLockExclusive);
        let inode = file.metadata()?.ino();
        let ours = locked != Err(rustix::io::Errno::WOULDBLOCK)
            && fs::metadata(&path).is_ok_and(|named| named.ino() == inode);
        ensure!(ours, "another process is writing {}", path.display());
        let len_bytes = file.seek(SeekFrom::End(0))?;
        Ok(Partial { file, path, target: target.to_owned(), len_bytes })
    }

    pub fn len_bytes(&self) -> u64 {
        self.len_bytes
    }

    pub fn truncate(&mut self, len_bytes: u64) -> anyhow::Result<()> {
        self.len_bytes = len_bytes;
        let cut = self.file.set_len(len_bytes).and_then(|()| self.file.seek(SeekFrom::End(0)));
        cut.map(drop).with_context(|| cannot_write(&self.path))
    }

    pub fn append(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        self.file.write_all(bytes).with_context(|| cannot_write(&self.path))?;
        self.len_bytes += bytes.len() as u64;
        Ok(())
    }

    pub fn append_from(&mut self, source: &mut impl Read) -> anyhow::Result<()> {
        self.len_bytes +=
            io::copy(source, &mut self.file).with_context(|| cannot_write(&self.path))?;
        Ok(())
    }

    pub fn sync(&self) -> anyhow::Result<()> {
        self.file.sync_data().with_context(|| cannot_write(&self.path))
    }

    /// Gives the file its final name, in place of any other of that name.
    pub fn commit(self) -> anyhow::Result<()> {
        self.sync()?;
        let folder = self.target.parent().filter(|folder| *folder != Path::new(""));
        fs::rename(&self.path, &self.target)
            .and_then(|()| File::open(folder.unwrap_or(Path::new(".")))?.sync_all())
            .with_context(|| cannot_write(&self.target))
    }

    /// Removes what is not worth resuming.
    pub fn discard(self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn create_folder(folder: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

fn usage(folder: &Path) -> anyhow::Result<StatVfs> {
    let usage = rustix::fs::statvfs(folder).map_err(io::Error::from);
    usage.with_context(|| format!("cannot inspect {}", folder.display()))
}

/// The room that the file system of `folder` has.
pub fn free_bytes(folder: &Path) -> anyhow::Result<u64> {
    usage(folder).map(|usage| usage.f_bavail.saturating_mul(usage.f_frsize))
}

/// How much these files may hold together, and leave a 32nd of their file system free.
pub fn spare_bytes<'a>(
    folder: &Path,
    files: impl Iterator<Item = &'a PathBuf>,
) -> anyhow::Result<u64> {
    let StatVfs { f_blocks, f_frsize, .. } = usage(folder)?;
    let allocated = |path: &Path| path.metadata().map_or(0, |it| 512 * it.blocks());
    let (mut room, mut kept) = (free_bytes(folder)?, (f_blocks / 32).saturating_mul(f_frsize));
    for file in files {
        room = room.saturating_add(allocated(file) + allocated(&Partial::path_for(file)));
        // Each may waste most of a block.
        kept += f_frsize;
    }
    Ok(room.saturating_sub(kept))
}

/// Fails if the file system of `folder` has less room than this.
pub fn require_room(folder: &Path, bytes: u64) -> anyhow::Result<()> {
    let free_bytes = free_bytes(folder)?;
    ensure!(
        bytes <= free_bytes,
        "not enough free space in {}: this takes {}, and there is {}",
        folder.display(),
        ByteSize(bytes),
        ByteSize(free_bytes)
    );
    Ok(())
}

/// The size of a file, or 0 if there is none.
pub fn existing_bytes(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

/// The space that `target` and its unfinished successor take.
pub fn occupied_bytes(target: &Path) -> u64 {
    existing_bytes(target) + existing_bytes(&Partial::path_for(target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_one_writer_and_is_named_only_when_whole() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("table");
        let mut first = Partial::open(&target).unwrap();
        first.append(b"half?").unwrap();
        assert!(Partial::open(&target).is_err());
        drop(first);
        assert!(!target.exists());

        let mut second = Partial::open(&target).unwrap();
        assert_eq!(second.len_bytes(), 5);
        second.truncate(4).unwrap();
        second.append(b" and half").unwrap();
        second.commit().unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"half and half");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn no_other_file_is_written_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let [other, soft, hard] = ["other", "soft", "hard"].map(|it| folder.path().join(it));
        fs::write(&other, "theirs").unwrap();
        std::os::unix::fs::symlink(&other, Partial::path_for(&soft)).unwrap();
        fs::hard_link(&other, Partial::path_for(&hard)).unwrap();
        for target in [soft, hard] {
            assert!(Partial::open(&target).is_err_and(|it| it.to_string().contains("is a link")));
        }
    }
}
