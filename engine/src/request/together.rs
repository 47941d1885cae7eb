//! The results of many unrelated positions, found together from memory.
//!
//! A lookup waits for memory three times, and each wait depends on the last. Here a group of lookups
//! takes each step before any takes the next, so that their waits overlap.

use arrayvec::ArrayVec;
use shakmaty::{Chess, variant::VariantPosition};
use syzring_syzygy::{
    probe::{self, Node},
    table::{Blocks, Content, Metric, Selection, Source, Stop, Wdl},
};

use super::{
    lookup::{Attempt, ParsedTable},
    quiet_moves::CachedOnly,
};
use crate::store::CodeId;

/// A processor has only so many fetches under way.
const GROUP: usize = 24;

/// The lookup of the position with this number in its list.
struct Planned<'a> {
    number: usize,
    table: ParsedTable<'a>,
    blocks: &'a Blocks,
    id: CodeId,
    index: u64,
}

impl<'a> Attempt<'a> {
    /// Whatever is lacking, damaged or not of standard chess gets no result.
    pub fn wdl_together(&mut self, positions: &[&VariantPosition]) -> Vec<Option<Wdl>> {
        let node = |number: usize| match positions[number] {
            VariantPosition::Chess(position) => Some(Node::new(position)),
            _ => None,
        };
        let plan = |number| self.plan(number, &node(number)?);
        let mut planned = Vec::from_iter((0..positions.len()).filter_map(plan));
        // Those of one subtable then share its code, and those of its captures, while the processor has them.
        planned.sort_unstable_by_key(|it| it.id);

        let mut stored = vec![None; positions.len()];
        for group in planned.chunks(GROUP) {
            self.decode_group(group, &mut stored);
        }
        let decoded = planned.iter().map(|it| it.number).filter(|&it| stored[it].is_some());
        // A copy from the page cache is never wasted if the block cache evicts nothing.
        let may_copy = self.fetcher.store.keeps_tables_whole();
        let others = (0..positions.len()).filter(|&it| may_copy && stored[it].is_none());
        let mut results = vec![None; positions.len()];
        for number in decoded.chain(others) {
            results[number] =
                node(number).and_then(|it| probe::wdl(self, &it, stored[number]).ok());
        }
        results
    }

    fn plan(&mut self, number: usize, node: &Node<Chess>) -> Option<Planned<'a>> {
        node.check_reach(self).ok()?;
        let table = self.parsed_table(node.material, Metric::Wdl)?;
        let Selection { subtable, number: place, swap } =
            table.header.layout.select(node.placement())?;
        let Content::Compressed(blocks) = &subtable.content else { return None };
        let (id, index) =
            (table.header.first_code + place as u64, subtable.encoding.index(&node.board, swap));
        Some(Planned { number, table, blocks, id, index })
    }

    fn decode_group(&mut self, group: &[Planned], stored: &mut [Option<Wdl>]) {
        let Attempt { fetcher, codes, .. } = self;
        for it in group {
            CachedOnly::new(fetcher, it.table).warm(it.blocks.entry_of(it.index), false);
        }
        let mut landings = ArrayVec::<_, GROUP>::new();
        for it in group {
            let source = &mut CachedOnly::new(fetcher, it.table);
            if let Ok(landing) = it.blocks.land(source, it.index) {
                source.warm(it.blocks.lengths_near(landing), false);
                landings.push((it, landing));
            }
        }
        let mut places = ArrayVec::<_, GROUP>::new();
        for (it, landing) in landings {
            let source = &mut CachedOnly::new(fetcher, it.table);
            if let Ok(place) = it.blocks.follow(source, landing) {
                it.blocks.warm(source, place);
                places.push((it, place));
            }
        }
        for (it, place) in places {
            let code = codes.get(it.id, 1, &fetcher.store.codes, || Err(Stop::Pending));
            let source = &mut CachedOnly::new(fetcher, it.table);
            let decode = |code| it.blocks.value(source, code, place, &mut Default::default());
            if let Ok(value) = code.and_then(decode) {
                fetcher.note_decoded(it.id, it.index, value);
                stored[it.number] = Wdl::ALL.get(usize::from(value)).copied();
            }
        }
    }
}
