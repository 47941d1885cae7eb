//! The reads of one request, as a table and in the Trace Event Format that Perfetto opens.

use std::{
    io::{self, Write},
    time::Duration,
};

use serde_json::{Value, json};
use syzring_engine::{Cost, ReadTrace, Request};

pub fn write_table(request: &Request, elapsed: Duration, out: &mut impl Write) -> io::Result<()> {
    let millis = |time: Duration| time.as_secs_f64() * 1e3;
    writeln!(
        out,
        "{:>5}  {:<14} {:<13} {:>12} {:>7} {:>9} {:>9} {:>9}",
        "Round", "Table", "Purpose", "Offset", "Bytes", "Queued", "Submitted", "Completed",
    )?;
    for read in in_order_asked(request.trace()) {
        writeln!(
            out,
            "{:>5}  {:<14} {:<13} {:>12} {:>7} {:>9.3} {:>9.3} {:>9.3}{}{}{}",
            read.round,
            read.table.to_string(),
            read.purpose,
            read.offset,
            read.len_bytes,
            millis(read.queued),
            millis(read.submitted),
            millis(read.completed),
            if read.from_prefix { "  prefix" } else { "" },
            if read.from_disk_cache { "  disk cache" } else { "" },
            if read.speculative { "  speculative" } else { "" },
        )?;
    }
    let (Cost { lookups, reads, rounds, .. }, total) = (request.cost(), millis(elapsed));
    writeln!(
        out,
        "Times are in ms. Lookups {lookups}, reads {reads}, rounds {rounds}, total {total:.3}.\n"
    )
}

/// Slices on one track must nest, and reads overlap, so each read has a track of its own.
pub fn events(reads: &[ReadTrace], elapsed: Duration) -> Value {
    let slice = |track: usize, name: String, from: Duration, to: Duration, args: Value| {
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        let (ts, dur) = (micros(from), micros(to.saturating_sub(from)));
        json!({"ph": "X", "pid": 1, "tid": track, "name": name, "ts": ts, "dur": dur, "args": args})
    };
    let track_name = |track: usize, name: String| {
        let args = json!({"name": name});
        json!({"ph": "M", "pid": 1, "tid": track, "name": "thread_name", "args": args})
    };
    let mut events = vec![
        track_name(1, "request".to_owned()),
        slice(1, "request".to_owned(), Duration::ZERO, elapsed, json!({"reads": reads.len()})),
    ];
    for (track, read) in (2..).zip(in_order_asked(reads)) {
        let args = json!({
            "table": read.table.to_string(),
            "purpose": read.purpose.to_string(),
            "offset": read.offset,
            "bytes": read.len_bytes,
            "round": read.round,
            "speculative": read.speculative,
            "prefix": read.from_prefix,
            "disk_cache": read.from_disk_cache,
        });
        let name = format!("{} {}", read.table, read.purpose);
        events.extend([
            track_name(track, format!("round {}", read.round)),
            slice(track, "queued".to_owned(), read.queued, read.submitted, json!({})),
            slice(track, name, read.submitted, read.completed, args),
        ]);
    }
    json!({"displayTimeUnit": "ms", "traceEvents": events})
}

fn in_order_asked(reads: &[ReadTrace]) -> Vec<&ReadTrace> {
    let mut reads: Vec<_> = reads.iter().collect();
    reads.sort_by_key(|read| (read.queued, read.submitted, read.offset));
    reads
}
