//! `GET /{variant}` and `GET /{variant}/mainline`.

use std::time::{Duration, Instant};

use hyper::{
    Request,
    body::Incoming,
    header::{HeaderName, HeaderValue},
};
use syzring_engine::{Cost, Variant};

use super::{App, Response, encoded::Encoded, negotiate, query::Query, refuse};
use crate::{failure::Failure, position::AnyPosition, question::Question};

const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");

pub async fn respond(
    app: &App,
    variant: Variant,
    mainline: bool,
    mut request: Request<Incoming>,
) -> Result<Response, Failure> {
    let start = Instant::now();
    let Some(format) = negotiate::format(request.headers()) else {
        return Err(Failure::NotAcceptable);
    };
    let (question, position) = {
        let query = Query::parse(request.uri())?;
        let question = if mainline { Question::Mainline } else { query.probe() };
        (question, AnyPosition::parse(variant, query.fen()?.as_bytes())?)
    };

    let cache = &app.shared.cache;
    let mut cost = None;
    let produce = async || {
        app.misses.count();
        let mut probing = app.engine.request();
        let answer = question.ask(&mut probing, &app.shared.sources, &position).await;
        cost = Some(probing.cost());
        Ok(Encoded::new(&answer?, format, cache.is_on()))
    };
    let key = || (position.identity(), question, format);
    let mut response = match cache.get_or_produce(key, produce).await {
        Ok(encoded) => encoded.respond(request.headers_mut()),
        Err(failure) => refuse(&failure),
    };
    response.headers_mut().insert(SERVER_TIMING, server_timing(cost, start.elapsed()));
    Ok(response)
}

/// `cost` is `None` for a reply from the cache. `format!` here would take a tenth of such a reply.
fn server_timing(cost: Option<Cost>, elapsed: Duration) -> HeaderValue {
    let Cost { reads, rounds, .. } = cost.unwrap_or_default();
    let micros = elapsed.subsec_micros() % 1000;
    let mut digits = itoa::Buffer::new();
    let mut text = String::with_capacity(80);
    text += "reads;desc=";
    text += digits.format(reads);
    text += ", rounds;desc=";
    text += digits.format(rounds);
    text += ", total;dur=";
    text += digits.format(elapsed.as_millis() as u64);
    text += ".";
    // The leading 1 keeps the zeros.
    text += &digits.format(1000 + micros)[1..];
    if cost.is_none() {
        text += ", cache;desc=hit";
    }
    HeaderValue::try_from(text).expect("words and digits are valid in a header")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_in_milliseconds() {
        let mut cost = Cost::default();
        (cost.reads, cost.rounds) = (41, 3);
        let header = server_timing(Some(cost), Duration::from_micros(1_234_056));
        assert_eq!(header, "reads;desc=41, rounds;desc=3, total;dur=1234.056");
    }
}
