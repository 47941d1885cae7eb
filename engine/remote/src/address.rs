//! The address of a remote folder or file. It may hold a password, which no message shows.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use reqwest::Url;

/// What would not stand for itself in the path of a URL.
const SPECIAL: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'?').add(b'@').add(b'\\');

const EXPECTED: &str = "expected the http://, https:// or s3:// address of a folder";
const UNENCODED: &str =
    "it is invalid; percent-encode any / ? # \\ or % in its login, and any @ in its path";

/// An `http://`, `https://` or `s3://` address without a query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    /// It has no login, and no `@` at all.
    url: Url,
    pub login: Option<Login>,
}

/// What basic authentication sends.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub user: String,
    pub password: String,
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

    pub fn is_bucket(&self) -> bool {
        self.url.scheme() == "s3"
    }

    /// As in `https://example.org` or `s3://bucket`.
    pub fn host_name(&self) -> String {
        format!("{}://{}", self.url.scheme(), self.url.authority())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Address, &'static str> {
        let invalid =
            if text.contains('@') { UNENCODED } else { "its host or its port is invalid" };
        text.contains("://").then_some(()).ok_or(EXPECTED)?;
        let mut url = Url::parse(text).map_err(|_| invalid)?;
        let decode = |part| percent_decode_str(part).decode_utf8().map_err(|_| UNENCODED);
        let (user, password) = (decode(url.username())?, decode(url.password().unwrap_or(""))?);
        let login = (!user.is_empty() || !password.is_empty())
            .then(|| Login { user: user.into(), password: password.into() });
        // This fails if there is no host.
        url.set_username("").and(url.set_password(None)).map_err(|()| EXPECTED)?;

        if !matches!(url.scheme(), "http" | "https" | "s3") {
            Err(EXPECTED)
        } else if url.as_str().contains('@') {
            // A slash in a password has made a host of the user name, and a path of the rest.
            Err(UNENCODED)
        } else if url.query().is_some() {
            Err("the address of a folder cannot have a query")
        } else if url.scheme() == "s3" && login.is_some() {
            Err("a bucket takes its credentials from the AWS_ variables")
        } else {
            Ok(Address { url, login })
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.login.is_some() { "://***@" } else { "://" };
        f.write_str(&self.url.as_str().replacen("://", mark, 1))
    }
}

/// Shows text that may not be a valid address. It hides all before the last `@`, since a user name
/// may be a token and a password may have a slash. It also leaves out the query, which may be a
/// signature.
pub fn without_login(address: &str) -> String {
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let shown = rest.rsplit_once('@').map(|(_, rest)| format!("{scheme}://***@{rest}"));
    shown.as_deref().unwrap_or(address).split('?').next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_percent_decoded_and_never_shown() {
        assert_eq!("http://host:81/a".parse::<Address>().unwrap().to_string(), "http://host:81/a");
        for (written, user, password) in [
            ("me:secret", "me", "secret"),
            ("token", "token", ""),
            ("me:se@cr:et,;", "me", "se@cr:et,;"),
            ("m%65:a%2F%23%20%25b%c3%a9", "me", "a/# %b\u{e9}"),
            ("me:100%", "me", "100%"),
        ] {
            let text = format!("https://{written}@host/a");
            let address: Address = text.parse().unwrap();
            assert_eq!(address.url.as_str(), "https://host/a");
            assert_eq!([address.to_string(), without_login(&text)], ["https://***@host/a"; 2]);
            let login = address.login.unwrap();
            assert_eq!((&*login.user, &*login.password), (user, password));
        }
    }

    #[test]
    fn a_login_that_could_be_misread_is_refused_and_never_shown() {
        for login in ["me:12/cret", "me:s/c", "me:se#cret", "me:12?c", "me:12\\c", "me:50%be"] {
            let text = format!("https://{login}@host/a");
            assert_eq!(text.parse::<Address>().err(), Some(UNENCODED), "{login}");
            assert_eq!(without_login(&text), "https://***@host/a");
        }
    }

    #[test]
    fn two_addresses_are_never_taken_for_one() {
        for between in [",", ":", ";", ""] {
            let both = ["https://me:secret@one.example", "https://you:b@two.example"].join(between);
            assert!(both.parse::<Address>().is_err(), "{both}");
        }
    }

    #[test]
    fn only_folders_are_addresses() {
        for text in ["ftp://host/", "host/a", "http://", "s3:///a", "s3://me@a", "http://a/b?c=1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
        let address: Address = "s3://bucket".parse().unwrap();
        assert_eq!(address.join("a b/#1%").url.as_str(), "s3://bucket/a%20b/%231%25");
    }
}
