//! The files that a tablebase has been given.

use std::{
    num::NonZero,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use pyo3::prelude::*;
use syzring_engine::{
    self as engine, CatalogError, Config, Metric, Network, NetworkConfig, SetupError, TableName,
    Tablebase,
};

use crate::{errors, fork::LeakedByForks, position::Rules, prober::Prober, waiting};

/// The threads mostly wait for reads, and a pool of processes has this many in each.
const MAX_THREADS: usize = 4;

#[pyclass(frozen, module = "syzring._native")]
pub struct Catalog {
    rules: Rules,
    files: LeakedByForks<Mutex<Files>>,
}

#[derive(Default)]
struct Files {
    catalog: engine::Catalog,
    network: Option<Arc<Network>>,
}

#[pymethods]
impl Catalog {
    #[new]
    fn new(uci_variant: &str) -> PyResult<Catalog> {
        let files = LeakedByForks::new(Mutex::default());
        Ok(Catalog { rules: Rules::named(uci_variant)?, files })
    }

    /// Adds those that are tables, or their prefix or checksum files. Returns the number of tables.
    fn add_files(&self, py: Python<'_>, paths: Vec<PathBuf>, wdl: bool, dtz: bool) -> usize {
        let add = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            self.wants(name, wdl, dtz).then_some(())?;
            match self.files().catalog.add_file(&path) {
                // A probe that needs a truncated table will say what is wrong with it.
                Ok(()) | Err(CatalogError::Truncated { .. }) => {
                    return TableName::from_file_name(name);
                }
                Err(CatalogError::NotATable { .. }) => {}
                Err(error) => tracing::warn!("{error}"),
            }
            None
        };
        py.detach(|| paths.into_iter().filter_map(add).count())
    }

    /// The same for a folder on a mirror or in a bucket.
    fn add_url(&self, py: Python<'_>, url: &str, wdl: bool, dtz: bool) -> PyResult<usize> {
        let network = py.detach(|| self.network()).map_err(errors::of_setup)?;
        let mut folder =
            waiting::block_on(py, network.list_async(url))?.map_err(errors::of_catalog)?;
        py.detach(|| {
            let catalog = &mut self.files().catalog;
            folder.retain(|name| self.wants(name, wdl, dtz));
            let scan = catalog.add_remote_folder(self.rules.variant, &folder);
            let scan = scan.map_err(errors::of_catalog)?;
            scan.rejected.iter().for_each(|error| tracing::warn!("{error}"));
            catalog.add_remote_prefix_folder(&folder);
            Ok(scan.files)
        })
    }

    /// Starts an engine on the files so far.
    fn start(
        &self,
        py: Python<'_>,
        max_fds: Option<usize>,
        cache_bytes: Option<u64>,
        trust: bool,
    ) -> PyResult<Prober> {
        let mut config = Config::default();
        config.max_open_files = max_fds;
        config.trust = trust;
        // Each process of a pool would open every table, although it may need only a few.
        config.check_prefixes = false;
        config.block_cache_bytes = cache_bytes.unwrap_or(config.block_cache_bytes);
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let engine = py.detach(|| {
            let catalog = self.files().catalog.clone();
            Tablebase::new(catalog, config)?.spawn(threads)
        });
        Ok(Prober::new(self.rules, engine.map_err(errors::of_setup)?.prober()))
    }
}

impl Catalog {
    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn network(&self) -> Result<Arc<Network>, SetupError> {
        let network = &mut self.files().network;
        Ok(Arc::clone(match network {
            Some(network) => network,
            None => network.insert(Arc::new(Network::new(NetworkConfig::default())?)),
        }))
    }

    /// Rules out the tables of other variants, and of a kind that was not asked for.
    fn wants(&self, file_name: &str, wdl: bool, dtz: bool) -> bool {
        TableName::from_file_name(file_name).is_none_or(|table| {
            table.variant() == self.rules.variant
                && if table.metric() == Metric::Wdl { wdl } else { dtz }
        })
    }
}
