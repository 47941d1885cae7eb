//! A request body that times out if it pauses for too long, or arrives too slowly on average.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::{
    task,
    time::{self, Instant},
};

use super::MAX_BODY_BYTES;
use crate::http::{body::RequestBody, failure::Failure};

/// How much of a refused body is still read. Closing on a client that is sending would reset the
/// connection, or its stream in HTTP/2, and clients such as curl would then not show the reason.
const MAX_DISCARDED_BYTES: usize = 8 * MAX_BODY_BYTES;

/// The least that a body must average, so that a trickle cannot hold its memory for ever.
const MIN_BYTES_PER_SECOND: u32 = 16 << 10;

pub struct Upload {
    body: RequestBody,
    max_pause: Duration,
    /// How long the next data may take. Waiting uses it up, and each byte adds to it.
    time_left: Duration,
}

impl Upload {
    pub fn new(body: RequestBody, max_pause: Duration) -> Upload {
        Upload { body, max_pause, time_left: max_pause }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        let start = Instant::now();
        let frame = time::timeout(self.time_left, self.body.frame()).await;
        self.time_left = self.time_left.saturating_sub(start.elapsed());
        let frame = frame.map_err(|_| Failure::SlowBody)?;
        // Trailers hold no data.
        let data = frame.transpose()?.map(|frame| frame.into_data().unwrap_or_default());
        let bytes = data.as_ref().map_or(0, Bytes::len);
        let earned = Duration::from_secs(bytes as u64) / MIN_BYTES_PER_SECOND;
        self.time_left = (self.time_left + earned).min(self.max_pause);
        Ok(data)
    }

    pub async fn discard(&mut self) {
        let mut bytes = 0;
        while bytes < MAX_DISCARDED_BYTES
            && let Ok(Some(data)) = self.next().await
        {
            bytes += data.len();
            task::yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    /// How many of a hundred such steps arrive before the upload times out, if it may pause for 20 s.
    async fn steps_taken(pause_s: u64, step_bytes: usize) -> usize {
        let steps = stream::iter(0..100).then(move |_| async move {
            time::sleep(Duration::from_secs(pause_s)).await;
            Ok(Frame::data(Bytes::from(vec![0; step_bytes])))
        });
        let body = RequestBody::Right(StreamBody::new(steps).boxed_unsync());
        let mut upload = Upload::new(body, Duration::from_secs(20));
        let mut taken = 0;
        loop {
            match upload.next().await {
                Ok(Some(_)) => taken += 1,
                Ok(None) | Err(Failure::SlowBody) => return taken,
                Err(failure) => panic!("{failure}"),
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_upload_may_take_long_but_must_neither_trickle_nor_pause() {
        assert_eq!(steps_taken(3, 48 << 10).await, 100);
        assert_eq!(steps_taken(19, 1 << 20).await, 100);
        // Each step takes 3 s and earns 1 s, so the tenth has only 2 s left.
        assert_eq!(steps_taken(3, 16 << 10).await, 9);
        assert_eq!(steps_taken(21, 1 << 20).await, 0);
    }
}
