//! Tables on a mirror: that they give the same answers, and that no fault of the mirror gives a
//! wrong one.

mod hosts;
mod listing;
mod reading;
mod replies;

use std::time::Duration;

use syzring_engine::{
    Catalog, Config, Network, NetworkConfig, ProbeError, RemoteStatistics, Tablebase, Variant,
};

use crate::{
    mirror::Mirror,
    questions::Case,
    simulation::{eventually, together, with_engine},
    tables::{MADE_UP, Tables},
};

/// So long that no test meets it by chance, however busy the machine is.
const NO_TIMEOUT: Duration = Duration::from_secs(600);

pub fn network(change: impl FnOnce(&mut NetworkConfig)) -> Network {
    let mut config = NetworkConfig::default();
    (config.timeout, config.requests_per_second) = (NO_TIMEOUT, 100_000);
    config.use_proxy = false;
    change(&mut config);
    Network::new(config).unwrap()
}

pub fn remote_catalog(network: &Network, address: &str) -> Catalog {
    let mut catalog = Catalog::new();
    catalog.add_remote_folder(Variant::Standard, &network.list(address).unwrap()).unwrap();
    catalog
}

fn remote_tablebase(mirror: &Mirror, change: impl FnOnce(&mut NetworkConfig)) -> Tablebase {
    Tablebase::new(remote_catalog(&network(change), &mirror.address), Config::default()).unwrap()
}

/// Asks all the questions at once, as batches, which are not refused.
pub fn check_all(tablebase: &Tablebase, tables: &'static Tables) {
    with_engine(tablebase, async |engine| {
        let check = |case: &'static Case| {
            let mut request = engine.request().batch();
            async move { case.check(&mut request).await }
        };
        together(tables.cases.iter().map(check)).await;
    });
}

/// Asks for the moves of a `KRPvKR` position.
pub fn attempt_one(tablebase: &Tablebase) -> Result<(), ProbeError> {
    with_engine(tablebase, async |engine| MADE_UP.cases[0].attempt(&mut engine.request()).await)
}

/// Waits for the reads that outlast their question.
fn when_idle(tablebase: &Tablebase) -> RemoteStatistics {
    let is_idle = || tablebase.statistics().devices.iter().all(|device| device.in_flight == 0);
    with_engine(tablebase, async |_| eventually(is_idle).await);
    tablebase.statistics().remotes[0]
}
