//! Where `syzring probe` gets its positions: arguments, files and standard input.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::{Context, ensure};
use syzring_positions::{
    file::{Input, InputArgs},
    reader::bytes,
};

pub enum Argument {
    Fen(Vec<u8>),
    File(Input),
}

/// Sorts the arguments into FENs and files, and opens the files.
pub fn open_all(arguments: &[OsString], args: &InputArgs) -> anyhow::Result<Vec<Argument>> {
    let is_plain_field = |argument: &OsString| {
        !argument.as_bytes().contains(&b'/')
            && (argument.len() == 1 || !Path::new(argument).exists())
    };
    match arguments {
        [] => {
            ensure!(!io::stdin().is_terminal(), "give a FEN, a file, or - to type positions");
            Ok(vec![open(&"-".into(), args)?])
        }
        // The shell has taken an unquoted FEN apart.
        [board, fields @ ..] if is_fen(board) && fields.iter().all(is_plain_field) => {
            Ok(vec![Argument::Fen(arguments.join(" ".as_ref()).into_encoded_bytes())])
        }
        _ => arguments.iter().map(|argument| open(argument, args)).collect(),
    }
}

fn open(argument: &OsString, args: &InputArgs) -> anyhow::Result<Argument> {
    if is_fen(argument) {
        return Ok(Argument::Fen(argument.as_bytes().to_vec()));
    }
    let input = Input::open(argument.as_ref(), args).with_context(|| {
        format!(
            "{argument:?} is not a FEN, whose board has 8 ranks, and cannot be opened as a file"
        )
    })?;
    Ok(Argument::File(input))
}

/// Whether it was meant as a position, even if it is a faulty one.
fn is_fen(argument: &OsString) -> bool {
    let bytes = argument.as_bytes();
    let slashes = bytes.iter().filter(|&&byte| byte == b'/').count();
    (slashes >= 5 || bytes::looks_like_position(bytes))
        && !matches!(bytes[0], b'/' | b'.')
        && !Path::new(argument).exists()
}
