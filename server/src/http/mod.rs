//! Turns a request into a reply. It knows nothing of sockets or threads.

mod app;
mod args;
mod batch;
mod batch_timeout;
mod body;
mod budget;
mod cache;
mod cors;
mod dispatch;
mod encoded;
mod endgames;
mod failure;
mod files;
mod gzip;
mod negotiate;
mod probe;
mod query;
mod record;
mod routes;
mod shared;
mod timelines;
mod turns;

pub use self::{
    app::{App, Client},
    args::{HttpArgs, Limits},
    body::{Body, BodyError, Pieces, RequestBody},
    budget::ConnectionBatches,
    failure::Failure,
    query::without_unknown_parameters,
    routes::{Audience, Route},
    shared::Shared,
};
