//! `syzring label`: a file of positions or games, given back with what the tables know.

mod access;
mod earlier;
mod fields;
mod game;
pub mod notes;
mod output;
mod parsed;
mod records;
mod summary;
mod window;

use std::{
    io::{self, Write},
    num::NonZeroUsize,
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, ensure};
use indicatif::ProgressState;
use syzring_engine::{Tablebase, Variant};

use self::{
    fields::{Field, Fields},
    output::Output,
    summary::{Summary, Tally},
};
use crate::{
    file::{Input, InputArgs},
    pipeline::{self, Pipeline},
    progress, variant_named, verify_used,
};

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

    pub fn run(&self, tablebase: &Tablebase, variant: Variant) -> anyhow::Result<()> {
        let summary =
            self.output.write(&self.input.file, |out| self.label(tablebase, variant, out))?;
        let _ = write!(io::stderr(), "{summary}");
        summary.verdict()
    }

    fn label(
        &self,
        tablebase: &Tablebase,
        variant: Variant,
        out: &mut dyn Write,
    ) -> anyhow::Result<Summary> {
        let Labelling { args, input, output } = self;
        let (name, is_in_place) = (&input.name, output.is(&input.file));
        let threads = args.threads.map_or_else(pipeline::cores, NonZeroUsize::get);
        let pipeline = Pipeline::start(tablebase, threads, progress::anywhere(pipeline::describe))?;
        let mut summary = Summary::default();
        pipeline.read(input, window::all_of(input.clone())?, |window| {
            let fields = Arc::new(Fields::new(&args.fields, &window[0].layout, args.ignore_clock));
            for (text, part) in window::label(&pipeline, window, variant, &fields)? {
                out.write_all(&text)
                    .with_context(|| format!("cannot write {}", args.out.display()))?;
                summary
                    .add(part)
                    .for_each(|message| pipeline.say(format_args!("{name}:{message}")));
            }
            Ok(())
        })?;
        drop(pipeline);
        let (read, bad) = (summary.read(), summary[Tally::BadRecords]);
        // Any text can be taken for lines, as a program or a pickle with a FEN in it would be.
        let is_other_text = !input.has_named_format() && bad > read && (read == 0 || is_in_place);
        ensure!(
            !is_other_text,
            "most of {name} is not positions; if it is meant to be, give --format"
        );
        ensure!(read + bad + summary[Tally::BrokenGames] > 0, "{name} has no positions");
        ensure!(
            !is_in_place || summary[Tally::Failed] == 0,
            "a table has failed, so {name} is left as it was"
        );
        let _bar =
            progress::anywhere(|_: &ProgressState| "verifying the tables that were used".into());
        summary.unchecked = verify_used(tablebase, VERIFIED_PIECES, "labels")?;
        Ok(summary)
    }
}
