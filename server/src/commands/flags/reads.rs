//! The flags that say how tables are read. Their defaults are the engine's, except that the block
//! cache is fitted to the machine.

use std::{cmp::Reverse, sync::LazyLock, time::Duration};

use bytesize::ByteSize;
use syzring_engine::{Backend, Catalog, Config, IoPriority, Order, Speculate};
use syzring_files::memory::Memory;
use syzring_upkeep::units;

static MAX_WAIT: LazyLock<String> =
    LazyLock::new(|| format!("{:?}", Config::default().max_wait.unwrap_or_default()));
static READ_SIZE: LazyLock<String> =
    LazyLock::new(|| format!("{}KiB", Config::default().read_size_bytes >> 10));

#[doc(hidden)]
#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadArgs {
    /// What carries out reads: ring, tokio-uring, pread or mmap
    ///
    /// Where the kernel denies io_uring, pread takes over, with a warning.
    #[arg(long, value_name = "BACKEND", default_value_t = Config::default().io)]
    io: Backend,

    /// The same as --io mmap
    ///
    /// A disk error, or a table truncated while it is mapped, then ends the process.
    #[arg(long, conflicts_with = "io")]
    mmap: bool,

    /// Memory for table bytes and all that is decoded from them [default: from the memory]
    ///
    /// A lookup that finds its bytes here makes no system call. The default is an eighth of the
    /// memory, but above 256 MiB not much more than the tables can fill. A server whose tables are all
    /// on flash, and whose own cgroup has a memory limit, takes up to three quarters of that.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    block_cache: Option<ByteSize>,

    /// Tell the kernel not to read ahead
    ///
    /// It saves bandwidth, but what lies next to one position is often asked for next. From
    /// Linux 6.5 on, it is off anyway for the files that this user owns, unless --no-peek is given.
    #[arg(long)]
    advise_random: bool,

    /// The most reads that one worker's ring holds, for all devices together
    #[arg(long, value_name = "N", default_value_t = Config::default().ring_depth)]
    ring_depth: u32,

    /// The most reads in flight on one device, from all workers [default: from sysfs]
    ///
    /// More let the drives order them better, but make an old request wait behind newer ones. The
    /// default is worked out from the command queues of the device's disks, or is 96 where sysfs
    /// names none. `syzring doctor` shows it.
    #[arg(long, value_name = "N")]
    in_flight: Option<u32>,

    /// The order of waiting reads: age, tail, balanced, median or size
    ///
    /// From left to right, small requests overtake large ones more and more. That lengthens the
    /// longest waits under load, and the last two can shorten the median.
    #[arg(long, value_name = "POLICY", default_value_t = Config::default().order)]
    order: Order,

    /// Refuse a request that is expected to wait for the disks for longer than this
    ///
    /// It then gets a 503 at once. None is refused while fewer than 24 are waiting.
    #[arg(long, value_name = "TIME", value_parser = units::time, default_value = MAX_WAIT.as_str())]
    max_wait: Duration,

    /// After a reply from slow disks, read ahead for up to this many of its best moves
    ///
    /// This uses the disks only while they are otherwise idle, and stops by itself while requests
    /// do not follow each other as the moves of a game do. 0 turns it off.
    #[arg(long, value_name = "MOVES", default_value_t = Config::default().look_ahead)]
    look_ahead: u32,

    /// Reads within one aligned stretch of this size become one
    ///
    /// A power of two from 8KiB to 1MiB. Past a RAID's chunk size, a read occupies two disks.
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    #[arg(default_value = READ_SIZE.as_str())]
    read_size: ByteSize,

    /// When to read blocks that may prove needless, to save a round: never, idle or always
    ///
    /// idle makes no such reads on flash.
    #[arg(long, value_name = "WHEN", default_value_t = Config::default().speculate)]
    speculate: Speculate,

    /// Read with O_DIRECT, past the page cache. Give the memory to --block-cache instead
    ///
    /// Without this, only flash is read so, and only if the block cache has half of the memory.
    #[arg(long)]
    direct: bool,

    /// The I/O priority of reads: rt/N, be/N or idle, with N from 0 to 7
    ///
    /// The scheduler is sure to see it only with --direct.
    #[arg(long, value_name = "CLASS")]
    ioprio: Option<IoPriority>,

    /// Give each request one read at a time, as a control in experiments
    #[arg(long)]
    sequential: bool,

    /// Send every read through the back end, even if the page cache has its bytes
    #[arg(long)]
    pub no_peek: bool,
}

impl ReadArgs {
    /// The engine's settings.
    pub fn config(&self) -> Config {
        let mut config = Config::default();
        config.io = if self.mmap { Backend::Mmap } else { self.io };
        config.block_cache_bytes = self.block_cache.map_or(config.block_cache_bytes, |size| size.0);
        config.advise_random = self.advise_random;
        config.ring_depth = self.ring_depth;
        config.in_flight = self.in_flight.unwrap_or(config.in_flight);
        config.depth_from_sysfs &= self.in_flight.is_none();
        config.order = self.order;
        config.max_wait = Some(self.max_wait);
        config.look_ahead = self.look_ahead;
        // The engine refuses what is out of range, and says what the range is.
        config.read_size_bytes = self.read_size.0.try_into().unwrap_or(u32::MAX);
        config.speculate = self.speculate;
        config.direct = self.direct;
        config.io_priority = self.ioprio;
        config.sequential = self.sequential;
        config.peek = !self.no_peek;
        config
    }

    /// The size of the block cache for these tables on this machine. It is logged. A server gives what
    /// its workers and its reply cache take, and may then take most of its cgroup's memory. Other commands may be
    /// one of many there.
    pub fn block_cache_bytes(&self, catalog: &Catalog, own_bytes: Option<u64>) -> u64 {
        if let Some(size) = self.block_cache {
            tracing::info!("block cache: {size}");
            return size.0;
        }
        let mut tables = Vec::from_iter(catalog.tables().map(|(_, files)| files.table));
        let sizes = tables.iter().map(|it| it.size().unwrap_or(u64::MAX));
        let (mut memory, table_bytes) = (Memory::of_process(), sizes.fold(0, u64::saturating_add));
        memory.is_own &= own_bytes.is_some();
        let is_on_flash = || {
            tables.sort_by_key(|it| (it.device, Reverse(it.bytes)));
            tables.chunk_by(|a, b| a.device == b.device).all(|on_one| on_one[0].is_on_fast_disk())
        };
        let bytes = default_block_cache(memory, table_bytes, own_bytes.unwrap_or(0), is_on_flash);
        let (size, memory) = (ByteSize(bytes), ByteSize(memory.bytes));
        tracing::info!("block cache: {size}, chosen for these tables and {memory} of memory");
        bytes
    }
}

/// The page cache holds the same bytes again. It gets the larger part, because it gives way to other
/// programs, and spares slow disks after a restart. Where neither counts, the block cache gets all
/// but a quarter, which is for requests.
/// Small tables get room to spare, for their decoded codes and for those that a reload adds.
fn default_block_cache(
    memory: Memory,
    table_bytes: u64,
    own_bytes: u64,
    is_on_flash: impl FnOnce() -> bool,
) -> u64 {
    let least = Config::default().block_cache_bytes.min(memory.bytes / 4);
    let within = |bytes: u64| bytes.min(table_bytes.saturating_add(table_bytes / 2)).max(least);
    let usual = within(memory.bytes / 8);
    let most = within((memory.bytes / 4 * 3).saturating_sub(own_bytes));
    if memory.is_own && most > usual && is_on_flash() { most } else { usual }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn config(flags: &str) -> Config {
        let command = ReadArgs::augment_args(Command::new("").no_binary_name(true));
        let matches = command.get_matches_from(flags.split_whitespace());
        ReadArgs::from_arg_matches(&matches).unwrap().config()
    }

    #[test]
    fn the_defaults_are_the_engines() {
        assert_eq!(format!("{:?}", config("")), format!("{:?}", Config::default()));
    }

    #[test]
    fn the_block_cache_follows_the_memory_and_the_tables() {
        // The last three are for shared memory, for a limit and hard disks, and for a limit and flash.
        for (memory, tables, other, expected) in [
            (32 << 10, 17 << 20, 80, [4 << 10, 4 << 10, (24 << 10) - 80]),
            (32 << 10, 1000, 0, [1500; 3]),
            (32 << 10, 1, 0, [256; 3]),
            (512, 1000, 0, [128, 128, 384]),
            (96, 150, 128, [24; 3]),
        ] {
            let sizes = [(false, true), (true, false), (true, true)].map(|(is_own, is_flash)| {
                let memory = Memory { bytes: memory << 20, is_own };
                default_block_cache(memory, tables << 20, other << 20, || is_flash) >> 20
            });
            assert_eq!(sizes, expected, "{memory} MiB for {tables}");
        }
    }

    #[test]
    fn the_schedulers_flags_reach_the_engine() {
        let config = config("--order size --max-wait 250ms --look-ahead 3 --in-flight 7");
        assert_eq!((config.order.to_string().as_str(), config.look_ahead), ("size", 3));
        assert_eq!(config.max_wait, Some(Duration::from_millis(250)));
        assert_eq!((config.in_flight, config.depth_from_sysfs), (7, false));
    }
}
