//! Why a request to a host has failed.
//!
//! These messages reach clients. So they never have an address, nor any of a reply's body: a store
//! that refuses a signature quotes the key's id and the session's token in it.

use std::{error::Error, io, iter, time::Duration};

use reqwest::StatusCode;
use syzring_files::catalog::UNREACHABLE;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("the connection failed: {0}")]
    Connection(String),
    #[error("the remote host did not answer in time")]
    Silent,
    #[error("the remote host has asked for a pause of {}", in_words(*.0))]
    Paused(Duration),
    #[error("the remote host answered {0}")]
    Status(StatusCode),
    #[error("the remote file has changed since it was first read; reload the tables")]
    Changed,
    #[error("the remote host {0}")]
    Misbehaves(&'static str),
    #[error("plain HTTP is allowed neither with AWS_ALLOW_HTTP=false nor for a web identity")]
    PlainHttp,
    #[error("the reply is not usable: {0}")]
    Malformed(String),
    #[error(
        "found no credentials for the bucket; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
         AWS_SKIP_SIGNATURE=true if it is public ({0})"
    )]
    NoCredentials(Box<Failure>),
}

impl Failure {
    /// Whether another try may do better.
    pub fn is_transient(&self) -> bool {
        match self {
            Failure::Connection(_) | Failure::Silent | Failure::Paused(_) => true,
            Failure::Status(status) => matches!(status.as_u16(), 408 | 429 | 500..),
            Failure::NoCredentials(cause) => cause.is_transient(),
            Failure::Changed
            | Failure::Misbehaves(_)
            | Failure::PlainHttp
            | Failure::Malformed(_) => false,
        }
    }
}

fn in_words(pause: Duration) -> String {
    match pause.as_secs() {
        86_400.. => "more than a day".to_owned(),
        seconds => format!("{seconds} s"),
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The innermost cause says the most, and the outer ones have the address. It is cut off at its first
/// quotation, which may be a host's name, the path of a token, or part of a reply.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut text = causes(error).last().unwrap_or(error).to_string();
    let quotation = [" \"", " '"].iter().filter_map(|start| text.find(start)).min();
    text.truncate(quotation.unwrap_or(text.len()));
    text
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Failure {
        if error.is_timeout() {
            return Failure::Silent;
        }
        Failure::Connection(root_cause(&error.without_url()))
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Failure {
        let ours = causes(&error).find_map(|cause| cause.downcast_ref::<Failure>());
        ours.cloned().unwrap_or_else(|| Failure::Malformed(root_cause(&error)))
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> io::Error {
        let kind = if failure.is_transient() { UNREACHABLE } else { io::ErrorKind::InvalidData };
        io::Error::new(kind, failure)
    }
}

#[cfg(test)]
mod tests {
    use rustls::{CertificateError, pki_types::ServerName};

    use super::*;

    #[test]
    fn a_certificate_for_the_wrong_name_gives_no_name_away() {
        let expected = ServerName::try_from("inner.example").unwrap();
        let presented = vec!["other.example".to_owned()];
        let error =
            rustls::Error::from(CertificateError::NotValidForNameContext { expected, presented });
        assert!(error.to_string().contains("inner.example"));
        let shown = root_cause(&error);
        assert!(shown.contains("certificate") && !shown.contains("example"), "{shown}");
    }
}
