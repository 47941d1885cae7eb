//! A bucket as a store of objects, and the way to its credentials.

use std::{io, sync::Arc};

use futures_util::TryStreamExt;
use object_store::{
    ObjectStore,
    aws::{AmazonS3, AmazonS3ConfigKey as Key},
    path::Path,
};
use syzring_files::catalog::is_catalog_file;

use crate::{
    aws::{self, Identity},
    config::{HostRules, NetworkConfig},
    contents::{Contents, Version},
    failure::Failure,
    host::Host,
    transport::{Transport, no_retries},
};

/// A bucket is listed 1,000 objects at a time, whatever they are.
const MAX_OBJECTS: usize = 200_000;

pub struct Bucket {
    pub store: AmazonS3,
    /// It is `None` for AWS itself.
    pub endpoint: Option<String>,
    /// Whoever hands out the credentials, if they are not given.
    pub issuer: Arc<Host>,
    is_public: bool,
}

impl Bucket {
    pub fn new(transport: &Transport, config: &NetworkConfig) -> io::Result<Bucket> {
        let (builder, identity) =
            aws::settings(transport.address.url().authority()).map_err(io::Error::other)?;
        let builder = builder.with_retry(no_retries());
        let endpoint =
            [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));

        // A proxy would see a local service's credentials in the clear, or fetch those of its own machine.
        let use_proxy = config.use_proxy && identity == Identity::Web;
        let rules = HostRules { connections: 1, use_proxy, ..HostRules::for_probes(config) };
        let name = format!("the source of credentials for {}", transport.host.status.name);
        let issuer = Arc::new(Host::new(name, rules)?);
        // object_store makes its providers of credentials only as part of a store.
        let to_issuer = Transport::new(Arc::clone(&issuer), transport.address.clone());
        let provider = builder.clone().with_http_connector(to_issuer).build();
        let credentials = Arc::clone(provider.map_err(io::Error::other)?.credentials());

        let store = builder.with_credentials(credentials).with_http_connector(transport.clone());
        let store = store.build().map_err(io::Error::other)?;
        Ok(Bucket { store, endpoint, issuer, is_public: identity == Identity::Nobody })
    }

    pub async fn list(&self, folder: &Path) -> Result<Contents, Failure> {
        // Otherwise a missing variable would look like a store that does not answer.
        if !self.is_public {
            let found = self.store.credentials().get_credential().await;
            found.map_err(|error| Failure::NoCredentials(Box::new(error.into())))?;
        }
        let (mut objects, mut contents) = (self.store.list(Some(folder)), Contents::new());
        for _ in 0..MAX_OBJECTS {
            let Some(object) = objects.try_next().await? else { return Ok(contents) };
            if object.location.filename().is_some_and(is_catalog_file)
                && let Some(path) = object.location.as_ref().strip_prefix(folder.as_ref())
            {
                contents.insert(path.trim_start_matches('/').to_owned(), Version::of(&object).ok());
            }
        }
        Err(Failure::Misbehaves("has over 200,000 objects there; name a narrower prefix"))
    }
}
