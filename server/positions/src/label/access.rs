//! Makes the file for the output, and says who may read it.

use std::{
    collections::BTreeSet,
    fs::{File, Permissions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::Path,
};

use atomic_write_file::{AtomicWriteFile, unix::OpenOptionsExt as _};
use xattr::FileExt;

const ACCESS_LIST: &str = "system.posix_acl_access";

/// These vouch for the old content, and the kernel keeps them itself.
const OF_CONTENT: [&str; 3] = ["security.capability", "security.evm", "security.ima"];

/// A successor to the file at `target`, with its owner, group, mode and extended attributes.
pub fn as_before(target: &Path) -> io::Result<AtomicWriteFile> {
    let (old, new) = (File::open(target)?, create(target, 0o600)?);
    let (wanted, made) = (old.metadata()?, new.metadata()?);
    if (wanted.uid(), wanted.gid()) != (made.uid(), made.gid()) {
        fchown(new.as_file(), Some(wanted.uid()), Some(wanted.gid()))?;
    }
    // The folder may have given the new one an access list. That can take away the right to set
    // the others, so it comes last.
    let names =
        [&old, new.as_file()].into_iter().flat_map(|it| it.list_xattr().into_iter().flatten());
    let names = names.filter(|name| !OF_CONTENT.iter().any(|it| name == it));
    for (_, name) in BTreeSet::from_iter(names.map(|name| (name == ACCESS_LIST, name))) {
        match old.get_xattr(&name)? {
            value if value == new.get_xattr(&name)? => {}
            Some(value) => new.set_xattr(&name, &value)?,
            None => new.remove_xattr(&name)?,
        }
    }
    if new.metadata()?.permissions() != wanted.permissions() {
        new.set_permissions(wanted.permissions())?;
    }
    Ok(new)
}

/// A file for `target` that nobody else can read who cannot read the `input`. Within that limit it
/// is like the one that it replaces, if we may make it so.
pub fn no_wider_than(input: &File, target: &Path) -> io::Result<AtomicWriteFile> {
    let fresh = || match target.metadata() {
        Ok(old) => create(target, old.mode() & 0o666),
        Err(_) => create(target, 0o666),
    };
    let new = as_before(target).or_else(|_| fresh())?;
    let (source, made) = (input.metadata()?, new.metadata()?);
    // An access list may shut somebody out, and makes the group's bits a limit for those in it.
    let [list, new_list] =
        [input, &new].map(|file| file.get_xattr(ACCESS_LIST).unwrap_or_default());
    let limit = match source.mode() & 0o044 {
        _ if !source.is_file() => return Ok(new),
        0o044 if list.is_none() || list == new_list => return Ok(new),
        0o040 if list == new_list && source.gid() == made.gid() => 0o770,
        _ => 0o700,
    };
    new.set_permissions(Permissions::from_mode(made.mode() & limit))?;
    Ok(new)
}

fn create(target: &Path, mode: u32) -> io::Result<AtomicWriteFile> {
    AtomicWriteFile::options().preserve_mode(false).preserve_owner(false).mode(mode).open(target)
}
