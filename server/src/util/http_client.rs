//! The engine's set-up of HTTP clients, so that the client of Op1 has the same.

pub use syzring_engine::internals::remote::{client_builder, has_root_certificates, login_for};
