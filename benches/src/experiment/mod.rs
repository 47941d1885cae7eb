//! Measures a server on cold disks, one factor at a time.
//!
//! Each run calls the reset command, starts a server, changes the disks' settings, replays the
//! requests, restores the settings and stops the server. No setting stays changed during a reset,
//! because the reset may replace the device. Settings are also restored after an error or a signal.
//!
//! Every variant runs once before any is repeated. If the machine's speed drifts, that widens the
//! range of each variant and does not favour one of them.

mod disks;
mod factor;
mod process;
mod results;

use std::{
    collections::HashSet,
    env, fs,
    num::NonZeroU16,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, anyhow, ensure};
use syzring::internals::BlockDevice;
use tokio::signal::unix::{SignalKind, signal};

use self::{
    disks::Override,
    factor::{Change, Factor, Variant},
    process::Server,
    results::{Counters, Results, Run},
};
use crate::{
    client::BaseUrl,
    replay::{self, Outcome, Timing},
    samples,
    workload::{Request, Source},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The syzring binary
    #[arg(long, value_name = "PROGRAM", default_value = "syzring")]
    server: PathBuf,
    /// A folder of tables. Repeatable; the last is the one whose disks are studied
    #[arg(long, value_name = "DIR", required = true)]
    standard: Vec<PathBuf>,
    /// A folder of prefix files. Repeatable
    #[arg(long, value_name = "DIR")]
    hot_prefix: Vec<PathBuf>,
    /// A shell command that makes the tables cold, run before every run
    #[arg(long, value_name = "COMMAND")]
    reset: String,
    /// What to compare with the control. Repeatable
    ///
    /// flag:--in-flight=32,64       flags for the server; the last may list values
    /// disk:queue/scheduler=none    a sysfs setting of every member disk
    /// env:NAME=1,4                 a variable for the reset command
    /// no-prefix                    without --hot-prefix
    /// baseline                     the `baseline` server
    /// peer:PROGRAM or peer:URL     another server with lila-tablebase's flags, or a running one
    /// usual                        baseline, no-prefix, scheduler, fifo_batch, queue_depth,
    ///                              --io, --sequential, --advise-random and --direct
    #[arg(long, value_name = "FACTOR", default_value = "usual", verbatim_doc_comment)]
    vary: Vec<Factor>,
    /// The numbers of closed-loop clients to measure with
    #[arg(long, value_name = "N,...", default_value = "1,12", value_delimiter = ',')]
    clients: Vec<NonZeroU16>,
    /// Runs of each variant
    #[arg(long, value_name = "N", default_value = "3")]
    repeats: NonZeroU16,
    #[command(flatten)]
    timing: Timing,
    /// A member disk, such as /sys/block/sda. Repeatable [default: looked up after each reset]
    #[arg(long, value_name = "DIR")]
    disk: Vec<PathBuf>,
    /// A JSON object of running totals, to report for each request beside the disks' reads
    #[arg(long, value_name = "FILE")]
    counters: Option<PathBuf>,
    /// The folder for summary.md and each run's CSV file and server log
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Flags for every run of syzring
    #[arg(last = true)]
    flags: Vec<String>,
}

pub async fn run(args: Args) -> Result<()> {
    let requests = args.source.read_file()?.unwrap_or_default();
    fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot create {}", args.out.display()))?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;

    let mut experiment =
        Experiment { args, requests, results: Results::default(), reset_was_varied: false };
    let ending = tokio::select! {
        // Ctrl-C ends the server too. The signals are checked first, so that the requests which
        // then fail are not reported as a result.
        biased;
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
        _ = hang_up.recv() => Err(anyhow!("hung up")),
        ending = experiment.run_all() => ending,
    };
    let restored = if experiment.reset_was_varied { experiment.reset(None) } else { Ok(()) };
    print!("{}", experiment.results);
    ending.and(restored)?;
    ensure!(experiment.results.all_answers_agree(), "some answers failed or differ");
    Ok(())
}

struct Experiment {
    args: Args,
    /// Without a file of requests, this is empty until they have been generated.
    requests: Vec<Request>,
    results: Results,
    /// Whether the last reset ran with the variable of an `env:` factor. If so, the experiment
    /// ends with a plain reset, to undo whatever that variable changed.
    reset_was_varied: bool,
}

impl Experiment {
    async fn run_all(&mut self) -> Result<()> {
        self.reset(None)?;
        // The endgames are listed only now, because it may be the reset that mounts the tables.
        if self.requests.is_empty() {
            self.requests = self.args.source.generate(&self.args.standard)?;
        }
        let mut plan = Vec::new();
        for variant in self.variants()? {
            plan.extend(self.args.clients.iter().map(|&clients| (variant.clone(), clients)));
        }
        let repeats = usize::from(self.args.repeats.get());
        let total = plan.len() * repeats;
        for (done, (variant, clients)) in plan.iter().cycle().take(total).enumerate() {
            // The control comes first, and finds the disks as the reset above left them.
            if done > 0 {
                self.reset(match &variant.change {
                    Change::Environment(name, value) => Some((name, value)),
                    _ => None,
                })?;
            }
            let name = &variant.name;
            let stem = format!("{}.c{clients}.r{}", file_name(name), done / plan.len() + 1);
            let run = self.measure(variant, *clients, &stem).await.context(name.clone())?;
            eprintln!("[{}/{total}] {name}, clients {clients}: {run}", done + 1);
            self.results.add(variant, *clients, run);
            let summary = self.args.out.join("summary.md");
            fs::write(&summary, self.results.to_string())
                .with_context(|| format!("cannot write {}", summary.display()))?;
        }
        Ok(())
    }

    fn reset(&mut self, variable: Option<(&str, &str)>) -> Result<()> {
        // A reset that fails may have done any part of its work.
        self.reset_was_varied |= variable.is_some();
        process::reset(&self.args.reset, variable)?;
        self.reset_was_varied = variable.is_some();
        Ok(())
    }

    /// The control, and the variants that make sense on this machine.
    fn variants(&self) -> Result<Vec<Variant>> {
        let disks = self.disks()?;
        let mut variants = vec![Variant::new("control", Change::Nothing)];
        let mut names = HashSet::new();
        for variant in self.args.vary.iter().flat_map(|factor| &factor.0) {
            let obstacle = match &variant.change {
                Change::NoPrefix if self.args.hot_prefix.is_empty() => {
                    Some("there is no --hot-prefix".to_owned())
                }
                Change::Disk(setting, _) => (disks.iter().map(|disk| disk.folder.join(setting)))
                    .find(|path| !path.exists())
                    .map(|path| format!("there is no {}", path.display())),
                _ => None,
            };
            if let Some(obstacle) = obstacle {
                ensure!(variant.optional, "cannot try {}: {obstacle}", variant.name);
                eprintln!("leaving out {}: {obstacle}", variant.name);
            } else {
                ensure!(names.insert(&variant.name), "two variants are named {}", variant.name);
                variants.push(variant.clone());
            }
        }
        Ok(variants)
    }

    fn disks(&self) -> Result<Vec<BlockDevice>> {
        match self.args.standard.last() {
            Some(folder) if self.args.disk.is_empty() => disks::beneath(folder),
            _ => self.args.disk.iter().map(|folder| disks::at(folder)).collect(),
        }
    }

    async fn measure(&self, variant: &Variant, clients: NonZeroU16, stem: &str) -> Result<Run> {
        let file = |extension| self.args.out.join(format!("{stem}.{extension}"));
        // A server refuses a folder without tables, so a mount that is missing ends the run here,
        // before the settings of some other disk are touched.
        let (_server, url) = self.start_server(&variant.change, &file("log")).await?;
        let disks = self.disks()?;
        let _override = match &variant.change {
            Change::Disk(setting, value) => Some(Override::apply(&disks, setting, value)?),
            _ => None,
        };
        let client = self.args.timing.client(url);
        client.ping().await?;

        let (warm_up, measured) = self.args.timing.split(&self.requests);
        replay::closed_loop(&client, warm_up, clients, "warming up").await;
        let before = self.counters(&disks)?;
        let replies = replay::closed_loop(&client, measured, clients, &variant.name).await;
        let after = self.counters(&disks)?;
        let outcome = Outcome::new(replies)?;
        samples::write_csv(&file("csv"), &outcome.samples)?;
        Ok(Run::new(&outcome, &before, after))
    }

    async fn start_server(&self, change: &Change, log: &Path) -> Result<(Option<Server>, BaseUrl)> {
        let Args { server, standard, hot_prefix, flags, .. } = &self.args;
        let (program, arguments) = match change {
            Change::PeerUrl(url) => return Ok((None, url.clone())),
            Change::PeerProgram(program) => (program.clone(), Vec::new()),
            Change::Baseline => (env::current_exe()?, vec!["baseline".to_owned()]),
            Change::Flags(more) => (server.clone(), [&flags[..], more].concat()),
            _ => (server.clone(), flags.clone()),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        for folder in standard {
            command.arg("--standard").arg(folder);
        }
        if !matches!(change, Change::NoPrefix) {
            for folder in hot_prefix {
                command.arg("--hot-prefix").arg(folder);
            }
        }
        let (server, url) = Server::start(command, log).await?;
        Ok((Some(server), url))
    }

    fn counters(&self, disks: &[BlockDevice]) -> Result<Counters> {
        let mut counters = Counters::new();
        if let Some(path) = &self.args.counters {
            let name = path.display();
            let file = fs::read(path).with_context(|| format!("cannot read {name}"))?;
            counters = serde_json::from_slice(&file)
                .with_context(|| format!("{name} is not a JSON object of numbers"))?;
        }
        let (reads, kib) = disks::reads(disks)?;
        counters.extend([("Reads".to_owned(), reads), ("KiB".to_owned(), kib)]);
        Ok(counters)
    }
}

fn file_name(variant: &str) -> String {
    let words = variant.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}
