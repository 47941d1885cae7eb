//! Runs the real engine, or one of lila-tablebase's designs, on the modelled array in virtual time.
//!
//! Everything happens on one thread, and only the drives take time. So a run needs no privileges,
//! is much quicker than the disks that it models, and repeats exactly.
//!
//! | Module | Its job |
//! |---|---|
//! | [`games`] | which positions are asked about |
//! | [`load`] | when they are asked about, and by how many clients |
//! | [`server`], [`blocking`] | what answers them |
//! | [`sealing`] | the engine's reads in the background |
//! | [`disks`] | the storage: sparse tables, with the model's page cache and delays |
//! | [`clock`] | moves tokio's time from one of the model's events to the next |
//! | [`summary`], [`iolog`] | what is printed and written |

mod blocking;
mod clock;
mod disks;
mod games;
mod iolog;
mod load;
mod sealing;
mod server;
mod summary;

use std::{
    cell::Cell,
    env,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde::Serialize;
use syzring::ReadArgs;
use syzring_benches::{
    command_line,
    model::{Access, Array, Counters, HeadPosition, Medium, Priority, Settings},
};
use syzring_engine::{Config, Tablebase};
use syzring_files::catalog::DiskGroup;
use syzring_upkeep::units;

use self::{
    blocking::Blocking,
    disks::{Disks, Reading},
    games::{GamesArgs, MAX_REQUESTS},
    iolog::IoLog,
    load::{LoadArgs, Reply},
    server::{Prober, Server},
    summary::Summary,
};
pub use self::{server::Design, summary::MODELLED};
use crate::{
    answer::Digest,
    output,
    samples::{self, Sample},
    sparse::{TablesArgs, place},
};

/// The heads' positions are recorded for this many commands after the warm-up.
const RECORDED_COMMANDS: usize = 20_000;

/// The server's flags that concern only real files.
pub const FILE_FLAGS: [&str; 4] = ["io", "mmap", "ring_depth", "no_peek"];

/// What the reference host's 32 GiB leave for it.
pub const PAGE_CACHE: ByteSize = ByteSize::gib(28);

/// `syzring-bench simulate`.
#[derive(clap::Args)]
pub struct Command {
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Write one row for each request, for `plot`
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write the reads of the array as an iolog, for fio's --read_iolog
    #[arg(long, value_name = "FILE")]
    iolog: Option<PathBuf>,
    #[command(flatten)]
    args: Args,
}

/// All that decides the outcome of a run.
#[derive(clap::Args)]
#[command(mut_args = |arg| if FILE_FLAGS.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg })]
pub struct Args {
    #[command(flatten)]
    games: GamesArgs,
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    pub tables: TablesArgs,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    pub model: Settings,
    #[command(flatten)]
    reads: ReadArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The server")]
struct ServerArgs {
    /// What answers. Of the flags for reading, the other designs follow only --advise-random
    #[arg(long, default_value = "syzring")]
    design: Design,
    /// Have no prefix files on flash, so that a lookup reads its whole chain from the array
    #[arg(long)]
    no_prefix: bool,
    /// Fill this much flash as `syzring place` does [default: the index of every table]
    #[arg(long, value_name = "SIZE", value_parser = units::size, conflicts_with = "no_prefix")]
    flash: Option<ByteSize>,
    /// Plan that for the tables' sizes in this file, which has bytes and a file's name on each line
    #[arg(long, value_name = "FILE", requires = "flash")]
    sizes: Option<PathBuf>,
    /// The memory for the kernel's page cache
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value_t = PAGE_CACHE)]
    page_cache: ByteSize,
    /// Replies to keep. 0 turns the reply cache off
    #[arg(long, value_name = "N", default_value_t = 20_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=MAX_REQUESTS as i64))]
    cache: u32,
    /// Read the tables from end to end whenever the array is idle, as syzring does until all are sealed
    #[arg(long)]
    sealing: bool,
}

/// What a run measured after its warm-up.
pub struct Run {
    /// One for each request, in the workload's order. There is at least one.
    pub samples: Vec<Sample>,
    /// Of the answers. It equals that of `replay` against a server with the same tables.
    pub digest: Digest,
    /// The array's work, for the requests and for any batches.
    pub counters: Counters,
    /// How many requests share that work.
    pub served: usize,
    /// Where the array's heads were, for the first [`RECORDED_COMMANDS`]. Flash has none.
    pub heads: Vec<HeadPosition>,
    pub summary: Summary,
}

impl Args {
    /// The engine's settings, with the depth that a server would take from this array's sysfs.
    fn config(&self) -> Config {
        let mut config = self.reads.config();
        // The computed tables have no checksums.
        config.trust = true;
        // Each prefix is checked at its first use instead, which `Disks` lets take no time.
        config.check_prefixes = false;
        if config.depth_from_sysfs {
            config.in_flight = depth(&self.model, &Config::default());
        }
        config
    }

    /// Fails if some flags contradict each other.
    pub fn check(&self) -> Result<()> {
        let Args { games, load, server, .. } = self;
        ensure!(
            server.design == Design::Syzring || !(server.sealing || load.batches > 0),
            "only syzring has --sealing and --batches"
        );
        ensure!(
            games.has_games() || !(games.limits_games() || load.think.is_some()),
            "--think, --games and --plies need one game after another, and this --traffic mixes them"
        );
        ensure!(
            games.has_games() || self.tables.are_invented(),
            "--traffic production needs all tables of up to 7 pieces, as the invented ones are"
        );
        Array::new(&self.model).map(drop)
    }

    pub fn warn_of_idle_flags(&self) {
        let concerns_files = |it: &Config| (it.io, it.ring_depth);
        if concerns_files(&self.reads.config()) != concerns_files(&Config::default()) {
            eprintln!("--io, --mmap and --ring-depth do not affect a simulation; see --design");
        }
    }

    fn reading(&self) -> Reading {
        let (config, design) = (self.reads.config(), self.server.design);
        let access = match design {
            Design::Syzring if config.direct => None,
            _ if config.advise_random || design == Design::PreadNoPrefix => Some(Access::Random),
            Design::Mmap => Some(Access::Map),
            _ => Some(Access::Read),
        };
        let priority =
            if design == Design::Syzring { priority(&config) } else { Priority::BestEffort };
        let has_prefixes = !self.server.no_prefix && design != Design::PreadNoPrefix;
        let has_checksums = self.server.flash.is_some() && design == Design::Syzring;
        Reading { access, priority, has_prefixes, has_checksums }
    }
}

/// How many reads a server with this `config` would keep in flight, if the array were real.
pub fn depth(model: &Settings, config: &Config) -> u32 {
    let member = (model.queue.queue_depth, rotates(model));
    config.depth(Some(DiskGroup::depth_for(&vec![member; model.disks as usize])))
}

fn rotates(model: &Settings) -> bool {
    matches!(model.drive.medium, Medium::Rotating(_))
}

/// What `--json` prints.
#[derive(Serialize)]
struct Record {
    #[serde(flatten)]
    summary: Summary,
    command: String,
}

impl Command {
    pub fn run(&self) -> Result<()> {
        self.args.warn_of_idle_flags();
        let outputs = Vec::from_iter(self.csv.iter().chain(&self.iolog).cloned());
        output::reserve(&outputs, self.args.games.file.as_slice())?;
        let run = run(&self.args, self.iolog.as_deref())?;
        if let Some(path) = &self.csv {
            samples::write_csv(path, &run.samples)?;
        }
        let text = match self.json {
            true => {
                let command =
                    format!("syzring-bench {}", command_line::quote(env::args_os().skip(1)));
                serde_json::to_string(&Record { summary: run.summary, command })?
            }
            false => run.summary.to_string().trim_end().to_owned(),
        };
        output::print_lines(&[text])
    }
}

/// Runs a cold server through the workload. This makes its own tokio runtime, so it must not be
/// called within another.
pub fn run(args: &Args, iolog: Option<&Path>) -> Result<Run> {
    args.check()?;
    let mut tables = args.tables.load(Array::new(&args.model)?.capacity_bytes())?;
    if let Some(budget) = args.server.flash {
        let sizes = args.server.sizes.as_deref().map(place::read_sizes).transpose()?;
        place::place(&mut tables, budget.0, sizes.as_ref())?;
    }
    let games = args.games.read_or_generate(&tables.endgames)?;
    let other_walks = tables.endgames.separate_walks(!args.games.seed);
    let batch_positions = other_walks.filter_map(|walk| walk.into_iter().next());

    let iolog = iolog.map(IoLog::create).transpose()?;
    let disks =
        Disks::new(tables, &args.model, args.games.seed, args.server.page_cache.0, args.reading())?;
    let sealed_bytes = Rc::new(Cell::new(0));
    let outcome = clock::run(&disks, async {
        let prober = match args.server.design {
            Design::Syzring => {
                let tablebase =
                    Tablebase::with_storage(disks.catalog()?, args.config(), disks.clone())?;
                let engine = tablebase.local()?;
                if args.server.sealing {
                    let steps_aside = args.model.disks > 1 && rotates(&args.model);
                    let bytes = Rc::clone(&sealed_bytes);
                    tokio::task::spawn_local(sealing::seal(
                        tablebase,
                        disks.clone(),
                        steps_aside,
                        bytes,
                    ));
                }
                Prober::Engine(engine)
            }
            design => {
                let is_parallel = design == Design::ParallelPread;
                Prober::Blocking(Blocking::new(disks.clone(), is_parallel)?.into())
            }
        };
        let on_warm = || {
            disks.start_record(iolog, if rotates(&args.model) { RECORDED_COMMANDS } else { 0 });
            sealed_bytes.set(0);
        };
        let server = Server::new(prober, args.server.cache);
        args.load.run(server, games, args.games.seed, batch_positions, on_warm).await
    })??;

    let work = disks.finish()?;
    let mut digest = Digest::default();
    outcome.replies.iter().for_each(|reply| digest.add(reply.answer.digest));
    let summary = Summary::new(args, &outcome, digest, &work, sealed_bytes.get());
    let served = outcome.served;
    let samples = outcome.replies.into_iter().map(|Reply { sample, .. }| sample).collect();
    Ok(Run { samples, digest, counters: work.array, served, heads: work.heads, summary })
}

fn priority(config: &Config) -> Priority {
    match config.io_priority.map(|priority| priority.to_string()) {
        Some(class) if class.starts_with("rt") => Priority::RealTime,
        Some(class) if class == "idle" => Priority::Idle,
        _ => Priority::BestEffort,
    }
}
