//! The tables for want of which an answer is incomplete, or has failed.
//!
//! A search ends at the first table that it lacks, so others may be missing behind these.

use syzring_engine::{ProbeError, TableName, Uncovered};

use super::{error::QueryError, question::Answer};

/// Each table that the position or one of its moves lacked, once and in order.
pub fn in_answer(answer: &Answer) -> Vec<TableName> {
    let report = match answer {
        Answer::Probe(report) if report.lacks_table => report,
        _ => return Vec::new(),
    };
    let evaluations = report.moves.iter().map(|it| &it.after).chain([&report.position]);
    let mut tables = Vec::from_iter(evaluations.filter_map(|it| match it.uncovered {
        Some(Uncovered::MissingTable(table)) => Some(table),
        _ => None,
    }));
    tables.sort_unstable();
    tables.dedup();
    tables
}

/// The table without which a mainline has failed.
pub fn in_error(error: &QueryError) -> Option<TableName> {
    match error {
        QueryError::Probe(ProbeError::MissingTable { table, .. }) => Some(*table),
        _ => None,
    }
}
