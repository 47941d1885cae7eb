//! The engine as an embedder meets it: on a simulated disk, on real files, and under faults.
//!
//! That its values are the right ones is for the `oracle` tests to show. Here the right answer is
//! the one that it gives undisturbed, and the question is whether anything can change that.

mod adjudicate;
mod admission;
mod ahead;
mod bulk;
mod catalog;
mod checksums;
mod child;
#[path = "../common/mod.rs"]
mod common;
mod disk;
mod disk_cache;
mod faults;
mod files;
mod handle;
mod limits;
mod overload;
mod planning;
mod prefixes;
mod prober;
mod questions;
mod ranking;
mod reach;
mod remote;
mod ring;
mod simulation;
mod tables;
mod timeline;
mod trust;
mod versions;

use syzring_fixtures::mirror;
