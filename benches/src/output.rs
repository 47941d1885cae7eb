//! Where the commands' results go: standard output, and files that the user names.

use std::{
    fs::{self, File, Metadata},
    io::{self, BufWriter, ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};

/// Prints the lines. It is no error if a reader such as `head` has seen all that it wants.
pub fn print_lines(lines: &[String]) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match lines.iter().try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Finds out now, and not after an hour's run, whether the outputs can be written without replacing
/// an input or each other. It creates them, but leaves what they hold.
pub fn reserve(outputs: &[PathBuf], inputs: &[PathBuf]) -> Result<()> {
    let identity = |file: Metadata| file.is_file().then(|| (file.dev(), file.ino()));
    let mut taken = Vec::from_iter(inputs.iter().flat_map(fs::metadata).filter_map(identity));
    for path in outputs {
        let unwritable = format!("cannot write {}", path.display());
        let file = File::options().create(true).append(true).open(path);
        let Some(file) = identity(file.and_then(|it| it.metadata()).context(unwritable.clone())?)
        else {
            continue;
        };
        ensure!(!taken.contains(&file), "{unwritable}: it is also an input, or another output");
        taken.push(file);
    }
    Ok(())
}
