//! The lookups after all of a position's quiet moves, made together from the block cache alone.
//!
//! They lie in one subtable, so the table, the code and the squares are found once. In the order of
//! their indices, each goes on decoding where the last one stopped.

use std::ops::Range;

use arrayvec::ArrayVec;
use shakmaty::Move;
use syzring_syzygy::{
    probe::{MOVES_AT_ONCE, MoveValues},
    table::{
        Content, Marks, Metric, Placement, Purpose, Selection, Source, Stop, Subtable, Variant,
    },
};

use super::{
    fetch::Fetcher,
    lookup::{Attempt, ParsedTable},
    source::TableSource,
};

/// An index times this, plus a move's number, fits one word, and words are quicker to sort than pairs.
const MOVES: u64 = MOVES_AT_ONCE as u64;

impl Attempt<'_> {
    /// Looks up what is cached of the positions after the quiet moves, and gives each stored number
    /// its `meaning`. Whatever is lacking or damaged is left to the lookups that really need it.
    #[inline]
    pub fn after_quiet_moves<T: Copy>(
        &mut self,
        before: Placement<'_>,
        moves: impl Iterator<Item = Move>,
        metric: Metric,
        meaning: impl Fn(&Subtable, &mut CachedOnly, u16) -> Option<T>,
    ) -> Option<MoveValues<T>> {
        let at = Placement { turn: !before.turn, ..before };
        let is_standard = self.variant == Variant::Standard;
        let table @ ParsedTable { header, .. } =
            is_standard.then(|| self.parsed_table(at.material, metric))??;
        let Selection { subtable, number, swap } = header.layout.select(at)?;
        let Content::Compressed(blocks) = &subtable.content else { return None };
        let id = header.first_code + number as u64;

        let index_after = subtable.encoding.index_after(at.board, swap);
        let mut indices = ArrayVec::<u64, MOVES_AT_ONCE>::new();
        for (number, mv) in moves.take(MOVES_AT_ONCE).enumerate() {
            if let Move::Normal { from, to, .. } = mv
                && !mv.is_zeroing()
            {
                indices.push(index_after(from, to) * MOVES + number as u64);
            }
        }
        let shared = &self.fetcher.store.codes;
        let code = self.codes.get(id, indices.len(), shared, || Err(Stop::Pending)).ok()?;
        indices.sort_unstable();

        let source = &mut CachedOnly::new(&mut self.fetcher, table);
        self.recent.locate_all(source, id, blocks, indices.iter().map(|both| both / MOVES));
        let mut values = MoveValues::NOTHING;
        for (index, number) in indices.iter().map(|both| (both / MOVES, (both % MOVES) as usize)) {
            let stored = source.0.fetcher.decoded_earlier(id, index).or_else(|| {
                let (place, last) = self.recent.locate(source, id, blocks, index).ok()?;
                let stored = blocks.value(source, code, place, last).ok()?;
                source.0.note_used(blocks.extent(place));
                source.0.fetcher.note_decoded(id, index, stored);
                Some(stored)
            });
            values.0[number] = stored.and_then(|stored| meaning(subtable, source, stored));
        }
        Some(values)
    }
}

/// Those bytes of a table that are in the block cache. It asks for no others, and reports no damage.
pub struct CachedOnly<'a, 'b>(TableSource<'a, 'b>);

impl<'a, 'b> CachedOnly<'a, 'b> {
    #[inline]
    pub fn new(fetcher: &'a mut Fetcher<'b>, table: ParsedTable<'a>) -> Self {
        CachedOnly(table.source(fetcher))
    }
}

impl Source for CachedOnly<'_, '_> {
    #[inline(always)]
    fn words<const N: usize>(&mut self, offset: u64, _: Purpose) -> Result<[u64; N], Stop> {
        self.0.cached(offset).ok_or(Stop::Pending)
    }

    #[inline]
    fn warm(&mut self, bytes: Range<u64>, marks: bool) {
        self.0.warm(bytes, marks);
    }

    fn corrupt(&mut self, _: u64, _: &'static str) -> Stop {
        Stop::Failed
    }

    #[inline]
    fn marks(&mut self, offset: u64) -> Marks {
        self.0.marks(offset)
    }

    fn keep_marks(&mut self, offset: u64, marks: &[u32]) {
        self.0.keep_marks(offset, marks);
    }
}
