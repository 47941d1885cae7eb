//! One lookup: from a position through its table's layout, index and block to a value.

use std::mem;

use shakmaty::Move;
use syzring_syzygy::{
    ProbeError,
    probe::{Lookups, MoveValues, Node, Uncovered},
    table::{
        Code, Content, Dtz, Material, Metric, Placement, RecentBlocks, Selection, Source, Stop,
        TableName, TablePosition, Variant, Wdl,
    },
};

use super::{
    fetch::Fetcher,
    miss::{ROOT, part_of_move},
    source::TableSource,
};
use crate::{
    config::Speculate,
    store::{CodeId, Endgames, Header, LocalCodes, Table},
};

/// About as many as a position with all its moves takes.
const USUAL_LOOKUPS: usize = 100;

/// One attempt at a question, with the bytes that are at hand now.
pub struct Attempt<'a> {
    pub variant: Variant,
    pub endgames: &'a Endgames,
    pub codes: &'a mut LocalCodes,
    pub recent: &'a mut RecentBlocks,
    pub fetcher: Fetcher<'a>,
    /// Whether to make the lookups that may prove needless.
    pub speculates: bool,
}

/// A table whose header has been parsed.
#[derive(Clone, Copy)]
pub struct ParsedTable<'a> {
    table: &'a Table,
    pub header: &'a Header,
}

impl<'a> ParsedTable<'a> {
    #[inline]
    pub fn source<'b>(self, fetcher: &'a mut Fetcher<'b>) -> TableSource<'a, 'b> {
        TableSource::new(fetcher, self.table, self.header.prefix_bytes)
    }
}

impl<'a> Attempt<'a> {
    /// Finds a table, and parses its header if this is the table's first use.
    #[inline]
    fn table(&mut self, material: Material, metric: Metric) -> Result<ParsedTable<'a>, Stop> {
        let table = self.endgames.get(&material).and_then(|endgame| endgame.table(metric));
        let table = table.ok_or_else(|| self.missing(material, metric))?;
        let header = self.header(table)?;
        self.fetcher.note_use(table, header);
        Ok(ParsedTable { table, header })
    }

    /// Finds a table whose header has been parsed already.
    #[inline]
    pub fn parsed_table(&mut self, material: Material, metric: Metric) -> Option<ParsedTable<'a>> {
        let table = self.endgames.get(&material)?.table(metric)?;
        let header = table.header.get()?;
        self.fetcher.note_use(table, header);
        Some(ParsedTable { table, header })
    }

    #[inline]
    pub fn header<'t>(&mut self, table: &'t Table) -> Result<&'t Header, Stop> {
        table.header.get().map_or_else(|| self.read_header(table), Ok)
    }

    /// Records why there is no table for this material.
    #[cold]
    fn missing(&mut self, material: Material, metric: Metric) -> Stop {
        self.out_of_reach(if material.total() > self.variant.max_pieces() {
            ProbeError::TooManyPieces
        } else {
            ProbeError::MissingTable { table: TableName::new(self.variant, material, metric) }
        })
    }

    #[cold]
    fn read_header<'t>(&mut self, table: &'t Table) -> Result<&'t Header, Stop> {
        let header = TableSource::read_header(&mut self.fetcher, table)?;
        Ok(table.header.get_or_init(|| header))
    }

    /// The subtable's id and then the index. A table's subtables have their ids in file order.
    pub fn disk_order(&mut self, node: &Node<impl TablePosition>) -> Result<u128, Stop> {
        node.check_reach(self)?;
        let at = node.placement();
        let header = self.table(at.material, Metric::Wdl)?.header;
        let Selection { subtable, number, swap } =
            header.layout.select(at).expect("a WDL table stores both sides");
        let id = header.first_code + number as u64;
        Ok(u128::from(id) << 64 | u128::from(subtable.encoding.index(at.board, swap)))
    }

    /// Returns the raw number that a subtable stores for a position.
    fn decode(
        &mut self,
        table: ParsedTable<'_>,
        Selection { subtable, number, swap }: &Selection<'_>,
        at: Placement<'_>,
    ) -> Result<u16, Stop> {
        // A single value is the same for all positions, so it needs no index.
        let index = match &subtable.content {
            Content::Single(_) => 0,
            Content::Compressed(_) => subtable.encoding.index(at.board, *swap),
        };
        let id = table.header.first_code + *number as u64;
        if let Some(value) = self.fetcher.decoded_earlier(id, index) {
            return Ok(value);
        }
        let value = match &subtable.content {
            Content::Single(value) => *value,
            Content::Compressed(blocks) => {
                let shared = &self.fetcher.store.codes;
                let source = &mut table.source(&mut self.fetcher);
                // Neither the code nor the block's place depends on the other, so ask for both
                // before returning for either.
                let read = || Code::read(source, blocks.code.clone());
                let is_early = self.codes.is_early();
                let code = self.codes.get(id, 1, shared, read);
                if code.is_err_and(|stop| stop != Stop::Pending) {
                    return Err(Stop::Failed);
                }
                let place = self.recent.locate(source, id, blocks, index);
                if place.as_ref().is_err_and(|&stop| stop != Stop::Pending) {
                    return Err(Stop::Failed);
                }
                if place.is_err() && self.speculates {
                    source.guess_block(blocks, index);
                }
                let (place, last) = place?;
                source.note_used(blocks.extent(place));
                match code {
                    // Likewise, the block can be read while the code is pending.
                    Err(_) => blocks.prefetch(source, place),
                    // The processor has nothing else to do while it waits for the block.
                    Ok(code) if is_early => {
                        blocks.warm(source, place);
                        code.warm_walk();
                    }
                    Ok(_) => {}
                }
                blocks.value(source, code?, place, last)?
            }
        };
        self.fetcher.note_decoded(id, index, value);
        Ok(value)
    }
}

impl Fetcher<'_> {
    /// Notes that the answer rests on a table.
    #[inline]
    pub fn note_use(&mut self, table: &Table, header: &Header) {
        if header.is_unchecked {
            self.cost.unchecked = true;
            table.note_unchecked_lookup();
        }
    }

    /// The number that an earlier attempt at this question has found at an index of a subtable.
    #[inline]
    pub fn decoded_earlier(&self, id: CodeId, index: u64) -> Option<u16> {
        self.miss.as_ref()?.values.get(&(id, index)).copied()
    }

    /// Counts a lookup, and keeps its number if there will be more attempts.
    #[inline]
    pub fn note_decoded(&mut self, id: CodeId, index: u64, value: u16) {
        self.cost.lookups = self.cost.lookups.saturating_add(1);
        // A guess is not remembered, so that its block is noted as used if it comes to be needed.
        if let Fetcher { miss: Some(miss), speculating: false, .. } = self {
            if miss.values.is_empty() {
                miss.values.reserve(USUAL_LOOKUPS);
            }
            miss.values.insert((id, index), value);
        }
    }
}

impl Lookups for Attempt<'_> {
    fn stored_wdl(&mut self, at: Placement<'_>) -> Result<Wdl, Stop> {
        let table = self.table(at.material, Metric::Wdl)?;
        let selection = table.header.layout.select(at).expect("a WDL table stores both sides");
        let wdl = Wdl::ALL.get(usize::from(self.decode(table, &selection, at)?)).copied();
        wdl.ok_or_else(|| table.source(&mut self.fetcher).corrupt(0, "WDL values from 0 to 4"))
    }

    fn stored_dtz(&mut self, at: Placement<'_>, wdl: Wdl) -> Result<Option<Dtz>, Stop> {
        let table = self.table(at.material, Metric::Dtz)?;
        let Some(selection) = table.header.layout.select(at) else { return Ok(None) };
        let value = self.decode(table, &selection, at)?;
        selection.subtable.dtz(&mut table.source(&mut self.fetcher), value, wdl).map(Some)
    }

    fn prefetch_dtz(&mut self, at: Placement<'_>) {
        if let Ok(table) = self.table(at.material, Metric::Dtz)
            && let Some(Selection { subtable, swap, .. }) = table.header.layout.select(at)
            && let Content::Compressed(blocks) = &subtable.content
        {
            let source = &mut table.source(&mut self.fetcher);
            if let Ok(place) = blocks.locate(source, subtable.encoding.index(at.board, swap)) {
                blocks.prefetch(source, place);
            }
        }
    }

    fn wdl_after(
        &mut self,
        before: Placement<'_>,
        moves: impl Iterator<Item = Move>,
    ) -> MoveValues<Wdl> {
        self.after_quiet_moves(before, moves, Metric::Wdl, |_, _, value| {
            Wdl::ALL.get(usize::from(value)).copied()
        })
        .unwrap_or(MoveValues::NOTHING)
    }

    fn winning_dtz_after(
        &mut self,
        before: Placement<'_>,
        moves: impl Iterator<Item = Move>,
    ) -> MoveValues<Dtz> {
        self.after_quiet_moves(before, moves, Metric::Dtz, |subtable, source, value| {
            subtable.dtz(source, value, Wdl::Win).ok()
        })
        .unwrap_or(MoveValues::NOTHING)
    }

    #[inline]
    fn is_complete(&self, material: Material) -> bool {
        self.endgames.get(&material).is_some_and(|endgame| endgame.complete)
    }

    fn speculate(&mut self, lookups: impl FnOnce(&mut Self)) {
        let is_forced = self.fetcher.store.config.speculate == Speculate::Always;
        if self.speculates && (is_forced || !self.fetcher.is_on_flash) {
            let before = mem::replace(&mut self.fetcher.speculating, true);
            lookups(self);
            self.fetcher.speculating = before;
        }
    }

    #[inline]
    fn for_move<T>(
        &mut self,
        number: usize,
        lookups: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        // The replies to a move belong to that move's part.
        let outer = self.fetcher.part;
        if outer == ROOT {
            let part = part_of_move(number);
            if self.fetcher.miss.as_ref().is_some_and(|miss| miss.asleep & part != 0) {
                return Err(Stop::Pending);
            }
            self.fetcher.part = part;
        }
        let result = lookups(self);
        self.fetcher.part = outer;
        result
    }

    fn out_of_reach(&mut self, why: ProbeError) -> Stop {
        self.fetcher.error = Some(why);
        Stop::Missing
    }

    #[cold]
    fn uncovered(&self) -> Uncovered {
        match self.fetcher.error {
            Some(ProbeError::Castling) => Uncovered::Castling,
            Some(ProbeError::TooManyPieces) => Uncovered::TooManyPieces,
            Some(ProbeError::MissingTable { table }) => Uncovered::MissingTable(table),
            _ => unreachable!("whoever finds a position out of reach says why"),
        }
    }

    #[cold]
    fn contradiction(&mut self, material: Material) -> Stop {
        let table = TableName::new(self.variant, material, Metric::Wdl);
        self.fetcher.error = Some(ProbeError::Contradiction { table });
        Stop::Failed
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::{CastlingMode, Chess, fen::Fen};

    use crate::{Catalog, Config, Tablebase, Variant};

    #[test]
    fn the_count_of_lookups_stops_at_its_largest_value() {
        let mut catalog = Catalog::new();
        catalog.add_folder(Variant::Standard, syzring_fixtures::generated_tables()).unwrap();
        let fen: Fen = "8/8/8/8/8/4k3/8/5K1Q w".parse().unwrap();
        let position: Chess = fen.into_position(CastlingMode::Standard).unwrap();

        let cost = Tablebase::new(catalog, Config::default()).unwrap().run_local(async |engine| {
            let mut request = engine.request();
            request.cost.lookups = u32::MAX;
            request.wdl(&position).await.unwrap();
            request.cost()
        });
        assert_eq!(cost.unwrap().lookups, u32::MAX);
    }
}
