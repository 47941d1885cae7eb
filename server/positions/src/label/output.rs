//! Where the labelled file goes. It has no name until it is whole, and replaces only what the run
//! has seen.

use std::{
    fs::{self, File, Metadata},
    io::{self, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use flate2::write::GzEncoder;

use super::access;
use crate::{file::Compression, permission};

pub struct Output<'a> {
    path: &'a Path,
    /// What was there before the input was opened.
    old: Option<Metadata>,
}

impl Output<'_> {
    /// The path `-` is standard output.
    pub fn at(path: &Path) -> Output<'_> {
        let old = if path == Path::new("-") { standard_output() } else { fs::metadata(path).ok() };
        Output { path, old }
    }

    pub fn is(&self, input: &File) -> bool {
        self.is_same_as(input.metadata().ok().filter(Metadata::is_file))
    }

    fn is_same_as(&self, other: Option<Metadata>) -> bool {
        self.old.as_ref().zip(other).is_some_and(|(a, b)| (a.dev(), a.ino()) == (b.dev(), b.ino()))
    }

    /// Has `fill` write the file, which stays as it was if that fails.
    pub fn write<T>(
        &self,
        input: &File,
        fill: impl FnOnce(&mut dyn Write) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let Output { path, old } = self;
        let (name, is_in_place) = (path.display(), self.is(input));
        let cannot_write = || format!("cannot write {name}");
        let compression = Compression::by_extension(path);
        if *path == Path::new("-") || self.is_same_as(standard_output()) {
            ensure!(!is_in_place, "standard output goes to the input; give that as --out instead");
            return compressed(io::stdout().lock(), compression, fill);
        } else if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A pipe or a device must not be replaced.
            return compressed(File::create(path).with_context(cannot_write)?, compression, fill);
        }

        // A link that leads nowhere has its target made.
        let target = fs::canonicalize(path)
            .or_else(|_| fs::read_link(path).map(|it| path.with_file_name(it)));
        let target = target.unwrap_or_else(|_| path.into());
        let is_left_alone = || {
            let is_unchanged =
                old.as_ref().map(state) == fs::metadata(&target).ok().as_ref().map(state);
            ensure!(is_unchanged, "{name} has changed meanwhile, so it is left as it is now");
            // What that process writes later would go to a file without a name.
            if let Some(process) = is_in_place.then(|| writer_of(&target)).flatten() {
                bail!("process {process} is writing {name}; wait for it, or give another --out");
            }
            Ok(())
        };
        is_left_alone()?;
        let mut file = match is_in_place {
            true => access::as_before(&target).with_context(|| {
                format!("cannot replace {name} with its owner and attributes; give another --out")
            })?,
            false => permission::may_append_to(&target)
                .and_then(|()| access::no_wider_than(input, &target))
                .with_context(cannot_write)?,
        };
        let filled = compressed(&mut file, compression, fill)?;
        // This takes long, so it comes before the last look.
        file.sync_all().with_context(cannot_write)?;
        is_left_alone()?;
        file.commit().with_context(cannot_write)?;
        Ok(filled)
    }
}

/// What differs once a file has been written to or replaced, even by `cp -p`.
fn state(file: &Metadata) -> impl Eq + use<> {
    (file.ino(), file.len(), file.modified().ok(), file.ctime(), file.ctime_nsec())
}

fn standard_output() -> Option<Metadata> {
    File::from(io::stdout().as_fd().try_clone_to_owned().ok()?).metadata().ok()
}

/// A process that has the file open for writing, among those that we may look into.
fn writer_of(file: &Path) -> Option<u32> {
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let id = process.file_name().to_str()?.parse().ok()?;
        // The mode of each link is that in which its file was opened.
        let writes = |link: fs::DirEntry| {
            fs::read_link(link.path()).is_ok_and(|it| it == file)
                && link.metadata().is_ok_and(|it| !it.permissions().readonly())
        };
        fs::read_dir(process.path().join("fd")).ok()?.flatten().any(writes).then_some(id)
    })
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
