//! `/metrics`: the workers' tallies and the state of everything else, in Prometheus's format.
//!
//! Writing it reads only memory, procfs and sysfs, so it never waits for a disk.

mod storage;
mod tally;
mod text;

use std::{fs, sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use syzring_engine::Tablebase;
use syzring_upkeep::scrub::ScrubStatus;

pub use self::tally::{ABANDONED, Closing, Kind, Tally};
use self::{
    tally::{Count, DURATION_BOUNDS_MICROS, Histogram, READ_BOUNDS, ROUND_BOUNDS, STATUSES},
    text::{Family, Label, Text},
};
use super::log;

#[derive(Default)]
pub struct Metrics {
    tallies: Mutex<Vec<Arc<Tally>>>,
    scrub: Option<Arc<Mutex<ScrubStatus>>>,
    start_unix_seconds: u64,
    pub reloads: Count,
    pub last_reload_failed: Count,
    pub tables: Count,
}

/// The values that the HTTP layer supplies for one scrape, since this module cannot import it.
pub struct Gauges {
    pub is_ready: bool,
    pub cached_replies: usize,
    pub batch_bytes: usize,
    pub max_connections: usize,
    /// `None` without an access log.
    pub lost_access_log_lines: Option<u64>,
}

impl Metrics {
    pub fn new(scrub: Option<Arc<Mutex<ScrubStatus>>>) -> Metrics {
        let start_unix_seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Metrics { scrub, start_unix_seconds, ..Metrics::default() }
    }

    /// A tally for one more worker.
    pub fn tally(&self) -> Arc<Tally> {
        let tally = Arc::default();
        self.tallies.lock().push(Arc::clone(&tally));
        tally
    }

    /// The sum of one count over all workers.
    pub fn total(&self, count: impl Fn(&Tally) -> &Count) -> u64 {
        self.tallies.lock().iter().map(|tally| count(tally).get()).sum()
    }

    /// The text of `/metrics`. It names paths and hosts only if it `is_private`.
    pub fn render(&self, tablebase: &Tablebase, gauges: Gauges, is_private: bool) -> String {
        let mut text = Text::default();
        self.write_process(&mut text, tablebase);
        text.single("syzring_ready", "1 if /ready answers 200.", u8::from(gauges.is_ready));
        self.write_requests(&mut text);
        self.write_lacking_table(&mut text);
        text.single("syzring_reply_cache_entries", "Replies in the cache.", gauges.cached_replies);
        let help = "Memory that batches have reserved.";
        text.single("syzring_batch_memory_bytes", help, gauges.batch_bytes);
        self.write_connections(&mut text, gauges.max_connections);
        let help = "Lines that were left out of standard error.";
        text.single("syzring_log_dropped_lines_total", help, log::dropped_lines());
        if let Some(lines) = gauges.lost_access_log_lines {
            let help = "Lines that the access log has lost.";
            text.single("syzring_access_log_dropped_lines_total", help, lines);
        }
        storage::write_engine(&mut text, tablebase, is_private);
        if let Some(scrub) = &self.scrub {
            storage::write_scrub(&mut text, *scrub.lock());
        }
        text.0
    }

    fn write_requests(&self, text: &mut Text) {
        let mut family = text.family("syzring_requests_total", "Requests that have ended.");
        for (kind, route) in Kind::NAMES.iter().enumerate() {
            for (index, status) in STATUSES.iter().enumerate() {
                let total = self.total(|tally| &tally.requests[kind][index]);
                family.sample(&[("route", route), ("status", status)], total);
            }
        }
        let help = "Time from a request's head to its reply, or to the end of a batch.";
        let mut family = text.histograms("syzring_request_duration_seconds", help);
        for (kind, route) in Kind::NAMES.iter().enumerate() {
            let bounds = (&DURATION_BOUNDS_MICROS[..], 1e6);
            self.write_histogram(&mut family, &[("route", route)], bounds, |it| {
                &it.durations[kind]
            });
        }
        let help = "Reads that a probe or mainline waited for, if the reply cache lacked it.";
        let mut family = text.histograms("syzring_request_reads", help);
        self.write_histogram(&mut family, &[], (&READ_BOUNDS, 1.0), |it| &it.reads);
        let help = "The longest chain of dependent reads among those.";
        let mut family = text.histograms("syzring_request_rounds", help);
        self.write_histogram(&mut family, &[], (&ROUND_BOUNDS, 1.0), |it| &it.rounds);

        let hits = self.total(|it| &it.cache_hits);
        text.single("syzring_reply_cache_hits_total", "Replies taken from the cache.", hits);
        let misses = self.total(|it| &it.cache_misses);
        text.single("syzring_reply_cache_misses_total", "Replies that had to be made.", misses);
        let positions = self.total(|it| &it.batch_positions);
        text.single("syzring_batch_positions_total", "Lines of batch replies.", positions);
        let help = "Lines of batch replies that failed through the server's fault.";
        text.single("syzring_batch_failures_total", help, self.total(|it| &it.batch_failures));
    }

    fn write_lacking_table(&self, text: &mut Text) {
        let help = "Answers that lacked a WDL table, or else a DTZ table.";
        let mut family = text.family("syzring_answers_lacking_table_total", help);
        for kind in [Kind::Probe, Kind::Mainline, Kind::Batch].map(|kind| kind as usize) {
            for (index, metric) in ["wdl", "dtz"].iter().enumerate() {
                let total = self.total(|tally| &tally.lacking_table[kind][index]);
                family.sample(&[("route", &Kind::NAMES[kind]), ("metric", metric)], total);
            }
        }
    }

    fn write_histogram(
        &self,
        family: &mut Family<'_>,
        labels: &[Label<'_>],
        bounds: (&[u64], f64),
        histogram: impl Fn(&Tally) -> &Histogram,
    ) {
        let counts = (0..=bounds.0.len()).map(|at| self.total(|it| &histogram(it).buckets[at]));
        family.histogram(labels, bounds, counts, self.total(|it| &histogram(it).sum));
    }

    fn write_connections(&self, text: &mut Text, capacity: usize) {
        text.single("syzring_connections", "Open connections.", self.total(|it| &it.connections));
        text.single("syzring_max_connections", "How many may be open.", capacity);
        let help = "Memory held by replies that their clients have not taken.";
        text.single("syzring_unread_reply_bytes", help, self.total(|it| &it.unread_bytes));
        let help = "Connections that the server closed at one of its limits.";
        let mut family = text.family("syzring_connections_closed_total", help);
        for (index, reason) in Closing::NAMES.iter().enumerate() {
            family.sample(&[("reason", reason)], self.total(|it| &it.closings[index]));
        }
    }

    fn write_process(&self, text: &mut Text, tablebase: &Tablebase) {
        text.family("syzring_build_info", "The version, and the back end in use.")
            .sample(&[("version", &env!("CARGO_PKG_VERSION")), ("io", &tablebase.backend())], 1);
        text.single("syzring_tables", "Table files being served.", self.tables.get());
        text.single("syzring_reloads_total", "Reloads that succeeded.", self.reloads.get());
        let help = "1 if the last reload failed, so that older tables are served.";
        text.single("syzring_last_reload_failed", help, self.last_reload_failed.get());
        let help = "When the server started.";
        text.single("process_start_time_seconds", help, self.start_unix_seconds);
        if let Some(bytes) = resident_bytes() {
            text.single("process_resident_memory_bytes", "Resident memory.", bytes);
        }
    }
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<u64>().ok()? << 10)
}
