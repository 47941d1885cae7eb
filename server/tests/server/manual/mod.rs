//! The manual's Rust samples, word for word, each with a test that runs it. A sample sees only its
//! own imports.

mod reference;

use std::{fs, path::Path};

use syzring_engine::{Prober, fen, shakmaty::Chess};
use syzring_fixtures::mirror::Mirror;
use tempfile::TempDir;

use crate::{harness::*, mounted::Host};

const MATED: &str = "R6k/8/6K1/8/8/8/8/8 b - - 0 1";

fn prober() -> Prober {
    Prober::open(generated_tables()).unwrap()
}

fn position(text: &str) -> Chess {
    fen::position(text).unwrap()
}

/// Code without what rustfmt may change in it.
fn unformatted(code: &str) -> String {
    code.replace(|it: char| it.is_whitespace() || it == ',', "")
}

#[test]
fn every_sample_of_the_manual_is_in_this_file() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|it| it.unwrap().path());
    let (tested, mut samples) = (unformatted(include_str!("mod.rs")), 0);
    for page in pages.chain([root.join("README.md")]).filter(|it| it.is_file()) {
        for rest in fs::read_to_string(&page).unwrap().split("```rust\n").skip(1) {
            let sample = rest.split("```").next().unwrap();
            let code =
                unformatted(&sample.replace(r#""/srv/syzygy""#, "super::generated_tables()"));
            assert!(tested.contains(&code), "{} has an untested sample:\n{sample}", page.display());
            samples += 1;
        }
    }
    assert!(samples > 0);
}

mod a_probe {
    use std::error::Error;
    use syzring_engine::{Prober, Scope, Wait, fen, shakmaty::Chess};

    fn main() -> Result<(), Box<dyn Error>> {
        let prober = Prober::open(super::generated_tables())?;
        let position: Chess = fen::position("8/8/8/8/8/4k3/8/5K1Q w - - 0 1")?;

        let report = prober.probe(&position, Scope::FULL, Wait::Forever)?;
        match report.moves.first() {
            Some(best) => println!("{}: {}", best.san, report.position.category),
            None => println!("the game is over"),
        }
        Ok(())
    }

    mod run {
        use super::main;

        #[test]
        fn it_runs() {
            main().unwrap();
        }
    }
}

mod a_search {
    use syzring_engine::{Metric, Prober, Wait, Wdl, shakmaty::Chess};

    fn known_result(prober: &Prober, position: &Chess) -> Option<Wdl> {
        if !prober.covers(position, Metric::Wdl) {
            return None;
        }
        prober.wdl(position, Wait::Never).ok()
    }

    mod run {
        use super::{super::*, *};

        #[test]
        fn a_later_visit_finds_the_answer() {
            let prober = prober();
            assert_eq!(known_result(&prober, &position(QUEEN)), None);
            eventually(|| known_result(&prober, &position(QUEEN)) == Some(Wdl::Win));
            assert_eq!(known_result(&prober, &position(FOUR_PIECES)), None);
        }
    }
}

mod many_positions {
    use syzring_engine::{ProbeError, Prober, Wdl, shakmaty::Chess};

    fn count_wins(prober: &Prober, positions: &[Chess]) -> Result<usize, ProbeError> {
        let mut wins = 0;
        for wdl in prober.engine().wdl_all(positions).wait() {
            wins += usize::from(wdl? == Wdl::Win);
        }
        prober.tablebase().verify_used(7)?;
        Ok(wins)
    }

    mod run {
        use super::{super::*, *};

        #[test]
        fn it_counts() {
            assert_eq!(count_wins(&prober(), &[QUEEN, ONE_DRAW, ROOK].map(position)).unwrap(), 2);
            assert!(count_wins(&prober(), &[position(FOUR_PIECES)]).is_err());
        }
    }
}

mod opening {
    use std::{error::Error, path::Path};
    use syzring_engine::{Catalog, Config, Tablebase, Variant};

    fn open(tables: &Path, prefixes: &Path) -> Result<Tablebase, Box<dyn Error>> {
        let mut catalog = Catalog::new();
        for problem in catalog.add_folder(Variant::Standard, tables)?.rejected {
            eprintln!("{problem}");
        }
        catalog.add_prefix_folder(prefixes)?;

        let mut config = Config::default();
        config.block_cache_bytes = 1 << 30;
        let tablebase = Tablebase::new(catalog, config)?;
        tablebase.seal_when_idle();
        Ok(tablebase)
    }

    mod run {
        use super::{super::*, *};

        #[test]
        fn the_prefixes_are_read() {
            let (tables, prefixes) = (folder_with("KQvK"), TempDir::new().unwrap());
            fs::copy(tables.path().join("KQvK.rtbw"), prefixes.path().join("KQvK.rtbw.prefix"))
                .unwrap();
            let engine = open(tables.path(), prefixes.path()).unwrap().spawn(1).unwrap();
            assert_eq!(engine.wdl(&position(QUEEN)).wait().unwrap(), syzring_engine::Wdl::Win);
        }
    }
}

mod json {
    use std::{
        error::Error,
        time::{Duration, Instant},
    };
    use syzring_engine::{Engine, Scope, fen, shakmaty::Chess};

    async fn answer(engine: &Engine, text: &str) -> Result<String, Box<dyn Error + Send + Sync>> {
        let position: Chess = fen::position(text)?;
        let deadline = Instant::now() + Duration::from_secs(10);
        let report = engine.probe(&position, Scope::FULL).deadline(deadline).await?;
        Ok(serde_json::to_string(&report)?)
    }

    mod run {
        use super::{super::*, *};

        #[tokio::test]
        async fn it_is_the_servers() {
            let server = Server::with_flags(&[]);
            for fen in [QUEEN, MATED, FOUR_PIECES] {
                assert_eq!(answer(prober().engine(), fen).await.unwrap(), server.probe(fen).text());
            }
        }
    }
}

mod mounting {
    use axum::Router;
    use syzring::{Routes, RoutesConfig};
    use syzring_engine::Tablebase;

    fn mount(app: Router, tablebase: &Tablebase) -> std::io::Result<(Router, Router)> {
        let routes = Routes::new(tablebase, RoutesConfig::default())?;
        let monitoring = Router::new().fallback_service(routes.monitoring());
        Ok((app.nest_service("/tablebase/", routes), monitoring))
    }

    mod run {
        use super::{super::*, *};

        #[test]
        fn the_routes_answer_under_the_prefix() {
            let (public, private) = mount(Router::new(), prober().tablebase()).unwrap();
            let (host, private) = (Host::serve(public), Host::serve(private));
            assert_eq!(private.get("/health").status, 200);
            assert_eq!(host.get(&format!("/tablebase{}", probe_path(QUEEN))).json()["dtz"], 9);
        }
    }
}

mod mirrors {
    use std::error::Error;
    use syzring_engine::{Catalog, Config, DiskCache, Network, Tablebase, Variant};

    fn open_remote(
        network: &Network,
        url: &str,
        cache: DiskCache,
    ) -> Result<Tablebase, Box<dyn Error>> {
        let mut catalog = Catalog::new();
        catalog.add_remote_folder(Variant::Standard, &network.list(url)?)?;
        let mut config = Config::default();
        config.disk_cache = Some(cache);
        Ok(Tablebase::new(catalog, config)?)
    }

    mod run {
        use super::{super::*, *};

        #[test]
        fn a_mirror_answers() {
            let (mirror, folder) = (Mirror::of(&generated_tables()), TempDir::new().unwrap());
            let cache = DiskCache::open(folder.path(), Some(20 << 20)).unwrap();
            let mut config = syzring_engine::NetworkConfig::default();
            (config.disk_cache, config.use_proxy) = (Some(cache.clone()), false);
            let tablebase =
                open_remote(&Network::new(config).unwrap(), &mirror.address, cache.clone());
            let engine = tablebase.unwrap().spawn(1).unwrap();
            assert_eq!(engine.dtz(&position(QUEEN)).wait().unwrap().plies, 9);
            cache.flush();
        }
    }
}
