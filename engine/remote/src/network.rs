//! The hosts that an engine reads from, and the listing of their folders.

use std::{
    collections::HashMap,
    fmt, io,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use syzring_files::{
    catalog::{Listing, Remote, RemoteFolder},
    error::{CatalogError, SetupError},
    sync::Mutex,
};
use tokio::task::JoinSet;

use crate::{
    address::{Address, without_login},
    background::Background,
    client::client_builder,
    config::{HostRules, MAX_CONNECTIONS, NetworkConfig},
    contents::Contents,
    failure::Failure,
    file::File,
    host::Host,
    reader::FolderReader,
    transport::Transport,
};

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
    readers: Mutex<HashMap<Address, Arc<FolderReader>>>,
}

impl Network {
    /// Starts the thread, and connects to nothing yet. The root certificates are the system's.
    ///
    /// # Errors
    ///
    /// If a setting or the proxy's address is invalid, or no thread can be started.
    pub fn new(config: NetworkConfig) -> Result<Network, SetupError> {
        let NetworkConfig { connections, requests_per_second, timeout, .. } = config;
        if !(1..=MAX_CONNECTIONS).contains(&connections) || requests_per_second == 0 {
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
        Ok(Network { config, background, readers: Mutex::default() })
    }

    /// Lists a folder and its subfolders, and reads none of their files. This blocks.
    ///
    /// An `http://` or `https://` folder needs index pages, and may have `USER:PASSWORD@` before its
    /// host, percent-encoded. Otherwise the variable `SYZRING_LOGINS` may give them, as a list of such
    /// addresses. For `s3://BUCKET/PREFIX`, the usual `AWS_` variables give the credentials, the region
    /// and the endpoint.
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
        let reader = self.reader(address)?;
        let lister = Arc::clone(&reader);
        // A set aborts its task when it is dropped.
        let mut listing = JoinSet::new();
        listing.spawn_on(async move { lister.list().await }, self.background.handle());
        let listed = listing.join_next().await.expect("the set has a task")?;
        let (contents, refused) = match (listed, reader.last_listed()) {
            (Err(failure), last) if failure.is_transient() && !last.is_empty() => {
                let address = &reader.transport.address;
                tracing::warn!("cannot list {address}, so its last listing is used: {failure}");
                reader.transport.host.status.is_down.store(true, Relaxed);
                (last, Vec::new())
            }
            (listed, _) => listed?,
        };
        Ok(remote_folder(&reader, contents, refused))
    }

    fn reader(&self, address: &str) -> io::Result<Arc<FolderReader>> {
        let invalid = |why| io::Error::new(io::ErrorKind::InvalidInput, why);
        let address = address.parse::<Address>().map_err(invalid)?.join("").with_known_login()?;
        let mut readers = self.readers.lock();
        if let Some(reader) = readers.get(&address) {
            reader.end_pauses();
            return Ok(Arc::clone(reader));
        }
        let name = address.host_name();
        let mut hosts = readers.values().map(|reader| &reader.transport.host);
        let host = match hosts.find(|host| host.status.name == name) {
            Some(host) => Arc::clone(host),
            None => Arc::new(Host::new(name, HostRules::for_probes(&self.config))?),
        };
        let transport = Transport::new(host, address.clone());
        let reader = Arc::new(FolderReader::new(transport, self.background.clone(), &self.config)?);
        readers.insert(address, Arc::clone(&reader));
        Ok(reader)
    }
}

/// A folder's contents, as a catalog takes them.
fn remote_folder(
    reader: &Arc<FolderReader>,
    contents: Contents,
    refused: Vec<(String, Failure)>,
) -> RemoteFolder {
    let shown = |path: &str| reader.transport.address.join(path).to_string();
    let listing = |(path, version): (String, _)| {
        let file = Remote(Arc::new(File::new(Arc::clone(reader), path.clone(), version)));
        let listing = Listing::remote(Path::new(&shown(&path)), file);
        (path, listing)
    };
    let refusal = |(path, failure): (String, Failure)| (shown(&path), Arc::new(failure.into()));
    let files = contents.into_iter().map(listing).collect();
    RemoteFolder::new(shown(""), files, refused.into_iter().map(refusal).collect())
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").field("config", &self.config).finish_non_exhaustive()
    }
}
