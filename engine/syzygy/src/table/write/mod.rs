//! The table writer, the mirror of the decoder.
//!
//! It makes real Syzygy files, which other probers read too, for any material of any variant.
//! Time and disk space follow the number of values set rather than the size of the table, so a
//! 7-piece table with a few made-up values is a sparse file that takes a moment to write.

mod blocks;
mod huffman;
mod image;
mod pairs;
mod subtable;

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    mem,
    path::{Path, PathBuf},
};

use shakmaty::{Board, Color, Piece};

pub use self::subtable::{DtzMap, SubtableFormat};
use self::{image::Image, subtable::Subtable};
use super::{Encoding, Material, Metric, TableName, Variant, Wdl, checksum::Checksum};

/// Blocks of data start at a multiple of this, and so does the checksum.
const ALIGNMENT_BYTES: u64 = 64;

/// Identifies a file as ours. It stands between the last block and the checksum, where no prober
/// looks.
const MARK: &[u8; ALIGNMENT_BYTES as usize] =
    b"Written by syzring. This is not one of the published table files";

/// Why a table could not be written.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The variant has no table for this material.
    #[error("{0} has no table {1}")]
    Material(Variant, Material),
    /// A subtable's pieces or order of groups are not valid for the material.
    #[error("the pieces or their order do not fit the table")]
    PieceOrder,
    /// A subtable's block size is not allowed.
    #[error("a block of {0} bytes is not a power of two from 32 to 1024")]
    BlockSize(usize),
    /// A position has other pieces than the table.
    #[error("a position of {0} does not belong in this table")]
    Position(Material),
    /// A distance is out of range for its result, or for the subtable's map.
    #[error("the subtable cannot store {wdl:?} in {plies} plies")]
    Distance {
        /// The position's result.
        wdl: Wdl,
        /// Its distance.
        plies: u32,
    },
    /// One list of a DTZ map would be too long.
    #[error("too many different distances for {0:?}")]
    MapFull(Wdl),
    /// The file could not be made.
    #[error("cannot write {}: {source}", path.display())]
    Io {
        /// The file's final name.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

impl From<WriteError> for io::Error {
    fn from(error: WriteError) -> io::Error {
        match &error {
            WriteError::Io { source, .. } => io::Error::new(source.kind(), error),
            _ => io::Error::new(io::ErrorKind::InvalidInput, error),
        }
    }
}

/// Where a table keeps the value of a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Counts subtables in file order: by pawn file, and then by side to move.
    pub subtable: usize,
    /// The index within it.
    pub index: u64,
}

/// Collects the values of one table, and writes its file.
#[derive(Debug)]
pub struct TableWriter {
    name: TableName,
    /// In the colours of the subtables' pieces, which may be the opposite of the name's.
    material: Material,
    background: Option<Wdl>,
    /// Subtables for each pawn file.
    sides: usize,
    subtables: Vec<Subtable>,
}

impl TableWriter {
    /// Starts a table, asking `format` once for each subtable in file order.
    ///
    /// Positions that are never set get the `background` in a WDL table, and a short distance in
    /// a DTZ table. With `None` they get whatever compresses well, as illegal positions may.
    ///
    /// # Errors
    ///
    /// If the variant has no such table, or a format does not fit it.
    pub fn new(
        variant: Variant,
        material: Material,
        metric: Metric,
        background: Option<Wdl>,
        mut format: impl FnMut() -> SubtableFormat,
    ) -> Result<TableWriter, WriteError> {
        let one_king_each = Color::ALL.iter().all(|color| material.count(color.king()) == 1);
        if material.total() > variant.max_pieces()
            || (variant != Variant::Antichess && !one_king_each)
        {
            return Err(WriteError::Material(variant, material));
        }
        let pawn_files = if material.has_pawns() { 4 } else { 1 };
        let sides = if metric == Metric::Wdl && !material.is_symmetric() { 2 } else { 1 };
        let subtables = (0..pawn_files * sides)
            .map(|at| {
                let mut format = format();
                if material.is_symmetric() {
                    format.stored_turn = Color::White;
                }
                Subtable::new(variant, metric, at / sides, format)
            })
            .collect::<Result<Vec<_>, _>>()?;

        let first = subtables[0].encoding.pieces();
        let fits = |pieces: &[Piece]| {
            pieces.iter().copied().collect::<Material>() == material
                && (pawn_files == 1 || pieces[0] == first[0])
        };
        if !subtables.iter().all(|subtable| fits(subtable.encoding.pieces())) {
            return Err(WriteError::PieceOrder);
        }
        let name = TableName::new(variant, material, metric);
        Ok(TableWriter { name, material, background, sides, subtables })
    }

    /// Where a legal position belongs, or `None` if a DTZ table stores the other side to move.
    ///
    /// # Errors
    ///
    /// If the board has other pieces than the table, in either colour.
    pub fn place(&self, board: &Board, turn: Color) -> Result<Option<Address>, WriteError> {
        let material = Material::of(board);
        if material != self.material && material != self.material.swapped() {
            return Err(WriteError::Position(material));
        }
        let swap = material != self.material || (material.is_symmetric() && turn.is_black());
        let turn = turn ^ swap;
        let pawn_file = if material.has_pawns() {
            let leader = self.subtables[0].encoding.pieces()[0].color ^ swap;
            Encoding::pawn_file(board.by_piece(leader.pawn()))
        } else {
            0
        };
        let at = pawn_file * self.sides + turn.fold_wb(0, self.sides - 1);
        let subtable = &self.subtables[at];
        let stored = self.name.metric == Metric::Wdl || subtable.format.stored_turn == turn;
        Ok(stored.then(|| Address { subtable: at, index: subtable.encoding.index(board, swap) }))
    }

    /// Records what this table stores of a legal position's result and its distance to zeroing,
    /// which has no sign here. A later value for the same [`Address`] replaces it.
    ///
    /// # Errors
    ///
    /// If the board has other pieces than the table, or the distance cannot be stored.
    pub fn set(
        &mut self,
        board: &Board,
        turn: Color,
        wdl: Wdl,
        dtz_plies: u32,
    ) -> Result<(), WriteError> {
        if let Some(Address { subtable, index }) = self.place(board, turn)? {
            match self.name.metric {
                Metric::Wdl => self.subtables[subtable].set_wdl(index, wdl),
                Metric::Dtz => self.subtables[subtable].set_dtz(index, wdl, dtz_plies)?,
            }
        }
        Ok(())
    }

    /// Writes the table into `folder`, and returns its path.
    ///
    /// The file gets its name only once it is whole, and never replaces another.
    ///
    /// # Errors
    ///
    /// If a DTZ map overflows or writing fails: with [`io::ErrorKind::AlreadyExists`] if the name
    /// is taken.
    pub fn save(&self, folder: &Path, durability: Durability) -> Result<PathBuf, WriteError> {
        let image = self.lay_out()?;
        let path = folder.join(self.name.to_string());
        let publish = || {
            // Unlike a temporary file, this has the usual permissions.
            let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            image.write_with_checksum(draft.as_file())?;
            if durability == Durability::Synced {
                draft.as_file().sync_data()?;
            }
            draft.persist_noclobber(&path).map_err(|failure| failure.error)
        };
        match publish() {
            Ok(_) => Ok(path),
            Err(source) => Err(WriteError::Io { path, source }),
        }
    }

    /// The bytes of the table's file, which should be small: its holes are filled in.
    ///
    /// # Errors
    ///
    /// If a DTZ map overflows.
    pub fn to_bytes(&self) -> Result<Vec<u8>, WriteError> {
        Ok(self.lay_out()?.to_bytes_with_checksum())
    }

    /// Arranges the file, as the diagram in [`super::layout`] shows it.
    fn lay_out(&self) -> Result<Image, WriteError> {
        let finished = self.subtables.iter().map(|subtable| subtable.finish(self.background));
        let mut finished = finished.collect::<Result<Vec<_>, _>>()?;

        let mut image = Image::default();
        image.push(&self.name.formats()[0].magic);
        image.push(&self.describe_pieces());
        image.align(2);
        for subtable in &finished {
            image.push(&[subtable.flags]);
            image.push(&subtable.compressed.description);
            image.align(2);
        }
        for subtable in &finished {
            image.align(if subtable.has_wide_map() { 2 } else { 1 });
            image.push(&subtable.map);
        }
        image.align(2);
        for subtable in &mut finished {
            image.push_owned(mem::take(&mut subtable.compressed.sparse_index));
        }
        for subtable in &mut finished {
            image.push_owned(mem::take(&mut subtable.compressed.block_lengths));
        }
        for subtable in finished {
            image.align(ALIGNMENT_BYTES);
            image.append(subtable.compressed.blocks);
        }
        image.align(ALIGNMENT_BYTES);
        image.push(MARK);
        Ok(image)
    }

    /// A byte of flags, and then each pawn file's order of groups and its pieces. The low half
    /// of each of those bytes is for White to move and the high half for Black.
    fn describe_pieces(&self) -> Vec<u8> {
        let material = self.material;
        let nibbles = |subtable: &Subtable| -> Vec<u8> {
            let order = &subtable.format.order[..1 + usize::from(material.both_have_pawns())];
            let code = |piece: &Piece| piece.role as u8 | piece.color.fold_wb(0, 8);
            order.iter().copied().chain(subtable.encoding.pieces().iter().map(code)).collect()
        };
        let mut bytes = vec![
            (material.total() as u8) << 4
                | u8::from(material.has_pawns()) << 1
                | u8::from(!material.is_symmetric()),
        ];
        for sides in self.subtables.chunks(self.sides) {
            let (low, high) = (nibbles(&sides[0]), nibbles(&sides[self.sides - 1]));
            bytes.extend(low.iter().zip(high).map(|(low, high)| low | high << 4));
        }
        bytes
    }
}

/// Whether a saved table must survive a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Its bytes reach the disk before it gets its name.
    Synced,
    /// It is left to the page cache, so a file that is soon deleted costs no disk writes.
    Scratch,
}

/// Whether a table file came from [`TableWriter`], and so is not a published one. Reads 64 bytes,
/// and moves the file's cursor.
///
/// # Errors
///
/// If the file cannot be read.
pub fn is_generated(mut file: &File) -> io::Result<bool> {
    let tail_bytes = (MARK.len() + Checksum::BYTES) as u64;
    let Some(offset) = file.metadata()?.len().checked_sub(tail_bytes) else {
        return Ok(false);
    };
    let mut found = [0; MARK.len()];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut found)?;
    Ok(&found == MARK)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writer(name: &str, format: SubtableFormat) -> Result<TableWriter, WriteError> {
        let material = Material::parse(name).unwrap();
        TableWriter::new(Variant::Standard, material, Metric::Dtz, None, || format.clone())
    }

    fn plain(name: &str) -> SubtableFormat {
        SubtableFormat::plain(Material::parse(name).unwrap())
    }

    #[test]
    fn impossible_tables_are_refused() {
        assert!(matches!(writer("KKvK", plain("KKvK")), Err(WriteError::Material(..))));
        assert!(matches!(writer("KRvK", plain("KQvK")), Err(WriteError::PieceOrder)));
        let odd_blocks = SubtableFormat { block_bytes: 48, ..plain("KRvK") };
        assert!(matches!(writer("KRvK", odd_blocks), Err(WriteError::BlockSize(48))));
    }

    #[test]
    fn impossible_values_are_refused() {
        let mut writer =
            writer("KRvK", SubtableFormat { map: DtzMap::Narrow, ..plain("KRvK") }).unwrap();
        let mut set =
            |board: &str, wdl, plies| writer.set(&board.parse().unwrap(), Color::White, wdl, plies);
        assert!(matches!(set("8/8/8/8/8/8/8/KQ5k", Wdl::Win, 1), Err(WriteError::Position(_))));
        for (wdl, plies) in [(Wdl::Win, 0), (Wdl::CursedWin, 100), (Wdl::CursedWin, 613)] {
            let result = set("7k/8/8/8/8/8/8/KR6", wdl, plies);
            assert!(matches!(result, Err(WriteError::Distance { .. })), "{wdl:?} in {plies}");
        }
    }

    #[test]
    fn the_plain_format_fits_every_kind_of_lead() {
        for name in ["KvK", "KRvK", "KRRvK", "KPPvKP", "KKvK", "KKKvK", "KKKvNN", "KKKvKKK"] {
            let material = Material::parse(name).unwrap();
            let writer =
                TableWriter::new(Variant::Antichess, material, Metric::Wdl, None, || plain(name));
            assert!(writer.is_ok(), "{name}");
        }
    }

    #[test]
    fn a_saved_table_is_marked_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let writer = writer("KvKR", plain("KvKR")).unwrap();
        let path = writer.save(folder.path(), Durability::Scratch).unwrap();
        assert!(path.ends_with("KRvK.rtbz"));
        assert!(is_generated(&File::open(&path).unwrap()).unwrap());

        for other in [&[0; 16][..], &[0; 144]] {
            std::fs::write(&path, other).unwrap();
            let error = writer.save(folder.path(), Durability::Scratch).unwrap_err();
            assert_eq!(io::Error::from(error).kind(), io::ErrorKind::AlreadyExists);
            assert!(!is_generated(&File::open(&path).unwrap()).unwrap());
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "no draft is left behind");
    }
}
