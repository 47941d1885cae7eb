//! Where the labelled file goes. It gets its name only once it is whole.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, ensure};
use flate2::write::GzEncoder;

use crate::{commands::upkeep::partial::Partial, input::file::Compression};

/// Has `fill` write the file at `path`, which stays as it was if that fails.
pub fn write<T>(
    path: &Path,
    input: &Path,
    fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let compression = Compression::by_extension(path);
    let old = fs::metadata(path).ok();
    if path == Path::new("-") {
        return compressed(io::stdout().lock(), None, fill);
    } else if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe or a device must not be replaced.
        return compressed(File::create(path).with_context(cannot_write)?, compression, fill);
    }

    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let unfinished = Partial::path_for(&target);
    let is_input = fs::canonicalize(&unfinished)
        .is_ok_and(|it| fs::canonicalize(input).is_ok_and(|input| it == input));
    ensure!(
        !is_input,
        "the output would be written as {} first, which is the input",
        input.display()
    );
    let mut partial = Partial::open(&target)?;
    let filled = partial.truncate(0).and_then(|()| {
        if let Some(old) = old {
            fs::set_permissions(&unfinished, old.permissions()).with_context(cannot_write)?;
        }
        compressed(&mut partial, compression, fill)
    });
    match filled {
        Ok(_) => partial.commit()?,
        Err(_) => partial.discard(),
    }
    filled
}

fn compressed<T>(
    mut file: impl Write,
    compression: Option<Compression>,
    fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let filled;
    match compression {
        None => filled = fill(&mut file)?,
        Some(Compression::Gzip) => {
            let mut encoder = GzEncoder::new(&mut file, flate2::Compression::new(3));
            filled = fill(&mut encoder)?;
            encoder.finish()?;
        }
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(&mut file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            filled = fill(&mut encoder)?;
            encoder.finish()?;
        }
    }
    file.flush()?;
    Ok(filled)
}
