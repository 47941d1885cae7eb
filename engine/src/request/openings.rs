//! The files that one question has found closed. Another thread opens them.

use std::{io, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{
    io::Descriptor,
    schedule::FileId,
    store::{File, SharedResult},
};

enum Opening {
    /// Another thread is opening it.
    Asked,
    /// The question holds it open for its next attempt, even if the opener wants to close it.
    Open(Arc<Descriptor>),
    /// That attempt is over. The question has let go of the file, which may be closed again.
    Released,
    /// It could not be opened.
    Failed(Arc<io::Error>),
}

/// A file that an attempt could not read because it is closed.
pub struct Closed {
    pub file: Arc<File>,
    /// Whether only speculation wanted it.
    pub speculative: bool,
}

#[derive(Default)]
pub struct Openings {
    files: FxHashMap<FileId, Opening>,
    /// The files that the current attempt has found closed.
    closed: FxHashMap<FileId, Closed>,
}

impl Openings {
    pub fn has_asked_for(&self, file: FileId) -> bool {
        self.files.contains_key(&file)
    }

    /// A descriptor for a file that is closed, or `None` until the file has been opened.
    pub fn get(&mut self, file: &Arc<File>, speculative: bool) -> Option<SharedResult<Descriptor>> {
        match self.files.get(&file.id) {
            Some(Opening::Open(descriptor)) => Some(Ok(Arc::clone(descriptor))),
            Some(Opening::Failed(error)) => Some(Err(Arc::clone(error))),
            _ => {
                let closed = || Closed { file: Arc::clone(file), speculative };
                self.closed.entry(file.id).or_insert_with(closed).speculative &= speculative;
                None
            }
        }
    }

    /// Lets go of the files that were opened for the attempt that has ended, and returns those to
    /// wait for now.
    ///
    /// No file is opened again while the question `awaits_reads`, nor on speculation. With few
    /// descriptors, two files could otherwise keep closing each other for ever.
    pub fn end_attempt(&mut self, awaits_reads: bool) -> Vec<Closed> {
        let open = self.files.values_mut().filter(|file| matches!(file, Opening::Open(_)));
        open.for_each(|file| *file = Opening::Released);
        let may_open = |Closed { file, speculative }: &Closed| match self.files.get(&file.id) {
            Some(Opening::Released) => !awaits_reads && !speculative,
            _ => true,
        };
        self.closed.drain().map(|(_, closed)| closed).filter(may_open).collect()
    }

    /// Notes that the question waits for a file, and says whether it did not before.
    pub fn begin(&mut self, file: FileId) -> bool {
        !matches!(self.files.insert(file, Opening::Asked), Some(Opening::Asked))
    }

    pub fn end(&mut self, file: FileId, outcome: SharedResult<Descriptor>) {
        self.files.insert(file, outcome.map_or_else(Opening::Failed, Opening::Open));
    }
}
