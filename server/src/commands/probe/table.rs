//! An answer for a person to read.
//!
//! The JSON gives each move's result for the opponent, who is then to move. Here it is for the
//! player who makes the move, and distances have no sign.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    iter,
};

use shakmaty::Color;
use syzring_engine::{Category, Dtz, Evaluation, Mainline, Report, Wdl};
use syzring_positions::review;

use crate::query::{document::uci, question::Answer};

pub fn write(answer: &Answer, turn: Color, out: &mut impl Write) -> io::Result<()> {
    match answer {
        Answer::Probe(report) => write_report(report, turn, out),
        Answer::Mainline(line) => write_line(line, turn, out),
    }
}

fn write_report(report: &Report, turn: Color, out: &mut impl Write) -> io::Result<()> {
    let root = &report.position;
    let mut summary = vec![root.category.to_string()];
    summary.extend(review::why_unknown(report).map(|cause| cause.to_string()));
    // An unknown move hides the category, but the position's own value still tells much.
    match (root.category, root.wdl) {
        (Category::Unknown, Some(Wdl::Win)) => summary.push("WDL win".to_owned()),
        (Category::Unknown, Some(Wdl::Loss)) => summary.push("WDL loss".to_owned()),
        _ => {}
    }
    summary.extend(distance(root.dtz).map(|dtz| format!("DTZ {dtz}")));
    summary.extend(remarks(root));
    writeln!(out, "{} to move: {}", player(turn), summary.join(", "))?;

    if !report.moves.is_empty() {
        writeln!(out, "\n{:<8} {:<6} {:<13} {:>5}", "Move", "UCI", "Result", "DTZ")?;
    }
    for child in &report.moves {
        let after = &child.after;
        let mut notes = remarks(after);
        notes.extend(child.mv.is_zeroing().then(|| "zeroing".to_owned()));
        notes.extend(review::why_move_unknown(after).map(|cause| cause.to_string()));
        let row = format!(
            "{:<8} {:<6} {:<13} {:>5}  {}",
            child.san.to_string(),
            uci(child.mv).to_string(),
            -after.category,
            distance(after.dtz).filter(|_| !after.checkmate).unwrap_or_default(),
            notes.join(", "),
        );
        writeln!(out, "{}", row.trim_end())?;
    }

    let all = iter::once(root).chain(report.moves.iter().map(|child| &child.after));
    let causes: BTreeSet<_> = all.filter_map(|it| Some(it.uncovered?.to_string())).collect();
    if !causes.is_empty() {
        writeln!(out, "\nSome values are left out: {}.", Vec::from_iter(causes).join(", "))?;
    }
    Ok(())
}

fn write_line(line: &Mainline, turn: Color, out: &mut impl Write) -> io::Result<()> {
    if !line.steps.is_empty() {
        writeln!(out, "{:>4}  {:<8} {:<6} {:>5}", "Ply", "Move", "UCI", "DTZ")?;
    }
    for (ply, step) in (1..).zip(&line.steps) {
        let (san, uci) = (step.san.to_string(), uci(step.mv).to_string());
        writeln!(out, "{ply:>4}  {san:<8} {uci:<6} {:>5}", step.dtz.plies.abs())?;
    }
    match line.winner {
        Some(winner) => writeln!(out, "{} wins.", player(winner)),
        None if line.dtz.plies == 0 => writeln!(out, "{} to move: draw", player(turn)),
        None => writeln!(out, "Drawn by the 50-move rule."),
    }
}

fn player(color: Color) -> &'static str {
    color.fold_wb("White", "Black")
}

/// `~` marks a distance that may be one ply short.
fn distance(dtz: Option<Dtz>) -> Option<String> {
    let dtz = dtz.filter(|dtz| dtz.plies != 0)?;
    Some(format!("{}{}", if dtz.precise { "" } else { "~" }, dtz.plies.abs()))
}

fn remarks(it: &Evaluation) -> Vec<String> {
    let endings = [
        (it.checkmate, "checkmate"),
        (it.stalemate, "stalemate"),
        (it.variant_win || it.variant_loss, "game over"),
        (it.insufficient_material, "insufficient material"),
    ];
    let endings = endings.into_iter().filter(|ending| ending.0).map(|(_, name)| name.to_owned());
    let distances = [("DTM", it.dtm), ("DTW", it.dtw), ("DTC", it.dtc)].into_iter().filter_map(
        |(name, value)| value.filter(|&value| value != 0).map(|n| format!("{name} {}", n.abs())),
    );
    endings.chain(distances).collect()
}
