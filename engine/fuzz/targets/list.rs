//! The input is a list of positions, as a batch or a file has it. Where it is cut makes no
//! difference, and a JSON array has the elements that serde_json finds in it.

#![no_main]

// The server's own source: building all of the server for this would take many minutes.
#[path = "../../../server/src/input/list.rs"]
mod list;

use std::iter;

use libfuzzer_sys::fuzz_target;
use list::{Entry, ListError, Splitter};
use serde_json::Value;

/// Stands for a run of the next byte that is nearly as long as a line may be. A fuzzer would take
/// long to reach the limits without it.
const RUN: u8 = 0x7f;
const MAX_RUNS: usize = 20;

fuzz_target!(|input: &[u8]| {
    let list = with_runs(input);
    let whole = split(&list, || usize::MAX);
    assert_eq!(split(&list, || 1), whole);
    let mut random = fastrand::Rng::with_seed(input.iter().copied().map(u64::from).sum());
    assert_eq!(split(&list, || random.usize(..20).pow(random.u32(1..4))), whole);

    // Only with runs can an element be too long.
    if list == input
        && let Ok(values) = serde_json::from_slice::<Vec<Value>>(&list)
    {
        let (entries, ending) = whole;
        assert_eq!((entries.len(), ending), (values.len(), Ok(())));
        for ((entry, value), number) in entries.into_iter().zip(values).zip(1..) {
            assert_eq!(entry.number, number);
            match value {
                Value::String(text) => assert_eq!(entry.text, text),
                value => assert_eq!(serde_json::from_slice::<Value>(&entry.text).unwrap(), value),
            }
        }
    }
});

fn with_runs(input: &[u8]) -> Vec<u8> {
    let mut parts = input.splitn(MAX_RUNS, |&byte| byte == RUN);
    let mut list = parts.next().unwrap_or_default().to_vec();
    for part in parts.filter(|part| !part.is_empty()) {
        list.extend(iter::repeat_n(part[0], syzring_engine::fen::MAX_FEN_BYTES - 4));
        list.extend(part);
    }
    list
}

/// The entries before an error count too: `syzring probe` answers them.
fn split(
    mut list: &[u8],
    mut piece_bytes: impl FnMut() -> usize,
) -> (Vec<Entry>, Result<(), ListError>) {
    let (mut splitter, mut entries) = (Splitter::default(), Vec::new());
    let mut pieces = iter::from_fn(|| {
        list.first()?;
        list.split_off(..piece_bytes().min(list.len()))
    });
    let fed = pieces.try_for_each(|piece| splitter.feed(piece, &mut entries));
    let ending = fed.and_then(|()| splitter.finish(&mut entries));
    (entries, ending)
}
