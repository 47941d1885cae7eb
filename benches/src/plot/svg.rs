//! What every chart is drawn with: the sheet, text, and pens that can be told apart.

use std::fmt::Display;

use maud::{Markup, html};

pub const WIDTH: f64 = 760.0;
pub const LEFT: f64 = 60.0;
pub const RIGHT: f64 = WIDTH - 30.0;
pub const LEGEND_ROW: f64 = 20.0;

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
pub const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const DASHES: [Option<&str>; 4] = [None, Some("6 3"), Some("2 3"), Some("9 3 2 3")];
/// A circle, a square, a triangle, a diamond and a triangle on its tip, each from its centre.
const MARKERS: [&str; 5] = [
    "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0",
    "m-4 -4h8v8h-8z",
    "m0 -5.5l5 9h-10z",
    "m0 -5.5l5.5 5.5l-5.5 5.5l-5.5 -5.5z",
    "m0 5.5l5 -9h-10z",
];

/// A drawing of the full width.
pub struct Chart {
    pub title: String,
    pub height: f64,
    pub body: Markup,
}

/// Puts the charts one below the other, as a file or as a part of a page.
pub fn document(charts: &[Chart]) -> Markup {
    let top = |index| charts[..index].iter().fold(0.0, |sum, chart: &Chart| sum + chart.height);
    let height = top(charts.len());
    html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height) role="img"
            viewBox={ "0 0 " (WIDTH) " " (height) }
            font-family="sans-serif" font-size="13" fill="#222"
        {
            title { (printable(charts.first().map_or("", |chart| &chart.title))) }
            rect width="100%" height="100%" fill="white" {}
            @for (index, chart) in charts.iter().enumerate() {
                g transform={ "translate(0 " (top(index)) ")" } {
                    g font-size="15" { (text(LEFT, 26.0, "start", &chart.title)) }
                    (chart.body)
                }
            }
        }
        "\n"
    }
}

pub fn text(x: f64, y: f64, anchor: &str, words: impl Display) -> Markup {
    html! { text x=(x.round()) y=(y.round()) text-anchor=(anchor) { (printable(words)) } }
}

/// Text that explains, and so stands back.
pub fn caption(x: f64, y: f64, anchor: &str, words: impl Display) -> Markup {
    html! { g fill="#666" font-size="12" { (text(x, y, anchor, words)) } }
}

pub fn grid_line(path: &str) -> Markup {
    html! { path d=(path) stroke="#e4e4e4" {} }
}

/// XML has no way to write a control character.
fn printable(words: impl Display) -> String {
    words.to_string().replace(char::is_control, " ")
}

/// Keeps the end of a label that is too long, because that is where its value stands.
pub fn shorten(label: &str, max_chars: usize) -> String {
    match label.chars().count() {
        chars if chars <= max_chars => label.to_owned(),
        chars => ['…'].into_iter().chain(label.chars().skip(chars + 1 - max_chars)).collect(),
    }
}

/// The look of one series. Both numbers wrap around.
#[derive(Clone, Copy)]
pub struct Pen {
    /// Chooses the colour and the marker, which together differ for the first 30.
    pub colour: usize,
    pub dashes: usize,
}

impl Pen {
    /// Goes through the colours with solid lines first.
    pub fn nth(index: usize) -> Pen {
        Pen { colour: index, dashes: index / COLOURS.len() }
    }

    fn ink(self) -> &'static str {
        COLOURS[self.colour % COLOURS.len()]
    }

    pub fn line(self, path: &str, width: f64) -> Markup {
        let dashes = DASHES[self.dashes % DASHES.len()];
        html! {
            path d=(path) fill="none" stroke=(self.ink()) stroke-width=(width)
                stroke-dasharray=[dashes] {}
        }
    }

    pub fn marker(self, x: f64, y: f64) -> Markup {
        let path = format!("M{x:.1} {y:.1}{}", MARKERS[self.colour % MARKERS.len()]);
        html! { path d=(path) fill=(self.ink()) stroke="white" stroke-width="0.75" {} }
    }
}
