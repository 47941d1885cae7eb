//! One remote folder as a store of objects, with the record of its contents.

use std::{io, sync::Arc};

use object_store::{ClientOptions, ObjectStore, http::HttpBuilder, path::Path};
use syzring_files::{
    disk_cache::{self, DiskCache},
    sync::Mutex,
};

use crate::{
    background::Background,
    bucket::Bucket,
    config::NetworkConfig,
    contents::{self, Contents, Version},
    failure::Failure,
    pages,
    transport::{Transport, no_retries},
};

pub struct FolderReader {
    pub transport: Transport,
    pub background: Arc<Background>,
    pub store: Box<dyn ObjectStore>,
    /// Tells this folder from all others, now and after a restart.
    pub name: String,
    /// The folder's path in the store.
    folder: Path,
    /// It is `None` for a mirror.
    bucket: Option<Bucket>,
    disk_cache: Option<DiskCache>,
    /// What the last listing has found, and what reads have added since.
    known: Mutex<Contents>,
}

impl FolderReader {
    /// This waits for the disk cache, but not for the network.
    pub fn new(
        transport: Transport,
        background: Arc<Background>,
        config: &NetworkConfig,
    ) -> io::Result<FolderReader> {
        let url = transport.address.url();
        let folder = Path::from_url_path(url.path()).map_err(io::Error::other)?;
        let mut name = format!("{}/{folder}", transport.host.status.name);
        let bucket =
            transport.address.is_bucket().then(|| Bucket::new(&transport, config)).transpose()?;
        let store: Box<dyn ObjectStore> = if let Some(Bucket { store, endpoint, .. }) = &bucket {
            name.extend(endpoint.iter().map(|endpoint| format!(" at {endpoint}")));
            Box::new(store.clone())
        } else {
            let mirror = HttpBuilder::new()
                .with_url(url.origin().ascii_serialization())
                .with_client_options(ClientOptions::new().with_allow_http(true))
                .with_http_connector(transport.clone())
                .with_retry(no_retries());
            Box::new(mirror.build().map_err(io::Error::other)?)
        };
        let disk_cache = config.disk_cache.clone();
        let note =
            disk_cache.as_ref().and_then(|cache| disk_cache::Contents::of(cache).recall(&name));
        let known = Mutex::new(contents::from_note(&note.unwrap_or_default()));
        Ok(FolderReader { transport, background, store, name, folder, bucket, disk_cache, known })
    }

    /// Where a file of the folder is in the store.
    pub fn location(&self, path: &str) -> Result<Path, Failure> {
        Path::parse(format!("{}/{path}", self.folder))
            .map_err(|it| Failure::Malformed(it.to_string()))
    }

    /// The files, with the versions that the listing gives, and the subfolders that were refused.
    pub async fn list(&self) -> Result<(Contents, Vec<(String, Failure)>), Failure> {
        let listing = match &self.bucket {
            None => pages::list(&self.transport).await,
            Some(bucket) => bucket.list(&self.folder).await.map(|listed| (listed, Vec::new())),
        };
        // The next listing would end the pause, so the caller has to know of it.
        let (listed, refused) =
            listing.map_err(|failure| match self.transport.host.pause_left() {
                pause if failure.is_transient() && !pause.is_zero() => Failure::Paused(pause),
                _ => failure,
            })?;
        // A maintenance page lists nothing, and must not make the cache's entries unusable.
        if listed.is_empty() {
            return Ok((listed, refused));
        }
        self.update(|known| {
            let mut known_before = std::mem::take(known);
            for (path, version) in &listed {
                known.insert(path.clone(), version.clone().or(known_before.remove(path).flatten()));
            }
        });
        Ok((listed, refused))
    }

    /// Ends the pauses that its hosts have asked for.
    pub fn end_pauses(&self) {
        self.transport.host.end_pause();
        self.bucket.iter().for_each(|bucket| bucket.issuer.end_pause());
    }

    /// The files as they were last listed, in this run or an earlier one, with the versions that
    /// were last seen.
    pub fn last_listed(&self) -> Contents {
        self.known.lock().clone()
    }

    /// The version under which the disk cache may have some of a file.
    pub fn cached_version(&self, path: &str) -> Option<Version> {
        self.disk_cache.as_ref().and_then(|_| self.known.lock().get(path)?.clone())
    }

    pub fn note_version(&self, path: &str, version: &Version) {
        if self.known.lock().get(path).is_some_and(|known| known.as_ref() != Some(version)) {
            self.update(|known| drop(known.insert(path.to_owned(), Some(version.clone()))));
        }
    }

    fn update(&self, change: impl FnOnce(&mut Contents)) {
        let mut known = self.known.lock();
        change(&mut known);
        if let Some(cache) = &self.disk_cache {
            disk_cache::Contents::of(cache).remember(&self.name, contents::to_note(&known));
        }
    }
}
