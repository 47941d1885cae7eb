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
    file::Input,
    pipeline::{self, MAX_SHOWN, Pipeline},
    progress,
};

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
    pub sources: Sources,
    pub question: Question,
    pub is_csv: bool,
}

#[derive(Default)]
struct Counts {
    positions: u64,
    failures: u64,
}

impl Lines {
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
            match argument {
                Argument::Fen(fen) => {
                    let (name, entry) =
                        (String::from_utf8_lossy(&fen), ListEntry::of_line(&fen, variant));
                    self.print_entries(&pipeline, &name, vec![entry], &mut counts)?;
                }
                Argument::File(input) => {
                    if !self.print_file(&pipeline, &input, variant, &mut counts)? {
                        empty.push(input.name);
                    }
                }
            }
        }
        let Counts { positions, failures } = counts;
        ensure!(empty.is_empty(), "{} has no positions", empty.join(" has no positions, and "));
        ensure!(failures == 0, "{failures} of {positions} positions have no answer");
        Ok(())
    }

    /// Tells whether the file has any record.
    fn print_file(
        self: &Arc<Self>,
        pipeline: &Pipeline,
        input: &Input,
        variant: Variant,
        counts: &mut Counts,
    ) -> anyhow::Result<bool> {
        let parts = input.pieces()?.map(move |piece| {
            let mut entries = Vec::new();
            Ok((ListEntry::append_all(&piece?, variant, &mut entries), entries))
        });
        let (earlier_positions, mut has_records) = (counts.positions, false);
        pipeline.read(input, parts, |(has_any, entries)| {
            has_records |= has_any;
            Ok(self.print_entries(pipeline, &input.name, entries, counts)?)
        })?;
        if has_records && counts.positions == earlier_positions {
            tracing::warn!("no game in {} reaches the tables", input.name);
        }
        Ok(has_records)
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
        // The other sources refuse a flood.
        let max_misses = match self.sources.any() {
            true => list::window(self.question),
            false => pipeline::max_misses(self.question.has_moves()),
        };
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let mut unanswered = entries.iter();
        for run in pipeline.ask_all(0..entries.len(), max_misses, line) {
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
        // Lookups in other sources would stay in their queues after a miss, so this counts as one.
        if self.sources.any() && request.is_cached_only() {
            return Err(ProbeError::TimedOut);
        }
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
