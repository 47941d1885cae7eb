//! `syzring label`: a file of positions or games, given back with what the tables know.

use syzring_positions::label::{self, Labelling};

use super::flags::{self, EngineArgs};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    label: label::Args,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(Args { label, engine }: &Args) -> anyhow::Result<()> {
    let (labelling, variant) = (Labelling::open(label)?, engine.tables.variant_or(label.variant));
    flags::with_tablebase(engine, |tablebase| labelling.run(tablebase, variant))
}
