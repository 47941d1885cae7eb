//! `syzring doctor`: examines what a server with the same flags would find. It changes nothing.
//!
//! A *fault* makes requests fail, or defeats something that the operator has set up. All else is
//! *advice*.

mod array;
mod gaps;
mod process;
mod storage;
mod tables;

use std::io::{self, Write};

use anyhow::ensure;
use serde::Serialize;

use super::serve;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    server: serve::Args,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Advice,
    Fault,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    message: String,
    remedy: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, check: &'static str, message: impl ToString) {
        self.0.push(Finding {
            check,
            level: Level::Ok,
            message: message.to_string(),
            remedy: None,
        });
    }

    fn advice(&mut self, check: &'static str, message: impl ToString, remedy: impl ToString) {
        self.add(Level::Advice, check, message, remedy);
    }

    fn fault(&mut self, check: &'static str, message: impl ToString, remedy: impl ToString) {
        self.add(Level::Fault, check, message, remedy);
    }

    fn add(
        &mut self,
        level: Level,
        check: &'static str,
        message: impl ToString,
        remedy: impl ToString,
    ) {
        let (message, remedy) = (message.to_string(), Some(remedy.to_string()));
        self.0.push(Finding { check, level, message, remedy });
    }

    fn count(&self, level: Level) -> usize {
        self.0.iter().filter(|finding| finding.level == level).count()
    }

    fn write(&self, json: bool, out: &mut impl Write) -> io::Result<()> {
        let (faults, advice) = (self.count(Level::Fault), self.count(Level::Advice));
        if json {
            let report =
                serde_json::json!({ "findings": self.0, "faults": faults, "advice": advice });
            return writeln!(out, "{report}");
        }
        for Finding { check, level, message, remedy } in &self.0 {
            let level = match level {
                Level::Ok => "ok",
                Level::Advice => "advice",
                Level::Fault => "FAULT",
            };
            writeln!(out, "{level:<7} {check:<12} {message}")?;
            if let Some(remedy) = remedy {
                writeln!(out, "{:20} -> {remedy}", "")?;
            }
        }
        Ok(())
    }
}

pub fn run(Args { json, server }: Args) -> anyhow::Result<()> {
    let mut findings = Findings::default();
    let files = tables::examine(&server.tables(), server.config(), &mut findings)?;
    storage::examine_disk_cache(&server.tables(), &mut findings);
    tables::examine_scrub(&server.scrub, &mut findings);
    storage::examine(&files, &server.config(), &mut findings);
    process::examine(server, &files, &mut findings);

    let written = findings.write(json, &mut io::stdout().lock());
    let faults = findings.count(Level::Fault);
    ensure!(faults == 0, "found {faults} fault{}", if faults == 1 { "" } else { "s" });
    Ok(written?)
}
