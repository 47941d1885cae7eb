//! `syzring probe`: the server's answers, without a server.

mod csv;
mod input;
mod progress;
mod table;
mod trace;

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    path::PathBuf,
    pin::pin,
    time::Instant,
};

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures_util::{Stream, StreamExt};
use syzring_engine::{LocalEngine, Metric, Scope, Variant};

use self::{input::Source, progress::Progress};
use super::flags::{self, EngineArgs};
use crate::{
    input::batch::{self, Outcome},
    query::{
        document::{self, Format},
        position::{AnyPosition, variant_named},
        question::{DtcMode, Question},
        sources::{SourceArgs, Sources},
    },
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A FEN, a file of FEN or EPD lines, or - for standard input, which is the default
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
    engine: EngineArgs,
    #[command(flatten)]
    others: SourceArgs,
}

impl Args {
    fn variant(&self) -> Variant {
        let first_with_folder = || self.engine.tables.variants().next().map(|(first, _)| first);
        self.variant.or_else(first_with_folder).unwrap_or(Variant::Standard)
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
    let sources = input::sources(&args.inputs)?;
    // Bytes that are copied from the page cache would be missing from the trace.
    args.engine.reads.no_peek |= args.traces();
    args.engine.tables.may_be_none = args.others.any();
    let others = args.others.open()?;
    match sources.as_slice() {
        [Source::Fen(fen)] if !args.csv => {
            let position = AnyPosition::parse(args.variant(), fen)?;
            let tablebase = flags::open(&args.engine)?;
            tablebase
                .run_local(async |engine| probe_one(&args, engine, &others, &position).await)?
        }
        _ if args.traces() => bail!("a trace is of one FEN, given as an argument"),
        _ => flags::open(&args.engine)?
            .run_local(async |e| probe_list(&args, e, &others, sources).await)?,
    }
}

async fn probe_one(
    args: &Args,
    engine: LocalEngine,
    others: &Sources,
    position: &AnyPosition,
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
    let mut progress = Progress::new();
    for source in sources {
        progress.begin(&source);
        let (earlier_positions, _) = progress.totals();
        let name = source.to_string();
        let (entries, reader) = source.read()?;
        let write = |outcome: &Outcome, piece: &mut Vec<u8>| {
            progress.count(outcome);
            if args.csv { csv::append_row(outcome, piece) } else { outcome.append_json_line(piece) }
        };
        let (variant, question) = (args.variant(), args.question());
        let pieces = batch::run(
            engine.clone(),
            others.clone(),
            variant,
            question,
            entries,
            batch::Unbounded,
            write,
        );
        print(pieces, &mut out).await?;
        reader.finish().with_context(|| format!("cannot read {name}"))?;
        if progress.totals().0 == earlier_positions {
            tracing::warn!("{name} has no positions");
        }
    }
    let (positions, failures) = progress.totals();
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
