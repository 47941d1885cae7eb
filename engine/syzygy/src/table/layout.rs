//! A table's header: which subtables it has, where they lie, and what their values mean.
//!
//! A table is divided into *subtables*, each with its own index and its own compression. With
//! pawns, there are subtables for each file, a to d, on which the leading pawn can stand. A WDL
//! table has one for each side to move, unless both sides have the same pieces. A DTZ table stores
//! only one side to move. So a table has from one to eight, ordered by pawn file and then by side.
//!
//! # The file
//!
//! The left column gives sizes in bytes. Numbers are little-endian.
//!
//! ```text
//!          +---------------------------------------------------------------+
//!        4 | magic number, which tells the variant and the metric          |
//!        1 | bit 0: the sides differ; bit 1: pawns; bits 4-7: piece count  |
//!          +-- for each pawn file, or once without pawns ------------------+
//!        1 | which digit of the index the leading group is             (*) |
//!   0 or 1 | the same for the other side's pawns, if both have some    (*) |
//!   1 each | the pieces: 1 to 6 for P N B R Q K, plus 8 for Black      (*) |
//!          +-- padding to a multiple of 2, then for each subtable ---------+
//!        1 | flags                                                         |
//!   varies | one byte if all values are the same, or else a description    |
//!          +-- DTZ only: for each subtable with the MAPPED flag -----------+
//!   varies | four lists of distances, each preceded by its length          |
//!          +-- padding to a multiple of 2: the header ends here -----------+
//!   6 each | the sparse index of each subtable: an entry for every span    |
//!          +---------------------------------------------------------------+
//!   2 each | the block lengths of each subtable: the values, less one      |
//!          +-- padding to a multiple of 64: a full prefix file ends here --+
//!   varies | the blocks of each subtable, starting at a multiple of 64     |
//!          +-- padding to a multiple of 64 --------------------------------+
//!       16 | checksum                                                      |
//!          +---------------------------------------------------------------+
//!
//! (*) The low four bits are for the subtable with White to move, and the high
//!     four for the one with Black to move, if there are two.
//! ```
//!
//! The four lists are for wins, losses, cursed wins and blessed losses. Their lengths and entries
//! take one byte each. With the `WIDE_MAP` flag they take two, and start at an even offset.
//!
//! # The description of a subtable
//!
//! [`Blocks`] reads the first four fields, and [`Code`] the rest.
//!
//! ```text
//!          +---------------------------------------------------------------+
//!        1 | log2 of the size of a block in bytes                          |
//!        1 | log2 of the number of indices in a span                       |
//!        1 | how many more block lengths there are than blocks             |
//!        4 | the number of blocks                                          |
//!          +---------------------------------------------------------------+
//!        1 | the length of the longest Huffman code, in bits               |
//!        1 | the length of the shortest                                    |
//!   2 each | for each length, shortest first: its first symbol             |
//!        2 | the number of symbols                                         |
//!   3 each | for each symbol: its two children, in 12 bits each            |
//!          +-- padding to a multiple of 2 ---------------------------------+
//! ```

use arrayvec::ArrayVec;
use shakmaty::{Board, Color, Piece, Role};

use super::{
    Blocks, Code, Dtz, Encoding, Material, Metric, TableName, Variant, Wdl,
    source::{Cursor, LINE_BYTES, Purpose, Source, Stop},
};

/// The length of the checksum that ends a table.
pub const TRAILER_BYTES: u64 = 16;

/// The bits of a subtable's first byte.
pub mod flag {
    /// DTZ: the side to move is the second one.
    pub const BLACK_TO_MOVE: u8 = 1;
    /// DTZ: values are places in a list for each result.
    pub const MAPPED: u8 = 2;
    /// DTZ: wins are counted in plies, not moves.
    pub const WIN_PLIES: u8 = 4;
    /// DTZ: losses are counted in plies, not moves.
    pub const LOSS_PLIES: u8 = 8;
    /// DTZ: the lists have 16-bit entries.
    pub const WIDE_MAP: u8 = 16;
    /// Every position has the same value, and there are no blocks.
    pub const SINGLE_VALUE: u8 = 128;
}

/// Whether a table can have this size. Every table is some whole 64-byte lines and a checksum.
pub fn is_table_size(bytes: u64) -> bool {
    bytes % LINE_BYTES == TRAILER_BYTES
}

/// What is expected of a table's size, and of its last 16 bytes, for error messages.
pub const WRONG_SIZE: &str = "a size of 16 more than a multiple of 64";
pub const TRAILER_OF_ZEROS: &str = "a checksum, and not the zeros of an unfinished download";

/// All that a table knows of a position. It has no castling rights, en passant square or clock.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    pub board: &'a Board,
    pub material: Material,
    pub turn: Color,
}

/// What a subtable holds.
#[derive(Debug)]
pub enum Content {
    /// Every position has this value.
    Single(u16),
    Compressed(Blocks),
}

/// Where a DTZ map's list for one result lies in the file. A stored value is an index into it.
#[derive(Clone, Copy, Debug, Default)]
struct Map {
    offset: u32,
    entries: u32,
}

/// The positions of one side to move and one pawn file.
#[derive(Debug)]
pub struct Subtable {
    pub encoding: Encoding,
    pub content: Content,
    flags: u8,
    /// For wins, losses, cursed wins and blessed losses.
    maps: [Map; 4],
}

/// The subtable that holds a position.
pub struct Selection<'a> {
    pub subtable: &'a Subtable,
    /// Its number among the table's subtables.
    pub number: usize,
    /// Whether the colours must be exchanged, as when a position of `KvKR` is looked up in `KRvK`.
    pub swap: bool,
}

/// A parsed header, without its bulky Huffman codes.
#[derive(Debug)]
pub struct Layout {
    metric: Metric,
    /// The material in the header's colours, which need not be those of the file's name.
    material: Material,
    /// The side whose pawns select the pawn file, if there are pawns.
    leading_pawns: Option<Color>,
    /// How many subtables there are for each pawn file.
    sides: usize,
    subtables: Box<[Subtable]>,
    descriptions_offset: u64,
    header_bytes: u64,
    lengths_offset: u64,
    index_bytes: u64,
}

/// How many pawn files a table has subtables for, and how many sides to move for each.
fn files_and_sides(name: TableName) -> (usize, usize) {
    let has_two_sides = name.metric == Metric::Wdl && !name.material.is_symmetric();
    (if name.material.has_pawns() { 4 } else { 1 }, 1 + usize::from(has_two_sides))
}

impl Layout {
    /// As much as the codes of a table's subtables could fill. Where each subtable's description
    /// starts depends on the one before it, so reading them one by one could take a round each.
    pub fn likely_header_bytes(name: TableName) -> u64 {
        let (files, sides) = files_and_sides(name);
        (files * sides) as u64 * Code::MAX_STORED_BYTES
    }

    /// Parses the header of a file of `file_bytes` that should be the table `name`.
    pub fn read(source: &mut impl Source, name: TableName, file_bytes: u64) -> Result<Self, Stop> {
        if !is_table_size(file_bytes) {
            return Err(source.corrupt(file_bytes, WRONG_SIZE));
        }
        let end = file_bytes - TRAILER_BYTES;
        let (has_pawns, split) = (name.material.has_pawns(), !name.material.is_symmetric());
        let (files, sides) = files_and_sides(name);
        source.prefetch(0..Layout::likely_header_bytes(name).min(end), Purpose::Header);

        let mut header = Cursor::new(source, 0..end);
        let magic = header.number(4)?.to_le_bytes();
        if !name.formats().iter().any(|format| format.magic == magic) {
            return Err(source.corrupt(0, "the magic number of this kind of Syzygy table"));
        }
        let shape = header.u8()? & 3;
        header.check(shape == u8::from(split) + 2 * u8::from(has_pawns), ANOTHER_ENDGAME)?;

        let mut encodings = Vec::with_capacity(files * sides);
        for file in 0..files {
            read_encodings(&mut header, name, file, sides, &mut encodings)?;
        }
        let summary = |encoding: &Encoding| {
            let first = encoding.pieces()[0];
            (encoding.pieces().iter().copied().collect(), has_pawns.then_some(first.color))
        };
        let (material, leading_pawns) = summary(&encodings[0]);
        let agree = encodings.iter().all(|encoding| summary(encoding) == (material, leading_pawns));
        header.check(agree, "the same pieces in every subtable")?;
        header.align(2);

        let descriptions_offset = header.offset;
        let mut subtables = encodings
            .into_iter()
            .map(|encoding| Subtable::read(&mut header, name, encoding))
            .collect::<Result<Box<_>, _>>()?;
        if name.metric == Metric::Dtz {
            subtables.iter_mut().try_for_each(|subtable| subtable.read_maps(&mut header))?;
            header.align(2);
        }

        let header_bytes = header.offset;
        let mut compressed: Vec<_> = subtables.iter_mut().filter_map(Subtable::blocks).collect();
        compressed.iter_mut().for_each(|blocks| blocks.place_sparse_index(&mut header));
        let lengths_offset = header.offset;
        compressed.iter_mut().for_each(|blocks| blocks.place_lengths(&mut header));
        let index_bytes = header.offset.next_multiple_of(LINE_BYTES);
        compressed.iter_mut().for_each(|blocks| blocks.place_data(&mut header));
        if header.offset > end {
            return Err(source.corrupt(file_bytes, "a file as long as its header says"));
        }
        let metric = name.metric;
        Ok(Layout {
            metric,
            material,
            leading_pawns,
            sides,
            subtables,
            descriptions_offset,
            header_bytes,
            lengths_offset,
            index_bytes,
        })
    }

    /// How many subtables there are.
    pub fn subtables(&self) -> usize {
        self.subtables.len()
    }

    /// Where the first subtable's flags lie, and the subtables in the file's order.
    pub fn descriptions(&self) -> (u64, &[Subtable]) {
        (self.descriptions_offset, &self.subtables)
    }

    /// How many bytes precede the first sparse index.
    pub fn header_bytes(&self) -> u64 {
        self.header_bytes
    }

    /// Where the sparse indexes end and the block lengths begin.
    pub fn lengths_offset(&self) -> u64 {
        self.lengths_offset
    }

    /// How many bytes precede the first block. This much makes a full prefix file.
    pub fn index_bytes(&self) -> u64 {
        self.index_bytes
    }

    /// Finds the subtable for a position with this table's material. Returns `None` if this is a
    /// DTZ table that does not store the position's side to move.
    #[inline]
    pub fn select(&self, at: Placement<'_>) -> Option<Selection<'_>> {
        let symmetric = self.material.is_symmetric();
        let swap = if symmetric { at.turn.is_black() } else { at.material != self.material };
        let black_to_move = at.turn.is_black() != swap;
        let file = self
            .leading_pawns
            .map_or(0, |color| Encoding::pawn_file(at.board.by_piece((color ^ swap).pawn())));
        let number = file * self.sides + (usize::from(black_to_move) & (self.sides - 1));
        let subtable = &self.subtables[number];
        let stored = self.metric == Metric::Wdl
            || (subtable.flags & flag::BLACK_TO_MOVE != 0) == black_to_move
            || (symmetric && self.leading_pawns.is_none());
        stored.then_some(Selection { subtable, number, swap })
    }
}

const ANOTHER_ENDGAME: &str = "the pieces that the file's name says";

/// Reads one pawn file's orders and pieces. Each byte holds a nibble for each side to move.
fn read_encodings(
    header: &mut Cursor<'_, impl Source>,
    name: TableName,
    file: usize,
    sides: usize,
    encodings: &mut Vec<Encoding>,
) -> Result<(), Stop> {
    let order = [header.u8()?, if name.material.both_have_pawns() { header.u8()? } else { 0 }];
    let list: ArrayVec<u8, { Material::MAX_PIECES }> =
        (0..name.material.total()).map(|_| header.u8()).collect::<Result<_, _>>()?;
    for side in 0..sides {
        let nibble = |byte: u8| byte >> (4 * side) & 15;
        let piece = |&byte: &u8| {
            let role = Role::try_from(nibble(byte) & 7).ok()?;
            Some(role.of(Color::from_white(nibble(byte) < 8)))
        };
        let pieces: Vec<Piece> = list.iter().filter_map(piece).collect();
        let material: Material = pieces.iter().copied().collect();
        header.check(material.normalized() == name.material, ANOTHER_ENDGAME)?;
        let encoding = Encoding::new(name.variant, &pieces, order.map(nibble), file);
        encodings.push(encoding.ok_or_else(|| header.corrupt("pieces listed in groups"))?);
    }
    Ok(())
}

impl Subtable {
    fn read(
        header: &mut Cursor<'_, impl Source>,
        name: TableName,
        encoding: Encoding,
    ) -> Result<Subtable, Stop> {
        let flags = header.u8()?;
        let content = if flags & flag::SINGLE_VALUE == 0 {
            Content::Compressed(Blocks::read(header, encoding.size())?)
        } else {
            let stored = header.u8()?;
            Content::Single(match name.metric {
                Metric::Wdl => stored.into(),
                // A DTZ subtable's single value is implied by the variant, whatever the byte says.
                Metric::Dtz => (name.variant == Variant::Antichess).into(),
            })
        };
        Ok(Subtable { encoding, content, flags, maps: Default::default() })
    }

    fn blocks(&mut self) -> Option<&mut Blocks> {
        match &mut self.content {
            Content::Single(_) => None,
            Content::Compressed(blocks) => Some(blocks),
        }
    }

    fn map_entry_bytes(&self) -> u32 {
        if self.flags & flag::WIDE_MAP != 0 { 2 } else { 1 }
    }

    fn read_maps(&mut self, header: &mut Cursor<'_, impl Source>) -> Result<(), Stop> {
        if self.flags & flag::MAPPED != 0 {
            let width = self.map_entry_bytes();
            header.align(width.into());
            for map in &mut self.maps {
                let entries = header.number(width)?;
                *map = Map { entries, offset: header.skip((entries * width).into()) as u32 };
            }
        }
        Ok(())
    }

    /// What a stored DTZ value means in a position with this decisive result.
    #[inline]
    pub fn dtz(&self, source: &mut impl Source, stored: u16, wdl: Wdl) -> Result<Dtz, Stop> {
        let (map, plies_flag) = match wdl {
            Wdl::Win => (self.maps[0], flag::WIN_PLIES),
            Wdl::Loss => (self.maps[1], flag::LOSS_PLIES),
            Wdl::CursedWin => (self.maps[2], 0),
            Wdl::BlessedLoss | Wdl::Draw => (self.maps[3], 0),
        };
        let mut value = u32::from(stored);
        if self.flags & flag::MAPPED != 0 {
            if value >= map.entries {
                return Err(source.corrupt(map.offset.into(), "a DTZ map that covers the value"));
            }
            let width = self.map_entry_bytes();
            let offset = u64::from(map.offset + value * width);
            let [word] = source.words(offset & !7, Purpose::Header)?;
            value = (word >> (offset % 8 * 8)) as u32 & ((1 << (8 * width)) - 1);
        }
        let precise = self.flags & plies_flag != 0;
        let plies = if precise { value } else { 2 * value };
        Ok(Dtz { precise, ..Dtz::zeroing(wdl).extended(plies as i32) })
    }
}
