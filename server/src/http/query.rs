//! The query string. Unknown keys are ignored; a known one may appear once.

use std::borrow::Cow;

use hyper::Uri;
use syzring_engine::{Metric, Scope};

use super::failure::Failure;
use crate::query::question::{DtcMode, Question};

#[derive(Default)]
pub struct Query<'a> {
    fen: Option<Cow<'a, str>>,
    moves: Option<bool>,
    metric: Option<Metric>,
    dtc: Option<DtcMode>,
}

impl Query<'_> {
    pub fn parse(uri: &Uri) -> Result<Query<'_>, Failure> {
        let mut query = Query::default();
        for (key, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            match (&*key, &*value) {
                ("fen", _) => set(&mut query.fen, "fen", value),
                ("moves", "true") => set(&mut query.moves, "moves", true),
                ("moves", "false") => set(&mut query.moves, "moves", false),
                ("moves", _) => bad("moves", "must be true or false"),
                ("metric", "dtz") => set(&mut query.metric, "metric", Metric::Dtz),
                ("metric", "wdl") => set(&mut query.metric, "metric", Metric::Wdl),
                ("metric", _) => bad("metric", "must be dtz or wdl"),
                ("dtc", "never") => set(&mut query.dtc, "dtc", DtcMode::Never),
                ("dtc", "auxiliary") => set(&mut query.dtc, "dtc", DtcMode::Auxiliary),
                ("dtc", "always") => set(&mut query.dtc, "dtc", DtcMode::Always),
                ("dtc", _) => bad("dtc", "must be never, auxiliary or always"),
                _ => Ok(()),
            }?;
        }
        Ok(query)
    }

    pub fn fen(&self) -> Result<&str, Failure> {
        self.fen.as_deref().ok_or(Failure::Parameter { name: "fen", problem: "is missing" })
    }

    /// The probe that the parameters describe.
    pub fn probe(&self) -> Question {
        let scope = Scope {
            moves: self.moves.unwrap_or(Scope::FULL.moves),
            metric: self.metric.unwrap_or(Scope::FULL.metric),
        };
        Question::Probe { scope, dtc: self.dtc.unwrap_or_default() }
    }
}

/// The path with only the parameters that we know, for the access log. Any other parameter may be a
/// credential.
pub fn without_unknown_parameters(path: &str, query: Option<&str>) -> String {
    let known =
        |pair: &&str| matches!(pair.split_once('='), Some(("fen" | "moves" | "metric" | "dtc", _)));
    let mut target = path.to_owned();
    for (index, pair) in query.unwrap_or_default().split('&').filter(known).enumerate() {
        target.extend([if index == 0 { "?" } else { "&" }, pair]);
    }
    target
}

fn set<T>(slot: &mut Option<T>, name: &'static str, value: T) -> Result<(), Failure> {
    slot.replace(value).map_or(Ok(()), |_| bad(name, "is given twice"))
}

fn bad(name: &'static str, problem: &'static str) -> Result<(), Failure> {
    Err(Failure::Parameter { name, problem })
}
