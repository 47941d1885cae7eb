//! The thread that serves the connections.

use std::{io, ops::Deref};

use tokio::runtime::{Builder, Runtime};

/// A runtime apart from the engine's threads. So all of those share one pool of connections, and
/// none spends its time on TLS. It has one thread, so that a yield is sure to let the tasks run that
/// put a connection back.
pub struct Background(Option<Runtime>);

impl Background {
    pub fn start() -> io::Result<Background> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("syzring-remote").enable_all();
        builder.build().map(|runtime| Background(Some(runtime)))
    }
}

impl Deref for Background {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.0.as_ref().expect("it is taken only when this is dropped")
    }
}

impl Drop for Background {
    /// The last file may go away within a runtime, even this one, where blocking is not allowed.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
