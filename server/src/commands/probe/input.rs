//! Where `syzring probe` gets its positions: arguments, files and standard input.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Context, ensure};
use futures_util::{Stream, StreamExt, stream};
use syzring_engine::Variant;
use syzring_positions::{
    entry::ListEntry,
    file::{Input, InputArgs},
    reader::bytes,
};
use tokio::sync::mpsc;

/// How many reads the reading thread may be ahead.
const READ_AHEAD: usize = 4;

#[derive(Clone)]
pub enum Source {
    Fen(Vec<u8>),
    File(Arc<Input>),
}

/// Sorts the arguments into FENs and files, and opens the files.
pub fn sources(arguments: &[OsString], args: &InputArgs) -> anyhow::Result<Vec<Source>> {
    let is_plain_field = |argument: &OsString| {
        !argument.as_bytes().contains(&b'/')
            && (argument.len() == 1 || !Path::new(argument).exists())
    };
    match arguments {
        [] => {
            ensure!(!io::stdin().is_terminal(), "give a FEN, a file, or - to type positions");
            Ok(vec![source(&"-".into(), args)?])
        }
        // The shell has taken an unquoted FEN apart.
        [board, fields @ ..] if is_fen(board) && fields.iter().all(is_plain_field) => {
            Ok(vec![Source::Fen(arguments.join(" ".as_ref()).into_encoded_bytes())])
        }
        _ => arguments.iter().map(|argument| source(argument, args)).collect(),
    }
}

fn source(argument: &OsString, args: &InputArgs) -> anyhow::Result<Source> {
    if is_fen(argument) {
        return Ok(Source::Fen(argument.as_bytes().to_vec()));
    }
    let input = Input::open(argument.as_ref(), args).with_context(|| {
        format!(
            "{argument:?} is not a FEN, whose board has 8 ranks, and cannot be opened as a file"
        )
    })?;
    Ok(Source::File(input.into()))
}

/// Whether it was meant as a position, even if it is a faulty one.
fn is_fen(argument: &OsString) -> bool {
    let bytes = argument.as_bytes();
    let slashes = bytes.iter().filter(|&&byte| byte == b'/').count();
    (slashes >= 5 || bytes::looks_like_position(bytes))
        && !matches!(bytes[0], b'/' | b'.')
        && !Path::new(argument).exists()
}

impl Source {
    pub fn name(&self) -> String {
        match self {
            Source::Fen(fen) => String::from_utf8_lossy(fen).into_owned(),
            Source::File(input) => input.name.clone(),
        }
    }

    /// Reads on another thread, so that waiting for input never holds up answers.
    pub fn read(
        self,
        variant: Variant,
    ) -> io::Result<(impl Stream<Item = ListEntry> + Unpin, Reader)> {
        let (sender, mut receiver) = mpsc::channel(READ_AHEAD);
        let thread = thread::Builder::new().name("input".to_owned()).spawn(move || {
            let send = |entries| sender.blocking_send(entries).is_ok();
            match self {
                Source::Fen(fen) => {
                    send(vec![ListEntry::of_line(&fen, variant)]);
                    Ok(true)
                }
                Source::File(input) => {
                    let mut has_records = false;
                    input.read(|piece| {
                        let mut entries = Vec::new();
                        has_records |= ListEntry::append_all(&piece, variant, &mut entries);
                        send(entries)
                    })?;
                    Ok(has_records)
                }
            }
        })?;
        let entries = stream::poll_fn(move |cx| receiver.poll_recv(cx)).flat_map(stream::iter);
        Ok((entries, Reader(thread)))
    }
}

pub struct Reader(JoinHandle<anyhow::Result<bool>>);

impl Reader {
    /// Call it once the entries have ended. It fails if they ended because of an error, and else
    /// tells whether there was any record.
    pub fn finish(self) -> anyhow::Result<bool> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
