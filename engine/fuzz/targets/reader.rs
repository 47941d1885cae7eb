//! The input is a file of positions, in any format. Where it is cut makes no difference, its
//! records hold all its bytes, and a JSON array has the elements that serde_json finds in it. A note
//! that goes into a game comes out again.

#![no_main]

use std::iter;

use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use syzring_engine::Variant;
use syzring_positions::{
    label::notes,
    reader::{
        self, Content, Format, InputError, Options, Piece, Splitter, line,
        pgn::{Game, Variations},
    },
};

/// Stands for a long run of the next byte. A fuzzer would never reach the limits without it.
const RUN: u8 = 0x7f;
const RUN_BYTES: usize = reader::bytes::MAX_RECORD_BYTES / 2 - 4;
const MAX_RUNS: usize = 3;

fuzz_target!(|input: &[u8]| {
    let mut random = fastrand::Rng::with_seed(input.iter().copied().map(u64::from).sum());
    let text = if random.u8(..16) == 0 { with_runs(input) } else { input.to_vec() };
    let format = Format::NAMES.get(random.usize(..2 * Format::NAMES.len())).map(|it| it.1);
    let (pieces, ending) = split(&text, format, || usize::MAX);
    let (small, same) = split(&text, format, || random.usize(1..20).pow(random.u32(1..4)));
    let contents = describe(&pieces);
    assert_eq!((&contents, &ending), (&describe(&small), &same));

    if ending.is_ok() {
        let bytes = |piece: &Piece| piece.encoding.restore(piece.records().flat_map(|it| it.text).copied().collect());
        assert!(small.iter().flat_map(bytes).eq(text.iter().copied()));
    }
    if format.is_none() && text == input && let Ok(values) = serde_json::from_slice::<Vec<Value>>(&text) {
        let is_ambiguous = matches!(ending, Err(InputError::Ambiguous(_)));
        let is_late = text.iter().take_while(|byte| byte.is_ascii_whitespace()).count() > 100;
        assert!(is_ambiguous || is_late || (contents.len(), ending) == (values.len(), Ok(())));
    }
});

fn with_runs(input: &[u8]) -> Vec<u8> {
    let mut parts = input.splitn(MAX_RUNS + 1, |&byte| byte == RUN);
    let mut text = parts.next().unwrap_or_default().to_vec();
    for part in parts.filter(|part| !part.is_empty()) {
        text.extend(iter::repeat_n(part[0], RUN_BYTES));
        text.extend(part);
    }
    text
}

/// The records before an error count too: `syzring probe` answers them.
fn split(
    mut text: &[u8],
    format: Option<Format>,
    mut part_bytes: impl FnMut() -> usize,
) -> (Vec<Piece>, Result<(), InputError>) {
    let (mut splitter, mut pieces) = (Splitter::new(Options { format, ..Options::default() }), Vec::new());
    let mut parts = iter::from_fn(|| {
        text.first()?;
        text.split_off(..part_bytes().min(text.len()))
    });
    let fed = parts.try_for_each(|part| splitter.feed(part).map(|()| pieces.extend(splitter.take())));
    let ending = fed.and_then(|()| splitter.finish());
    pieces.extend(splitter.take());
    (pieces, ending)
}

fn describe(pieces: &[Piece]) -> Vec<String> {
    let contents = pieces.iter().flat_map(|piece| piece.contents(Variant::Standard));
    let contents = contents.filter_map(|(record, content)| {
        let content = match content {
            Content::Nothing => return None,
            Content::Header => "header".into(),
            Content::Position(text, variant) => {
                let _ = (line::separator(&text), line::has_open_operation(&text));
                format!("{:?}", line::position(&text, variant))
            }
            Content::Game => {
                let game = Game::read(record.text, Variant::Standard, Variations::Read);
                assert!(game.plies.iter().map(|ply| ply.spot).is_sorted());
                game.plies.iter().for_each(|ply| check_note(record.text, ply.spot, ply.spot == game.start));
                format!("{} {:?} {:?}", game.plies.len(), game.fault, game.faults_in_variations)
            }
            Content::Lacking(bad) | Content::Broken(bad) => bad.0,
        };
        Some(format!("{}: {content}", record.line))
    });
    contents.collect()
}

fn check_note(game: &[u8], spot: usize, is_start: bool) {
    let end = spot + notes::remarks_len(&game[spot..]);
    let (remarks, earlier) = notes::remove(game, spot..end, is_start);
    let subject = if is_start { notes::Subject::Start } else { notes::Subject::Move(&game[..spot]) };
    let note = notes::Note { result: "draw".into(), held: Some("Ke5".into()), ..Default::default() };
    let mut labelled = Vec::new();
    notes::insert(&note, subject, (&remarks, end == game.len()), b"\n", &mut labelled);
    let part = 0..labelled.len();
    labelled.extend(&game[end..]);
    let (back, found) = notes::remove(&labelled, part, is_start);
    assert!(found.is_some() && (back == remarks || earlier.is_some()), "{}", labelled.escape_ascii());
}
