//! The ways in. A [`Tablebase`] holds what all threads share. Questions are asked through an
//! [`Engine`], which has threads of its own, through a [`Prober`] in front of one, or through a
//! [`LocalEngine`] on the caller's thread.

mod bulk;
mod call;
mod checks;
mod handle;
mod in_order;
mod local;
mod per_thread;
mod prober;
mod tablebase;
mod wishes;

use std::pin::Pin;

pub use bulk::Bulk;
pub use call::Call;
pub use handle::Engine;
pub use local::LocalEngine;
pub use prober::{Prober, Wait};
pub use tablebase::Tablebase;

/// A future that cannot leave its thread.
type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;
