//! `POST /{variant}/batch`.
//!
//! The whole body is read before the first line of the reply goes out. That way a bad body can
//! still get a 400 or a 413, and most clients do not read until they have finished writing anyway.

mod answers;
mod upload;

use std::{rc::Rc, thread};

use bytes::Bytes;
use futures_lite::future::yield_now;
use futures_util::{Stream, StreamExt, stream};
use hyper::{
    Request,
    body::Body as _,
    header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, EXPECT, HeaderValue},
    http::request::Parts,
};
use syzring_engine::Variant;
use syzring_positions::{
    entry::ListEntry,
    reader::{Piece, Splitter},
};
use tokio::sync::{Semaphore, oneshot};

use self::{answers::Outcome, upload::Upload};
use super::{
    app::{App, Client},
    body::{Body, Pieces, RequestBody, Response},
    budget::Reservation,
    failure::{self, Failure},
    gzip, negotiate,
    query::Query,
    turns::Turns,
};
use crate::{
    observe::metrics::Kind,
    query::{
        list::{self, Found},
        missing,
        question::Question,
    },
};

const MAX_BODY_BYTES: usize = 32 << 20;

/// How much of a body is parsed between two pauses. In PGN, that can be 500 positions.
const STEP_BYTES: usize = 2 << 10;

/// A record is parsed in one go. One as long as this could hold a worker for milliseconds.
const LONG_RECORD_BYTES: usize = 16 << 10;

pub async fn respond(
    app: &Rc<App>,
    client: &Client,
    variant: Variant,
    request: Request<RequestBody>,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let max_positions = app.shared.max_batch_positions;
    let admitted = admit(app, client, &head, &body);
    // A client that sent `Expect: 100-continue` sends no body until we start to read, so there is
    // nothing to discard if it is refused now.
    let awaits_continue = admitted.is_err() && head.headers.contains_key(EXPECT);
    let wants_gzip = negotiate::wants_gzip(&head.headers);
    // The headers may take far more memory than the batch has reserved, so they go before the
    // upload.
    drop(head);

    let mut body = Upload::new(body, app.shared.limits.send_timeout());
    let read: Result<_, Failure> = async {
        let (question, mut memory) = admitted?;
        let entries =
            read_entries(&app.batch_turns, &mut body, &mut memory, variant, max_positions).await?;
        Ok((question, memory.start()?, entries))
    }
    .await;
    if read.is_err() && !awaits_continue {
        body.discard().await;
    }
    let (question, memory, entries) = read?;

    let writer = Rc::clone(app);
    let write = move |(entry, result): &Outcome, out: &mut Vec<u8>| {
        writer.tally.batch_positions.add(1);
        if let Ok(Found { answer, .. }) = result {
            writer.tally.count_missing(Kind::Batch, &missing::in_answer(answer));
        }
        if let Err(error) = result
            && failure::status_of(error).is_server_error()
        {
            writer.tally.batch_failures.add(1);
            failure::log(error);
        }
        list::append_json_line(entry, result.as_ref(), out);
    };
    let pieces = answers::pieces(app, question, entries, write);

    let mut response = Response::new(Body::EMPTY);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-ndjson"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    let pieces = if wants_gzip {
        headers.insert(CONTENT_ENCODING, gzip::NAME);
        compressed(pieces).boxed_local()
    } else {
        // Boxing frees a short piece's spare capacity, which the backlog would not count.
        pieces.map(Vec::into_boxed_slice).map(Bytes::from).boxed_local()
    };
    *response.body_mut() = Body::Streamed(paced(pieces, Rc::clone(&app.batch_turns), memory));
    Ok(response)
}

/// Makes each piece in its turn, and keeps the memory reserved until the reply is dropped.
fn paced(pieces: Pieces, turns: Rc<Turns>, mut memory: Reservation) -> Pieces {
    memory.await_client(0);
    let next = async |(mut pieces, turns, mut memory): (Pieces, Rc<Turns>, Reservation)| {
        memory.resume();
        let piece = turns.run(pieces.next()).await?;
        memory.await_client(piece.len());
        Some((piece, (pieces, turns, memory)))
    };
    stream::unfold((pieces, turns, memory), next).boxed_local()
}

/// Makes the checks that need no body, and reserves the batch's first memory.
fn admit(
    app: &App,
    client: &Client,
    head: &Parts,
    body: &RequestBody,
) -> Result<(Question, Reservation), Failure> {
    if !app.shared.batches.allows_any() {
        return Err(Failure::NoBatches);
    }
    check_bytes(body.size_hint().lower() as usize)?;
    if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Failure::EncodedBody);
    }
    Ok((Query::parse(&head.uri)?.probe(), app.shared.batches.reserve(&client.batches)?))
}

async fn read_entries(
    turns: &Rc<Turns>,
    body: &mut Upload,
    memory: &mut Reservation,
    variant: Variant,
    max_positions: usize,
) -> Result<Vec<ListEntry>, Failure> {
    let (mut splitter, mut entries) = (Splitter::default(), Vec::new());
    let (mut bytes, mut text_bytes) = (0, 0);
    let mut take = async |splitter: &mut Splitter, bytes: usize, memory: &mut Reservation| {
        let earlier = entries.len();
        match splitter.take() {
            Some(piece) if piece.len_bytes() >= LONG_RECORD_BYTES => {
                entries.extend(parse_aside(piece, variant).await?);
            }
            Some(piece) => _ = ListEntry::append_all(&piece, variant, &mut entries),
            None => {}
        }
        check_size(entries.len(), max_positions, "positions")?;
        // A game's positions take more than its moves did.
        text_bytes += entries[earlier..].iter().map(|entry| entry.text.len()).sum::<usize>();
        memory.grow_to(bytes.max(text_bytes) + entries.capacity() * size_of::<ListEntry>())
    };
    memory.await_client(0);
    while let Some(data) = body.next().await? {
        memory.resume();
        let parse = async {
            for step in data.chunks(STEP_BYTES) {
                bytes += step.len();
                splitter.feed(step)?;
                check_bytes(bytes)?;
                take(&mut splitter, bytes, memory).await?;
                yield_now().await;
            }
            Ok::<_, Failure>(())
        };
        turns.run(parse).await?;
        memory.await_client(data.len());
    }
    memory.resume();
    let finish = async {
        splitter.finish()?;
        take(&mut splitter, bytes, memory).await
    };
    turns.run(finish).await?;
    Ok(entries)
}

/// Parses a piece on a thread of its own. The process has one such thread at a time.
async fn parse_aside(piece: Piece, variant: Variant) -> Result<Vec<ListEntry>, Failure> {
    static THREADS: Semaphore = Semaphore::const_new(1);
    let (permit, (done, parsed)) = (THREADS.acquire().await, oneshot::channel());
    // If the thread cannot be started, `done` is dropped.
    let _ = thread::Builder::new().name("parse".into()).spawn(move || {
        let (_permit, mut entries) = (permit, Vec::new());
        ListEntry::append_all(&piece, variant, &mut entries);
        let _ = done.send(entries);
    });
    parsed.await.map_err(|_| Failure::Unavailable("cannot start a thread to read a long record"))
}

fn check_bytes(bytes: usize) -> Result<(), Failure> {
    check_size(bytes.div_ceil(1 << 20), MAX_BODY_BYTES >> 20, "MiB")
}

fn check_size(size: usize, limit: usize, unit: &'static str) -> Result<(), Failure> {
    if size > limit { Err(Failure::TooLarge { limit, unit }) } else { Ok(()) }
}

fn compressed(pieces: impl Stream<Item = Vec<u8>>) -> impl Stream<Item = Bytes> {
    let mut encoder = gzip::Encoder::new();
    pieces.map(Some).chain(stream::iter([None])).map(move |piece| match piece {
        Some(piece) => encoder.piece(&piece).into(),
        None => encoder.finish(&[]).into(),
    })
}
