//! The operator's commands, run as an operator runs them.

#[allow(dead_code)]
#[path = "../server/client.rs"]
mod client;
#[allow(dead_code)]
#[path = "../server/harness.rs"]
mod harness;

mod budget;
mod doctor;
mod download;
mod integrity;
mod layouts;
mod made_up;
mod mend;
mod mirrors;
mod older_state;
mod place;
mod prefix;
mod scrub;
mod settings;
mod support;
mod trust;
