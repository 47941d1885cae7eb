//! `dtm` and `dtw`, which come from C++ libraries.
//!
//! The libraries block on the disk, and end the process when a file is damaged or has gone. So each
//! runs in a helper, a second process of this program, which is started again if it dies. A crash
//! then fails the lookups that the helper was working on, and the server lives on.
//!
//! Server and helper exchange lines over a socket, which is the helper's standard input. The helper
//! first sends the number of its tables. After that the server sends `ID FEN`, and the helper
//! answers, in any order, with `ID DISTANCE`, or with a bare `ID` if it has no distance.

#[cfg(feature = "antichess-tb")]
mod antichess_tb;
mod helper;
mod library;
#[cfg(feature = "prophet")]
mod prophet;
mod supervisor;

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use shakmaty::{EnPassantMode, Position, fen::Fen};
use syzring_engine::Scope;
use tokio::sync::{mpsc, oneshot};

use self::supervisor::Lookup;
use super::distances::{Distances, wanted};
use crate::query::error::SourceError;

pub use self::{
    helper::{HelperArgs, run_helper},
    library::Library,
};

/// Lookups that may wait for the helper: those of about 250 requests. More are refused.
const QUEUE_LOOKUPS: usize = 8192;

/// A running helper, which ends when this is dropped.
pub struct Native {
    library: Library,
    queue: mpsc::Sender<Lookup>,
}

impl Native {
    /// Returns when the helper has found its tables, or at once with `None` if it has no folder.
    pub fn start(library: Library, folders: &[PathBuf]) -> anyhow::Result<Option<Native>> {
        if folders.is_empty() {
            return Ok(None);
        }
        let name = library.name();
        ensure!(
            library.is_built_in(),
            "--{name} is not part of this build; install a C++ compiler and libclang, \
             and build with `cargo install --path server --features {name}`"
        );
        for folder in folders {
            fs::read_dir(folder).with_context(|| format!("--{name} {}", folder.display()))?;
        }
        let (queue, lookups) = mpsc::channel(QUEUE_LOOKUPS);
        supervisor::start(library, folders.to_vec(), lookups)
            .with_context(|| format!("cannot use the tables of --{name}"))?;
        Ok(Some(Native { library, queue }))
    }

    pub fn library(&self) -> Library {
        self.library
    }

    pub(super) async fn ask<P: Position + Clone>(
        &self,
        root: &P,
        scope: Scope,
    ) -> Result<Distances, SourceError> {
        let (metric, max_pieces) = (self.library.metric(), self.library.max_pieces());
        if root.board().occupied().count() > max_pieces + 1 {
            return Ok(Distances::default());
        }
        let covered: Vec<_> = wanted(root, scope)
            .filter(|(_, it)| it.board().occupied().count() <= max_pieces && !it.castles().any())
            .collect();

        // Queue all of the lookups or none, so that no work goes to a request that will be refused.
        let Ok(permits) = self.queue.try_reserve_many(covered.len()) else {
            return Err(SourceError::Overloaded { metric });
        };
        let mut answers = Vec::with_capacity(covered.len());
        for (permit, (mv, position)) in permits.zip(covered) {
            let (reply, answer) = oneshot::channel();
            permit.send(Lookup { fen: Fen::from_position(&position, EnPassantMode::Legal), reply });
            answers.push((mv, answer));
        }

        let mut distances = Distances::default();
        for (mv, answer) in answers {
            let distance = answer.await.map_err(|_| SourceError::Failed {
                metric,
                cause: format!("one of the {} tables cannot be read", self.library.name()),
            })?;
            distances.0.extend(distance.map(|distance| (mv, distance)));
        }
        Ok(distances)
    }
}
