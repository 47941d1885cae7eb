//! Many questions on one thread, with their answers in order. All bulk work runs through here.

use std::{
    future::ready,
    pin::Pin,
    task::{Poll, ready},
};

use futures_util::{FutureExt, Stream, StreamExt, future::Either, stream, stream::FuturesOrdered};

use super::LocalEngine;
use crate::request::Request;

impl LocalEngine {
    /// Runs `questions` for each item with a request of its own, and yields what they come to in
    /// the order of the items.
    ///
    /// While the first must wait, later items are begun, until `window()` of them are under way or
    /// done. That number may change, as when several streams share one limit. An item that need not
    /// wait costs no allocation. Nothing goes on while the stream is not polled, and dropping it
    /// cancels the reads that have not started.
    ///
    /// Cached items never yield the thread, so pause now and then if it has other work. Do that in
    /// `items` or between answers: a question that is pending is at first polled again at once.
    pub fn call_all<S, W, Q, F>(
        &self,
        items: S,
        window: W,
        mut questions: Q,
    ) -> impl Stream<Item = F::Output> + Unpin + use<S, W, Q, F>
    where
        S: Stream + Unpin,
        W: Fn() -> usize,
        Q: FnMut(Request, S::Item) -> F,
        F: Future,
    {
        let (engine, mut items) = (self.clone(), items.fuse());
        let mut begun = FuturesOrdered::new();
        // The box of the last item that was done at once.
        let mut spare: Option<Pin<Box<F>>> = None;
        stream::poll_fn(move |cx| {
            loop {
                if !begun.is_empty() {
                    let first = begun.poll_next_unpin(cx);
                    if first.is_ready() || begun.len() >= window() {
                        return first;
                    }
                }
                let Some(item) = ready!(items.poll_next_unpin(cx)) else {
                    return if begun.is_empty() { Poll::Ready(None) } else { Poll::Pending };
                };
                let work = questions(engine.request().without_look_ahead(), item);
                let mut work = match spare.take() {
                    Some(mut spare) => {
                        spare.set(work);
                        spare
                    }
                    None => Box::pin(work),
                };
                let Poll::Ready(output) = work.poll_unpin(cx) else {
                    begun.push_back(Either::Left(work));
                    continue;
                };
                spare = Some(work);
                if begun.is_empty() {
                    return Poll::Ready(Some(output));
                }
                begun.push_back(Either::Right(ready(output)));
            }
        })
    }
}
