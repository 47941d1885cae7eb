//! Where `syzring probe` gets its positions: arguments, files and standard input.

use std::{
    ffi::OsString,
    fmt,
    fs::File,
    io::{self, IsTerminal, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

use anyhow::{Context, ensure};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use crate::input::list::{Entry, Splitter};

const READ_BYTES: usize = 64 << 10;
/// How many reads the reading thread may be ahead.
const READ_AHEAD: usize = 4;

pub enum Source {
    Fen(Vec<u8>),
    File(PathBuf, File),
    StandardInput,
}

/// Sorts the arguments into FENs and files, and opens the files.
pub fn sources(arguments: &[OsString]) -> anyhow::Result<Vec<Source>> {
    let is_plain_field = |argument: &OsString| {
        !argument.as_bytes().contains(&b'/')
            && (argument.len() == 1 || !Path::new(argument).exists())
    };
    match arguments {
        [] => {
            ensure!(!io::stdin().is_terminal(), "give a FEN, a file, or - to type positions");
            Ok(vec![Source::StandardInput])
        }
        // The shell has taken an unquoted FEN apart.
        [board, fields @ ..] if is_fen(board) && fields.iter().all(is_plain_field) => {
            Ok(vec![Source::Fen(arguments.join(" ".as_ref()).into_encoded_bytes())])
        }
        _ => arguments.iter().map(source).collect(),
    }
}

fn source(argument: &OsString) -> anyhow::Result<Source> {
    if argument == "-" {
        return Ok(Source::StandardInput);
    } else if is_fen(argument) {
        return Ok(Source::Fen(argument.as_bytes().to_vec()));
    }
    let file = File::open(argument).with_context(|| {
        format!(
            "{argument:?} is not a FEN, whose board has 8 ranks, and cannot be opened as a file"
        )
    })?;
    Ok(Source::File(argument.into(), file))
}

/// Whether it was meant as a FEN, even if it is a faulty one.
fn is_fen(argument: &OsString) -> bool {
    let bytes = argument.as_bytes();
    let slashes = bytes.iter().filter(|&&byte| byte == b'/').count();
    slashes >= 5 && !matches!(bytes[0], b'/' | b'.') && !Path::new(argument).exists()
}

impl Source {
    /// Its size, where that is known beforehand.
    pub fn len_bytes(&self) -> Option<u64> {
        let Source::File(_, file) = self else { return None };
        file.metadata().ok().map(|metadata| metadata.len()).filter(|&len| len > 0)
    }

    /// Reads on another thread, so that waiting for input never holds up answers.
    pub fn read(self) -> io::Result<(impl Stream<Item = Entry> + Unpin, Reader)> {
        let (sender, mut receiver) = mpsc::channel(READ_AHEAD);
        let thread = thread::Builder::new().name("input".to_owned()).spawn(move || {
            let send = |entries| sender.blocking_send(entries).is_ok();
            match self {
                Source::Fen(fen) => {
                    send(vec![Entry { text: fen.into(), number: 1 }]);
                    Ok(())
                }
                Source::File(_, file) => split(file, send),
                Source::StandardInput => split(io::stdin(), send),
            }
        })?;
        let entries = stream::poll_fn(move |cx| receiver.poll_recv(cx)).flat_map(stream::iter);
        Ok((entries, Reader(thread)))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Fen(fen) => String::from_utf8_lossy(fen).fmt(f),
            Source::File(path, _) => path.display().fmt(f),
            Source::StandardInput => f.write_str("standard input"),
        }
    }
}

pub struct Reader(JoinHandle<anyhow::Result<()>>);

impl Reader {
    /// Call it once the entries have ended. It fails if they ended because of an error.
    pub fn finish(self) -> anyhow::Result<()> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Sends the input's entries for as long as `send` says that they are wanted.
fn split(mut input: impl Read, send: impl Fn(Vec<Entry>) -> bool) -> anyhow::Result<()> {
    let (mut splitter, mut buffer) = (Splitter::default(), vec![0; READ_BYTES]);
    loop {
        let mut entries = Vec::new();
        match input.read(&mut buffer) {
            Ok(0) => {
                let ending = splitter.finish(&mut entries);
                send(entries);
                return Ok(ending?);
            }
            Ok(len) => {
                let fed = splitter.feed(&buffer[..len], &mut entries);
                if !send(entries) || fed.is_err() {
                    return Ok(fed?);
                }
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
}
