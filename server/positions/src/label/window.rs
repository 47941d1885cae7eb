//! Labels one window of the input.
//!
//! All threads parse its pieces and label what is cached. The other positions are then looked up in
//! the order in which the tables store them, so that the reads in flight lie close together.

use std::{ops::ControlFlow, sync::Arc};

use syzring_engine::{ProbeError, Request, Variant};

use super::{
    fields::{Fields, Label},
    parsed::{ParsedPiece, Query},
    summary::Summary,
};
use crate::{pipeline::Pipeline, reader::Piece};

/// The labelled text of each piece, and what there is to say of it.
pub fn label(
    pipeline: &Pipeline,
    pieces: Vec<Piece>,
    variant: Variant,
    fields: &Arc<Fields>,
) -> Result<Vec<(Vec<u8>, Summary)>, ProbeError> {
    let (bar, chosen) = (pipeline.bar.clone(), Arc::clone(fields));
    let parse = async move |mut cached: Request, piece| {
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
    };
    let (mut done, mut waiting) = (Vec::new(), Vec::new());
    for piece in pipeline.map(pieces, parse)? {
        done.push(piece.map_continue(|piece| waiting.push(piece)).break_value());
    }
    let (waiting, fields) = (Arc::<[_]>::from(waiting), Arc::clone(fields));
    sweep(pipeline, &waiting, &fields);
    let numbers = 0..waiting.len();
    let write = async move |_, number: usize| waiting[number].write(&fields);
    let mut written = pipeline.map(numbers, write)?.into_iter();
    Ok(done.into_iter().filter_map(|it| it.or_else(|| written.next())).collect())
}

/// Gives every query its label.
fn sweep(pipeline: &Pipeline, pieces: &Arc<[ParsedPiece]>, fields: &Arc<Fields>) {
    // A query is known by the number of its piece, and its number there.
    type Key = (usize, usize);
    let of_pieces = pieces.iter().enumerate();
    let keys = of_pieces.flat_map(|(piece, it)| it.unlabelled().map(move |query| (piece, query)));

    let shared = Arc::clone(pieces);
    let disk_order = async move |request: &mut Request, &(piece, query): &Key| {
        request.disk_order(&shared[piece].queries[query].position).await
    };
    let orders = pipeline.ask_all(keys.clone(), false, disk_order).flatten();
    // Where there is none, the lookup will meet the same error, and report it.
    let mut sorted = Vec::from_iter(orders.map(Result::unwrap_or_default).zip(keys));
    sorted.sort_unstable();

    let (shared, has_moves, fields) = (Arc::clone(pieces), fields.scope.moves, Arc::clone(fields));
    let look_up = async move |request: &mut Request, &(piece, query): &Key| {
        let Query { position, played, .. } = &shared[piece].queries[query];
        Label::look_up(request, position, played, &fields).await
    };
    let mut keys = sorted.iter().map(|&(_, key)| key);
    for run in pipeline.ask_all(keys.clone(), has_moves, look_up) {
        pipeline.bar.inc(run.len() as u64);
        for (found, (piece, query)) in run.into_iter().zip(&mut keys) {
            let _ = pieces[piece].queries[query].label.set(found.unwrap_or_else(Label::for_error));
        }
    }
}
