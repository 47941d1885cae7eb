//! An address on a mirror. It may hold a password, which no message shows.

use std::{ffi::OsStr, fmt};

use clap::{builder::TypedValueParser, error::ErrorKind};
use reqwest::Url;

#[derive(Clone)]
pub struct Address(String);

impl Address {
    pub fn join(&self, path: &str) -> Address {
        Address(format!("{}/{path}", self.0.trim_end_matches('/')))
    }

    /// Separates the URL from its user name and password, which are exactly as they were written.
    pub fn split(&self) -> anyhow::Result<(Url, Option<(&str, &str)>)> {
        let (scheme, rest) = self.0.split_once("://").unwrap_or_default();
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let Some((credentials, _)) = authority.rsplit_once('@') else {
            return Ok((self.0.parse()?, None));
        };
        let url = format!("{scheme}://{}", &rest[credentials.len() + 1..]).parse()?;
        Ok((url, Some(credentials.split_once(':').unwrap_or((credentials, "")))))
    }
}

impl fmt::Display for Address {
    /// Hides all before the last `@`: a user name may be a token, and a password may have a slash.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.split_once("://").zip(self.0.rsplit_once('@')) {
            Some(((scheme, _), (_, rest))) => write!(f, "{scheme}://***@{rest}"),
            None => f.write_str(&self.0),
        }
    }
}

/// Reads `--mirror`. With a plain function for that, clap would quote a bad value in its error.
#[derive(Clone)]
pub struct Parser;

impl TypedValueParser for Parser {
    type Value = Address;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Address, clap::Error> {
        let is_folder =
            |url: Url| matches!(url.scheme(), "http" | "https") && url.query().is_none();
        let text =
            value.to_str().filter(|text| text.contains("://") && text.parse().is_ok_and(is_folder));
        text.map(|text| Address(text.to_owned())).ok_or_else(|| {
            let message = "--mirror: expected the http:// or https:// address of a folder";
            command.clone().error(ErrorKind::ValueValidation, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_however_they_are_written() {
        let shown = |text: &str| Address(text.to_owned()).join("x").to_string();
        assert_eq!(shown("http://host:81/a/"), "http://host:81/a/x");
        for credentials in ["me:secret", "token", "me:se@cret", "me:12/cret", "me:se#cret"] {
            assert_eq!(shown(&format!("https://{credentials}@host/a")), "https://***@host/a/x");
        }
    }

    #[test]
    fn credentials_are_taken_as_they_are_written() {
        for (written, expected) in [
            ("me:a%41b", ("me", "a%41b")),
            ("me:50%be:@x", ("me", "50%be:@x")),
            ("token", ("token", "")),
        ] {
            let address = Address(format!("https://{written}@host/@a"));
            let (url, credentials) = address.split().unwrap();
            assert_eq!((url.as_str(), credentials), ("https://host/@a", Some(expected)));
        }
    }
}
