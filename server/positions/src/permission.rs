//! Foretells whether a file could be written, without writing it.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::FileTypeExt,
    path::Path,
};

use rustix::{
    fs::{Access, AtFlags, CWD, accessat},
    io::Errno,
};

fn may(wanted: Access, path: &Path) -> io::Result<()> {
    Ok(accessat(CWD, path, wanted, AtFlags::EACCESS)?)
}

pub fn may_create_in(folder: &Path) -> io::Result<()> {
    // Appending `.` makes the check fail if `folder` is not a folder. It also turns the empty
    // parent of a bare file name into the current folder.
    may(Access::WRITE_OK | Access::EXEC_OK, &folder.join("."))
}

/// As [`may_create_in`], for a folder that is made first if need be.
pub fn may_make_and_fill(folder: &Path) -> io::Result<()> {
    may_create_in(
        folder.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(".".as_ref()),
    )
}

/// Fails as opening `path` for appending would. A FIFO passes even if it has no reader.
pub fn may_append_to(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(file) if file.is_dir() => Err(Errno::ISDIR.into()),
        Ok(file) if file.file_type().is_socket() => Err(Errno::NXIO.into()),
        Ok(_) => may(Access::WRITE_OK, path),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Err(Errno::ISDIR.into()),
        Err(error) => {
            let folder = path.parent().ok_or(error)?;
            match fs::read_link(path) {
                // A link that leads nowhere has its target created.
                Ok(target) => may_append_to(&folder.join(target)),
                Err(_) => may_create_in(folder),
            }
        }
    }
}
