//! Says how two servers' replies to one request differ, in what the API fixes.
//!
//! Left open are the order of moves that tie, the wording of a refusal, the fields that syzring has
//! added, and the category of a position whose best move is uncertain.

use std::collections::BTreeSet;

use anyhow::Result;
use bytes::Bytes;
use hyper::Response;
use itertools::Itertools;
use serde_json::Value;

use crate::{answer, workload::Request};

/// The fields of lila-tablebase's documents, in the order in which they are compared. A position's
/// own values come before its moves, and a distance before the category that follows from it.
const FIELDS: [&str; 18] = [
    "uci",
    "san",
    "zeroing",
    "conversion",
    "checkmate",
    "stalemate",
    "variant_win",
    "variant_loss",
    "insufficient_material",
    "dtz",
    "precise_dtz",
    "dtm",
    "dtw",
    "dtc",
    "category",
    "winner",
    "moves",
    "mainline",
];

/// The first difference, if there is one. A failure is one, even if both servers have failed alike.
pub fn between(request: &Request, replies: [&Result<Response<Bytes>>; 2]) -> Option<String> {
    let [Ok(new), Ok(old)] = replies else {
        let [new, old] = replies.map(|reply| match reply {
            Ok(reply) => format!("status {}", reply.status().as_u16()),
            Err(error) => format!("no reply ({})", error.root_cause()),
        });
        return Some(format!("new {new}, old {old}"));
    };
    match [new, old].map(|reply| reply.status().as_u16()) {
        [200, 200] => of_bodies(request, [new.body(), old.body()]),
        [new, old] if new != old => Some(format!("status: new {new}, old {old}")),
        [both, _] => (!request.excuses(both)).then(|| format!("both failed with status {both}")),
    }
}

fn of_bodies(request: &Request, bodies: [&[u8]; 2]) -> Option<String> {
    let document = |body| serde_json::from_slice(body).ok().filter(|it: &Value| has(it, "dtz"));
    let mut documents = bodies.map(document);
    if let [Some(new), Some(old)] = &mut documents
        && answer::leaves_category_open(old["moves"][0]["category"].as_str())
    {
        old["category"] = new["category"].clone();
    }
    match documents {
        [Some(new), Some(old)] if new == old => None,
        [Some(new), Some(old)] => of_values("", &new, &old).or_else(|| {
            let [new_ranks, old_ranks] = bodies.map(|body| answer::ranks(request, body));
            let place = new_ranks.iter().zip(&old_ranks).position(|(new, old)| new != old)?;
            let [new, old] = [&new, &old].map(|it| &it["moves"][place]["uci"]);
            Some(contrast(&format!("order of moves, at place {}", place + 1), new, old))
        }),
        [None, Some(_)] => Some("the new reply is no answer, despite status 200".into()),
        [Some(_), None] => Some("the old reply is no answer, despite status 200".into()),
        [None, None] => Some("neither reply is an answer, despite status 200".into()),
    }
}

/// `at` is where the values lie in their documents, such as `moves.e2e4.dtz`.
fn of_values(at: &str, new: &Value, old: &Value) -> Option<String> {
    let within = |key: &str| if at.is_empty() { key.to_owned() } else { format!("{at}.{key}") };
    match (new, old) {
        _ if new == old => None,
        (Value::Object(_), Value::Object(old_fields)) => {
            // Only syzring has `wdl`, so it counts only between two of those.
            let others = old_fields.keys().filter(|&key| key != "wdl" || has(new, key));
            let mut keys = FIELDS.into_iter().chain(others.map(String::as_str)).unique();
            keys.find_map(|key| match new.get(key) {
                None if has(old, key) => Some(format!("{}: only in old", within(key))),
                _ => of_values(&within(key), &new[key], &old[key]),
            })
        }
        (Value::Array(new), Value::Array(old)) => {
            let mut lists = [new, old].map(Vec::from_iter);
            if at == "moves" {
                let [new, old] = [new, old].map(|list| BTreeSet::from_iter(list.iter().map(uci)));
                if let Some(odd) = new.symmetric_difference(&old).next() {
                    let side = if new.contains(odd) { "new" } else { "old" };
                    return Some(format!("{}: only in {side}", within(odd)));
                }
                lists.iter_mut().for_each(|list| list.sort_by_key(|it| uci(it)));
            }
            let mut pairs = lists[0].iter().zip(&lists[1]).zip(1..);
            let first = pairs.find_map(|((new, old), ply)| {
                let name = if at == "moves" { uci(new).to_owned() } else { format!("{ply}") };
                of_values(&within(&name), new, old)
            });
            first.or_else(|| of_values(&within("length"), &new.len().into(), &old.len().into()))
        }
        _ => Some(contrast(at, new, old)),
    }
}

fn has(document: &Value, key: &str) -> bool {
    document.get(key).is_some()
}

fn uci(child: &Value) -> &str {
    child["uci"].as_str().unwrap_or_default()
}

fn contrast(what: &str, new: &Value, old: &Value) -> String {
    format!("{what}: new {:.40}, old {:.40}", new.to_string(), old.to_string())
}
