//! `syzring probe`: the server's answers, without a server.

mod csv;
mod input;
mod lines;
mod table;
mod trace;

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, anyhow, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use shakmaty::{Position, variant::VariantPosition};
use syzring_engine::{LocalEngine, Metric, Scope, Variant};
use syzring_positions::{abridged, entry::ListEntry, file::InputArgs, variant_named, verify_used};

use self::{input::Argument, lines::Lines};
use super::flags::{self, EngineArgs};
use crate::query::{
    document::{self, Format},
    question::{DtcMode, Question},
    sources::{SourceArgs, Sources},
};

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
    let arguments = input::open_all(&args.inputs, &args.layout)?;
    // Bytes that are copied from the page cache would be missing from the trace.
    args.engine.reads.no_peek |= args.traces();
    args.engine.tables.may_be_none = args.others.any();
    let others = args.others.open()?;
    let single = match arguments.as_slice() {
        [Argument::Fen(fen)] if !args.csv => {
            Some(ListEntry::of_line(fen, args.variant()).position()?)
        }
        _ if args.traces() => bail!("a trace is of one FEN, given as an argument"),
        _ => None,
    };
    flags::with_tablebase(&args.engine, |tablebase| {
        let outcome = match single {
            Some(position) => {
                tablebase.run_local(async |it| probe_one(&args, it, &others, &position).await)?
            }
            None => {
                let lines = Lines { sources: others, question: args.question(), is_csv: args.csv };
                Arc::new(lines).print(tablebase, arguments, args.variant())
            }
        };
        // If tables have contradicted each other, this waits for the log to name the damaged one.
        let unchecked = verify_used(tablebase, 0, "answers");
        let unchecked = outcome.and(unchecked)?;
        if !unchecked.is_empty() {
            tracing::warn!("unchecked, for lack of a checksum file: {}", abridged(&unchecked));
        }
        Ok(())
    })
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
