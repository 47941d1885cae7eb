//! One version of one remote file: the version that its listing or its first read has shown.

use std::{
    ops::Range,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use object_store::GetOptions;
use reqwest::StatusCode;
use syzring_files::catalog::{HostStatus, ReadDone, RemoteFile};

use crate::{contents::Version, failure::Failure, reader::FolderReader};

/// How long to wait for a host that is down to confirm the version that the disk cache has.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

pub struct File {
    reader: Arc<FolderReader>,
    /// Its path within the folder.
    path: String,
    /// With its fingerprint.
    version: OnceLock<(Version, u128)>,
}

impl File {
    pub fn new(reader: Arc<FolderReader>, path: String, listed: Option<Version>) -> File {
        let file = File { reader, path, version: OnceLock::new() };
        listed.inspect(|version| _ = file.settle_on(version));
        file
    }

    /// Ties the file to a version, and fails if it is already tied to another.
    fn settle_on(&self, version: &Version) -> Result<(), Failure> {
        let (settled, _) = self.version.get_or_init(|| {
            self.reader.note_version(&self.path, version);
            (version.clone(), version.fingerprint(&self.reader.name, &self.path))
        });
        if settled == version { Ok(()) } else { Err(Failure::Changed) }
    }

    /// See [`ReadDone`] for the result.
    async fn fetch(&self, bytes: Range<u64>) -> Result<Option<Bytes>, Failure> {
        let is_new = self.version.get().is_none();
        if is_new && let Some(cached) = self.reader.cached_version(&self.path) {
            return self.confirm(&cached).await.map(|()| None);
        }
        // What was wanted before the file's size was known may lie beyond its end. That shows here if
        // the size has been learned since, and otherwise in the reply.
        if bytes.is_empty() {
            return Ok(None);
        }
        match self.get(bytes).await {
            Err(Failure::Status(StatusCode::RANGE_NOT_SATISFIABLE)) if is_new => {
                self.get(0..1).await.map(|_| None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Learns the version from a read of one byte. If the host is down, the cached one will do.
    async fn confirm(&self, cached: &Version) -> Result<(), Failure> {
        let wait = if self.reader.transport.host.is_down() { BRIEF_WAIT } else { Duration::MAX };
        match tokio::time::timeout(wait, self.get(0..1)).await {
            Ok(Ok(_)) => {}
            Ok(Err(failure)) if !failure.is_transient() => return Err(failure),
            _ => _ = self.settle_on(cached),
        }
        Ok(())
    }

    /// object_store checks that the reply claims to be the range that was asked for.
    async fn get(&self, bytes: Range<u64>) -> Result<Bytes, Failure> {
        let if_match = self.version.get().and_then(|(version, _)| version.condition());
        let options = GetOptions { range: Some(bytes.into()), if_match, ..GetOptions::default() };
        let reply = self.reader.store.get_opts(&self.reader.location(&self.path)?, options).await?;
        let (version, range) = (Version::of(&reply.meta)?, reply.range.clone());
        let body = reply.bytes().await?;
        if body.len() as u64 != range.end - range.start {
            return Err(Failure::Misbehaves(
                "sends a body that is shorter or longer than its range",
            ));
        }
        // A page's size and tag must not be taken for the file's.
        let start = body.trim_ascii_start().get(..5).filter(|_| range.start == 0);
        if start
            .is_some_and(|it| [b"<html", b"<!doc"].iter().any(|tag| it.eq_ignore_ascii_case(*tag)))
        {
            return Err(Failure::Misbehaves("sends an HTML page in place of the file"));
        }
        self.settle_on(&version).map(|()| body)
    }
}

impl RemoteFile for File {
    fn version(&self) -> Option<(u64, u128)> {
        self.version.get().map(|(version, fingerprint)| (version.bytes, *fingerprint))
    }

    fn host(&self) -> &Arc<HostStatus> {
        &self.reader.transport.host.status
    }

    fn read(self: Arc<Self>, bytes: Range<u64>, done: ReadDone) {
        Arc::clone(&self.reader).background.spawn(async move {
            // If a panic ended the task, the read would be started again, and panic again, for ever.
            let outcome = AssertUnwindSafe(self.fetch(bytes)).catch_unwind().await;
            match outcome.unwrap_or_else(|_| Err(Failure::Malformed("it caused a panic".into()))) {
                Ok(bytes) => done(Ok(bytes.as_deref())),
                Err(failure) => done(Err(failure.into())),
            }
        });
    }
}
