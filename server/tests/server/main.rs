//! Runs the real binary: as a server on loopback, and as a command.

mod batch;
mod batch_pace;
mod caching;
mod client;
mod exposure;
mod harness;
mod http2;
mod label_command;
mod label_games;
mod label_output;
mod lifetime;
mod limits;
mod log;
mod monitoring;
mod native;
mod op1;
mod probe_command;
mod protocols;
mod remote;
mod routes;
mod shared_answers;
mod shared_inputs;
mod start_up;
mod subset;
mod unread;
