//! The access log: one line of JSON for each request. This file defines the format.

mod reader;
mod traffic;

use serde::{Deserialize, Serialize};

pub use self::{
    reader::LoggedRequest,
    traffic::{Asked, read_traffic},
};

/// One line of our own log.
///
/// It holds no header, and of the query only the parameters that we know, so a client's
/// credentials cannot get into it.
#[derive(Default, Serialize)]
pub struct Line<'a> {
    /// When the request arrived, in Unix seconds.
    pub time: f64,
    pub method: &'a str,
    pub path: &'a str,
    pub status: u16,
    pub duration_ms: f64,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
    #[serde(flatten)]
    pub delay: Option<Delay>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_unknown: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub why_moves_unknown: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_tables: Vec<String>,
}

/// How the disks held a request up. See [`syzring_engine::Delay`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    pub queue_ms: f64,
    pub disk_ms: f64,
    /// As the metrics name it, and so without a host's login.
    pub device: String,
    pub tables: Vec<String>,
}
