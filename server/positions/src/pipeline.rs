//! A file in, answers out: all that `probe` and `label` do besides writing.
//!
//! One thread reads the input, a part at a time. The engine's threads work on a part, and the
//! caller's thread writes what they come to, in the order of the input.

use std::{
    fmt,
    io::{self, Write},
    iter, mem,
    num::NonZeroUsize,
    sync::{Arc, mpsc},
    thread,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressState};
use pollster::block_on;
use syzring_engine::{Engine, ProbeError, Request, SetupError, Tablebase};

use crate::file::Input;

/// How many failures are shown on standard error. The output has them all.
pub const MAX_SHOWN: u64 = 20;

/// The most answers that are handed out at a time.
const RUN_ANSWERS: usize = 256;

pub struct Pipeline {
    engine: Engine,
    threads: usize,
    /// Its length counts the positions that have been read, and its position those that are done.
    pub bar: ProgressBar,
}

/// The words for a pipeline's bar.
pub fn describe(state: &ProgressState) -> String {
    let (done, read) = (state.pos(), state.len().unwrap_or_default());
    format!("{done} of the {read} positions read so far, {:.0} a second", state.per_sec())
}

/// How many positions should wait for the disks at once: more than an array has room for, so that it
/// never runs dry. One with all its moves has many reads, and keeps them until it is answered.
pub fn max_misses(has_moves: bool) -> usize {
    if has_moves { 64 } else { 512 }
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

    /// Calls `answer` for each of the `parts` of an input, while another thread reads the next.
    pub fn read<T: Send + 'static>(
        &self,
        input: &Input,
        parts: impl Iterator<Item = anyhow::Result<T>> + Send + 'static,
        mut answer: impl FnMut(T) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (file, (sender, receiver)) = (input.clone(), mpsc::sync_channel(0));
        let read = move || {
            let mut percent_before = None;
            for part in parts {
                if sender
                    .send((mem::replace(&mut percent_before, file.percent_read()), part))
                    .is_err()
                {
                    break;
                }
            }
        };
        // After an error it is not joined, since it may be waiting for input that never comes.
        let reader = thread::Builder::new().name("input".to_owned()).spawn(read)?;
        for (percent_before, part) in receiver {
            if let Some(percent @ 1..) = percent_before {
                self.bar.set_message(format!("past {percent}% of {}: ", input.name));
            }
            answer(part?)?;
        }
        self.bar.set_message("");
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(())
    }

    /// [`Engine::call_all`] as a batch. The answers come in runs, each as far as they are there.
    pub fn ask_all<X: Send + 'static, T: Send + 'static>(
        &self,
        items: impl IntoIterator<Item = X>,
        max_misses: usize,
        questions: impl AsyncFn(&mut Request, &X) -> Result<T, ProbeError> + Send + Sync + 'static,
    ) -> impl Iterator<Item = Vec<Result<T, ProbeError>>> {
        let answers = self.engine.call_all(items, questions).batch().max_misses(max_misses);
        let mut runs = answers.ready_chunks(RUN_ANSWERS);
        iter::from_fn(move || block_on(runs.next()))
    }

    /// Spreads work over the threads that takes milliseconds for each item, and waits for no disk.
    pub(crate) fn map<X: Send + 'static, T: Send + 'static>(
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
