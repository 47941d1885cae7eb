//! Splits lists of folders such as `a:https://host:8443/b:c`, as chess engines take them.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// It has no `Display`, because an address may hold a password.
#[derive(Debug, PartialEq)]
pub enum Location {
    Local(PathBuf),
    Remote(String),
}

impl Location {
    pub fn local(self) -> Option<PathBuf> {
        match self {
            Location::Local(path) => Some(path),
            Location::Remote(_) => None,
        }
    }
}

/// A path that exists is left whole, even if it has a colon in its name.
pub fn locations(lists: &[PathBuf]) -> impl Iterator<Item = Location> {
    lists.iter().flat_map(|list| {
        let parts = split(list.as_os_str().as_bytes());
        if list.exists() || parts.is_empty() { vec![Location::Local(list.clone())] } else { parts }
    })
}

/// Reads a flag whose folder cannot be remote. An address would otherwise become a folder named `s3:`.
pub(crate) fn local_folder(text: &OsStr) -> Result<PathBuf, &'static str> {
    let is_address = address_len(text.as_bytes()).is_some() && !Path::new(text).exists();
    if is_address || text.is_empty() {
        Err("expected a folder on this machine")
    } else {
        Ok(text.into())
    }
}

pub fn split(mut list: &[u8]) -> Vec<Location> {
    let mut locations = Vec::new();
    while !list.is_empty() {
        let address = address_len(list);
        let (part, rest) = list.split_at(address.unwrap_or_else(|| next_of(b":", list, 0)));
        if address.is_some() {
            locations.push(Location::Remote(String::from_utf8_lossy(part).into_owned()));
        } else if !part.is_empty() {
            locations.push(Location::Local(Path::new(OsStr::from_bytes(part)).to_owned()));
        }
        list = rest.get(1..).unwrap_or_default();
    }
    locations
}

/// If the list starts with an address, how long that is. Its own colons are those after the scheme,
/// in the login, within the brackets of an IPv6 address and before a port.
fn address_len(list: &[u8]) -> Option<usize> {
    let scheme = next_of(b":", list, 0);
    let is_scheme = |name: &[u8]| name.len() > 1 && name.iter().all(u8::is_ascii_alphanumeric);
    if !is_scheme(&list[..scheme]) || !list[scheme..].starts_with(b"://") {
        return None;
    }
    let start = scheme + 3;
    let mut login_end = next_of(b"/", list, start);
    // A password with a slash is invalid, but must not be split off and shown as a folder.
    if list[start..login_end].contains(&b':') {
        login_end =
            memchr::memmem::find(&list[start..], b"://").map_or(list.len(), |at| start + at);
    }
    let login = memchr::memrchr(b'@', &list[start..login_end]);
    let host = login.map_or(start, |at| start + at + 1);
    let after_brackets =
        if list[host..].starts_with(b"[") { next_of(b"]", list, host) } else { host };
    let mut end = next_of(b":/", list, after_brackets);
    let port = list.get(end + 1..next_of(b":/", list, end + 1)).unwrap_or_default();
    if !port.is_empty() && port.iter().all(u8::is_ascii_digit) {
        end += 1;
    }
    Some(next_of(b":", list, end))
}

/// The index of the first of these bytes at or after `from`, or else the list's end.
fn next_of(bytes: &[u8], list: &[u8], from: usize) -> usize {
    (from..list.len()).find(|&at| bytes.contains(&list[at])).unwrap_or(list.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_locations_can_be_listed_together() {
        let all = [
            "a",
            "/srv/b",
            "7/4v3",
            "http://host",
            "http://host:8080",
            "https://host:8443/c/",
            "HTTPS://me:pass:w@rd@host:1/d",
            "https://me:pass/word@host/d",
            "http://[::1]:80/e",
            "http://[::1]",
            "s3://bucket",
            "s3://bucket/f",
        ];
        let location = |text: &str| match text.contains("://") {
            true => Location::Remote(text.into()),
            false => Location::Local(text.into()),
        };
        for (first, second) in all.iter().flat_map(|first| all.map(|second| (*first, second))) {
            // After a bare host, digits are its port.
            let is_port = second.starts_with('7') && first.matches('/').count() == 2;
            let list = format!("{first}:{}{second}:", if is_port { ":" } else { "" });
            assert_eq!(split(list.as_bytes()), [location(first), location(second)], "{list}");
        }
        assert_eq!(split(b"s3://b/t:/home/me@work"), ["s3://b/t", "/home/me@work"].map(location));
    }
}
