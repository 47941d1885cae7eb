//! What the two rigs in real time share: starting a cell's server, and putting its load on it.

use std::{
    env, iter,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use itertools::Itertools;

use super::{Counters, Kind, Measurement, Setup, per_request, process::Process};
use crate::{
    client::{BaseUrl, Client},
    experiment::{
        Args,
        factor::Change,
        plan::{Cell, Load, Plan, Trial},
        provenance::command_line,
    },
    replay::{self, Outcome},
    workload::Request,
};

/// Started under this name, `syzring-bench` is the syzring that it was built with.
pub const BUILT_IN_SERVER: &str = "syzring";

/// Returns `None` for the built-in one.
fn syzring(args: &Args, rig: Kind) -> Option<&Path> {
    args.server.as_deref().or((rig == Kind::Disks).then_some(Path::new("syzring")))
}

/// The programs that a plan measures, other than this one.
pub fn servers<'a>(args: &'a Args, rig: Kind, plan: &'a Plan) -> Vec<&'a Path> {
    let peers =
        plan.cells.iter().flat_map(|cell| &cell.changes).filter_map(|change| match change {
            Change::PeerProgram(program) => Some(program.as_path()),
            _ => None,
        });
    peers.chain(syzring(args, rig)).unique().collect()
}

/// Where a server finds its files.
pub struct Folders<'a> {
    pub tables: &'a [PathBuf],
    pub prefixes: &'a [PathBuf],
}

/// A server for one run. If it was started here, dropping it stops it.
pub struct Server<'a> {
    args: &'a Args,
    cell: &'a Cell,
    client: Client,
    command: String,
    _process: Option<Process>,
}

impl<'a> Server<'a> {
    pub async fn start(
        args: &'a Args,
        rig: Kind,
        (cell, trial): (&'a Cell, &Trial),
        folders: Folders<'_>,
    ) -> Result<Self> {
        let with = |url: BaseUrl, command, _process| {
            Ok(Self { args, cell, client: args.timing.client(url), command, _process })
        };
        let (mut name, mut command) = syzring_command(args, rig, cell)?;
        for change in &cell.changes {
            match change {
                Change::PeerUrl(url) => return with(url.clone(), url.to_string(), None),
                Change::PeerProgram(program) => (name, command) = (program, Command::new(program)),
                Change::Baseline => {
                    (name, command) = own_program("syzring-bench")?;
                    command.arg("baseline");
                }
                _ => {}
            }
        }
        for folder in folders.tables {
            command.arg("--standard").arg(folder);
        }
        if !cell.has(|change| matches!(change, Change::NoPrefix)) {
            for folder in folders.prefixes {
                command.arg("--hot-prefix").arg(folder);
            }
        }
        let line = command_line(iter::once(name.as_os_str()).chain(command.get_args()));
        let (process, url) = Process::server(command, &args.out.join(trial.file("log"))).await?;
        with(url, line, Some(process))
    }

    /// Sends the requests, and reads the disks' running totals before and after. The result says
    /// nothing yet of the disks' settings.
    pub async fn measure(
        &self,
        requests: &[Request],
        trial: &Trial,
        totals: impl Fn() -> Result<Counters>,
    ) -> Result<Measurement> {
        let Self { args, cell, client, .. } = self;
        client.ping().await?;
        let (warm_up, measured) = args.timing.split(requests);
        let (before, replies, uncounted) = match cell.load {
            Load::Clients(clients) => {
                replay::closed_loop(client, warm_up, clients, "warming up").await;
                (totals()?, replay::closed_loop(client, measured, clients, &cell.name).await, 0)
            }
            // There is no pause after the warm-up, so its reads cannot be told from the others.
            Load::Rate(rate) => {
                let schedule = replay::poisson_schedule(requests.len(), rate, trial.seed_offset);
                let before = totals()?;
                let mut replies = replay::open_loop(client, requests, schedule).await;
                (before, replies.split_off(warm_up.len()), warm_up.len())
            }
        };
        let after = totals()?;
        let outcome = Outcome::new(replies)?;
        Ok(Measurement {
            excused: outcome.excused,
            digest: (outcome.failed() == 0).then_some(outcome.digest),
            seed: None,
            per_request: per_request(&before, after, outcome.samples.len() + uncounted),
            samples: outcome.samples,
            setup: Setup { command: self.command.clone(), ..Setup::default() },
            heads: Vec::new(),
        })
    }
}

/// This program under a name, which the record shows too.
fn own_program(name: &str) -> Result<(&Path, Command)> {
    let mut command = Command::new(env::current_exe()?);
    command.arg0(name);
    Ok((Path::new(name), command))
}

fn syzring_command<'a>(args: &'a Args, rig: Kind, cell: &Cell) -> Result<(&'a Path, Command)> {
    let (name, mut command) = match syzring(args, rig) {
        Some(program) => (program, Command::new(program)),
        None => own_program(BUILT_IN_SERVER)?,
    };
    command.args(&args.flags);
    for change in &cell.changes {
        if let Change::Flags(flags) = change {
            command.args(flags);
        }
    }
    Ok((name, command))
}
