//! The ways in. A [`Tablebase`] holds what all threads share. Questions are asked through an
//! [`Engine`], which has threads of its own, or through a [`LocalEngine`] on the caller's thread.

mod handle;
mod local;
mod tablebase;

pub use handle::{Call, Engine};
pub use local::LocalEngine;
pub use tablebase::Tablebase;
#[cfg(feature = "internals")]
pub use tablebase::check_settings;
