//! The running server. The main thread accepts connections and handles signals, and each worker
//! serves the connections that it is handed.

mod backlog;
pub mod capacity;
mod connection;
pub mod listener;
pub mod main_thread;
pub mod reload;
mod reply;
mod stuck;
#[cfg(test)]
mod tests;
mod watch;
mod worker;
pub mod workers;
