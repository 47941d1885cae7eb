//! Which files a remote folder has, and in which versions as far as they are known.
//!
//! The disk cache keeps this as a note, so that a server can start while the host is down. The note
//! has a line for each file: its path, and if its version is known a tab, its size, a tab and its
//! tag.

use std::{collections::BTreeMap, fmt::Write};

use object_store::ObjectMeta;
use xxhash_rust::xxh3::xxh3_128;

use crate::failure::Failure;

/// By their paths within the folder, which have no control characters.
pub type Contents = BTreeMap<String, Option<Version>>;

/// No table comes near this size, beyond which the engine cannot name a file's segments.
const MAX_FILE_BYTES: u64 = 8 << 40;

/// What tells one version of a remote file from the others.
#[derive(Clone, Debug)]
pub struct Version {
    pub bytes: u64,
    /// Its `ETag`, or else its `Last-Modified` in seconds.
    tag: String,
}

impl Version {
    pub fn of(file: &ObjectMeta) -> Result<Version, Failure> {
        let date = Some(file.last_modified.timestamp()).filter(|&seconds| seconds != 0);
        let tag =
            file.e_tag.clone().filter(|tag| !tag.is_empty() && !tag.contains(char::is_control));
        let tag = tag.or(date.map(|seconds| seconds.to_string())).ok_or(Failure::Misbehaves(
            "gives neither ETag nor Last-Modified, so a change of the file would go unnoticed",
        ))?;
        if file.size > MAX_FILE_BYTES {
            return Err(Failure::Misbehaves("gives a size that no table has"));
        }
        Ok(Version { bytes: file.size, tag })
    }

    /// The value for `If-Match`, which only a strong `ETag` can satisfy.
    pub fn condition(&self) -> Option<String> {
        self.tag.starts_with('"').then(|| self.tag.clone())
    }

    /// Names this version of the file at `path` of a folder in the disk cache.
    pub fn fingerprint(&self, folder: &str, path: &str) -> u128 {
        xxh3_128(format!("{folder}\n{path}\n{}\n{}", self.bytes, self.bare_tag()).as_bytes())
    }

    /// The tag without its trimmings. Apache calls one weak during a file's first second, and some
    /// stores leave the quotes out of their listings.
    fn bare_tag(&self) -> &str {
        self.tag.trim_start_matches("W/").trim_matches('"')
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Version) -> bool {
        (self.bytes, self.bare_tag()) == (other.bytes, other.bare_tag())
    }
}

/// The text that the disk cache keeps.
pub fn to_note(contents: &Contents) -> String {
    let mut note = String::new();
    for (path, version) in contents {
        let _ = match version {
            Some(Version { bytes, tag }) => writeln!(note, "{path}\t{bytes}\t{tag}"),
            None => writeln!(note, "{path}"),
        };
    }
    note
}

/// The inverse of [`to_note`].
pub fn from_note(note: &str) -> Contents {
    let version = |text: &str| {
        let (bytes, tag) = text.split_once('\t')?;
        Some(Version { bytes: bytes.parse().ok()?, tag: tag.to_owned() })
    };
    let lines = note.split_terminator('\n').map(|line| line.split_once('\t').unwrap_or((line, "")));
    lines.map(|(path, rest)| (path.to_owned(), version(rest))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_and_fingerprints_in_disk_caches_stay_as_they_are() {
        let note = "3-4-5/KRvK.rtbw\t208\t\"5f-d0\"\na b/KRvK.rtbz\n";
        let version = Version { bytes: 208, tag: "W/5f-d0".to_owned() };
        let fingerprint = version.fingerprint("http://host/t", "a/KRvK.rtbw");
        assert_eq!(fingerprint, 0x0560_292d_5bfe_abde_3728_96cd_2f5f_58bc);
        let expected = [("3-4-5/KRvK.rtbw".into(), Some(version)), ("a b/KRvK.rtbz".into(), None)];
        assert_eq!(from_note(note), Contents::from(expected));
        assert_eq!(to_note(&from_note(note)), note);
    }
}
