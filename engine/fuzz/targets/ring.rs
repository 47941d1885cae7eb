//! Runs the unsafe code around the ring under the sanitizer. The input picks the settings, and how
//! often each request is polled before it is dropped. The engine then shuts down with whatever
//! reads are still in flight.

#![no_main]

use std::{future::poll_fn, pin::pin, sync::LazyLock, task::Poll};

use libfuzzer_sys::fuzz_target;
use shakmaty::Chess;
use syzring_engine::{Backend, Catalog, Config, LocalEngine, Scope, Tablebase, Variant};
use syzring_fuzz::{available_endgame, positions, standard_tables};
use syzring_syzygy::table::Material;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, standard_tables()).unwrap();
    catalog
});

static ENDGAME: LazyLock<Material> = LazyLock::new(|| available_endgame("KRPvKR"));

fuzz_target!(|input: &[u8]| {
    let Some((&settings, poll_limits)) = input.split_first() else { return };
    let mut config = Config::default();
    (config.io, config.peek, config.direct) = (Backend::Ring, false, settings & 1 != 0);
    config.block_cache_bytes = u64::from(settings >> 1 & 1) << 18;
    config.ring_depth = 1 << (settings >> 2 & 7);
    config.in_flight = 1 << (settings >> 5);
    let tablebase = Tablebase::new(CATALOG.clone(), config).unwrap();
    assert_eq!(tablebase.backend(), Backend::Ring, "this target needs io_uring");

    let work = async |engine: LocalEngine| {
        let positions = positions::<Chess>(*ENDGAME);
        for (position, &polls) in positions.zip(poll_limits) {
            let (mut request, mut polls) = (engine.request(), 0..polls % 32);
            let mut probe = pin!(request.probe(&position, Scope::FULL));
            poll_fn(|context| match probe.as_mut().poll(context) {
                Poll::Ready(report) => Poll::Ready(assert!(!report.unwrap().lacks_table)),
                Poll::Pending if polls.next().is_none() => Poll::Ready(()),
                Poll::Pending => Poll::Pending,
            })
            .await;
        }
    };
    tablebase.run_local(work).unwrap();
    assert_eq!(tablebase.statistics().devices[0].in_flight, 0);
});
