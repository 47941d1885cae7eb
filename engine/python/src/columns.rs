//! Many positions in one call, with a row for each.

use std::time::Instant;

use futures_util::StreamExt;
use pyo3::{
    prelude::*,
    types::{PyDict, PyIterator, PyList, PyString},
};
use syzring_engine::{
    Bulk, Engine, Metric, ProbeError, Report, Scope, shakmaty::variant::VariantPosition,
};

use crate::{
    errors::Failure,
    position::{Detail, Rules},
    question::uci,
    waiting,
};

/// How many rows are read with the GIL before they are probed without it. The disks run dry at the
/// end of each slice, so it is long beside the number of reads in flight.
const SLICE_ROWS: usize = 16_384;

#[derive(Default)]
struct Row {
    wdl: Option<i32>,
    dtz: Option<i32>,
    category: Option<&'static str>,
    best_move: Option<String>,
    /// Why a value that was asked for is missing.
    error: Option<String>,
}

pub fn probe<'py>(
    engine: &Engine,
    rules: Rules,
    mut boards: Bound<'py, PyIterator>,
    scope: Scope,
    deadline: Option<Instant>,
) -> PyResult<Bound<'py, PyDict>> {
    let py = boards.py();
    let [wdl, dtz, category, best_move, error] = [(); _].map(|()| PyList::empty(py));
    loop {
        let slice = boards
            .by_ref()
            .take(SLICE_ROWS)
            .map(|board| Ok(rules.position(&board?, Detail::Clock)));
        let positions = slice.collect::<PyResult<Vec<_>>>()?;
        if positions.is_empty() {
            break;
        }
        for row in waiting::block_on(py, rows(engine, &positions, scope, deadline))? {
            wdl.append(row.wdl)?;
            dtz.append(row.dtz)?;
            category.append(row.category.map(|name| PyString::intern(py, name)))?;
            best_move.append(row.best_move)?;
            error.append(row.error)?;
        }
    }
    let columns = PyDict::new(py);
    for (name, column, is_wanted) in [
        ("wdl", wdl, true),
        ("dtz", dtz, scope.metric == Metric::Dtz),
        ("category", category, true),
        ("best_move", best_move, scope.moves),
        ("error", error, true),
    ] {
        if is_wanted {
            columns.set_item(name, column)?;
        }
    }
    Ok(columns)
}

async fn rows(
    engine: &Engine,
    positions: &[Result<VariantPosition, Failure>],
    scope: Scope,
    deadline: Option<Instant>,
) -> Vec<Row> {
    let bulk = engine.probe_all(positions.iter().flatten(), scope);
    let mut reports = deadline.into_iter().fold(bulk, Bulk::deadline);
    let mut rows = Vec::with_capacity(positions.len());
    for position in positions {
        rows.push(match position {
            Err(failure) => Row::without_values(failure),
            Ok(position) => match reports.next().await.unwrap_or(Err(ProbeError::ShutDown)) {
                Ok(report) => Row::of(&report),
                Err(error) => {
                    if let ProbeError::TimedOut = error {
                        engine.prefetch(position, scope);
                    }
                    Row::without_values(&error.into())
                }
            },
        });
    }
    rows
}

impl Row {
    fn of(Report { position, moves, .. }: &Report) -> Row {
        // A move that lacks a table is ranked by what it might be, so it cannot be called best.
        let doubt = position.uncovered.or(moves.first().and_then(|best| best.after.uncovered));
        Row {
            wdl: position.wdl.map(i32::from),
            dtz: position.dtz.map(|dtz| dtz.plies),
            category: position.wdl.map(|_| position.category.name()),
            best_move: moves.first().filter(|_| doubt.is_none()).map(|best| uci(best.mv)),
            error: doubt.map(|why| Failure::Uncovered(why).to_string()),
        }
    }

    fn without_values(failure: &Failure) -> Row {
        Row { error: Some(failure.to_string()), ..Row::default() }
    }
}
