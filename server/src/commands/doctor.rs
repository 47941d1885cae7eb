//! `syzring doctor`: the findings about the tables and the system, and a rehearsal of the start.

use syzring_upkeep::doctor;

use super::serve::{self, rehearsal};
use crate::{settings::Source, util::descriptors};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    server: serve::Args,
}

pub fn run(Args { json, server }: Args, settings: Option<Source>) -> anyhow::Result<()> {
    let (mut config, max_descriptors) = (server.config(), descriptors::raise_limit());
    let mut findings =
        doctor::examine(&server.tables(), &server.scrub, &mut config, max_descriptors)?;
    if let Some(source) = settings {
        findings.ok("flags", source);
    }

    let obstacles = rehearsal::obstacles(server, config);
    if obstacles.is_empty() {
        findings.ok("flags", "a server can start with them");
    }
    for obstacle in obstacles {
        let message = format!("{obstacle:#}");
        if rehearsal::is_address_in_use(&obstacle) {
            findings.advice("flags", message, "unless that is syzring itself, use another address");
        } else {
            findings.fault("flags", message, "mend that cause, or change the flag that names it");
        }
    }
    findings.report(json)
}
