//! One entry of a list of positions, as a batch and `syzring probe` answer it.

use serde_json::json;
use shakmaty::uci::UciMove;
use syzring_engine::Request;
use syzring_positions::{
    entry::{self, ListEntry, Origin},
    review::{self, Clock},
};

use super::{
    document::{self, Format},
    error::QueryError,
    question::{Answer, Question},
    sources::Sources,
};

pub struct Found {
    pub answer: Answer,
    /// Whether the move that a game went on with is a slip, if that was judged.
    slip: Option<bool>,
}

/// How many positions are probed at once. On cold tables either number keeps a disk array busy.
///
/// More would only take memory while they stand in line, so running batches divide this number
/// between them, though each gets at least one. Even 512 batches then have fewer than 800 positions
/// under way, and a device refuses none before 2,048 wait.
pub fn window(question: Question) -> usize {
    if question.has_moves() { 8 } else { 64 }
}

pub async fn answer(
    sources: &Sources,
    question: Question,
    request: &mut Request,
    entry: &ListEntry,
) -> Result<Found, QueryError> {
    let position = entry.position()?;
    let answer = sources.answer(question, request, &position).await?;
    let slip = match (&answer, &entry.origin) {
        (Answer::Probe(report), Origin::Game { played, is_sound: true, .. })
            if report.scope.moves =>
        {
            let (clock, played) = (Clock::of(report.scope.metric), played.unwrap_or(UciMove::Null));
            let held = Box::pin(review::held_instead(request, clock, &position, report, played));
            Some(held.await?.is_some())
        }
        _ => None,
    };
    Ok(Found { answer, slip })
}

/// Appends the document that a single request would get, or an error, and a line end. For a
/// position from a game, it also tells which that is and what was played.
pub fn append_json_line(entry: &ListEntry, result: Result<&Found, &QueryError>, out: &mut Vec<u8>) {
    match result {
        Ok(found) => document::append(&found.answer, Format::Json, out),
        Err(error) => document::append_error(error, entry::shown(&entry.text), out),
    }
    if let Some(more) = about_game(entry, result.ok()) {
        // The two objects become one.
        out.pop();
        out.push(b',');
        out.extend_from_slice(&more.to_string().as_bytes()[1..]);
    }
    out.push(b'\n');
}

fn about_game(entry: &ListEntry, found: Option<&Found>) -> Option<serde_json::Value> {
    let Some(("game", game)) = entry.location.record else { return None };
    let (Some(Found { slip, .. }), Origin::Game { variant, played, .. }) = (found, &entry.origin)
    else {
        return Some(json!({ "game": game }));
    };
    let (fen, played) = (String::from_utf8_lossy(&entry.text), played.map(|mv| mv.to_string()));
    Some(
        json!({ "game": game, "variant": variant.name(), "fen": fen, "played": played, "slip": slip }),
    )
}
