//! The server's start without its effects, for `doctor`: no file is written, and nothing listens.

use std::{fs::File, io};

use anyhow::Context;
use socket2::Socket;
use syzring_engine::{Catalog, Config, Tablebase};

use super::{Args, main_runtime};
use crate::{
    http::Shared,
    observe::{access_log::AccessLog, metrics::Metrics},
    serve::{listener, workers::Workers},
};

/// Whether an obstacle is only that something listens at an address, as a running server would.
pub fn is_address_in_use(obstacle: &anyhow::Error) -> bool {
    obstacle.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::AddrInUse)
}

/// All that would stop the start, apart from the tables and the scrub.
pub fn obstacles(mut args: Args, config: Config) -> Vec<anyhow::Error> {
    let overlap = args.monitoring_bind.as_ref().map(|it| listener::check_apart(&args.bind, it));
    let mut obstacles = Vec::from_iter(overlap.and_then(Result::err));
    // The sockets stay open, so that they use up descriptors as the real listeners would.
    let mut sockets: Vec<Socket> = Vec::new();
    for address in args.monitoring_bind.iter().chain([&args.bind]) {
        match listener::check_bind(address).with_context(|| format!("cannot listen on {address}")) {
            Ok(socket) => sockets.push(socket),
            Err(error) => obstacles.push(error),
        }
    }
    let access_log = args.http.access_log.take();
    obstacles.extend(access_log.as_ref().and_then(|path| AccessLog::check(path).err()));
    // These files use up the descriptors of the access log, and of the table that the scrub reads.
    let files = usize::from(access_log.is_some()) + usize::from(args.scrub.scrub);
    let _stand_ins: Vec<_> = (0..files).map(|_| File::open("/")).collect();
    obstacles.extend(start_workers(args, config).err());
    obstacles
}

fn start_workers(args: Args, config: Config) -> anyhow::Result<()> {
    let _runtime = main_runtime()?;
    let sources = args.sources.open()?;
    let tablebase = Tablebase::new(Catalog::new(), config)?;
    let shared = Shared::new(&args.http, tablebase, sources, Metrics::new(None))?;
    let _workers = Workers::start(args.threads(), &shared)?;
    args.capacity().map(drop)
}
