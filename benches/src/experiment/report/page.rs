//! The results as one HTML page, which has no script and loads nothing.

use std::slice;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    charts,
    tables::{self, Table},
};
use crate::{
    experiment::{results::Summary, rig::Kind},
    plot::{
        folder::heading,
        svg::{self, Chart},
    },
};

pub struct Charts {
    pub ecdf: Vec<Chart>,
    pub load: Vec<Chart>,
    pub trade: Vec<Chart>,
}

pub fn render(summary: &Summary, charts: &Charts) -> Markup {
    let title = heading("A syzring experiment", summary.provenance.modelled);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                p { (tables::origin(summary)) }
                @for warning in &summary.warnings { p.warning { (warning) } }
                (record(&tables::record(summary)))
                @if let Some(ratios) = tables::ratios(summary) { (table(&ratios)) }
                (table(&tables::figures(summary)))
                h2 { "Distributions" }
                (figures(&charts.ecdf))
                h2 { "Load" }
                (figures(&charts.load))
                @if charts.load.is_empty() {
                    p { "A chart of latency against load needs several loads of one kind." }
                }
                h2 { "Trade-offs" }
                (figures(&charts.trade))
                h2 { "Heads" }
                (heads(summary))
                h2 { "Flags and disk settings" }
                @for row in &summary.rows {
                    details {
                        summary { (row.cell.name) ", " (row.cell.load) }
                        (record(&tables::setup("command", row.setup)))
                    }
                }
            }
        }
    }
}

fn record(lines: &[(String, String)]) -> Markup {
    html! { dl { @for (name, value) in lines { dt { (name) } dd { (value) } } } }
}

fn table(table: &Table) -> Markup {
    html! {
        h2 { (table.title) }
        p { (table.explanation) }
        .wide { table {
            thead { tr { @for heading in &table.headings { th { (heading) } } } }
            tbody { @for row in &table.rows {
                tr { @for field in row {
                    td {
                        @if field.is_strong { strong { (field.text) } } @else { (field.text) }
                        @if let Some(spread) = &field.spread { " " small { (spread) } }
                    }
                } }
            } }
        } }
    }
}

fn figures(charts: &[Chart]) -> Markup {
    html! { @for chart in charts { (svg::document(slice::from_ref(chart))) } }
}

fn heads(summary: &Summary) -> Markup {
    if summary.provenance.rig != Kind::Virtual {
        return html! {
            p {
                "Only virtual time records where the heads are. On real disks, "
                code { "syzring-bench head-travel" }
                " gives the order of each disk's reads from a kernel trace."
            }
        };
    }
    let drawn = summary.rows.iter().filter_map(|row| Some((row.cell, charts::heads(row)?)));
    html! {
        p { "Each head's position over two seconds of the first repeat. Flash has no heads." }
        @for (index, (cell, chart)) in drawn.enumerate() {
            details open[index == 0] {
                summary { (cell.name) ", " (cell.load) }
                (svg::document(&[chart]))
            }
        }
    }
}
