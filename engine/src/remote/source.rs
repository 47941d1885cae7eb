//! One remote folder as a store of objects, with the record of its contents.

use std::{io, sync::Arc};

use futures_util::TryStreamExt;
use object_store::{
    ObjectStore,
    aws::{AmazonS3ConfigKey, AwsCredentialProvider},
    http::HttpBuilder,
    path::Path,
};

use super::{
    Background, Failure, aws,
    contents::{self, Contents, Version},
    pages,
    visitor::{Visitor, no_retries},
};
use crate::{catalog::is_catalog_file, disk_cache::DiskCache, sync::Mutex};

/// A bucket is listed 1,000 objects at a time, whatever they are.
const MAX_OBJECTS: usize = 200_000;

pub struct Source {
    pub visitor: Visitor,
    pub background: Arc<Background>,
    pub store: Box<dyn ObjectStore>,
    /// Tells this folder from all others, now and after a restart.
    pub name: String,
    /// The folder's path in the store.
    folder: Path,
    kind: Kind,
    disk_cache: Option<DiskCache>,
    /// What the last listing has found, and what reads have added since.
    known: Mutex<Contents>,
}

enum Kind {
    Mirror,
    /// It has no credentials if it is public.
    Bucket(Option<AwsCredentialProvider>),
}

impl Source {
    /// This waits for the disk cache, but not for the network.
    pub fn new(
        visitor: Visitor,
        background: Arc<Background>,
        disk_cache: Option<DiskCache>,
    ) -> io::Result<Source> {
        let url = visitor.address.url();
        let folder = Path::from_url_path(url.path()).map_err(io::Error::other)?;
        let mut name = format!("{}/{folder}", visitor.host.status.name);
        let (store, kind): (Box<dyn ObjectStore>, _) = if url.scheme() == "s3" {
            let bucket = aws::settings(url.authority()).map_err(io::Error::other)?;
            let setting = |key| bucket.get_config_value(&key);
            let endpoint =
                setting(AmazonS3ConfigKey::S3Endpoint).or(setting(AmazonS3ConfigKey::Endpoint));
            name.extend(endpoint.map(|endpoint| format!(" at {endpoint}")));
            let is_public = setting(AmazonS3ConfigKey::SkipSignature).is_some_and(|value| {
                ["1", "true", "on", "yes", "y"].contains(&value.to_ascii_lowercase().as_str())
            });
            let bucket = bucket.with_http_connector(visitor.clone()).with_retry(no_retries());
            let bucket = bucket.build().map_err(io::Error::other)?;
            let credentials = (!is_public).then(|| Arc::clone(bucket.credentials()));
            (Box::new(bucket), Kind::Bucket(credentials))
        } else {
            let mirror = HttpBuilder::new().with_url(url.origin().ascii_serialization());
            let mirror = mirror.with_http_connector(visitor.clone()).with_retry(no_retries());
            (Box::new(mirror.build().map_err(io::Error::other)?), Kind::Mirror)
        };
        let note = disk_cache.as_ref().and_then(|cache| cache.recall(&name));
        let known = Mutex::new(contents::from_note(&note.unwrap_or_default()));
        Ok(Source { visitor, background, store, name, folder, kind, disk_cache, known })
    }

    /// Where a file of the folder is in the store.
    pub fn location(&self, path: &str) -> Result<Path, Failure> {
        Path::parse(format!("{}/{path}", self.folder))
            .map_err(|it| Failure::Malformed(it.to_string()))
    }

    /// The files, with the versions that the listing gives, and the subfolders that were refused.
    pub async fn list(&self) -> Result<(Contents, Vec<(String, Failure)>), Failure> {
        let (listed, refused) = match &self.kind {
            Kind::Mirror => pages::list(&self.visitor).await?,
            Kind::Bucket(credentials) => {
                (self.list_bucket(credentials.as_ref()).await?, Vec::new())
            }
        };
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

    async fn list_bucket(
        &self,
        credentials: Option<&AwsCredentialProvider>,
    ) -> Result<Contents, Failure> {
        // Otherwise a missing variable would look like a store that does not answer.
        if let Some(credentials) = credentials {
            let found = credentials.get_credential().await;
            found.map_err(|error| Failure::NoCredentials(Box::new(error.into())))?;
        }
        let (mut objects, mut contents) = (self.store.list(Some(&self.folder)), Contents::new());
        for _ in 0..MAX_OBJECTS {
            let Some(object) = objects.try_next().await? else { return Ok(contents) };
            if object.location.filename().is_some_and(is_catalog_file)
                && let Some(path) = object.location.as_ref().strip_prefix(self.folder.as_ref())
            {
                contents.insert(path.trim_start_matches('/').to_owned(), Version::of(&object).ok());
            }
        }
        Err(Failure::Misbehaves("has over 200,000 objects there; name a narrower prefix"))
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
            cache.remember(&self.name, contents::to_note(&known));
        }
    }
}
