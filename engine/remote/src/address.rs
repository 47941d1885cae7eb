//! The address of a remote folder or file. It may hold a password, which no message shows.

use std::{fmt, io, str::FromStr};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::Url;

use super::logins::login_for;

/// What would not stand for itself in the path of a URL.
const SPECIAL: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'?').add(b'@').add(b'\\');

/// An `http://`, `https://` or `s3://` address without a query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    /// It has no user name or password.
    url: Url,
    login: Option<(String, String)>,
}

impl Address {
    /// The address of something in this folder.
    #[must_use]
    pub fn join(&self, path: &str) -> Address {
        let (mut joined, path) = (self.clone(), utf8_percent_encode(path, SPECIAL));
        joined.url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        joined
    }

    /// The URL, without a user name or password.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Unless it has a login of its own, gives it the one that `SYZRING_LOGINS` has for it.
    ///
    /// # Errors
    ///
    /// If that variable is malformed.
    pub fn with_known_login(mut self) -> io::Result<Address> {
        if self.login.is_none() {
            self.login = login_for(&self.url)?;
        }
        Ok(self)
    }

    /// The user name and the password, exactly as they were written.
    pub fn login(&self) -> Option<(&str, &str)> {
        self.login.as_ref().map(|(user, password)| (user.as_str(), password.as_str()))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Address, &'static str> {
        const EXPECTED: &str = "expected the http://, https:// or s3:// address of a folder";
        const INVALID: &str = "its host or its port is invalid";
        let (scheme, rest) = text.trim().split_once("://").ok_or(EXPECTED)?;
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let login = authority.rsplit_once('@').map(|(login, _)| login);
        let rest = &rest[login.map_or(0, |login| login.len() + 1)..];
        let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|_| INVALID)?;
        let is_known = matches!(url.scheme(), "http" | "https" | "s3");
        if !is_known || !url.has_host() {
            return Err(EXPECTED);
        } else if url.query().is_some() {
            return Err("the address of a folder cannot have a query");
        }
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Ok(Address { url, login: login.map(|(user, password)| (user.into(), password.into())) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.login.is_some() { "://@" } else { "://" };
        f.write_str(&without_login(&self.url.as_str().replacen("://", mark, 1)))
    }
}

/// Hides all before the last `@`, since a user name may be a token and a password may have a slash.
/// It also leaves out the query, which may be a signature.
pub fn without_login(address: &str) -> String {
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let shown = rest.rsplit_once('@').map(|(_, rest)| format!("{scheme}://***@{rest}"));
    shown.as_deref().unwrap_or(address).split('?').next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_however_they_are_written() {
        let shown = |text: &str| text.parse().map(|it: Address| it.join("x").to_string());
        assert_eq!(shown("http://host:81/a/").unwrap(), "http://host:81/a/x");
        for login in ["me:secret", "token", "me:se@cret", "me:12/cret", "me:se#cret", "me:s/c"] {
            let text = format!("https://{login}@host/a");
            assert_eq!(without_login(&text), "https://***@host/a");
            assert!(shown(&text).into_iter().all(|it| it == "https://***@host/a/x"), "{login}");
        }
    }

    #[test]
    fn credentials_are_taken_as_they_are_written() {
        for (written, expected) in [
            ("me:a%41b", ("me", "a%41b")),
            ("me:50%be:@x", ("me", "50%be:@x")),
            ("token", ("token", "")),
        ] {
            let address: Address = format!("https://{written}@host/@a").parse().unwrap();
            assert_eq!(
                (address.url.as_str(), address.login()),
                ("https://host/@a", Some(expected))
            );
        }
    }

    #[test]
    fn only_folders_are_addresses() {
        for text in ["ftp://host/", "host/a", "http://", "s3:///a", "http://host/a?token=1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
        let address: Address = "s3://bucket".parse().unwrap();
        assert_eq!(address.join("a b/#1%").url.as_str(), "s3://bucket/a%20b/%231%25");
    }
}
