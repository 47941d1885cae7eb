//! Names that the manual has shown and now leaves to rustdoc. Programs that use them must keep working.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use syzring_engine::{
    Backend, Catalog, Category, Config, Cost, LocalEngine, Metric, Network, Order, ProbeError,
    Scope, SetupError, Tablebase, Variant, Wait, Wdl, fen, shakmaty::Outcome,
};

use super::{position, prober};
use crate::harness::*;

const _: fn(&Tablebase) -> Result<LocalEngine, SetupError> = Tablebase::local;
const _: fn(&Network) = |network| drop(network.list_async(""));
const _: fn(&ProbeError) -> bool =
    |error| matches!(error, ProbeError::Variant(_) | ProbeError::ShutDown);

#[test]
fn settings_and_requests() {
    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, generated_tables()).unwrap();
    assert!(catalog.gaps().is_empty());
    let mut config = Config::default();
    (config.in_flight, config.depth_from_sysfs, config.max_wait) = (7, false, None);
    (config.look_ahead, config.trust, config.seal_folder) = (0, false, None);
    assert!(Order::ALL.iter().any(|order| order.to_string() == "age"));
    (config.order, config.io) = ("age".parse().unwrap(), Backend::Pread);
    let tablebase = Tablebase::new(catalog.clone(), config).unwrap();
    tablebase.reload(catalog);
    assert_ne!(tablebase.backend(), Backend::TokioUring);
    assert_eq!(tablebase.max_pieces(Variant::Standard), 3);
    assert!(tablebase.covers(&position(QUEEN), Metric::Dtz));
    assert_eq!(tablebase.statistics().devices[0].depth, 7);

    let ask = async |engine: LocalEngine| {
        let mut request = engine.request().traced().stepwise().deadline(Instant::now() + PATIENCE);
        assert_eq!(request.mainline(&position(QUEEN)).await.unwrap().steps.len(), 9);
        let Cost { unchecked, reads, .. } = request.cost();
        assert!(!unchecked && request.trace().len() == reads as usize);
    };
    tablebase.run_local(ask).unwrap();
}

#[tokio::test]
async fn questions_through_a_handle() {
    let engine = prober().tablebase().spawn(1).unwrap();
    let (prober, deadline) = (engine.prober().without_wishes(), Instant::now() + PATIENCE);
    let queen = fen::variant_position(Variant::Standard, QUEEN).unwrap();
    assert!(matches!(prober.dtz(&queen, Wait::For(Duration::ZERO)), Err(ProbeError::TimedOut)));
    engine.prefetch(&queen, Scope::FULL);
    assert_eq!(prober.dtz(&queen, Wait::Until(deadline)).unwrap().plies, 9);

    let positions = [QUEEN, FOUR_PIECES].map(position);
    let answers: Vec<_> = engine.wdl_all(&positions).deadline(deadline).await;
    assert!(matches!(answers[..], [Ok(Wdl::Win), Err(ProbeError::MissingTable { .. })]));
    assert_eq!(engine.dtz_all(&positions).batch().next().await.unwrap().unwrap().plies, 9);
    let unknown = engine.probe_all(&positions, Scope::FULL).wait().last().unwrap().unwrap();
    assert!(unknown.lacks_table && unknown.position.uncovered.is_some());
    assert_eq!(unknown.position.category, Category::Unknown);
    assert_eq!(engine.adjudicate(&positions[1]).await.unwrap(), Outcome::Unknown);

    let check = engine.call(async |request| {
        request.batch().check_prefixes().await;
        Ok(())
    });
    tokio::spawn(check.into_future()).await.unwrap().unwrap();
    engine.shutdown();
    assert_eq!(engine.wdl(&queen).wait().unwrap_err().path(), None);
}
