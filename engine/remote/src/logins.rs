//! Passwords from the environment, which other users cannot read as they can a command line.
//!
//! Each names the scheme, the host and the port that it is for. A netrc file names only the host, so
//! its password would go out over plain HTTP as well.

use std::{env, io};

use reqwest::Url;

/// The user name and the password of the first entry of `SYZRING_LOGINS` whose folder has this URL.
///
/// # Errors
///
/// If any entry is malformed. The message shows none of it.
pub fn login_for(url: &Url) -> io::Result<Option<(String, String)>> {
    const MALFORMED: &str = "SYZRING_LOGINS must be addresses such as https://USER:PASSWORD@HOST, with spaces between them";
    let text = env::var_os("SYZRING_LOGINS").unwrap_or_default();
    let entries = text.to_str().and_then(|it| it.split_whitespace().map(login_entry).collect());
    let entries: Vec<_> = entries.ok_or(io::Error::new(io::ErrorKind::InvalidInput, MALFORMED))?;
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    let found = entries.into_iter().find(|(folder, _)| {
        folder.origin() == url.origin() && as_folder(url).starts_with(&as_folder(folder))
    });
    Ok(found.map(|(_, (user, password))| (user.to_owned(), password.to_owned())))
}

/// One entry's folder, user name and password.
pub fn login_entry(text: &str) -> Option<(Url, (&str, &str))> {
    let (scheme, rest) = text.split_once("://")?;
    // Entries with a comma between them would make the first a part of the second's password.
    if rest.contains("://") {
        return None;
    }
    let (login, place) = rest.rsplit_once('@')?;
    let folder = Url::parse(&format!("{scheme}://{place}")).ok()?;
    let login = login.split_once(':').unwrap_or((login, ""));
    matches!(folder.scheme(), "http" | "https").then_some((folder, login))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_entries_are_never_taken_for_one() {
        assert_eq!(login_entry("https://me:p@ss,:;@one.example").unwrap().1, ("me", "p@ss,:;"));
        for between in [",", ":", ";", ""] {
            let both = ["https://me:secret@one.example", "https://you:b@two.example"].join(between);
            assert!(login_entry(&both).is_none(), "{both}");
        }
    }
}
