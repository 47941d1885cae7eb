//! Tables on a web mirror or in an S3 bucket.
//!
//! Only syzring uses this crate, and it may change in any release. Use the feature `remote` of
//! `syzring-engine`.
//!
//! To the store, each host is one more device. This crate lists its files and carries out its
//! reads. A read goes down through these:
//!
//! | Module | Its part |
//! |---|---|
//! | [`mod@file`] | ties the read to one version of the file |
//! | [`source`], [`visitor`] | object_store builds and signs the request |
//! | [`host`], [`pace`] | waits for its turn, tries again, and doubles it if it straggles |
//! | [`exchange`] | sends it, and refuses a reply that is not the range of a file |

#![allow(missing_docs, reason = "only what the engine re-exports is a public interface")]

mod address;
mod aws;
mod bucket;
mod client;
mod connections;
mod contents;
mod exchange;
mod failure;
mod file;
mod folder;
mod host;
mod keys;
mod logins;
mod pace;
mod pages;
mod source;
mod visitor;

use std::{
    collections::HashMap,
    fmt, io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use syzring_files::{
    catalog::RemoteFolder,
    disk_cache::DiskCache,
    error::{CatalogError, SetupError},
    sync::Mutex,
};
use tokio::{runtime::Runtime, task::JoinHandle};

use self::{
    address::{Address, without_login},
    client::client_builder,
    failure::Failure,
    host::Host,
    source::Source,
    visitor::Visitor,
};

/// What `download` and the client of Op1 share with remote tables, and the parsers for the fuzzer.
pub mod internals {
    pub use crate::{
        address::{Address, without_login},
        client::{MAX_REDIRECTS, client_builder, has_root_certificates, proxy_for, redirection},
        contents::{from_note, to_note},
        failure::pause_asked,
        logins::{login_entry, login_for},
        pace::retry_after,
        pages::entries,
    };
}

/// How a [`Network`] treats each host. Start from [`NetworkConfig::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NetworkConfig {
    /// The most requests under way at once, each on a connection of its own.
    pub connections: u32,
    /// The most requests a second. After an idle second, that many may go at once.
    pub requests_per_second: u32,
    /// How long a read may take with all its tries. A try ends after a third of this in silence.
    pub timeout: Duration,
    /// Goes through the proxy that the environment names, if it names one.
    pub use_proxy: bool,
    /// Keeps each folder's listing here, to fall back on if its host is down at the next start. Give
    /// the same cache to `Config::disk_cache`.
    pub disk_cache: Option<DiskCache>,
}

impl Default for NetworkConfig {
    fn default() -> NetworkConfig {
        let timeout = Duration::from_secs(10);
        NetworkConfig {
            connections: 32,
            requests_per_second: 1000,
            timeout,
            use_proxy: true,
            disk_cache: None,
        }
    }
}

/// The connections to mirrors and buckets, with a thread that serves them.
///
/// Keep one for all listings, including those for a reload, since the
/// limits hold for each network by itself. The files that it has listed keep working when it is
/// dropped.
///
/// ```no_run
/// use syzring_engine::{Catalog, Config, Network, NetworkConfig, Tablebase, Variant};
///
/// let network = Network::new(NetworkConfig::default())?;
/// let mut catalog = Catalog::new();
/// catalog.add_remote_folder(Variant::Standard, &network.list("s3://chess/syzygy")?)?;
/// let engine = Tablebase::new(catalog, Config::default())?.spawn(1)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Network {
    config: NetworkConfig,
    background: Arc<Background>,
    /// Each folder that has been listed.
    sources: Mutex<HashMap<Address, Arc<Source>>>,
}

impl Network {
    /// Starts the thread, and connects to nothing yet. The root certificates are the system's.
    ///
    /// # Errors
    ///
    /// If a setting or the proxy's address is invalid, or no thread can be started.
    pub fn new(config: NetworkConfig) -> Result<Network, SetupError> {
        let NetworkConfig { connections, requests_per_second, timeout, .. } = config;
        if !(1..=4096).contains(&connections) || requests_per_second == 0 {
            return Err(SetupError::Config(
                "a host needs 1 to 4096 connections, and a rate above 0",
            ));
        } else if timeout.is_zero() || timeout.as_secs() > 86_400 {
            return Err(SetupError::Config("a remote timeout must be above 0, and at most a day"));
        }
        drop(
            client_builder(config.use_proxy)
                .map_err(SetupError::trying("set up an HTTP client"))?,
        );
        let background =
            Arc::new(Background::start().map_err(SetupError::trying("start a runtime"))?);
        Ok(Network { config, background, sources: Mutex::default() })
    }

    /// Lists a folder and its subfolders, and reads none of their files. This blocks.
    ///
    /// An `http://` or `https://` folder needs index pages, and may have `USER:PASSWORD@` before its
    /// host. Otherwise the variable `SYZRING_LOGINS` may give them, as a list of such addresses. For
    /// `s3://BUCKET/PREFIX`, the usual `AWS_` variables give the credentials, the region and the endpoint.
    ///
    /// If the host is down but the folder has been listed before, this logs a warning and returns
    /// that listing. To list a folder again ends any pause that its host has asked for.
    ///
    /// # Errors
    ///
    /// If the address is invalid, or the folder cannot be listed.
    pub fn list(&self, address: &str) -> Result<RemoteFolder, CatalogError> {
        pollster::block_on(tokio::task::unconstrained(self.list_async(address)))
    }

    /// [`Network::list`] as a future, for any runtime or none. Dropping it stops the listing.
    ///
    /// # Errors
    ///
    /// Those of [`Network::list`].
    pub async fn list_async(&self, address: &str) -> Result<RemoteFolder, CatalogError> {
        let path = without_login(address).into();
        self.try_list(address).await.map_err(|cause| CatalogError::Unreadable { path, cause })
    }

    async fn try_list(&self, address: &str) -> io::Result<RemoteFolder> {
        let source = self.source(address)?;
        let lister = Arc::clone(&source);
        let mut listing = AbortedOnDrop(self.background.spawn(async move { lister.list().await }));
        let (contents, refused) = match ((&mut listing.0).await?, source.last_listed()) {
            (Err(failure), last) if failure.is_transient() && !last.is_empty() => {
                let address = &source.visitor.address;
                tracing::warn!("cannot list {address}, so its last listing is used: {failure}");
                source.visitor.host.status.is_down.store(true, Relaxed);
                (last, Vec::new())
            }
            (listed, _) => listed?,
        };
        Ok(folder::listed(&source, contents, refused))
    }

    fn source(&self, address: &str) -> io::Result<Arc<Source>> {
        let invalid = |why| io::Error::new(io::ErrorKind::InvalidInput, why);
        let address = address.parse::<Address>().map_err(invalid)?.join("").with_known_login()?;
        let url = address.url();
        if url.as_str().contains('@') {
            return Err(invalid("a password cannot have a slash, and an @ in a path must be %40"));
        } else if url.scheme() == "s3" && address.login().is_some() {
            return Err(invalid("a bucket takes its credentials from the AWS_ variables"));
        }
        let mut sources = self.sources.lock();
        if let Some(source) = sources.get(&address) {
            source.end_pauses();
            return Ok(Arc::clone(source));
        }
        let name = format!("{}://{}", url.scheme(), url.authority());
        let mut hosts = sources.values().map(|source| &source.visitor.host);
        let host = match hosts.find(|host| host.status.name == name) {
            Some(host) => Arc::clone(host),
            None => Arc::new(Host::new(name, &self.config)?),
        };
        let visitor = Visitor::new(host, address.clone());
        let source = Arc::new(Source::new(visitor, self.background.clone(), &self.config)?);
        sources.insert(address, Arc::clone(&source));
        Ok(source)
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").field("config", &self.config).finish_non_exhaustive()
    }
}

struct AbortedOnDrop<T>(JoinHandle<T>);

impl<T> Drop for AbortedOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A runtime apart from the engine's threads. So all of those share one pool of connections, and
/// none spends its time on TLS. It has one thread, so that a yield is sure to let the tasks run that
/// put a connection back.
struct Background(Option<Runtime>);

impl Background {
    fn start() -> io::Result<Background> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("syzring-remote").enable_all();
        builder.build().map(|runtime| Background(Some(runtime)))
    }

    fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.as_ref().expect("it is taken only when this is dropped").spawn(task)
    }
}

impl Drop for Background {
    /// The last file may go away within a runtime, even this one, where blocking is not allowed.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
