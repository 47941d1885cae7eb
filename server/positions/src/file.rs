//! A file of text, or standard input. Either may be compressed, and in UTF-16.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read, Seek},
    iter,
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use flate2::bufread::MultiGzDecoder;

use super::reader::{Format, Options, Piece, Record, Splitter};

const READ_BYTES: usize = 64 << 10;

#[derive(clap::Args, Default)]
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
pub(crate) enum Compression {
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

#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub(crate) file: Arc<File>,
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
        let named = args.format.or(by_name);
        let is_typed = matches!(named, None | Some(Format::Lines)) && file.is_terminal();
        let (format, column) = (named.or(is_typed.then_some(Format::Lines)), args.column.clone());
        let options = Options { format, column, is_patient: true, is_typed };
        Ok(Input { name, file: Arc::new(file), options })
    }

    /// Whether its name or a flag has said what it is.
    pub(crate) fn has_named_format(&self) -> bool {
        self.options.format.is_some()
    }

    /// How much of the file has been read, if it has a size.
    pub(crate) fn percent_read(&self) -> Option<u64> {
        let (read, len) = ((&*self.file).stream_position().ok()?, self.file.metadata().ok()?.len());
        (100 * read).checked_div(len)
    }

    /// Its records, as they come. They end with the first error.
    pub fn pieces(&self) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Piece>> + use<>> {
        let cannot_read = format!("cannot read {}", self.name);
        let pieces =
            self.split(Splitter::new(self.options.clone())).context(cannot_read.clone())?;
        Ok(pieces.map(move |piece| piece.with_context(|| cannot_read.clone())))
    }

    fn split(
        &self,
        mut splitter: Splitter,
    ) -> io::Result<impl Iterator<Item = io::Result<Piece>> + use<>> {
        let mut file = BufReader::with_capacity(READ_BYTES, Arc::clone(&self.file));
        let mut text: Box<dyn Read + Send> = match file.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
            // The parallel compressor, which public dumps come from, begins with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::with_buffer(file)?)
            }
            _ => Box::new(file),
        };
        let (mut buffer, mut has_ended) = (vec![0; READ_BYTES], false);
        let steps = iter::from_fn(move || {
            let read = (!has_ended).then(|| text.read(&mut buffer))?;
            has_ended = matches!(read, Ok(0));
            let error = match read {
                Ok(0) => splitter.finish().err().map(io::Error::other),
                Ok(len) => splitter.feed(&buffer[..len]).err().map(io::Error::other),
                Err(error) => (error.kind() != io::ErrorKind::Interrupted).then_some(error),
            };
            has_ended |= error.is_some();
            Some(splitter.take().map(Ok).into_iter().chain(error.map(Err)))
        });
        Ok(steps.flatten())
    }
}

/// The lines of any text, such as a log, without the space around them. One of more than 1 MiB comes
/// in parts, so that a file without line ends cannot fill the memory.
pub fn read_lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<String>> + use<>> {
    let line = |record: Record<'_>| {
        // Files that have been joined keep the byte order mark of each.
        Ok(String::from_utf8_lossy(record.text).trim_start_matches('\u{feff}').trim().to_owned())
    };
    let pieces = Input::open(path, &InputArgs::default())?.split(Splitter::of_lines())?;
    Ok(pieces.flat_map(move |piece| match piece {
        Ok(piece) => piece.records().map(line).collect(),
        Err(error) => vec![Err(error)],
    }))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    #[test]
    fn lines_may_be_compressed_and_in_utf_16_with_any_ends() {
        let text = "\u{feff}one\r\n\r\n twö\rthree\r";
        let utf_16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut gzipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzipped.write_all(&utf_16).unwrap();
        let zstd = zstd::encode_all(text.as_bytes(), 0).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [text.into(), utf_16, gzipped.finish().unwrap(), zstd] {
            std::fs::write(&file, bytes).unwrap();
            let lines: io::Result<Vec<_>> = read_lines(file.path()).unwrap().collect();
            assert_eq!(lines.unwrap(), ["one", "", "twö", "three"]);
        }
    }
}
