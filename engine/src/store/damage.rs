//! The record of segments that failed their checksum.

use std::{collections::VecDeque, path::Path, sync::Arc};

use super::{Damage, Statistics};
use crate::sync::Mutex;

/// How many different places are remembered.
const PLACES: usize = 64;

/// Why a segment cannot be used.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Its file could not be opened or read.
    Unreadable(Arc<std::io::Error>),
    /// Its bytes are wrong. The text says what was expected instead.
    Damaged(&'static str),
}

/// The total number of failures, and the places that failed lately, the latest first.
#[derive(Default)]
pub struct DamageLog(Mutex<(u64, VecDeque<Damage>)>);

impl DamageLog {
    /// Counts a failure, and logs it unless the same place has failed lately.
    pub fn record(&self, path: &Arc<Path>, offset: u64, expected: &str) {
        let is_new = {
            let (total, places) = &mut *self.0.lock();
            let known =
                places.iter().position(|place| place.offset == offset && place.path == *path);
            let before = known.and_then(|at| places.remove(at)).map_or(0, |place| place.failures);
            places.push_front(Damage { path: Arc::clone(path), offset, failures: before + 1 });
            places.truncate(PLACES);
            *total += 1;
            before == 0
        };
        if is_new {
            tracing::error!(
                "{} is damaged at offset {offset}: expected {expected}",
                path.display()
            );
        }
    }

    pub fn add_to(&self, statistics: &mut Statistics) {
        let (total, places) = &*self.0.lock();
        statistics.checksum_failures = *total;
        statistics.damage = places.iter().cloned().collect();
    }
}
