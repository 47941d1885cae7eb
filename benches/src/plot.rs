//! Draws the empirical distribution functions of several runs on a logarithmic time axis.

use std::{
    fmt::{self, Write},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::samples::{self, Figure};

const WIDTH: f64 = 760.0;
const LEFT: f64 = 60.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 344.0;
const LEGEND_TOP: f64 = BOTTOM + 68.0;
const LEGEND_ROW: f64 = 20.0;
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
/// The axis starts no lower than this, because zero has no place on a logarithmic scale.
const SHORTEST_MS: f64 = 0.01;

#[derive(clap::Args)]
pub struct Args {
    /// A curve: a CSV file of `replay` or `experiment`, or `LABEL=FILE,FILE...` to pool several
    #[arg(required = true, value_name = "CURVE")]
    curves: Vec<String>,
    /// Where to write the SVG
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The network's round trip, added to every request: gains far below it go unnoticed
    #[arg(long, value_name = "MS", default_value_t = 30)]
    ping: u16,
    /// The heading
    #[arg(long, default_value = "Share of requests answered within a time")]
    title: String,
}

struct Curve {
    label: String,
    requests: usize,
    /// The latencies of the requests that were answered, in ascending order.
    answered_ms: Vec<f64>,
    /// The p50, p90, p99 and p99.9 of all requests.
    percentiles_ms: [f64; 4],
}

impl Curve {
    fn load(argument: &str) -> Result<Self> {
        let (label, files) = match argument.rsplit_once('=') {
            Some((label, files)) if !Path::new(argument).exists() => {
                (label.into(), files.split(',').collect())
            }
            _ => {
                let stem = Path::new(argument).file_stem().unwrap_or_default();
                (stem.to_string_lossy(), vec![argument])
            }
        };
        let mut pooled = Vec::new();
        for file in files {
            pooled.extend(samples::read_csv(Path::new(file))?);
        }
        let answered = pooled.iter().filter(|sample| sample.answered());
        let mut answered_ms: Vec<_> = answered.map(|sample| sample.latency_ms).collect();
        answered_ms.sort_by(f64::total_cmp);
        let percentiles_ms = samples::percentiles_ms(&pooled, [500, 900, 990, 999]);
        Ok(Self { label: label.into_owned(), requests: pooled.len(), answered_ms, percentiles_ms })
    }
}

pub fn run(args: &Args) -> Result<()> {
    let curves = args.curves.iter().map(|curve| Curve::load(curve)).collect::<Result<Vec<_>>>()?;
    let svg = Chart::new(&curves, args.ping.into()).draw(&args.title)?;
    fs::write(&args.out, svg).with_context(|| format!("cannot write {}", args.out.display()))
}

struct Chart<'a> {
    curves: &'a [Curve],
    ping_ms: f64,
    /// The labelled times, in ascending order. The first and the last are the ends of the axis.
    ticks_ms: Vec<f64>,
}

impl<'a> Chart<'a> {
    fn new(curves: &'a [Curve], ping_ms: f64) -> Self {
        let all = || curves.iter().flat_map(|curve| &curve.answered_ms).copied();
        let shortest = (all().reduce(f64::min).unwrap_or(0.0) + ping_ms).max(SHORTEST_MS);
        let longest = (all().fold(0.0, f64::max) + ping_ms).max(shortest);
        let mut ticks_ms: Vec<_> = (0..16)
            .flat_map(|decade| [1.0, 2.0, 5.0].map(|step| step * 10f64.powi(decade) / 100.0))
            .collect();
        ticks_ms.truncate(ticks_ms.partition_point(|&tick| tick <= longest) + 1);
        ticks_ms.drain(..ticks_ms.partition_point(|&tick| tick <= shortest) - 1);
        Self { curves, ping_ms, ticks_ms }
    }

    fn x(&self, ms: f64) -> f64 {
        let (first, last) = (self.ticks_ms[0], self.ticks_ms[self.ticks_ms.len() - 1]);
        LEFT + (RIGHT - LEFT) * (ms.max(first) / first).ln() / (last / first).ln()
    }

    fn y(share: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * share
    }

    fn draw(&self, title: &str) -> Result<String, fmt::Error> {
        let height = LEGEND_TOP + LEGEND_ROW * (self.curves.len() + 1) as f64;
        let mut svg = String::new();
        writeln!(
            svg,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#222">"##
        )?;
        writeln!(svg, "<title>{}</title>", escape(title))?;
        writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        writeln!(svg, r#"<text x="{LEFT}" y="26" font-size="15">{}</text>"#, escape(title))?;
        self.draw_axes(&mut svg)?;
        self.draw_legend(&mut svg)?;
        for (i, curve) in self.curves.iter().enumerate() {
            stroke(&mut svg, &self.steps(curve)?, i)?;
        }
        svg.push_str("</svg>\n");
        Ok(svg)
    }

    fn draw_axes(&self, svg: &mut String) -> fmt::Result {
        for percent in (0..=100).step_by(10) {
            let y = Self::y(f64::from(percent) / 100.0);
            writeln!(svg, r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e4e4e4"/>"##)?;
            text(svg, LEFT - 8.0, y + 4.0, "end", format_args!("{percent}%"))?;
        }
        for &ms in &self.ticks_ms {
            let x = self.x(ms);
            writeln!(svg, r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#e4e4e4"/>"##)?;
            text(svg, x, BOTTOM + 18.0, "middle", ms)?;
        }
        let caption = format!("response time in ms, with {} ms of ping added", self.ping_ms);
        text(svg, (LEFT + RIGHT) / 2.0, BOTTOM + 40.0, "middle", caption)
    }

    fn draw_legend(&self, svg: &mut String) -> fmt::Result {
        let column_x = |column: usize| RIGHT - 75.0 * (4 - column) as f64;
        for (column, name) in ["p50", "p90", "p99", "p99.9", "requests"].iter().enumerate() {
            text(svg, column_x(column), LEGEND_TOP, "end", name)?;
        }
        for (i, curve) in self.curves.iter().enumerate() {
            let y = LEGEND_TOP + LEGEND_ROW * (i + 1) as f64;
            stroke(svg, &format!("M{LEFT} {}h24", y - 4.0), i)?;
            text(svg, LEFT + 32.0, y, "start", escape(&curve.label))?;
            for (column, ms) in curve.percentiles_ms.into_iter().enumerate() {
                text(svg, column_x(column), y, "end", Figure(ms + self.ping_ms))?;
            }
            text(svg, column_x(4), y, "end", curve.requests)?;
        }
        Ok(())
    }

    /// Returns a curve as an SVG path. It has one step for each column of pixels, so that the file
    /// does not grow with the run. It ends at the slowest answer, below the top if requests failed.
    fn steps(&self, curve: &Curve) -> Result<String, fmt::Error> {
        let columns: Vec<_> =
            curve.answered_ms.iter().map(|ms| self.x(ms + self.ping_ms).round()).collect();
        let mut path = format!("M{} {BOTTOM}", columns.first().unwrap_or(&LEFT));
        let mut answered = 0;
        for column in columns.chunk_by(|a, b| a == b) {
            answered += column.len();
            let y = Self::y(answered as f64 / curve.requests as f64);
            write!(path, "H{}V{y:.1}", column[0])?;
        }
        Ok(path)
    }
}

fn stroke(svg: &mut String, path: &str, curve: usize) -> fmt::Result {
    let colour = COLOURS[curve % COLOURS.len()];
    let dashes = if curve < COLOURS.len() { "" } else { r#" stroke-dasharray="6 3""# };
    writeln!(svg, r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="2"{dashes}/>"#)
}

fn text(svg: &mut String, x: f64, y: f64, anchor: &str, words: impl fmt::Display) -> fmt::Result {
    writeln!(svg, r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{words}</text>"#)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
