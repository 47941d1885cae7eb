//! Probes without a runtime: as a search does, which must not wait, and then many positions at once.
//!
//! Run it with `cargo run --example plain_threads -- TABLES`.

use std::{
    error::Error,
    thread,
    time::{Duration, Instant},
};

use syzring_engine::{
    ProbeError, Prober, Wait, Wdl, fen,
    shakmaty::{Chess, Position},
};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).ok_or("name a folder with the 3-piece tables")?;
    let prober = Prober::open(folder)?;
    let position: Chess = fen::position("8/8/8/8/8/4k3/8/5K1Q w")?;

    let mut misses = 0;
    let wdl = loop {
        match prober.wdl(&position, Wait::Never) {
            Err(ProbeError::TimedOut) => misses += 1,
            answer => break answer?,
        }
        // A search would go on with other nodes here.
        thread::sleep(Duration::from_millis(1));
    };
    println!("{wdl:?}, after {misses} probes that did not wait");
    assert!(wdl == Wdl::Win && misses > 0);

    let moves = position.legal_moves();
    let after = moves.iter().filter_map(|&mv| position.clone().play(mv).ok());
    let deadline = Instant::now() + Duration::from_secs(60);
    let answers = prober.engine().dtz_all(after).deadline(deadline).wait();
    let plies = answers.map(|dtz| Ok(dtz?.plies)).collect::<Result<Vec<_>, ProbeError>>()?;
    println!("after each move: {plies:?}");
    assert_eq!(plies.iter().filter(|&&plies| plies < 0).max(), Some(&-8));
    Ok(())
}
