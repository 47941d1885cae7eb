//! The engine's settings.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use syzring_files::{disk_cache::DiskCache, error::SetupError, verify::SealFolder};
use syzring_syzygy::table::SEGMENT_BYTES;

use crate::schedule::{Order, ParseSettingError};

const DEFAULT_IN_FLIGHT: u32 = 96;

/// How a [`Tablebase`](crate::Tablebase) reads and caches. Start from [`Config::default`].
///
/// The defaults are also the server's. It differs only where it has the process to itself: it sizes
/// the block cache by the machine's memory, prefaults it, and divides the open files between tables
/// and connections.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// What carries out the reads.
    pub io: Backend,
    /// Memory for table bytes and for all that is decoded from them. It is taken as it is needed.
    /// The default is 256 MiB. Lookups are quickest with 1.5 times the size of all tables, since
    /// each is then kept in one piece.
    pub block_cache_bytes: u64,
    /// Takes that memory in the background at start instead, as much of it as the tables can fill,
    /// up to 512 MiB. Then fewer requests wait for a page fault, which can take milliseconds in a virtual
    /// machine.
    pub prefault: bool,
    /// Tells the kernel not to read ahead. On newer kernels [`Config::peek`] does that too.
    pub advise_random: bool,
    /// The most reads that one ring holds, for all devices together.
    pub ring_depth: u32,
    /// The most reads in flight on one device, from all threads. More let the drives order them
    /// better, but make an old request wait behind the reads of newer ones. File systems that share
    /// a disk are one device.
    ///
    /// Any value but the default of 96 holds for every device, whatever sysfs says.
    pub in_flight: u32,
    /// Takes each device's limit on reads in flight from the command queues of its disks, unless
    /// [`Config::in_flight`] has been changed. That also applies where sysfs names no disks, as with
    /// tmpfs, NFS, ZFS, Btrfs and a [`Storage`](crate::Storage). It is on by default.
    pub depth_from_sysfs: bool,
    /// The order in which waiting reads start.
    pub order: Order,
    /// Refuses a request that is expected to wait for a device for longer than this, unless only a
    /// few others are waiting. In any case a device refuses requests while 2,048 wait for it, or
    /// while 128 do and the oldest has for a second.
    ///
    /// The default is a second. A [`Prober`](crate::Prober)'s questions and those for
    /// [many positions](crate::Engine::wdl_all) are never refused.
    pub max_wait: Option<Duration>,
    /// After a [probe](crate::Request::probe) of all moves on slow disks, reads what the positions
    /// after up to this many of its best moves would need, while the disks are otherwise idle. This
    /// is for people who step through games, and it stops by itself while questions do not follow
    /// each other as moves do. The default is 32, and 0 turns it off.
    ///
    /// It runs as a task on the thread that probed. A [batch](crate::Request::batch) starts none, nor
    /// does a call for many positions.
    pub look_ahead: u32,
    /// Reads that fall within one aligned stretch of this size become one: a power of two from
    /// 8 KiB to 1 MiB.
    pub read_size_bytes: u32,
    /// When to read blocks that may prove needless, to save a round.
    pub speculate: Speculate,
    /// Reads with `O_DIRECT`, past the kernel's page cache. Without this, only a device that has proved
    /// fast is read so, and only if the block cache has half of the machine's or the cgroup's memory.
    pub direct: bool,
    /// The priority of reads. Only with [`Config::direct`] is the kernel's I/O scheduler sure to
    /// see it.
    pub io_priority: Option<IoPriority>,
    /// Gives each request one read at a time. This is a control for experiments.
    pub sequential: bool,
    /// Copies bytes that are in the kernel's page cache on the spot, so that they never queue
    /// behind a disk. Without it, every read goes through the back end. From Linux 6.12 on, it
    /// works only for files that the process owns or may write to.
    pub peek: bool,
    /// The most files that stay open while idle. The default is half the process's limit.
    pub max_open_files: Option<usize>,
    /// Compares each prefix file with its table in the background, at the start and after each reload.
    /// Otherwise the first question that needs a table waits for that, which takes a read of the
    /// table's own disk. A program that asks only a few questions has no use for it.
    pub check_prefixes: bool,
    /// Keeps what is read from tables, local or remote, and looks there before it reads them again.
    /// It has no effect with a [`Storage`](crate::Storage), whose files have no versions.
    pub disk_cache: Option<DiskCache>,
    /// Turns the checking of tables off, so that a damaged one can give wrong answers.
    ///
    /// Otherwise each read of a table is checked against its checksum file. A local table of up to
    /// 64 MiB that has none is verified, and given one, before its first answer. Any other gets only
    /// the checks that cost nothing, and its answers are [marked](crate::Cost::unchecked).
    pub trust: bool,
    /// Where the checksum files that the engine makes are kept, with its record of damaged tables.
    /// The default is `syzring/checksums` in `$XDG_CACHE_HOME` or `~/.cache`. If there is none, or it
    /// cannot be written, they last as long as the process.
    pub seal_folder: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            io: Backend::Ring,
            block_cache_bytes: 256 << 20,
            prefault: false,
            advise_random: false,
            ring_depth: 512,
            in_flight: DEFAULT_IN_FLIGHT,
            depth_from_sysfs: true,
            order: Order::default(),
            max_wait: Some(Duration::from_secs(1)),
            look_ahead: 32,
            read_size_bytes: 64 << 10,
            speculate: Speculate::Idle,
            direct: false,
            io_priority: None,
            sequential: false,
            peek: true,
            max_open_files: None,
            check_prefixes: true,
            disk_cache: None,
            trust: false,
            seal_folder: SealFolder::usual().map(|folder| folder.0),
        }
    }
}

impl Config {
    /// The most reads in flight on a device, given how many its disks can use if sysfs tells.
    ///
    /// A depth from sysfs leaves a quarter of a ring free, so that a device which stalls cannot keep
    /// a thread from reading the others. The same bound limits the threads of a `pread` pool.
    pub fn depth(&self, of_disks: Option<u32>) -> u32 {
        // A limit that the caller has chosen is never overruled.
        let asks_sysfs = self.depth_from_sysfs && self.in_flight == DEFAULT_IN_FLIGHT;
        let most = self.in_flight.max(self.ring_depth / 4 * 3);
        of_disks.filter(|_| asks_sysfs).map_or(self.in_flight, |depth| depth.min(most))
    }

    pub(crate) fn validate(&self) -> Result<(), SetupError> {
        let read_size = u64::from(self.read_size_bytes);
        let rules = [
            ((1..=4096).contains(&self.ring_depth), "the ring depth must be from 1 to 4096"),
            ((1..=4096).contains(&self.in_flight), "reads in flight must be from 1 to 4096"),
            (
                read_size.is_power_of_two() && (SEGMENT_BYTES..=1 << 20).contains(&read_size),
                "the read size must be a power of two from 8 KiB to 1 MiB",
            ),
            (!(self.direct && self.io == Backend::Mmap), "memory maps cannot read directly"),
            (
                self.io_priority.is_none() || self.io != Backend::TokioUring,
                "tokio-uring cannot set the priority of a read",
            ),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, broken)) => Err(SetupError::Config(broken)),
            None => Ok(()),
        }
    }
}

/// Declares a setting whose values are words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $($(#[$each:meta])* $value:ident = $word:literal,)+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$each])* $value,)+
        }

        impl $name {
            /// Every value.
            pub const ALL: &[$name] = &[$($name::$value),+];

            /// The word that stands for this value.
            pub const fn name(self) -> &'static str {
                match self {
                    $($name::$value => $word,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $name {
            type Err = ParseSettingError;

            fn from_str(word: &str) -> Result<$name, ParseSettingError> {
                let value = $name::ALL.iter().find(|value| value.name() == word);
                value.copied().ok_or(ParseSettingError($expected))
            }
        }
    };
}

words! {
    /// What carries out reads.
    Backend, "ring, tokio-uring, pread or mmap",
    /// An io_uring for each thread. Where the kernel denies it, [`Backend::Pread`] takes over.
    Ring = "ring",
    /// The ring of the tokio-uring runtime that the thread runs. Without the feature
    /// `tokio-uring`, [`Backend::Ring`] takes over.
    TokioUring = "tokio-uring",
    /// `pread` on a pool of threads for each device.
    Pread = "pread",
    /// Copies from memory maps, on a pool of threads for each device. A disk error, or a file
    /// truncated while it is open, ends the process with `SIGBUS`.
    Mmap = "mmap",
}

impl Backend {
    pub(crate) fn needs_ring(self) -> bool {
        matches!(self, Backend::Ring | Backend::TokioUring)
    }
}

words! {
    /// When to read blocks before it is known that they are needed.
    Speculate, "never, idle or always",
    /// Fewest reads, most rounds.
    Never = "never",
    /// While the device has few reads in flight, or a remote one has a connection to spare. A table on
    /// flash gets no guesses.
    Idle = "idle",
    /// Fewest rounds, most reads.
    Always = "always",
}

/// An I/O scheduling class and level, as for `ionice`. It is written `rt/N`, `be/N` or `idle`, with
/// levels from 0, the most urgent, to 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoPriority(u16);

impl IoPriority {
    const CLASSES: [&str; 3] = ["rt", "be", "idle"];
    const CLASS_SHIFT: u16 = 13;

    /// The kernel's encoding.
    pub(crate) fn bits(self) -> u16 {
        self.0
    }
}

impl FromStr for IoPriority {
    type Err = ParseSettingError;

    fn from_str(text: &str) -> Result<IoPriority, ParseSettingError> {
        let (class, level) = text.split_once('/').unwrap_or((text, "4"));
        let class = IoPriority::CLASSES.iter().position(|&name| name == class);
        match (class, level.parse()) {
            (Some(class), Ok(level @ 0..8)) => {
                Ok(IoPriority((class as u16 + 1) << IoPriority::CLASS_SHIFT | level))
            }
            _ => Err(ParseSettingError("rt/N, be/N or idle, with N from 0 to 7")),
        }
    }
}

impl fmt::Display for IoPriority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match IoPriority::CLASSES[usize::from(self.0 >> IoPriority::CLASS_SHIFT) - 1] {
            "idle" => f.write_str("idle"),
            class => write!(f, "{class}/{}", self.0 & 7),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_depth_from_sysfs_leaves_room_in_the_ring_and_yields_to_a_chosen_one() {
        let usual = Config::default;
        for (config, depths) in [
            (usual(), [96, 32, 384]),
            (Config { ring_depth: 4096, ..usual() }, [96, 32, 512]),
            (Config { ring_depth: 1, ..usual() }, [96, 32, 96]),
            (Config { depth_from_sysfs: false, ..usual() }, [96; 3]),
            (Config { in_flight: 7, ..usual() }, [7; 3]),
        ] {
            assert_eq!(
                [None, Some(32), Some(512)].map(|it| config.depth(it)),
                depths,
                "{config:?}"
            );
        }
    }
}
