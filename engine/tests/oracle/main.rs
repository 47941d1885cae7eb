//! Checks the engine and the table writer against shakmaty-syzygy, which shares no code with
//! either, so that they cannot agree on a mistake unnoticed.
//!
//! Every run asks the same questions. Set `SYZRING_SEED` to a number to ask others; a test that
//! fails prints the seed it used.

#[path = "../common/mod.rs"]
mod common;
mod compare;
mod corners;
mod generated;
mod invented;
mod official;
mod positions;
mod probers;
mod ranking;
mod searches;
mod shared;
mod written;

use std::env;

fn seeded_rng() -> fastrand::Rng {
    let seed = env::var("SYZRING_SEED").map_or(1, |seed| seed.parse().expect("a numeric seed"));
    println!("SYZRING_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
