//! Small tools that know nothing of chess or of the server.

pub mod descriptors;
pub mod disks;
pub mod permission;
pub mod seconds;
pub mod size;
