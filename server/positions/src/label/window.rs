//! A *window* is the pieces of the input that are labelled together.
//!
//! All threads parse them and label what is cached. The other positions are then looked up in the
//! order in which the tables store them, so that the reads in flight lie close together.

use std::{fs::Metadata, iter, ops::ControlFlow, sync::Arc};

use anyhow::ensure;
use syzring_engine::{ProbeError, Request, Variant};

use super::{
    fields::{Fields, Label},
    parsed::{ParsedPiece, Query},
    summary::Summary,
};
use crate::{
    file::Input,
    pipeline::{Pipeline, max_misses},
    reader::Piece,
};

/// A window ends at either of these. The more positions it has, the nearer each read is to the last.
const MAX_POSITIONS: usize = 128 << 10;
const MAX_BYTES: usize = 24 << 20;

/// The windows of an input, none of which is empty.
pub fn all_of(input: Input) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Vec<Piece>>>> {
    let state = |input: &Input| {
        let file = input.file.metadata().ok().filter(Metadata::is_file)?;
        Some((file.len(), file.modified().ok()))
    };
    let (before, mut pieces) = (state(&input), input.pieces()?);
    // The first is one piece. It has the tables opened, so that the next can be labelled from memory.
    let mut max_positions = 1;
    let mut next = move || {
        let (mut window, mut positions, mut bytes) = (Vec::new(), 0, 0);
        while positions < max_positions
            && bytes < MAX_BYTES
            && let Some(piece) = pieces.next().transpose()?
        {
            positions += piece.max_positions();
            bytes += piece.len_bytes();
            window.push(piece);
        }
        max_positions = MAX_POSITIONS;
        // Its last record might be cut off, and still look like a position.
        ensure!(state(&input) == before, "{} has changed while it was read", input.name);
        Ok((!window.is_empty()).then_some(window))
    };
    Ok(iter::from_fn(move || next().transpose()))
}

/// The labelled text of each piece, and what there is to say of it.
pub fn label(
    pipeline: &Pipeline,
    window: Vec<Piece>,
    variant: Variant,
    fields: &Arc<Fields>,
) -> Result<Vec<(Vec<u8>, Summary)>, ProbeError> {
    let (bar, chosen) = (pipeline.bar.clone(), Arc::clone(fields));
    let pieces = pipeline.map(window, async move |mut cached, piece| {
        let mut piece = ParsedPiece::read(piece, variant, chosen.clock);
        piece.look_up_cached(&mut cached, &chosen).await;
        let (all, left) = (piece.queries.len(), piece.unlabelled().count());
        bar.inc_length(all as u64);
        bar.inc((all - left) as u64);
        // A piece that is done is written while it is still in the processor's cache.
        match left {
            0 => ControlFlow::Break(piece.write(&chosen)),
            _ => ControlFlow::Continue(piece),
        }
    })?;
    let mut unlabelled = Vec::new();
    for piece in &pieces {
        if let ControlFlow::Continue(piece) = piece {
            unlabelled.extend(piece.unlabelled());
        }
    }
    look_up_in_disk_order(pipeline, &unlabelled, Arc::clone(fields));
    let fields = Arc::clone(fields);
    pipeline.map(pieces, async move |_, piece| match piece {
        ControlFlow::Break(written) => written,
        ControlFlow::Continue(piece) => piece.write(&fields),
    })
}

/// Gives every query its label.
fn look_up_in_disk_order(pipeline: &Pipeline, queries: &[&Query], fields: Arc<Fields>) {
    let positions = queries.iter().map(|query| query.position.clone());
    let disk_order = async |request: &mut Request, it: &_| request.disk_order(it).await;
    let orders = pipeline.ask_all(positions, max_misses(false), disk_order).flatten();
    // Where there is none, the lookup will meet the same error, and report it.
    let mut sorted = Vec::from_iter(orders.map(Result::unwrap_or_default).zip(queries));
    sorted.sort_unstable_by_key(|&(order, _)| order);

    let mut queries = sorted.iter().map(|&(_, &query)| query);
    let asked = queries.clone().map(|query| (query.position.clone(), query.played.clone()));
    let misses = max_misses(fields.scope.moves);
    let look_up = async move |request: &mut Request, (position, played): &(_, Vec<_>)| {
        Label::look_up(request, position, played, &fields).await
    };
    for run in pipeline.ask_all(asked, misses, look_up) {
        pipeline.bar.inc(run.len() as u64);
        for (found, query) in run.into_iter().zip(&mut queries) {
            let _ = query.label.set(found.unwrap_or_else(Label::for_error));
        }
    }
}
