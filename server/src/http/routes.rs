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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// There is no separate address for monitoring.
    All,
    Public,
    Monitors,
    /// The public of another program, in which the routes are mounted.
    Mounted,
}

impl Audience {
    pub fn find_route(self, path: &str) -> Result<Route, Failure> {
        let found = Route::find(path);
        let monitors =
            matches!(found, Ok(Route::Health | Route::Ready | Route::Metrics | Route::Monitor));
        match self {
            // `/monitor` stays on the public address too, because lila-tablebase serves it there.
            Audience::Public if matches!(found, Ok(Route::Monitor)) => found,
            Audience::Public | Audience::Mounted if monitors => Err(Failure::NoRoute),
            Audience::Monitors if !monitors => Err(Failure::OnlyMonitoring),
            _ => found,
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::{super::files::OPENAPI, *};

    /// From one list, this makes a `match` that must cover every route, and the paths that
    /// openapi.json must have. So a new route does not compile until it is in the list, and then
    /// fails the test until it is in openapi.json.
    macro_rules! documented {
        ($($route:pat => $path:literal,)*) => {
            const PATHS: &[&str] = &[$($path),*];

            fn documented_path(route: Route) -> &'static str {
                match route { $($route => $path),* }
            }
        };
    }

    documented! {
        Route::Probe(_) => "/{variant}",
        Route::Mainline(_) => "/{variant}/mainline",
        Route::Batch(_) => "/{variant}/batch",
        Route::Endgames(_) => "/{variant}/endgames",
        Route::Monitor => "/monitor",
        Route::Health => "/health",
        Route::Ready => "/ready",
        Route::Metrics => "/metrics",
        Route::Page => "/",
        Route::Asset(_) => "/assets/{name}",
        Route::OpenApi => "/openapi.json",
    }

    #[test]
    fn openapi_has_every_route_and_no_other() {
        let document: Value = serde_json::from_str(OPENAPI.text).unwrap();
        assert_eq!(document["info"]["version"], env!("CARGO_PKG_VERSION"));
        let paths = document["paths"].as_object().unwrap();
        let documented: BTreeSet<_> = paths.keys().map(String::as_str).collect();
        assert_eq!(documented, PATHS.iter().copied().collect());

        for (path, item) in paths {
            let example = path.replace("{variant}", "atomic").replace("{name}", "main.js");
            let route = Route::find(&example).unwrap();
            assert_eq!(documented_path(route), path);
            let methods = route.methods().to_lowercase();
            let methods: Vec<_> = methods.split(", ").filter(|&method| method != "head").collect();
            assert_eq!(item.as_object().unwrap().keys().collect::<Vec<_>>(), methods, "{path}");
        }
    }
}
