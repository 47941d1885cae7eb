//! `syzring label`: a file of positions or games, given back with what the tables know.
//!
//! The file is taken in *windows*. All cores parse a window's pieces and label what is cached. They
//! then look up the other positions in the order in which the tables store them, and write the rest.

mod access;
mod earlier;
mod fields;
mod game;
pub mod notes;
mod output;
mod parsed;
mod records;
mod summary;
mod sweep;

use std::{
    fs::Metadata,
    io::{self, Write},
    mem,
    num::NonZeroUsize,
    ops::ControlFlow,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressState};
use syzring_engine::{Tablebase, Variant};

use self::{
    fields::{Field, Fields},
    output::Output,
    parsed::ParsedPiece,
    summary::{Summary, Tally},
    sweep::Cores,
};
use crate::{
    file::{Input, InputArgs},
    progress,
    reader::Piece,
    variant_named, verify_used,
};

/// A window ends at either of these. The more positions it has, the nearer each read is to the last.
const WINDOW_POSITIONS: usize = 128 << 10;
const WINDOW_BYTES: usize = 24 << 20;

/// Tables of up to this many pieces are verified before the output gets its name. Those of 7 could
/// take hours.
const VERIFIED_PIECES: usize = 6;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A file of positions or games, which may be compressed, or - for standard input
    input: PathBuf,

    /// Where the labelled file goes. It may be the input, or - for standard output
    ///
    /// A name that ends in .gz or .zst has it compressed.
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,

    /// What to add [default: all; for games, category and dtz]
    ///
    /// wdl alone reads no DTZ table. best looks up every move, and so takes many times as long.
    #[arg(long, value_delimiter = ',', value_name = "FIELDS")]
    fields: Vec<Field>,

    /// standard, atomic or antichess [default: the first of them that has a folder]
    #[arg(long, value_parser = variant_named)]
    pub variant: Option<Variant>,

    /// Judge without the 50-move rule, as correspondence chess does: a cursed win is a win
    #[arg(long)]
    ignore_clock: bool,

    /// How many threads to work on [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    #[command(flatten)]
    layout: InputArgs,
}

/// Pieces that are labelled together.
#[derive(Default)]
struct Window {
    pieces: Vec<Piece>,
    /// How much of the input lies before them.
    percent: Option<u64>,
}

/// A run whose input is open, so that a wrong name is reported before any table is listed.
pub struct Labelling<'a> {
    args: &'a Args,
    input: Input,
    output: Output<'a>,
}

impl Labelling<'_> {
    pub fn open(args: &Args) -> anyhow::Result<Labelling<'_>> {
        let output = Output::at(&args.out);
        let input = Input::open(&args.input, &args.layout);
        let input = input.with_context(|| format!("cannot open {}", args.input.display()))?;
        Ok(Labelling { args, input, output })
    }

    pub fn run(self, tablebase: &Tablebase, variant: Variant) -> anyhow::Result<()> {
        let Labelling { args, input, output } = self;
        let (file, is_in_place) = (Arc::clone(&input.file), output.is(&input.file));
        let summary =
            output.write(&file, |out| label(args, tablebase, variant, input, is_in_place, out))?;
        let _ = write!(io::stderr(), "{summary}");
        summary.verdict()
    }
}

fn label(
    args: &Args,
    tablebase: &Tablebase,
    variant: Variant,
    input: Input,
    is_in_place: bool,
    out: &mut dyn Write,
) -> anyhow::Result<Summary> {
    let threads =
        args.threads.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let (cores, name) = (Cores { tablebase, threads }, input.name.clone());
    let has_named_format = input.has_named_format();
    let (sender, windows) = mpsc::sync_channel(0);
    let reader = thread::Builder::new().name("input".to_owned());
    let reader =
        reader.spawn(move || read_windows(&input, |window| sender.send(window).is_ok()))?;

    let bar = progress::anywhere(|it: &ProgressState| {
        let (done, read) = (it.pos(), it.len().unwrap_or_default());
        format!("{done} of the {read} positions read so far, {:.0} a second", it.per_sec())
    });
    bar.set_length(0);
    let mut summary = Summary::default();
    for Window { pieces, percent } in windows {
        if let Some(percent @ 1..) = percent {
            bar.set_message(format!("past {percent}% of {name}: "));
        }
        for (text, part) in label_window(args, variant, &cores, &pieces, &bar)? {
            out.write_all(&text).with_context(|| format!("cannot write {}", args.out.display()))?;
            for message in summary.add(part) {
                let _ = bar.suspend(|| writeln!(io::stderr(), "{name}:{message}"));
            }
        }
    }
    reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    drop(bar);
    let (read, bad) = (summary.read(), summary[Tally::BadRecords]);
    // Any text can be taken for lines, as a program or a pickle with a FEN in it would be.
    let is_other_text = !has_named_format && bad > read && (read == 0 || is_in_place);
    ensure!(!is_other_text, "most of {name} is not positions; if it is meant to be, give --format");
    ensure!(read + bad + summary[Tally::BrokenGames] > 0, "{name} has no positions");
    ensure!(
        !is_in_place || summary[Tally::Failed] == 0,
        "a table has failed, so {name} is left as it was"
    );
    let _bar = progress::anywhere(|_: &ProgressState| "verifying the tables that were used".into());
    summary.unchecked = verify_used(tablebase, VERIFIED_PIECES, "labels")?;
    Ok(summary)
}

/// Sends the input's windows for as long as `send` says that they are wanted.
fn read_windows(input: &Input, send: impl Fn(Window) -> bool) -> anyhow::Result<()> {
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
        if positions < WINDOW_POSITIONS && bytes < WINDOW_BYTES {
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

/// The labelled text of each piece, and what there is to say of it.
fn label_window(
    args: &Args,
    variant: Variant,
    cores: &Cores<'_>,
    pieces: &[Piece],
    bar: &ProgressBar,
) -> anyhow::Result<Vec<(Vec<u8>, Summary)>> {
    let Some(first) = pieces.first() else { return Ok(Vec::new()) };
    let fields = Fields::new(&args.fields, &first.layout, args.ignore_clock);
    let read = cores.map(pieces, async |engine, piece| {
        let mut sheet = ParsedPiece::read(piece, variant, fields.clock);
        sheet.look_up_cached(engine, &fields).await;
        let (all, left) = (sheet.queries.len(), sheet.unlabelled().count());
        bar.inc_length(all as u64);
        bar.inc((all - left) as u64);
        // A sheet that is done is written while the processor still has it at hand.
        if left == 0 {
            ControlFlow::Break(sheet.write(&fields))
        } else {
            ControlFlow::Continue(sheet)
        }
    })?;
    let waiting = Vec::from_iter(read.iter().filter_map(|it| match it {
        ControlFlow::Continue(sheet) => Some(sheet),
        ControlFlow::Break(_) => None,
    }));
    cores.sweep(waiting.iter().flat_map(|sheet| sheet.unlabelled()).collect(), &fields, bar)?;
    let mut written = cores.map(&waiting, async |_, sheet| sheet.write(&fields))?.into_iter();
    Ok(read.into_iter().filter_map(|it| it.break_value().or_else(|| written.next())).collect())
}
