//! From a request to the handler of its route.

use std::rc::Rc;

use hyper::{
    Method, Request, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue},
};

use super::{
    app::{App, Client},
    batch,
    body::{Body, RequestBody, Response, plain_text},
    cors,
    failure::Failure,
    files, probe,
    record::Record,
    routes::{Audience, Route},
};

/// The limit on a path with its query. The longest FEN fits, even with every byte escaped.
const MAX_URL_BYTES: usize = 16 << 10;

const PROMETHEUS: HeaderValue =
    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");

impl App {
    /// Dropping the future, or the reply's body, cancels the work.
    pub async fn respond(
        self: &Rc<Self>,
        client: &Client,
        request: Request<RequestBody>,
    ) -> Response {
        let mut record = Record::begin(self, &request);
        let is_head = request.method() == Method::HEAD;
        let cors = self.shared.cors.as_ref();
        let origin = cors.and_then(|cors| cors.allowed_origin(request.headers()));

        let answered = self.dispatch(client, request, &mut record).await;
        let mut response = answered.unwrap_or_else(Failure::into_response);

        if let Some(cors) = cors {
            cors.add_headers(origin, response.headers_mut());
        }
        record.end_with(if is_head { without_body(response) } else { response })
    }

    async fn dispatch(
        self: &Rc<Self>,
        client: &Client,
        mut request: Request<RequestBody>,
        record: &mut Record,
    ) -> Result<Response, Failure> {
        if request.uri().path_and_query().is_some_and(|it| it.as_str().len() > MAX_URL_BYTES) {
            return Err(Failure::LongUrl { limit_kib: MAX_URL_BYTES >> 10 });
        }
        let route = client.audience.find_route(request.uri().path())?;
        // With batches turned off a POST is refused too, but by `batch::respond`, which first reads
        // its body so that the client gets to see the refusal.
        if matches!(route, Route::Batch(_))
            && request.method() != Method::POST
            && !self.shared.batches.allows_any()
        {
            return Err(Failure::NoBatches);
        }
        if request.method() == Method::OPTIONS && self.shared.cors.is_some() {
            let mut response = Response::new(Body::EMPTY);
            *response.status_mut() = StatusCode::NO_CONTENT;
            *response.headers_mut() = cors::preflight_headers(route.methods());
            return Ok(response);
        }
        route.check_method(request.method())?;
        record.kind = route.kind();
        match route {
            Route::Probe(variant) | Route::Mainline(variant) => {
                probe::respond(self, variant, request, record).await
            }
            // Boxed to keep the future of `dispatch` small, since hyper moves it for every request.
            Route::Batch(variant) => Box::pin(batch::respond(self, client, variant, request)).await,
            Route::Endgames(variant) => {
                self.shared.endgames.read().respond(variant, request.headers_mut())
            }
            Route::Health => Ok(plain_text("ok\n".to_owned())),
            Route::Ready => self.shared.check_ready().map(|()| plain_text("ok\n".to_owned())),
            Route::Metrics => {
                let is_private = client.audience == Audience::Monitors;
                let render = async { self.shared.render_metrics(is_private) };
                let mut response = plain_text(Box::pin(self.scrape_turns.run(render)).await);
                response.headers_mut().insert(CONTENT_TYPE, PROMETHEUS);
                Ok(response)
            }
            Route::Page => Ok(files::PAGE.respond(request.headers())),
            Route::Asset(file) => Ok(file.respond(request.headers())),
            Route::OpenApi => Ok(files::OPENAPI.respond(request.headers())),
            Route::Monitor => {
                let entries = self.shared.cache.len();
                let misses = self.shared.metrics.total(|tally| &tally.cache_misses);
                Ok(plain_text(format!("tablebase cache={entries}u,cache_miss={misses}u")))
            }
        }
    }
}

/// Turns a reply into the reply to a HEAD request. hyper does this itself only in HTTP/1.
fn without_body(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    if let Body::Whole(bytes) = body
        && !bytes.is_empty()
    {
        head.headers.insert(CONTENT_LENGTH, bytes.len().into());
    }
    Response::from_parts(head, Body::EMPTY)
}
