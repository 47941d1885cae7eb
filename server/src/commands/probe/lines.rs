//! A line of JSON or CSV for each position of the arguments.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    sync::Arc,
};

use anyhow::ensure;
use indicatif::ProgressBar;
use syzring_engine::{ProbeError, Request, Tablebase, Variant};
use syzring_positions::{
    entry::ListEntry,
    pipeline::{self, MAX_SHOWN, Pipeline},
    progress,
};
use tokio::sync::Semaphore;

use super::{csv, input::Argument};
use crate::query::{
    error::QueryError,
    list::{self, Found},
    question::Question,
    sources::Sources,
};

/// One thread writes all the lines, and could not keep up with more.
const MAX_THREADS: usize = 8;

/// What to ask about each position, and how to write the answer.
pub struct Lines {
    sources: Sources,
    /// The engine limits only the positions that wait for tables, and the sources refuse a flood.
    source_room: Option<Semaphore>,
    question: Question,
    is_csv: bool,
}

#[derive(Default)]
struct Counts {
    positions: u64,
    failures: u64,
}

impl Lines {
    pub fn new(sources: Sources, question: Question, is_csv: bool) -> Arc<Lines> {
        let source_room = sources.any().then(|| Semaphore::new(list::window(question)));
        Arc::new(Lines { sources, source_room, question, is_csv })
    }

    pub fn print(
        self: Arc<Self>,
        tablebase: &Tablebase,
        arguments: Vec<Argument>,
        variant: Variant,
    ) -> anyhow::Result<()> {
        // Answers on a terminal show the progress themselves.
        let bar = match io::stdout().is_terminal() {
            true => ProgressBar::hidden(),
            false => progress::on_terminal(pipeline::describe),
        };
        let pipeline = Pipeline::start(tablebase, pipeline::cores().min(MAX_THREADS), bar)?;
        if self.is_csv {
            io::stdout().write_all(csv::HEADER.as_bytes())?;
        }
        let (mut counts, mut empty) = (Counts::default(), Vec::new());
        for argument in arguments {
            let input = match argument {
                Argument::File(input) => input,
                Argument::Fen(fen) => {
                    let entries = vec![ListEntry::of_line(&fen, variant)];
                    self.print_entries(
                        &pipeline,
                        &String::from_utf8_lossy(&fen),
                        entries,
                        &mut counts,
                    )?;
                    continue;
                }
            };
            let (name, earlier_positions, mut has_records) =
                (input.name.clone(), counts.positions, false);
            pipeline.read(input, 0, |pieces| {
                let mut entries = Vec::new();
                for piece in pieces {
                    has_records |= ListEntry::append_all(&piece, variant, &mut entries);
                }
                Ok(self.print_entries(&pipeline, &name, entries, &mut counts)?)
            })?;
            if !has_records {
                empty.push(name);
            } else if counts.positions == earlier_positions {
                tracing::warn!("no game in {name} reaches the tables");
            }
        }
        let Counts { positions, failures } = counts;
        ensure!(empty.is_empty(), "{} has no positions", empty.join(" has no positions, and "));
        ensure!(failures == 0, "{failures} of {positions} positions have no answer");
        Ok(())
    }

    fn print_entries(
        self: &Arc<Self>,
        pipeline: &Pipeline,
        name: &str,
        entries: Vec<ListEntry>,
        counts: &mut Counts,
    ) -> io::Result<()> {
        counts.positions += entries.len() as u64;
        pipeline.bar.inc_length(entries.len() as u64);
        let entries = Arc::new(entries);
        let (lines, shared) = (Arc::clone(self), Arc::clone(&entries));
        let line = async move |request: &mut Request, &number: &usize| {
            lines.line(request, &shared[number]).await
        };
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let mut unanswered = entries.iter();
        for run in pipeline.ask_all(0..entries.len(), self.question.has_moves(), line) {
            pipeline.bar.inc(run.len() as u64);
            for (line, entry) in run.into_iter().zip(&mut unanswered) {
                let line = line.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
                    counts.failures += 1;
                    if counts.failures <= MAX_SHOWN {
                        let (location, error) = (entry.location, error.for_operator());
                        pipeline.say(format_args!("{name}:{location}: {error}"));
                    }
                    self.format(entry, Err(&error))
                });
                out.write_all(&line)?;
            }
            out.flush()?;
        }
        Ok(())
    }

    /// The outer error is the engine's, which asks again after a miss.
    async fn line(
        &self,
        request: &mut Request,
        entry: &ListEntry,
    ) -> Result<Result<Vec<u8>, QueryError>, ProbeError> {
        let _room = match &self.source_room {
            Some(room) => Some(room.acquire().await),
            None => None,
        };
        match list::answer(&self.sources, self.question, request, entry).await {
            Err(QueryError::Probe(error)) => Err(error),
            result => Ok(result.map(|found| self.format(entry, Ok(&found)))),
        }
    }

    fn format(&self, entry: &ListEntry, result: Result<&Found, &QueryError>) -> Vec<u8> {
        let is_long = self.question.has_moves() && !self.is_csv;
        let mut line = Vec::with_capacity(if is_long { 8 << 10 } else { 256 });
        match self.is_csv {
            true => csv::append_row(entry, result, &mut line),
            false => list::append_json_line(entry, result, &mut line),
        }
        line
    }
}
