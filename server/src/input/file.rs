//! A file of positions, or standard input. Either may be compressed.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read, Seek},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use flate2::bufread::MultiGzDecoder;

use super::reader::{Format, Options, Piece, Splitter};

const READ_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// How the input is laid out [default: by its extension, or else by its first lines]
    ///
    /// fen and epd both mean a position on each line, which may also be a line of training data, a
    /// UCI position command or a link.
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Format::NAMES.map(|(name, _)| name))
        .try_map(|name| Format::named(&name).ok_or("unknown format")))]
    format: Option<Format>,

    /// The CSV column or JSON key that has the position, or the column's number from 1
    ///
    /// By default it is the one named fen, or else the only one that has a FEN.
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn by_extension(path: &Path) -> Option<Compression> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Compression::Gzip),
            "zst" | "zstd" => Some(Compression::Zstd),
            _ => None,
        }
    }
}

pub struct Input {
    pub name: String,
    file: File,
    options: Options,
}

impl Input {
    /// The path `-` is standard input.
    pub fn open(path: &Path, args: &InputArgs) -> io::Result<Input> {
        let (name, file) = match path == Path::new("-") {
            true => ("standard input".into(), io::stdin().as_fd().try_clone_to_owned()?.into()),
            false => (path.display().to_string(), File::open(path)?),
        };
        let is_compressed = Compression::by_extension(path).is_some();
        let inner = if is_compressed { path.with_extension("") } else { PathBuf::from(path) };
        let by_name = inner.extension().and_then(|extension| Format::named(extension.to_str()?));
        // Somebody who types wants an answer to each line, however little it tells of a layout.
        let format = args.format.or(by_name).or(file.is_terminal().then_some(Format::Lines));
        Ok(Input { name, file, options: Options { format, column: args.column.clone() } })
    }

    /// How much of the file has been read, if it has a size.
    pub fn percent_read(&self) -> Option<u64> {
        let (read, len) = ((&self.file).stream_position().ok()?, self.file.metadata().ok()?.len());
        (100 * read).checked_div(len)
    }

    /// Hands out the records for as long as `wants_more` says so.
    pub fn read(&self, wants_more: impl FnMut(Piece) -> bool) -> anyhow::Result<()> {
        self.split(wants_more).with_context(|| format!("cannot read {}", self.name))
    }

    fn split(&self, mut wants_more: impl FnMut(Piece) -> bool) -> anyhow::Result<()> {
        let mut file = BufReader::with_capacity(READ_BYTES, &self.file);
        let mut text: Box<dyn Read> = match file.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
            // The parallel compressor, which public dumps come from, begins with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::with_buffer(file)?)
            }
            _ => Box::new(file),
        };
        let (mut splitter, mut buffer) = (Splitter::new(self.options.clone()), vec![0; READ_BYTES]);
        loop {
            let len = match text.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                len => len?,
            };
            let outcome = if len == 0 { splitter.finish() } else { splitter.feed(&buffer[..len]) };
            if !splitter.take().is_none_or(&mut wants_more) || len == 0 || outcome.is_err() {
                return Ok(outcome?);
            }
        }
    }
}
