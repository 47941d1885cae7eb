//! `syzring probe`: the server's answers, without a server.

mod csv;
mod input;
mod table;
mod trace;

use std::{
    ffi::OsString,
    fs,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    pin::pin,
    time::Instant,
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures_util::{Stream, StreamExt};
use indicatif::{ProgressBar, ProgressState};
use shakmaty::{Position, variant::VariantPosition};
use syzring_engine::{LocalEngine, Metric, Scope, Variant};
use syzring_positions::{entry::ListEntry, file::InputArgs, progress, variant_named};

use self::input::Source;
use super::flags::{self, EngineArgs};
use crate::{
    input::batch::{Batch, Outcome},
    query::{
        document::{self, Format},
        question::{DtcMode, Question},
        sources::{SourceArgs, Sources},
    },
};

/// How many failures are shown on standard error. Further ones appear only in the output.
const MAX_SHOWN_FAILURES: u64 = 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A FEN, a file of positions or games, or - for standard input, which is the default
    ///
    /// One FEN gives a table of its moves. Anything else gives a JSON line for each position.
    #[arg(value_name = "FEN|FILE")]
    inputs: Vec<OsString>,

    /// standard, atomic or antichess [default: the first of them that has a folder]
    #[arg(long, value_parser = variant_named)]
    variant: Option<Variant>,

    /// Print the server's reply
    #[arg(long)]
    json: bool,

    /// Print a row for each position, with its best move
    #[arg(long, conflicts_with_all = ["json", "mainline"])]
    csv: bool,

    /// Leave out the moves
    #[arg(long)]
    no_moves: bool,

    /// With wdl, give only win, draw or loss, and read no DTZ table
    #[arg(long, default_value = "dtz")]
    #[arg(value_parser = PossibleValuesParser::new(["dtz", "wdl"])
        .map(|name| if name == "wdl" { Metric::Wdl } else { Metric::Dtz }))]
    metric: Metric,

    /// Give the DTZ-optimal line instead
    #[arg(long, conflicts_with_all = ["no_moves", "metric"])]
    mainline: bool,

    /// List the reads of one FEN on standard error. Implies --no-peek
    #[arg(long, conflicts_with = "csv")]
    trace: bool,

    /// Write the reads of one FEN to a file for Perfetto or chrome://tracing. Implies --no-peek
    #[arg(long, value_name = "FILE", conflicts_with = "csv")]
    trace_file: Option<PathBuf>,

    #[command(flatten)]
    layout: InputArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    others: SourceArgs,
}

impl Args {
    fn variant(&self) -> Variant {
        self.engine.tables.variant_or(self.variant)
    }

    fn question(&self) -> Question {
        let scope = Scope { moves: !self.no_moves, metric: self.metric };
        let probe = Question::Probe { scope, dtc: DtcMode::default() };
        if self.mainline { Question::Mainline } else { probe }
    }

    fn traces(&self) -> bool {
        self.trace || self.trace_file.is_some()
    }
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let sources = input::sources(&args.inputs, &args.layout)?;
    // Bytes that are copied from the page cache would be missing from the trace.
    args.engine.reads.no_peek |= args.traces();
    args.engine.tables.may_be_none = args.others.any();
    let others = args.others.open()?;
    match sources.as_slice() {
        [Source::Fen(fen)] if !args.csv => {
            let position = ListEntry::of_line(fen, args.variant()).position()?;
            flags::with_engine(&args.engine, async |it| {
                probe_one(&args, it, &others, &position).await
            })
        }
        _ if args.traces() => bail!("a trace is of one FEN, given as an argument"),
        _ => flags::with_engine(&args.engine, async |it| {
            probe_list(&args, it, &others, sources).await
        }),
    }
}

async fn probe_one(
    args: &Args,
    engine: LocalEngine,
    others: &Sources,
    position: &VariantPosition,
) -> anyhow::Result<()> {
    let start = Instant::now();
    let mut request = engine.request().traced();
    let answer = others.answer(args.question(), &mut request, position).await;
    let elapsed = start.elapsed();

    // The trace matters most when the probe has failed.
    if args.trace {
        trace::write_table(&request, elapsed, &mut io::stderr().lock())?;
    }
    if let Some(path) = &args.trace_file {
        let written = fs::write(path, trace::events(request.trace(), elapsed).to_string());
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }

    let answer = answer.map_err(|error| anyhow!(error.for_operator()))?;
    let mut out = io::stdout().lock();
    if args.json {
        out.write_all(&document::encode(&answer, Format::Json))?;
        writeln!(out)?;
    } else {
        table::write(&answer, position.turn(), &mut out)?;
    }
    Ok(())
}

async fn probe_list(
    args: &Args,
    engine: LocalEngine,
    others: &Sources,
    sources: Vec<Source>,
) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    if args.csv {
        out.write_all(csv::HEADER.as_bytes())?;
    }
    let (mut positions, mut failures, mut empty) = (0_u64, 0, Vec::new());
    for source in sources {
        let (name, earlier_positions, bar) = (source.name(), positions, progress_bar());
        let (entries, reader) = source.clone().read(args.variant())?;
        let write = |outcome: &Outcome, piece: &mut Vec<u8>| {
            positions += 1;
            bar.inc(1);
            if let (0, Source::File(input)) = (positions % 1024, &source)
                && let Some(percent) = input.percent_read()
            {
                bar.set_message(format!("{percent}% of {name}: "));
            }
            if let Err(error) = &outcome.result {
                failures += 1;
                if failures <= MAX_SHOWN_FAILURES {
                    let (location, error) = (outcome.entry.location, error.for_operator());
                    let _ = bar.suspend(|| writeln!(io::stderr(), "{name}:{location}: {error}"));
                }
            }
            if args.csv { csv::append_row(outcome, piece) } else { outcome.append_json_line(piece) }
        };
        let (engine, sources) = (engine.clone(), others.clone());
        let batch = Batch { engine, sources, question: args.question(), patience: None };
        print(batch.run(entries, || 1, write), &mut out).await?;
        if !reader.finish()? {
            empty.push(name);
        } else if positions == earlier_positions {
            tracing::warn!("no game in {name} reaches the tables");
        }
    }
    ensure!(empty.is_empty(), "{} has no positions", empty.join(" has no positions, and "));
    ensure!(failures == 0, "{failures} of {positions} positions have no answer");
    Ok(())
}

async fn print(pieces: impl Stream<Item = Vec<u8>>, out: &mut impl Write) -> io::Result<()> {
    let mut pieces = pin!(pieces);
    while let Some(piece) = pieces.next().await {
        out.write_all(&piece)?;
    }
    Ok(())
}

/// The bar is hidden if the answers go to a terminal, where they show the progress themselves.
fn progress_bar() -> ProgressBar {
    let describe =
        |it: &ProgressState| format!("{} positions, {:.0} a second", it.pos(), it.per_sec());
    if io::stdout().is_terminal() { ProgressBar::hidden() } else { progress::on_terminal(describe) }
}
