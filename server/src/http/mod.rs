//! Turns a request into a reply. It knows nothing of sockets or threads.

mod app;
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
mod state;
mod turns;

pub use self::{
    app::{App, Client},
    body::{Body, Pieces, RequestBody, request_body},
    budget::ConnectionBatches,
    failure::Failure,
    routes::{Audience, Route},
    shared::{HttpArgs, Limits, Shared},
};
