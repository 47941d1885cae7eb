//! The helper process: the only place where a native library is called.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
    thread,
};

use anyhow::Context;
use parking_lot::Mutex;
use syzring_engine::fen;

use super::library::{Library, Loaded};

/// Lookups wait for the disk, so it pays to have more threads than cores.
const THREADS: usize = 16;

#[derive(clap::Args)]
pub struct HelperArgs {
    library: Library,
    #[arg(required = true)]
    folders: Vec<PathBuf>,
}

pub fn run_helper(args: HelperArgs) -> anyhow::Result<()> {
    // A terminal or systemd signals the whole group, but the server may still have requests to
    // finish. The helper ends when the server does.
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    // A copy, because antichess-tb is known to close descriptor 0.
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let loaded: Option<anyhow::Result<Loaded>> = match args.library {
        #[cfg(feature = "prophet")]
        Library::Prophet => Some(super::prophet::load(&args.folders)),
        #[cfg(feature = "antichess-tb")]
        Library::AntichessTb => Some(super::antichess_tb::load(&args.folders)),
        #[allow(unreachable_patterns, reason = "it depends on the features")]
        _ => None,
    };
    let Loaded { tables, distance } =
        loaded.context("that library is not part of this build")??;
    writeln!(&socket, "{tables}")?;

    let (questions, answers) = (Mutex::new(BufReader::new(&socket).lines()), Mutex::new(&socket));
    let answer_one = || {
        let line = questions.lock().next()?.ok()?;
        let (id, fen) = line.split_once(' ')?;
        let answer = match distance(&fen::parse(fen.as_bytes()).ok()?) {
            Some(distance) => format!("{id} {distance}\n"),
            None => format!("{id}\n"),
        };
        answers.lock().write_all(answer.as_bytes()).ok()
    };
    let work = || -> anyhow::Result<()> {
        while answer_one().is_some() {}
        // SAFETY: `_exit` has no conditions. Unlike `exit` it runs no C++ destructors, which would
        // free the tables under the other threads.
        unsafe { libc::_exit(0) }
    };
    thread::scope(|scope| {
        for _ in 1..THREADS {
            // With fewer threads, lookups only take longer.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work()
    })
}
