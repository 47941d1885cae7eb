//! The commands that need the server's flags or its documents. `flags` holds what several share.

pub mod doctor;
pub mod flags;
pub mod label;
pub mod manual;
pub mod probe;
pub mod report;
pub mod serve;
