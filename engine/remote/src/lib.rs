//! The HTTP client for web mirrors and S3 buckets. A [`Network`] reads ranges of tables for probes,
//! and a [`Mirror`] fetches them for `download`.
//!
//! Only syzring uses this crate, and it may change in any release. Use the feature `remote` of
//! `syzring-engine`.
//!
//! To the store, each host is one more device. A probe's read goes down through these modules, and a
//! download through the last three:
//!
//! | Module | Its part |
//! |---|---|
//! | `file` | ties the read to one version of the file |
//! | `reader` | has object_store build and sign the request |
//! | `transport` | adds the login |
//! | `host` | waits for its turn, tries again, and doubles a read that straggles |
//! | `exchange` | sends it, follows redirects, and refuses a reply that is not what was asked for |

#![allow(missing_docs, reason = "only what the engine re-exports is a public interface")]

mod address;
mod aws;
mod background;
mod bucket;
mod client;
mod config;
mod connections;
mod contents;
mod exchange;
mod failure;
mod file;
mod host;
mod keys;
mod logins;
mod mirror;
mod network;
mod pace;
mod pages;
mod reader;
mod transport;

pub use address::{Address, Login, without_login};
pub use client::{client_builder, has_root_certificates};
pub use config::NetworkConfig;
pub use contents::{from_note, to_note};
pub use logins::login_for;
pub use mirror::{Mirror, MirrorError};
pub use network::Network;
pub use pages::names_on_page;
