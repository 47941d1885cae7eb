//! The commands, each with its flags. `flags`, `progress` and `upkeep` hold what several share.

pub mod doctor;
pub mod download;
pub mod flags;
pub mod label;
pub mod manual;
pub mod prefix;
pub mod probe;
mod progress;
pub mod report;
mod scrub;
pub mod seal;
pub mod serve;
mod upkeep;
pub mod verify;
