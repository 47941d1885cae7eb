//! One lookup: from a position through its table's layout, index and block to a value.

use std::mem;

use super::fetch::{Fetcher, TableSource};
use crate::{
    Dtz, Metric, ProbeError, Speculate, TableName, Variant, Wdl,
    probe::Lookups,
    store::{CodeId, Endgames, LocalCodes, Table},
    table::{Code, Content, Layout, Material, Placement, Selection, Source, Stop},
};

/// One attempt at a question, with the bytes that are at hand now.
pub struct Attempt<'a> {
    pub variant: Variant,
    pub endgames: &'a Endgames,
    pub codes: &'a mut LocalCodes,
    pub fetcher: Fetcher<'a>,
}

impl<'a> Attempt<'a> {
    /// The table for this material and its layout, which the first use parses.
    #[inline]
    fn table(
        &mut self,
        material: Material,
        metric: Metric,
    ) -> Result<(&'a Table, &'a (Layout, CodeId)), Stop> {
        let table = self.endgames.get(&material).and_then(|endgame| endgame.table(metric));
        let table = table.ok_or_else(|| self.missing(material, metric))?;
        Ok((table, table.layout.get().map_or_else(|| self.parse(table), Ok)?))
    }

    #[cold]
    fn missing(&mut self, material: Material, metric: Metric) -> Stop {
        self.out_of_reach(if material.total() > self.variant.max_pieces() {
            ProbeError::TooManyPieces
        } else {
            ProbeError::MissingTable { table: TableName::new(self.variant, material, metric) }
        })
    }

    #[cold]
    fn parse(&mut self, table: &'a Table) -> Result<&'a (Layout, CodeId), Stop> {
        let store = self.fetcher.store;
        let source = &mut TableSource { fetcher: &mut self.fetcher, table };
        let layout = Layout::read(source, table.name, table.file.listing.bytes)?;
        let first_code = store.code_ids(layout.subtables());
        Ok(table.layout.get_or_init(|| (layout, first_code)))
    }

    /// The number that a subtable stores for a position.
    fn decode(
        &mut self,
        table: &Table,
        first_code: CodeId,
        Selection { subtable, number, swap }: &Selection<'_>,
        at: Placement<'_>,
    ) -> Result<u16, Stop> {
        let value = match &subtable.content {
            Content::Single(value) => *value,
            Content::Compressed(blocks) => {
                let shared = &self.fetcher.store.codes;
                let source = &mut TableSource { fetcher: &mut self.fetcher, table };
                let place = blocks.locate(source, subtable.encoding.index(at.board, *swap));
                let read_code = || Code::read(source, blocks.code.clone());
                match (place, self.codes.get(first_code + *number as u64, shared, read_code)) {
                    (Ok(place), Ok(code)) => blocks.value(source, code, place)?,
                    (Ok(place), Err(stop)) => {
                        blocks.expect(source, place);
                        return Err(stop);
                    }
                    (Err(stop), _) => return Err(stop),
                }
            }
        };
        self.fetcher.cost.lookups += 1;
        Ok(value)
    }
}

impl Lookups for Attempt<'_> {
    fn stored_wdl(&mut self, at: Placement<'_>) -> Result<Wdl, Stop> {
        let (table, (layout, first_code)) = self.table(at.material, Metric::Wdl)?;
        let selection = layout.select(at).expect("a WDL table stores both sides");
        let value = self.decode(table, *first_code, &selection, at)?;
        Wdl::ALL.get(usize::from(value)).copied().ok_or_else(|| {
            TableSource { fetcher: &mut self.fetcher, table }.corrupt(0, "WDL values from 0 to 4")
        })
    }

    fn stored_dtz(&mut self, at: Placement<'_>, wdl: Wdl) -> Result<Option<Dtz>, Stop> {
        let (table, (layout, first_code)) = self.table(at.material, Metric::Dtz)?;
        let Some(selection) = layout.select(at) else { return Ok(None) };
        let value = self.decode(table, *first_code, &selection, at)?;
        let source = &mut TableSource { fetcher: &mut self.fetcher, table };
        selection.subtable.dtz(source, value, wdl).map(Some)
    }

    fn expect_dtz(&mut self, at: Placement<'_>) {
        if let Ok((table, (layout, _))) = self.table(at.material, Metric::Dtz)
            && let Some(Selection { subtable, swap, .. }) = layout.select(at)
            && let Content::Compressed(blocks) = &subtable.content
        {
            let source = &mut TableSource { fetcher: &mut self.fetcher, table };
            if let Ok(place) = blocks.locate(source, subtable.encoding.index(at.board, swap)) {
                blocks.expect(source, place);
            }
        }
    }

    #[inline]
    fn is_complete(&self, material: Material) -> bool {
        self.endgames.get(&material).is_some_and(|endgame| endgame.complete)
    }

    fn speculate(&mut self, lookups: impl FnOnce(&mut Self)) {
        if self.fetcher.store.config.speculate != Speculate::Never {
            let before = mem::replace(&mut self.fetcher.speculating, true);
            lookups(self);
            self.fetcher.speculating = before;
        }
    }

    fn out_of_reach(&mut self, why: ProbeError) -> Stop {
        self.fetcher.error = Some(why);
        Stop::Missing
    }

    #[cold]
    fn contradiction(&mut self, material: Material) -> Stop {
        match self.table(material, Metric::Dtz) {
            Ok((table, _)) => TableSource { fetcher: &mut self.fetcher, table }
                .corrupt(0, "values that agree with the WDL table"),
            Err(stop) => stop,
        }
    }
}
