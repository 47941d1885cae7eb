//! Short texts that are kept beside the segments: what is known of each remote folder.

use std::{
    collections::BTreeMap,
    fs, io, mem,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{STEM, file_in};
use crate::sync::Mutex;

const EXTENSION: &str = ".note";

/// Beyond this many notes, those that were written longest ago are removed.
const MAX_NOTES: usize = 64;

/// The notes that are yet to be written, by name.
#[derive(Default)]
pub struct Notes(Mutex<BTreeMap<String, String>>);

impl Notes {
    pub fn put(&self, name: &str, text: String) {
        self.0.lock().insert(name.to_owned(), text);
    }

    /// A note that cannot be written is dropped, and its earlier text stays.
    pub fn write(&self, folder: &Path) {
        let notes = mem::take(&mut *self.0.lock());
        for (name, text) in notes {
            let bytes = [&xxh3_64(text.as_bytes()).to_le_bytes(), text.as_bytes()].concat();
            let part = file_in(folder, "part");
            let written = fs::write(&part, bytes)
                .and_then(|()| fs::rename(&part, path(folder, &name)))
                .and_then(|()| remove_oldest(folder));
            if let Err(error) = written {
                tracing::warn!("cannot keep a listing in {}: {error}", folder.display());
            }
        }
    }
}

pub fn read(folder: &Path, name: &str) -> Option<String> {
    let bytes = fs::read(path(folder, name)).ok()?;
    let (checksum, text) = bytes.split_first_chunk()?;
    String::from_utf8(text.to_vec()).ok().filter(|_| xxh3_64(text).to_le_bytes() == *checksum)
}

fn path(folder: &Path, name: &str) -> PathBuf {
    file_in(folder, &format!("{:032x}{EXTENSION}", xxh3_128(name.as_bytes())))
}

fn remove_oldest(folder: &Path) -> io::Result<()> {
    let is_note = |name: &str| name.starts_with(STEM) && name.ends_with(EXTENSION);
    let entries = fs::read_dir(folder)?.flatten();
    let mut notes =
        Vec::from_iter(entries.filter(|it| it.file_name().to_str().is_some_and(is_note)));
    notes.sort_by_cached_key(|note| note.metadata().and_then(|it| it.modified()).ok());
    notes.iter().rev().skip(MAX_NOTES).try_for_each(|note| fs::remove_file(note.path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_checked_and_bounded_and_leave_other_files_alone() {
        let (folder, notes) = (tempfile::tempdir().unwrap(), Notes::default());
        let folder = folder.path();
        fs::write(folder.join("mine.note"), "").unwrap();
        notes.put("a", "old".into());
        notes.put("a", "text".into());
        notes.write(folder);
        assert_eq!(read(folder, "a").as_deref(), Some("text"));

        let mut bytes = fs::read(path(folder, "a")).unwrap();
        bytes[9] ^= 1;
        fs::write(path(folder, "a"), bytes).unwrap();
        assert_eq!(read(folder, "a"), None);

        (0..2 * MAX_NOTES).for_each(|number| notes.put(&number.to_string(), String::new()));
        notes.write(folder);
        assert_eq!(fs::read_dir(folder).unwrap().count(), MAX_NOTES + 1);
        assert!(folder.join("mine.note").exists());
    }
}
