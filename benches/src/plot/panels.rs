//! Draws points and lines in a grid of small panels that share one legend.

use itertools::Itertools;
use maud::{Markup, html};

pub use super::scale::Scale;
use super::svg::{Chart, LEFT, LEGEND_ROW, Pen, RIGHT, caption, grid_line, shorten, text};

/// The room between two panels, which holds the labels of the right one's axis.
const GAP: f64 = 76.0;
/// The room above a panel for its heading, and below it for the labels of its axis.
const ABOVE: f64 = 28.0;
const BELOW: f64 = 48.0;

pub struct Panels {
    pub title: String,
    /// How to read the chart, a line at a time.
    pub notes: Vec<String>,
    pub columns: usize,
    pub panel_height: f64,
    pub panels: Vec<Panel>,
    pub legend: Vec<(Pen, String)>,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Markers,
    JoinedMarkers,
    /// A thin line alone, for very many points.
    Trace,
}

pub struct Panel {
    pub heading: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<(Pen, Vec<Point>)>,
}

#[derive(Clone)]
pub struct Axis {
    /// Panels that stand one above the other may leave this empty, but for the last.
    pub label: String,
    pub scale: Scale,
}

/// A point that is not finite is left out.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub x_bar: Option<[f64; 2]>,
    pub y_bar: Option<[f64; 2]>,
}

impl Panels {
    pub fn draw(self) -> Chart {
        let width = (RIGHT - LEFT + GAP) / self.columns as f64 - GAP;
        let mut y = 34.0;
        let mut parts = Vec::new();
        for row in self.panels.chunks(self.columns) {
            let vertical = [y + ABOVE + self.panel_height, y + ABOVE];
            for (column, panel) in row.iter().enumerate() {
                let left = LEFT + (width + GAP) * column as f64;
                parts.push(panel.draw([left, left + width], vertical, self.style));
            }
            y = vertical[0] + if row[0].x.label.is_empty() { 0.0 } else { BELOW };
        }

        let is_short = self.legend.iter().all(|(_, label)| label.chars().count() <= 40);
        for row in self.legend.chunks(if is_short { 2 } else { 1 }) {
            y += LEGEND_ROW;
            for ((pen, label), x) in row.iter().zip([LEFT, (LEFT + RIGHT + GAP) / 2.0]) {
                parts.push(html! {
                    @if self.style != Style::Markers {
                        (pen.line(&format!("M{x} {}h24", y - 4.0), 2.0))
                    }
                    (pen.marker(x + 12.0, y - 4.0))
                    (text(x + 32.0, y, "start", shorten(label, 90)))
                });
            }
        }
        y += 6.0;
        for note in &self.notes {
            y += 17.0;
            parts.push(caption(LEFT, y, "start", note));
        }
        Chart { title: self.title, height: y + 14.0, body: html! { @for part in parts { (part) } } }
    }
}

impl Panel {
    fn draw(&self, horizontal: [f64; 2], vertical: [f64; 2], style: Style) -> Markup {
        let ([left, right], [bottom, top]) = (horizontal, vertical);
        let x = |value| self.x.scale.place(value, horizontal);
        let y = |value| self.y.scale.place(value, vertical);
        let series = self.series.iter().map(|(pen, points)| {
            let finite = points.iter().filter(|point| point.x.is_finite() && point.y.is_finite());
            (*pen, Vec::from_iter(finite))
        });
        let series = Vec::from_iter(series);
        let line = |points: &[&Point]| {
            format!("M{}", points.iter().map(|p| format!("{:.1} {:.1}", x(p.x), y(p.y))).join("L"))
        };
        html! {
            g font-weight="bold" { (text(left, top - 9.0, "start", &self.heading)) }
            @for &tick in &self.y.scale.ticks {
                (grid_line(&format!("M{left} {:.1}H{right}", y(tick))))
                g font-size="12" { (text(left - 6.0, y(tick) + 4.0, "end", tick)) }
            }
            @for &tick in &self.x.scale.ticks {
                (grid_line(&format!("M{:.1} {top}V{bottom}", x(tick))))
                @if !self.x.label.is_empty() {
                    g font-size="12" { (text(x(tick), bottom + 17.0, "middle", tick)) }
                }
            }
            (text(left.midpoint(right), bottom + 36.0, "middle", &self.x.label))
            g transform={ "translate(" (left - 45.0) " " (top.midpoint(bottom)) ") rotate(-90)" } {
                (text(0.0, 0.0, "middle", &self.y.label))
            }
            @for (pen, points) in series.iter().filter(|(_, points)| !points.is_empty()) {
                @let solid = Pen { dashes: 0, ..*pen };
                @for point in points {
                    @if let Some([from, to]) = point.x_bar.map(|bar| bar.map(x)) {
                        (solid.line(&format!("M{from:.1} {:.1}H{to:.1}", y(point.y)), 1.0))
                    }
                    @if let Some([from, to]) = point.y_bar.map(|bar| bar.map(y)) {
                        (solid.line(&format!("M{:.1} {from:.1}V{to:.1}", x(point.x)), 1.0))
                    }
                }
                @match style {
                    Style::Markers => {}
                    Style::JoinedMarkers => (pen.line(&line(points), 2.0)),
                    Style::Trace => (solid.line(&line(points), 1.0)),
                }
            }
            @if style != Style::Trace {
                // The first series is the control, which no other marker may hide.
                @for (pen, points) in series.iter().rev() {
                    @for point in points { (pen.marker(x(point.x), y(point.y))) }
                }
            }
        }
    }
}
