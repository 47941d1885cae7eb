//! The tables of a catalog, arranged so that a lookup finds them by a position's material.

use std::sync::{Arc, OnceLock, atomic::AtomicU8};

use rustc_hash::FxHashMap;

use super::{CodeId, File, Role, Store};
use crate::{
    catalog::{Catalog, Files},
    table::{Layout, Material, Metric, Probeable, TableName, TablePosition, Variant, with_typed},
};

/// One table, with all the files from which its bytes can be read.
pub struct Table {
    pub name: TableName,
    pub file: Arc<File>,
    /// Other files with the same name and size, to fall back on when `file` fails. They are used
    /// only if the table has checksums, since nothing else shows that they hold the same bytes.
    pub copies: Vec<Arc<File>>,
    pub prefix: Option<Arc<File>>,
    /// This is set when the table is first used.
    pub header: OnceLock<Header>,
    /// For how many more positions of this endgame it is worth looking ahead. Only a WDL table's
    /// is used.
    pub coldness: AtomicU8,
    /// The files as the catalog listed them. A reload compares these to see whether anything
    /// changed.
    listed: Files,
}

/// What is learned from a table's header when the table is first used.
pub struct Header {
    pub layout: Layout,
    /// The id of the first subtable's Huffman code. The other subtables have the ids that follow.
    pub first_code: CodeId,
    /// How many bytes at the start of the table are read from its prefix file instead.
    pub prefix_bytes: u64,
}

impl Table {
    /// Whether the table has a prefix file that was found unusable. The cause may have been
    /// temporary, so a reload sets such a table up afresh.
    fn ignores_prefix(&self) -> bool {
        self.prefix.is_some() && self.header.get().is_some_and(|header| header.prefix_bytes == 0)
    }

    fn new(name: TableName, listed: Files, store: &Store) -> Table {
        let role = Role::Checksums { of: name, table_bytes: listed.table.size() };
        let checksums = listed.checksums.as_ref().map(|listing| store.file(listing, role, None));
        let file = |listing, role| store.file(listing, role, checksums.clone());
        Table {
            name,
            file: file(&listed.table, Role::Table),
            copies: listed.copies.iter().map(|copy| file(copy, Role::Table)).collect(),
            prefix: listed.prefix.as_ref().map(|prefix| file(prefix, Role::Prefix)),
            header: OnceLock::new(),
            coldness: AtomicU8::new(0),
            listed,
        }
    }
}

/// The two tables of one material, as far as the catalog has them.
#[derive(Clone, Default)]
pub struct Endgame {
    wdl: Option<Arc<Table>>,
    dtz: Option<Arc<Table>>,
    /// Whether both tables exist, and those of every endgame that this one can become.
    pub complete: bool,
    /// The same for the WDL tables alone.
    has_all_wdl: bool,
}

impl Endgame {
    #[inline]
    pub fn table(&self, metric: Metric) -> Option<&Arc<Table>> {
        match metric {
            Metric::Wdl => self.wdl.as_ref(),
            Metric::Dtz => self.dtz.as_ref(),
        }
    }
}

/// A variant's endgames by material. Each is entered under both colourings, such as `KRvK` and
/// `KvKR`, so that a lookup need not normalise its material.
pub type Endgames = FxHashMap<Material, Endgame>;

/// The endgames of all variants. Clones share them.
#[derive(Clone, Default)]
pub struct Tables(Arc<[Endgames; Variant::ALL.len()]>);

impl Tables {
    /// Sets up the catalog's tables. A table whose files are unchanged is taken over from `old`,
    /// and so keeps its open files and all that is cached of it.
    pub fn new(catalog: &Catalog, old: &Tables, store: &Store) -> Tables {
        let mut tables: [Endgames; _] = Default::default();
        for (name, mut files) in catalog.tables() {
            if files.checksums.is_none() {
                files.copies.clear();
            }
            let unchanged =
                old.get(name).filter(|old| old.listed == files && !old.ignores_prefix()).cloned();
            let table = unchanged.or_else(|| Some(Arc::new(Table::new(name, files, store))));
            let endgame = tables[name.variant as usize].entry(name.material).or_default();
            match name.metric {
                Metric::Wdl => endgame.wdl = table,
                Metric::Dtz => endgame.dtz = table,
            }
        }
        for (&variant, endgames) in Variant::ALL.iter().zip(&mut tables) {
            // An endgame is complete only if its successors are. Each of those has fewer pieces or
            // fewer pawns, so in this order it has been dealt with already.
            let mut materials: Vec<_> = endgames.keys().copied().collect();
            materials.sort_by_key(|material| (material.total(), material.pawns()));
            for material in materials {
                let mut endgame = endgames[&material].clone();
                let all_next = |holds: fn(&Endgame) -> bool| {
                    material.successors(variant).all(|next| endgames.get(&next).is_some_and(holds))
                };
                endgame.has_all_wdl = endgame.wdl.is_some() && all_next(|next| next.has_all_wdl);
                endgame.complete =
                    endgame.has_all_wdl && endgame.dtz.is_some() && all_next(|next| next.complete);
                endgames.insert(material.swapped(), endgame.clone());
                endgames.insert(material, endgame);
            }
        }
        Tables(Arc::new(tables))
    }

    /// Every table, once.
    pub fn all(&self) -> impl Iterator<Item = &Table> {
        self.0.iter().flatten().flat_map(|(material, Endgame { wdl, dtz, .. })| {
            let tables = [wdl, dtz].into_iter().flatten().map(Arc::as_ref);
            tables.filter(|table| table.name.material == *material)
        })
    }

    /// The most pieces in any of the variant's WDL tables.
    pub fn max_pieces(&self, variant: Variant) -> usize {
        let present = self.of(variant).iter().filter(|(_, endgame)| endgame.wdl.is_some());
        present.map(|(material, _)| material.total()).max().unwrap_or(0)
    }

    /// See [`Tablebase::covers`](crate::Tablebase::covers).
    #[inline]
    pub fn covers(&self, position: &impl Probeable, metric: Metric) -> bool {
        position.typed().is_ok_and(|typed| with_typed!(typed, |it| self.covers_typed(it, metric)))
    }

    #[inline]
    fn covers_typed<P: TablePosition>(&self, position: &P, metric: Metric) -> bool {
        let board = position.board();
        if board.occupied().count() > P::VARIANT.max_pieces() || position.castles().any() {
            return false;
        }
        let has_tables = |endgame: &Endgame| match metric {
            Metric::Wdl => endgame.has_all_wdl,
            Metric::Dtz => endgame.complete,
        };
        self.of(P::VARIANT).get(&Material::of(board)).is_some_and(has_tables)
            || (P::VARIANT != Variant::Antichess && board.kings() == board.occupied())
            || position.is_variant_end()
    }

    fn get(&self, name: TableName) -> Option<&Arc<Table>> {
        self.of(name.variant).get(&name.material)?.table(name.metric)
    }

    #[inline]
    pub fn of(&self, variant: Variant) -> &Endgames {
        &self.0[variant as usize]
    }
}
