//! Lists the slowest requests for a position, with what held them up.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use serde::Serialize;
use syzring_positions::access_log::{Delay, LoggedRequest};

use crate::http::without_unknown_parameters;

pub struct Slowest {
    top: usize,
    /// Of two requests that took equally long, the one with the lower number comes first.
    rows: BTreeMap<(Reverse<Duration>, u64), Row>,
}

#[derive(Serialize)]
pub struct Row {
    time: Option<String>,
    path: String,
    status: Option<u16>,
    duration_ms: f64,
    #[serde(flatten)]
    delay: Option<Delay>,
}

impl Slowest {
    pub fn new(top: usize) -> Slowest {
        Slowest { top, rows: BTreeMap::new() }
    }

    pub fn add(&mut self, number: u64, entry: LoggedRequest) {
        let Some(duration) = entry.duration else { return };
        let rank = (Reverse(duration), number);
        if self.rows.len() == self.top && self.rows.keys().next_back().is_none_or(|it| *it < rank) {
            return;
        }
        // A proxy logs whatever parameters a client sends, and some are credentials.
        let query = entry.target.split_once('?').map(|(_, query)| query);
        let path = without_unknown_parameters(entry.path(), query);
        let LoggedRequest { time, status, delay, .. } = entry;
        let duration_ms = (duration.as_secs_f64() * 1e6).round() / 1e3;
        self.rows.insert(rank, Row { time, path, status, duration_ms, delay });
        if self.rows.len() > self.top {
            self.rows.pop_last();
        }
    }

    pub fn rank(self) -> Vec<Row> {
        self.rows.into_values().collect()
    }
}

pub fn print(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let mut print = |cells: [&str; 4], rest: &str| {
        // Anyone may have written the log, so none of it gets to control the terminal.
        let rest = rest.replace(char::is_control, "\u{fffd}");
        writeln!(out, "{}  {rest}", cells.map(|cell| format!("{cell:>10}")).join(" "))
    };
    if !rows.is_empty() {
        print(["\nSlowest ms", "queue ms", "disk ms", "status"], "request")?;
    }
    let ms = |ms: Option<f64>| ms.map_or("-".into(), |ms| format!("{ms:.2}"));
    for Row { path, status, duration_ms, delay, .. } in rows {
        let delay = delay.as_ref();
        let times = [Some(*duration_ms), delay.map(|it| it.queue_ms), delay.map(|it| it.disk_ms)];
        let [total, queue, disk] = times.map(ms);
        print([&total, &queue, &disk, &status.unwrap_or_default().to_string()], path)?;
        if let Some(Delay { device, tables, .. }) = delay {
            print([""; 4], &format!("  device {device}, tables {}", tables.join(" ")))?;
        }
    }
    Ok(())
}
