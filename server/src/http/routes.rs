//! The route table: every path, and the methods that it takes.

use hyper::Method;
use syzring_engine::Variant;
use syzring_positions::variant_named;

use super::{failure::Failure, files::File};
use crate::{observe::metrics::Kind, query::error::QueryError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Probe(Variant),
    Mainline(Variant),
    Batch(Variant),
    Endgames(Variant),
    Monitor,
    Health,
    Ready,
    Metrics,
    Page,
    Asset(&'static File),
    OpenApi,
}

/// Whom an address is for, which decides the routes that it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// There is no separate address for monitoring.
    All,
    Public,
    Monitors,
}

impl Audience {
    pub fn find_route(self, path: &str) -> Result<Route, Failure> {
        match (self, Route::find(path)) {
            (Audience::Public, Ok(Route::Health | Route::Ready | Route::Metrics)) => {
                Err(Failure::NoRoute)
            }
            // `/monitor` stays on the public address too, because lila-tablebase serves it there.
            (_, found @ Ok(Route::Health | Route::Ready | Route::Metrics | Route::Monitor))
            | (Audience::All | Audience::Public, found) => found,
            (Audience::Monitors, _) => Err(Failure::OnlyMonitoring),
        }
    }
}

impl Route {
    pub fn find(path: &str) -> Result<Route, Failure> {
        let path = path.strip_prefix('/').ok_or(Failure::NoRoute)?;
        let named = |name| variant_named(name).map_err(QueryError::from);
        match path.split_once('/').map_or((path, None), |(first, rest)| (first, Some(rest))) {
            ("monitor", None) => Ok(Route::Monitor),
            ("health", None) => Ok(Route::Health),
            ("ready", None) => Ok(Route::Ready),
            ("metrics", None) => Ok(Route::Metrics),
            ("", None) => Ok(Route::Page),
            ("assets", Some(name)) => File::asset(name).map(Route::Asset).ok_or(Failure::NoRoute),
            ("openapi.json", None) => Ok(Route::OpenApi),
            ("", _) => Err(Failure::NoRoute),
            (variant, None) => Ok(Route::Probe(named(variant)?)),
            (variant, Some("mainline")) => Ok(Route::Mainline(named(variant)?)),
            (variant, Some("batch")) => Ok(Route::Batch(named(variant)?)),
            (variant, Some("endgames")) => Ok(Route::Endgames(named(variant)?)),
            _ => Err(Failure::NoRoute),
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Route::Probe(_) => Kind::Probe,
            Route::Mainline(_) => Kind::Mainline,
            Route::Batch(_) => Kind::Batch,
            _ => Kind::Other,
        }
    }

    /// The methods that the route takes, as the `Allow` header lists them.
    pub fn methods(self) -> &'static str {
        match self {
            Route::Batch(_) => "POST",
            _ => "GET, HEAD",
        }
    }

    pub fn check_method(self, method: &Method) -> Result<(), Failure> {
        let allowed = self.methods();
        let is_allowed = allowed.split(',').any(|name| name.trim_ascii() == method);
        if is_allowed { Ok(()) } else { Err(Failure::Method { allowed }) }
    }
}
