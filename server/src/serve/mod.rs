//! The running server. The main thread accepts connections and handles signals, and each worker
//! serves the connections that it is handed.
//!
//! In another program there is no main thread, and the workers are handed requests instead.

mod backlog;
pub mod capacity;
mod connection;
mod health;
pub mod listener;
pub mod main_thread;
pub mod mounted;
pub mod relay;
pub mod reload;
mod reply;
#[cfg(test)]
mod tests;
mod watch;
mod worker;
pub mod workers;
