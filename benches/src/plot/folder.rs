//! Finds the runs in a folder of results, and decides which of them share a curve and a chart.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::{
    ecdf::{self, Curve},
    svg::{COLOURS, Chart, Pen},
};

/// The files in which an experiment gives its figures. Its other CSV files hold requests.
pub const RESULTS_JSON: &str = "results.json";
pub const SUMMARY_CSV: &str = "summary.csv";
pub const RUNS_CSV: &str = "runs.csv";

/// Whether `plot results/*.csv` has to pass over this file.
pub fn is_table_of_results(path: &Path) -> bool {
    [SUMMARY_CSV, RUNS_CSV].iter().any(|name| path.ends_with(name))
        && path.with_file_name(RESULTS_JSON).exists()
}

/// Whether this file lies among the results of an experiment on the model.
pub fn is_modelled(file: &Path) -> bool {
    file.parent().is_some_and(|folder| Folder::read(folder).is_ok_and(|it| it.modelled))
}

/// Every chart of a model's figures says so.
pub fn heading(title: &str, is_modelled: bool) -> String {
    if is_modelled { format!("{title} (modelled disks)") } else { title.to_owned() }
}

/// The part of an experiment's JSON that says where its runs are.
#[derive(Default, Deserialize)]
pub struct Folder {
    #[serde(skip)]
    path: PathBuf,
    pub modelled: bool,
    rows: Vec<Row>,
}

#[derive(Default, Deserialize)]
struct Row {
    name: String,
    condition: String,
    variant: String,
    load: String,
    runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    file: PathBuf,
}

impl Folder {
    pub fn read(path: &Path) -> Result<Folder> {
        let json = path.join(RESULTS_JSON);
        let folder = match fs::read_to_string(&json) {
            Ok(text) => serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .with_context(|| format!("{} is not an experiment's result", json.display()))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Folder::of_csv_files(path)
                .with_context(|| format!("cannot read {}", path.display()))?,
            Err(error) => return Err(error).context(format!("cannot read {}", json.display())),
        };
        ensure!(!folder.rows.is_empty(), "{} holds no results", path.display());
        Ok(Folder { path: path.to_owned(), ..folder })
    }

    /// Pools the files whose names differ only in their repeat, as `a.r1.csv` and `a.r2.csv` do.
    fn of_csv_files(path: &Path) -> io::Result<Folder> {
        let names: Vec<_> = fs::read_dir(path)?.map_ok(|entry| entry.file_name()).try_collect()?;
        let mut rows = Vec::<Row>::new();
        for file in names.into_iter().filter(|it| it != SUMMARY_CSV && it != RUNS_CSV).sorted() {
            let file_name = file.to_string_lossy();
            let Some(stem) = file_name.strip_suffix(".csv") else { continue };
            let repeated = stem.rsplit_once(".r").filter(|(_, n)| n.parse::<u16>().is_ok());
            let name = repeated.map_or(stem, |(name, _)| name).to_owned();
            let run = Run { file: file.into() };
            match rows.iter_mut().find(|row| row.name == name) {
                Some(row) => row.runs.push(run),
                None => rows.push(Row { name, runs: vec![run], ..Row::default() }),
            }
        }
        Ok(Folder { rows, ..Folder::default() })
    }

    /// The files that the charts are made from.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let runs = self.rows.iter().flat_map(|row| &row.runs).map(|run| self.path.join(&run.file));
        runs.chain([self.path.join(RESULTS_JSON)])
    }

    /// A few curves share a chart, with dashes for their loads. Many get a chart for each load and
    /// condition, in which the control stands beside its variants.
    pub fn charts(&self, title: &str, ping_ms: u16) -> Result<Vec<Chart>> {
        let draw = |title: &str, curves: Vec<Curve>| {
            ecdf::draw(&heading(title, self.modelled), &curves, ping_ms)
        };
        let names = Vec::from_iter(self.rows.iter().map(|row| &row.name).unique());
        let loads = Vec::from_iter(self.rows.iter().map(|row| &row.load).unique());
        if self.rows.len() <= COLOURS.len() {
            let curves = self.rows.iter().map(|row| {
                let index = |all: &[&String], one| all.iter().take_while(|&&it| it != one).count();
                let pen =
                    Pen { colour: index(&names, &row.name), dashes: index(&loads, &row.load) };
                self.curve(row, list(&[&row.name, &row.load]), pen)
            });
            return Ok(vec![draw(title, curves.try_collect()?)]);
        }

        let mut charts = Vec::new();
        let sections = self.rows.iter().map(Row::section).unique();
        for (load, section) in loads.into_iter().cartesian_product(sections) {
            let rows = self.rows.iter().filter(|row| row.load == *load && row.section() == section);
            let curves = rows.enumerate().map(|(index, row)| {
                let label = if section.is_empty() { &row.name } else { &row.variant };
                self.curve(row, label.clone(), Pen::nth(index))
            });
            let curves: Vec<_> = curves.try_collect()?;
            if !curves.is_empty() {
                // The usual title would leave no room for what tells the charts apart.
                let title = if title == ecdf::TITLE && !load.is_empty() { "" } else { title };
                charts.push(draw(&list(&[title, load, section]), curves));
            }
        }
        Ok(charts)
    }

    fn curve(&self, row: &Row, label: String, pen: Pen) -> Result<Curve> {
        let files = row.runs.iter().map(|run| self.path.join(&run.file));
        Curve::read(label, pen, &Vec::from_iter(files))
    }
}

impl Row {
    /// Conditions without variants are compared with each other, so they stay together.
    fn section(&self) -> &str {
        if self.variant.is_empty() { "" } else { &self.condition }
    }
}

/// Joins those of the parts that are not empty.
pub fn list(parts: &[&str]) -> String {
    parts.iter().filter(|part| !part.is_empty()).join(", ")
}
