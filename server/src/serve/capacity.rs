//! How many connections the descriptors allow. Table files come first, so that a flood of
//! connections cannot fail a probe.

use std::fs;

use rustix::process::{Resource, getrlimit};

use super::workers::SURPLUS_CONNECTIONS;

/// For what is opened in passing: folders being listed, sysfs, the scrub's files, logs.
const SPARE_DESCRIPTORS: usize = 16;

#[derive(Clone, Copy)]
pub struct Capacity {
    wanted: usize,
    descriptor_limit: usize,
    fixed_descriptors: usize,
}

impl Capacity {
    /// Call it when all but tables and connections is open. `reserved` descriptors are set aside.
    pub fn measure(wanted: usize, reserved: usize) -> Capacity {
        let limit = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok());
        let open = fs::read_dir("/proc/self/fd").map_or(SPARE_DESCRIPTORS, Iterator::count);
        Capacity {
            wanted,
            descriptor_limit: limit.unwrap_or(usize::MAX),
            fixed_descriptors: open + reserved + SPARE_DESCRIPTORS + SURPLUS_CONNECTIONS,
        }
    }

    /// The connections that fit beside this many files, of which the engine keeps open up to half
    /// of the limit.
    pub fn beside(self, files: usize) -> usize {
        let Capacity { wanted, descriptor_limit, fixed_descriptors } = self;
        let taken = fixed_descriptors + files.min(descriptor_limit / 2);
        let room = descriptor_limit.saturating_sub(taken).max(1);
        if room < wanted {
            tracing::info!("{descriptor_limit} open files leave room for {room} connections");
        }
        room.min(wanted)
    }
}
