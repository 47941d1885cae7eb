//! `POST /{variant}/batch`.
//!
//! The whole body is read before the first line goes out. That allows a true 400 or 413, and most
//! clients do not read until they have finished writing.

use std::{future::poll_fn, pin::Pin};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use hyper::{
    Request,
    body::{Body as _, Incoming},
    header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, EXPECT, HeaderValue},
};
use syzring_engine::Variant;

use super::{App, Body, Response, gzip, negotiate, query::Query};
use crate::{
    batch::{self, Outcome},
    failure::Failure,
    list::{Entry, Splitter},
};

const MAX_POSITIONS: usize = 200_000;
const MAX_BODY_BYTES: usize = 32 << 20;

/// How much of a refused body is still read. Closing on a client that is sending would reset the
/// connection, and it would never see the reason.
const MAX_DISCARDED_BYTES: usize = 8 * MAX_BODY_BYTES;

/// How much of a body is split before other requests get a turn.
const STEP_BYTES: usize = 64 << 10;

/// A damaged table can fail every position of a batch. The first few tell the operator enough.
const MAX_LOGGED_FAILURES: usize = 10;

pub async fn respond(
    app: &App,
    variant: Variant,
    request: Request<Incoming>,
) -> Result<Response, Failure> {
    let (head, mut body) = request.into_parts();
    if head.headers.contains_key(EXPECT) {
        // This client sends nothing until we start to read.
        check_size(body.size_hint().lower() as usize, 0)?;
    }
    let read = async {
        let question = Query::parse(&head.uri)?.probe();
        if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Failure::EncodedBody);
        }
        Ok((question, read_entries(&mut body).await?))
    };
    let (question, entries) = match read.await {
        Ok(read) => read,
        Err(failure) => {
            discard(&mut body).await;
            return Err(failure);
        }
    };

    let mut logged = 0;
    let write = move |outcome: &Outcome, out: &mut Vec<u8>| {
        if let Err(failure @ (Failure::Probe(_) | Failure::Source(_))) = &outcome.result
            && logged < MAX_LOGGED_FAILURES
        {
            logged += 1;
            failure.log();
        }
        outcome.append_json_line(out);
    };
    let (engine, sources) = (app.engine.clone(), app.shared.sources.clone());
    let pieces = batch::run(engine, sources, variant, question, stream::iter(entries), write);

    let mut response = Response::new(Body::EMPTY);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-ndjson"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    let pieces = if negotiate::wants_gzip(&head.headers) {
        headers.insert(CONTENT_ENCODING, gzip::NAME);
        compressed(pieces).boxed_local()
    } else {
        pieces.map(Bytes::from).boxed_local()
    };
    *response.body_mut() = Body::Streamed(pieces);
    Ok(response)
}

async fn read_entries(body: &mut Incoming) -> Result<Vec<Entry>, Failure> {
    let (mut splitter, mut entries, mut bytes) = (Splitter::default(), Vec::new(), 0);
    while let Some(data) = next_data(body).await? {
        for step in data.chunks(STEP_BYTES) {
            bytes += step.len();
            splitter.feed(step, &mut entries)?;
            check_size(bytes, entries.len())?;
            tokio::task::yield_now().await;
        }
    }
    splitter.finish(&mut entries)?;
    check_size(bytes, entries.len())?;
    Ok(entries)
}

fn check_size(bytes: usize, positions: usize) -> Result<(), Failure> {
    if bytes > MAX_BODY_BYTES {
        Err(Failure::TooLarge { limit: MAX_BODY_BYTES >> 20, unit: "MiB" })
    } else if positions > MAX_POSITIONS {
        Err(Failure::TooLarge { limit: MAX_POSITIONS, unit: "positions" })
    } else {
        Ok(())
    }
}

async fn discard(body: &mut Incoming) {
    let mut bytes = 0;
    while bytes < MAX_DISCARDED_BYTES
        && let Ok(Some(data)) = next_data(body).await
    {
        bytes += data.len();
    }
}

async fn next_data(body: &mut Incoming) -> hyper::Result<Option<Bytes>> {
    let frame = poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)).await.transpose()?;
    // Trailers hold no data.
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn compressed(pieces: impl Stream<Item = Vec<u8>>) -> impl Stream<Item = Bytes> {
    let mut encoder = gzip::Encoder::new();
    pieces.map(Some).chain(stream::iter([None])).map(move |piece| match piece {
        Some(piece) => encoder.piece(&piece).into(),
        None => encoder.finish(&[]).into(),
    })
}
