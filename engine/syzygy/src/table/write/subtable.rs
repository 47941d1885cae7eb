//! One subtable being written: the choices that the format leaves open, and the values so far.

use shakmaty::{Color, Piece, Role};

use super::{
    WriteError,
    blocks::{self, Compressed},
    pairs::{MAX_SYMBOLS, Run, push_run},
};
use crate::table::{Encoding, Material, Metric, Variant, Wdl, flag};

/// A DTZ map has a list for each of these results, in this order.
const MAP_ORDER: [Wdl; 4] = [Wdl::Win, Wdl::Loss, Wdl::CursedWin, Wdl::BlessedLoss];

/// How a DTZ subtable gets from a compressed value to a distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DtzMap {
    /// The value is the distance.
    None,
    /// The value is a place in a list of 8-bit distances.
    Narrow,
    /// The value is a place in a list of 16-bit distances.
    Wide,
}

/// What the writer of a subtable is free to choose.
#[derive(Clone, Debug)]
pub struct SubtableFormat {
    /// The pieces, the leading group first. See [`Encoding::new`].
    pub pieces: Vec<Piece>,
    /// Which digits of the index the leading group and the other side's pawns are.
    pub order: [u8; 2],
    /// A power of two from 32 to 1,024. A huge subtable may get larger blocks.
    pub block_bytes: usize,
    /// DTZ only: the one side to move that is stored. Symmetric material always stores White.
    pub stored_turn: Color,
    /// DTZ only: whether wins are stored in plies, and not rounded to moves.
    pub win_plies: bool,
    /// DTZ only: whether losses are stored in plies.
    pub loss_plies: bool,
    /// DTZ only.
    pub map: DtzMap,
}

impl SubtableFormat {
    /// A valid format for any material: White to move, no rounding and no map.
    pub fn plain(material: Material) -> SubtableFormat {
        let unique_kinds = material.kinds().filter(|&kind| material.count(kind) == 1).count();
        let mut pieces: Vec<Piece> = material.pieces().collect();
        // Pawns lead, or else the rarest pieces. A lone unique piece cannot.
        pieces.sort_by_key(|&piece| {
            let count = material.count(piece);
            (piece.role != Role::Pawn, count == 1 && unique_kinds == 1, count)
        });
        SubtableFormat {
            pieces,
            order: [0, 1],
            block_bytes: 64,
            stored_turn: Color::White,
            win_plies: true,
            loss_plies: true,
            map: DtzMap::None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Stored {
    index: u64,
    wdl: Wdl,
    /// A WDL's number, or a distance in the unit that is stored, before any map.
    value: u16,
}

#[derive(Debug)]
pub(super) struct Subtable {
    pub format: SubtableFormat,
    pub encoding: Encoding,
    variant: Variant,
    metric: Metric,
    entries: Vec<Stored>,
}

/// A subtable, ready to be laid out in a file.
pub(super) struct Finished {
    pub flags: u8,
    /// The four lists of the DTZ map, if there is one.
    pub map: Vec<u8>,
    pub compressed: Compressed,
}

impl Finished {
    pub fn has_wide_map(&self) -> bool {
        self.flags & flag::WIDE_MAP != 0
    }
}

impl Subtable {
    pub fn new(
        variant: Variant,
        metric: Metric,
        pawn_file: usize,
        format: SubtableFormat,
    ) -> Result<Subtable, WriteError> {
        if !format.block_bytes.is_power_of_two() || !(32..=1024).contains(&format.block_bytes) {
            return Err(WriteError::BlockSize(format.block_bytes));
        }
        let encoding = Encoding::new(variant, &format.pieces, format.order, pawn_file)
            .ok_or(WriteError::PieceOrder)?;
        Ok(Subtable { format, encoding, variant, metric, entries: Vec::new() })
    }

    pub fn set_wdl(&mut self, index: u64, wdl: Wdl) {
        self.entries.push(Stored { index, wdl, value: wdl_number(wdl) });
    }

    pub fn set_dtz(&mut self, index: u64, wdl: Wdl, plies: u32) -> Result<(), WriteError> {
        let (least_plies, in_plies) = match wdl {
            Wdl::Draw => return Ok(()),
            Wdl::Win => (1, self.format.win_plies),
            Wdl::Loss => (1, self.format.loss_plies),
            Wdl::CursedWin | Wdl::BlessedLoss => (101, false),
        };
        let most = match self.format.map {
            DtzMap::None => MAX_SYMBOLS as u32 - 1,
            DtzMap::Narrow => u8::MAX.into(),
            DtzMap::Wide => u16::MAX.into(),
        };
        let value = plies
            .checked_sub(least_plies)
            .map(|beyond| if in_plies { beyond } else { beyond / 2 })
            .filter(|&value| value <= most)
            .ok_or(WriteError::Distance { wdl, plies })?;
        self.entries.push(Stored { index, wdl, value: value as u16 });
        Ok(())
    }

    /// Compresses the values. See [`TableWriter::new`](super::TableWriter::new) for `background`.
    pub fn finish(&self, background: Option<Wdl>) -> Result<Finished, WriteError> {
        // Of several values for one index, the last counts.
        let mut entries: Vec<Stored> = self.entries.iter().rev().copied().collect();
        entries.sort_by_key(|entry| entry.index);
        entries.dedup_by_key(|entry| entry.index);

        // A DTZ subtable cannot state its single value. The variant implies it.
        let implied = u16::from(self.variant == Variant::Antichess);
        let (mut flags, mut background) = match self.metric {
            Metric::Wdl => (0, background.map(wdl_number)),
            Metric::Dtz => (self.dtz_flags(), background.map(|_| implied)),
        };
        let single = match self.metric {
            Metric::Wdl => background.or(entries.first().map(|entry| entry.value)),
            Metric::Dtz => Some(implied),
        };
        let single = single.unwrap_or(wdl_number(Wdl::Draw));
        if entries.iter().all(|entry| entry.value == single) {
            let description = vec![if self.metric == Metric::Wdl { single as u8 } else { 0 }];
            let compressed = Compressed { description, ..Compressed::default() };
            return Ok(Finished { flags: flags | flag::SINGLE_VALUE, map: Vec::new(), compressed });
        }

        let mut map = Vec::new();
        if self.metric == Metric::Dtz && self.format.map != DtzMap::None {
            let wide = self.format.map == DtzMap::Wide;
            flags |= if wide { flag::MAPPED | flag::WIDE_MAP } else { flag::MAPPED };
            map = apply_map(&mut entries, background, wide)?;
            background = background.map(|_| 0);
        }
        let runs = runs(&entries, background, self.encoding.size());
        Ok(Finished { flags, map, compressed: blocks::compress(&runs, self.format.block_bytes) })
    }

    fn dtz_flags(&self) -> u8 {
        self.format.stored_turn.fold_wb(0, flag::BLACK_TO_MOVE)
            | (u8::from(self.format.win_plies) * flag::WIN_PLIES)
            | (u8::from(self.format.loss_plies) * flag::LOSS_PLIES)
    }
}

fn wdl_number(wdl: Wdl) -> u16 {
    (i32::from(wdl) + 2) as u16
}

/// Replaces each distance by its place in the list for its result, and returns the lists as
/// stored. The background is first in every list, so that one value stands for it in all.
fn apply_map(
    entries: &mut [Stored],
    background: Option<u16>,
    wide: bool,
) -> Result<Vec<u8>, WriteError> {
    let (width_bytes, most_items) = if wide { (2, MAX_SYMBOLS - 1) } else { (1, u8::MAX.into()) };
    let key = |value: u16| (Some(value) != background, value);
    let mut map = Vec::new();
    for wdl in MAP_ORDER {
        let distances = entries.iter().filter(|entry| entry.wdl == wdl).map(|entry| entry.value);
        let mut list: Vec<u16> = distances.chain(background).collect();
        list.sort_unstable_by_key(|&value| key(value));
        list.dedup();
        if list.len() > most_items {
            return Err(WriteError::MapFull(wdl));
        }
        for entry in entries.iter_mut().filter(|entry| entry.wdl == wdl) {
            entry.value = list.partition_point(|&value| key(value) < key(entry.value)) as u16;
        }
        for number in [list.len() as u16].into_iter().chain(list) {
            map.extend(&number.to_le_bytes()[..width_bytes]);
        }
    }
    Ok(map)
}

/// All `size` values. Without a background, an index that has no entry takes the value before
/// it, which compresses well.
fn runs(entries: &[Stored], background: Option<u16>, size: u64) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut filler = background.unwrap_or(entries[0].value);
    let mut next_index = 0;
    for entry in entries {
        push_run(&mut runs, filler, entry.index - next_index);
        push_run(&mut runs, entry.value, 1);
        filler = background.unwrap_or(entry.value);
        next_index = entry.index + 1;
    }
    push_run(&mut runs, filler, size - next_index);
    runs
}
