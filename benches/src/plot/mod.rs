//! Charts as SVG, and the `plot` command, which draws the latency distributions of runs.

pub mod ecdf;
pub mod folder;
pub mod panels;
mod scale;
pub mod svg;

use std::{
    fs,
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, Result, ensure};

use self::{
    ecdf::{Curve, USUAL_PING_MS},
    folder::Folder,
    svg::Pen,
};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A CSV file of a run, `LABEL=FILE,FILE...` to pool several, or a folder of results
    #[arg(required = true, value_name = "CURVE")]
    curves: Vec<String>,
    /// Where to write the SVG
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The network's round trip, added to every request: gains far below it go unnoticed
    #[arg(long, value_name = "MS", default_value_t = USUAL_PING_MS)]
    ping: u16,
    /// The heading
    #[arg(long, default_value = ecdf::TITLE)]
    title: String,
    /// Say that the disks were modelled [default: if a results.json beside a run says so]
    #[arg(long)]
    modelled: bool,
}

/// Draws the files in one chart, and each folder in its own below that.
pub fn run(args: &Args) -> Result<()> {
    let (mut curves, mut charts, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_modelled = args.modelled;
    for argument in &args.curves {
        let path = Path::new(argument);
        if path.is_dir() {
            let mut folder = Folder::read(path)?;
            folder.modelled |= args.modelled;
            charts.extend(folder.charts(&args.title, args.ping)?);
            inputs.extend(folder.files());
        } else if !folder::is_table_of_results(path) {
            let (label, files) = label_and_files(argument);
            is_modelled |= files.iter().any(|file| folder::is_modelled(file));
            curves.push(Curve::read(label, Pen::nth(curves.len()), &files)?);
            inputs.extend(files);
        }
    }
    if !curves.is_empty() {
        charts
            .insert(0, ecdf::draw(&folder::heading(&args.title, is_modelled), &curves, args.ping));
    }
    ensure!(!charts.is_empty(), "these files hold figures of runs, and not their requests");
    output::reserve(slice::from_ref(&args.out), &inputs)?;
    fs::write(&args.out, svg::document(&charts).0)
        .with_context(|| format!("cannot write {}", args.out.display()))
}

fn label_and_files(argument: &str) -> (String, Vec<PathBuf>) {
    let path = Path::new(argument);
    match argument.rsplit_once('=') {
        Some((label, files)) if !path.exists() => {
            (label.into(), files.split(',').map(Into::into).collect())
        }
        _ => (path.file_stem().unwrap_or_default().to_string_lossy().into(), vec![path.into()]),
    }
}
