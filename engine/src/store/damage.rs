//! The record of segments that failed their checksum.

use std::{collections::VecDeque, io, path::Path, sync::Arc};

use syzring_files::sync::Mutex;
use syzring_syzygy::table::checksum::Checksum;

use super::{Damage, Statistics};

/// How many different places are remembered.
const PLACES: usize = 64;

/// Why a segment cannot be used.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Its file could not be opened or read.
    Unreadable(Arc<io::Error>),
    /// Its bytes are wrong. The text says what was expected instead.
    Damaged(&'static str),
}

/// Why a whole table is refused. It travels as the error of opening its file.
#[derive(Debug, thiserror::Error)]
#[error("damaged at offset {offset}: expected {expected}")]
pub struct Condemned {
    pub offset: u64,
    pub expected: &'static str,
}

impl Condemned {
    pub fn at(offset: u64, expected: &'static str) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, Condemned { offset, expected })
    }

    /// At the checksum that ends a table of this size.
    pub fn at_end(table_bytes: u64, expected: &'static str) -> io::Error {
        Condemned::at(table_bytes - Checksum::BYTES as u64, expected)
    }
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
