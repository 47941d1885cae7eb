//! A file in, answers out: all that `probe` and `label` do besides writing.
//!
//! One thread reads the input and cuts it into *windows*. The engine's threads work on a window,
//! and the caller's thread writes what they come to, in the order of the input.

use std::{
    fmt,
    fs::Metadata,
    io::{self, Write},
    iter, mem,
    num::NonZeroUsize,
    sync::{Arc, mpsc},
    thread,
};

use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressState};
use pollster::block_on;
use syzring_engine::{Engine, ProbeError, Request, SetupError, Tablebase};

use crate::{file::Input, reader::Piece};

/// How many failures are shown on standard error. The output has them all.
pub const MAX_SHOWN: u64 = 20;

/// A window ends here, however few positions it has.
const WINDOW_BYTES: usize = 24 << 20;

/// How many positions wait for the disks at once: more than an array has room for, so that it never
/// runs dry. One with all its moves has many reads, and keeps them until it is answered.
const MISSES: usize = 512;
const MISSES_WITH_MOVES: usize = 64;

/// The most answers that are handed out at a time.
const RUN_ANSWERS: usize = 256;

pub struct Pipeline {
    engine: Engine,
    threads: usize,
    /// Its length counts the positions that have been read, and its position those that are done.
    pub bar: ProgressBar,
}

/// Pieces that are answered together.
#[derive(Default)]
struct Window {
    pieces: Vec<Piece>,
    /// How much of the input lies before them.
    percent: Option<u64>,
}

/// The words for a pipeline's bar.
pub fn describe(state: &ProgressState) -> String {
    let (done, read) = (state.pos(), state.len().unwrap_or_default());
    format!("{done} of the {read} positions read so far, {:.0} a second", state.per_sec())
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

impl Pipeline {
    pub fn start(
        tablebase: &Tablebase,
        threads: usize,
        bar: ProgressBar,
    ) -> Result<Pipeline, SetupError> {
        bar.set_length(0);
        Ok(Pipeline { engine: tablebase.spawn(threads)?, threads, bar })
    }

    /// Calls `answer` for each window, while the next is read. A window ends with the piece that
    /// takes it to `window_positions`, so with 0 no answer waits for more input.
    pub fn read(
        &self,
        input: Input,
        window_positions: usize,
        mut answer: impl FnMut(Vec<Piece>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (name, (sender, windows)) = (input.name.clone(), mpsc::sync_channel(0));
        let read =
            move || read_windows(&input, window_positions, |window| sender.send(window).is_ok());
        let reader = thread::Builder::new().name("input".to_owned()).spawn(read)?;
        for Window { pieces, percent } in windows {
            if let Some(percent @ 1..) = percent {
                self.bar.set_message(format!("past {percent}% of {name}: "));
            }
            answer(pieces)?;
        }
        self.bar.set_message("");
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// [`Engine::call_all`] as a batch. The answers come in runs, each as far as they are there.
    pub fn ask_all<X: Send + 'static, T: Send + 'static>(
        &self,
        items: impl IntoIterator<Item = X>,
        has_moves: bool,
        questions: impl AsyncFn(&mut Request, &X) -> Result<T, ProbeError> + Send + Sync + 'static,
    ) -> impl Iterator<Item = Vec<Result<T, ProbeError>>> {
        let misses = if has_moves { MISSES_WITH_MOVES } else { MISSES };
        let answers = self.engine.call_all(items, questions).batch().max_misses(misses);
        let mut runs = answers.ready_chunks(RUN_ANSWERS);
        iter::from_fn(move || block_on(runs.next()))
    }

    /// Spreads work over the threads that takes milliseconds for each item, and waits for no disk.
    pub fn map<X: Send + 'static, T: Send + 'static>(
        &self,
        items: impl IntoIterator<Item = X>,
        work: impl AsyncFn(Request, X) -> T + Send + Sync + 'static,
    ) -> Result<Vec<T>, ProbeError> {
        let work = Arc::new(work);
        let calls = items.into_iter().map(|item| {
            let work = Arc::clone(&work);
            let call =
                async move |request: Request| Ok(work(request.batch().cached_only(), item).await);
            self.engine.call(call).into_future()
        });
        block_on(stream::iter(calls).buffered(4 * self.threads).try_collect())
    }

    /// Writes a line on standard error, clear of the bar.
    pub fn say(&self, message: fmt::Arguments<'_>) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{message}"));
    }
}

/// The engine's threads may hold the bar a little longer.
impl Drop for Pipeline {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Sends the input's windows for as long as `send` says that they are wanted.
fn read_windows(
    input: &Input,
    window_positions: usize,
    send: impl Fn(Window) -> bool,
) -> anyhow::Result<()> {
    let (mut window, mut positions, mut bytes) = (Window::default(), 0, 0);
    let state = || {
        input
            .file
            .metadata()
            .ok()
            .filter(Metadata::is_file)
            .map(|it| (it.len(), it.modified().ok()))
    };
    let before = state();
    input.read(|piece| {
        (positions, bytes) = (positions + piece.max_positions(), bytes + piece.len_bytes());
        window.pieces.push(piece);
        if positions < window_positions && bytes < WINDOW_BYTES {
            return true;
        }
        (positions, bytes) = (0, 0);
        send(mem::replace(
            &mut window,
            Window { pieces: Vec::new(), percent: input.percent_read() },
        ))
    })?;
    // Its last record might be cut off, and still look like a position.
    ensure!(state() == before, "{} has changed while it was read", input.name);
    send(window);
    Ok(())
}
