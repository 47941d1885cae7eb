//! The way to a host under one login. object_store sends its requests through this too, and is left
//! to build and sign them, and to parse the replies.

use std::{fmt, sync::Arc, time::Duration};

use object_store::{
    ClientConfigKey, ClientOptions, RetryConfig,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    },
};
use reqwest::{
    Method, Request, RequestBuilder,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH},
};

use crate::{
    address::{Address, Login},
    exchange::Reply,
    failure::Failure,
    host::Host,
    keys::without_odd_keys,
};

/// object_store must not try again as well. It knows nothing of `Retry-After`, or of the host's
/// other requests.
pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, retry_timeout: Duration::ZERO, ..RetryConfig::default() }
}

#[derive(Clone)]
pub struct Transport {
    pub host: Arc<Host>,
    /// The folder whose login it has.
    pub address: Address,
    /// object_store sets this for each of its clients.
    allows_http: bool,
}

impl Transport {
    pub fn new(host: Arc<Host>, address: Address) -> Transport {
        Transport { host, address, allows_http: true }
    }

    /// Gets the index page of a folder, whose path is empty or ends with a slash.
    pub async fn page(&self, path: &str) -> Result<Reply, Failure> {
        let url = self.address.join(path).url().clone();
        // Caddy would also answer in JSON or plain text.
        self.send(self.host.client.request(Method::GET, url).header(ACCEPT, "text/html")).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        self.host.send(&self.complete(request)?).await
    }

    /// Adds the headers that every request has.
    pub fn complete(&self, mut request: RequestBuilder) -> Result<Request, Failure> {
        if let Some(Login { user, password }) = &self.address.login {
            request = request.basic_auth(user, Some(password));
        }
        let request = request.header(ACCEPT_ENCODING, "identity").build()?;
        if request.url().scheme() == "http" && !self.allows_http {
            return Err(Failure::PlainHttp);
        }
        Ok(request)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let allows_http =
            options.get_config_value(&ClientConfigKey::AllowHttp).is_some_and(|it| it == "true");
        Ok(HttpClient::new(Transport { allows_http, ..self.clone() }))
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let mut request = self.host.client.request(head.method, head.uri.to_string());
        if let Some(body) = body.as_bytes().filter(|body| !body.is_empty()) {
            request = request.body(body.clone());
        }
        let reply = self.send(request.headers(head.headers)).await;
        let Reply { status, mut headers, mut body, .. } =
            reply.map_err(|failure| HttpError::new(HttpErrorKind::Unknown, failure))?;
        if head.uri.query().is_some_and(|query| query.contains("list-type=")) {
            body = without_odd_keys(&String::from_utf8_lossy(&body)).into();
        }
        // object_store insists on this header, which a chunked reply lacks.
        headers.insert(CONTENT_LENGTH, body.len().into());
        let mut response = HttpResponse::new(body.into());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transport({})", self.address)
    }
}
