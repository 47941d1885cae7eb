//! Writes the array's reads in version 3 of fio's iolog format, which fio reads from 3.31 on.
//!
//! Each line starts with its time in microseconds. The log names one file, the whole volume.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

pub struct IoLog {
    path: PathBuf,
    /// After a write has failed, this is its error, and the rest of the log is dropped.
    file: io::Result<BufWriter<File>>,
    latest: Duration,
}

impl IoLog {
    pub fn create(path: &Path) -> Result<IoLog> {
        let file = File::create(path).with_context(|| unwritable(path))?;
        let mut iolog =
            IoLog { path: path.into(), file: Ok(BufWriter::new(file)), latest: Duration::ZERO };
        iolog.write(|file| writeln!(file, "fio version 3 iolog\n0 volume add\n0 volume open"));
        Ok(iolog)
    }

    pub fn read(&mut self, time: Duration, bytes: &Range<u64>) {
        let (micros, offset, length) = (time.as_micros(), bytes.start, bytes.end - bytes.start);
        self.write(|file| writeln!(file, "{micros} volume read {offset} {length}"));
        self.latest = time;
    }

    pub fn finish(mut self) -> Result<()> {
        let micros = self.latest.as_micros();
        self.write(|file| writeln!(file, "{micros} volume close"));
        self.file.and_then(|mut file| file.flush()).with_context(|| unwritable(&self.path))
    }

    fn write(&mut self, line: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(line) {
            self.file = Err(error);
        }
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
