//! What this system makes of a [`Config`]. A program can ask before it starts an engine.

use std::{fs::File, io};

use syzring_files::error::SetupError;

use crate::{
    config::Config,
    io::{check_backend, check_priority, hides_its_cache},
};

impl Config {
    /// Checks the settings as [`Tablebase::new`](crate::Tablebase::new) does, without trying the
    /// back end.
    ///
    /// # Errors
    ///
    /// If one is invalid or not permitted.
    pub fn check(&self) -> Result<(), SetupError> {
        self.validate()?;
        let priority = self.io_priority.map_or(Ok(()), check_priority);
        priority.map_err(SetupError::trying("set the I/O priority"))
    }

    /// Makes one read through the back end. Where that fails with a ring, an engine would take
    /// [`Backend::Pread`](crate::Backend::Pread) instead.
    ///
    /// # Errors
    ///
    /// If the system refuses the back end, or the read does not come back within a few seconds.
    pub fn check_backend(&self) -> io::Result<()> {
        check_backend(self)
    }

    /// Whether the settings and the kernel let an engine [peek](Config::peek) into this file.
    pub fn can_peek(&self, file: &File) -> bool {
        self.peek && !self.direct && !hides_its_cache(file)
    }
}
