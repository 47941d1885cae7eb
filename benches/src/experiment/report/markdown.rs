//! The results as Markdown, which is also what the command prints.

use itertools::Itertools;

use super::tables::{self, Field, Table};
use crate::experiment::results::Summary;

pub fn render(summary: &Summary) -> String {
    let record = tables::record(summary).into_iter().map(|(name, value)| {
        format!("    {:9} {value}", name + ":").replace(char::is_control, " ")
    });
    let mut blocks = vec![tables::origin(summary), Vec::from_iter(record).join("\n")];
    blocks.extend(summary.warnings.iter().map(|warning| format!("> **{}**", escape(warning))));
    blocks.extend(tables::ratios(summary).iter().chain([&tables::figures(summary)]).map(table));
    blocks.join("\n\n") + "\n"
}

fn table(Table { title, explanation, headings, rows }: &Table) -> String {
    let rule = "---|".repeat(headings.len());
    let headings = headings.iter().map(|heading| escape(heading)).join(" | ");
    let rows =
        rows.iter().map(|row| format!("| {} |", row.iter().map(field).join(" | "))).join("\n");
    format!("## {title}\n\n{}\n\n| {headings} |\n|{rule}\n{rows}", escape(explanation))
}

fn field(Field { text, spread, is_strong }: &Field) -> String {
    let text = if *is_strong { format!("**{}**", escape(text)) } else { escape(text) };
    [text].iter().chain(spread).join(" ")
}

/// Keeps a name from ending its cell, or from becoming markup.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if r"\`*<[|&~".contains(c) {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped
}
