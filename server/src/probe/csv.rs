//! One row of CSV for each position, quoted as RFC 4180 has it. What is unknown is left empty.

use syzring_engine::{Category, Dtz};

use crate::{batch::Outcome, document::uci, question::Answer};

pub const HEADER: &str = "fen,category,wdl,dtz,precise_dtz,dtm,dtw,dtc,best_uci,best_san,error\n";

pub fn append_row(outcome: &Outcome, out: &mut Vec<u8>) {
    append_text(String::from_utf8_lossy(&outcome.entry.text).trim(), out);
    out.push(b',');
    match &outcome.result {
        Ok(Answer::Probe(report, _)) => {
            let it = &report.position;
            out.extend_from_slice(it.category.name().as_bytes());
            out.push(b',');
            let (dtz, precise) = (it.dtz.map(|dtz| dtz.plies), it.dtz.and_then(Dtz::precise_plies));
            for value in [it.wdl.map(i32::from), dtz, precise, it.dtm, it.dtw, it.dtc] {
                if let Some(value) = value {
                    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
                }
                out.push(b',');
            }
            // Among moves of unknown value, the first is no better than the others.
            match report.moves.first().filter(|_| it.category != Category::Unknown) {
                Some(best) => {
                    uci(best.mv).append_ascii_to(out);
                    out.push(b',');
                    best.san.append_ascii_to(out);
                    out.push(b',');
                }
                None => out.extend_from_slice(b",,"),
            }
        }
        Ok(Answer::Mainline(_)) => unreachable!("--csv conflicts with --mainline"),
        Err(failure) => {
            out.extend_from_slice(b",,,,,,,,,");
            append_text(&failure.to_string(), out);
        }
    }
    out.push(b'\n');
}

fn append_text(text: &str, out: &mut Vec<u8>) {
    if text.contains([',', '"', '\n', '\r']) {
        out.extend_from_slice(format!("\"{}\"", text.replace('"', "\"\"")).as_bytes());
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}
