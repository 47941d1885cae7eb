//! What `doctor` has found, and how it is printed.
//!
//! A *fault* makes requests fail, or defeats something that the operator has set up. All else is
//! *advice*.

use std::io::{self, Write};

use anyhow::ensure;
use serde::Serialize;

/// The remedy for a damaged table.
pub const REPLACE: &str =
    "run `syzring download ENDGAME --no-dependencies`, which mends or replaces it";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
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
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn ok(&mut self, check: &'static str, message: impl ToString) {
        self.0.push(Finding {
            check,
            level: Level::Ok,
            message: message.to_string(),
            remedy: None,
        });
    }

    pub fn advice(&mut self, check: &'static str, message: impl ToString, remedy: impl ToString) {
        self.add(Level::Advice, check, message, remedy);
    }

    pub fn fault(&mut self, check: &'static str, message: impl ToString, remedy: impl ToString) {
        self.add(Level::Fault, check, message, remedy);
    }

    pub(super) fn add(
        &mut self,
        level: Level,
        check: &'static str,
        message: impl ToString,
        remedy: impl ToString,
    ) {
        let (message, remedy) = (message.to_string(), Some(remedy.to_string()));
        self.0.push(Finding { check, level, message, remedy });
    }

    pub(super) fn count(&self, level: Level) -> usize {
        self.0.iter().filter(|finding| finding.level == level).count()
    }

    /// Prints the findings, and fails if any is a fault.
    pub fn report(&self, json: bool) -> anyhow::Result<()> {
        let written = self.write(json, &mut io::stdout().lock());
        let faults = self.count(Level::Fault);
        ensure!(faults == 0, "found {faults} fault{}", if faults == 1 { "" } else { "s" });
        Ok(written?)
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
