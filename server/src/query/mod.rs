//! From a position to the document that answers it. Single requests, batches and the command line
//! all ask through here, and nothing here knows of HTTP.

pub mod document;
pub mod error;
pub mod list;
pub mod missing;
pub mod question;
pub mod sources;
