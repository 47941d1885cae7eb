//! From a position's material to its tables.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{CodeId, File, Role, Store};
use crate::{
    catalog::{Catalog, Files},
    table::{Layout, Material, Metric, TableName, Variant},
};

pub struct Table {
    pub name: TableName,
    pub file: Arc<File>,
    /// Used only with checksums, which show that they are the same version.
    pub copies: Vec<Arc<File>>,
    pub prefix: Option<Arc<File>>,
    /// Set on first use.
    pub opened: OnceLock<Opened>,
    listed: Files,
}

/// What a table's first use finds out.
pub struct Opened {
    pub layout: Layout,
    /// The id of the first subtable's code. The others follow.
    pub first_code: CodeId,
    /// How much of the prefix file can stand in for the table.
    pub prefix_bytes: u64,
}

impl Table {
    /// The cause may have passed, so a reload gives the prefix another chance.
    fn ignores_prefix(&self) -> bool {
        self.prefix.is_some() && self.opened.get().is_some_and(|opened| opened.prefix_bytes == 0)
    }

    fn new(name: TableName, listed: Files, store: &Store) -> Table {
        let role = Role::Checksums { of: name, table_bytes: listed.table.bytes };
        let checksums = listed.checksums.as_ref().map(|listing| store.file(listing, role, None));
        let file = |listing, role| store.file(listing, role, checksums.clone());
        let copies = listed.copies.iter().filter(|_| checksums.is_some());
        Table {
            name,
            file: file(&listed.table, Role::Table),
            copies: copies.map(|copy| file(copy, Role::Table)).collect(),
            prefix: listed.prefix.as_ref().map(|prefix| file(prefix, Role::Prefix)),
            opened: OnceLock::new(),
            listed,
        }
    }
}

#[derive(Clone, Default)]
pub struct Endgame {
    wdl: Option<Arc<Table>>,
    dtz: Option<Arc<Table>>,
    /// Whether both tables exist, and those of every endgame that this one can become.
    pub complete: bool,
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

/// A variant's endgames, each under both of its colourings.
pub type Endgames = FxHashMap<Material, Endgame>;

/// The endgames of all variants. Clones share them.
#[derive(Clone, Default)]
pub struct Tables(Arc<[Endgames; Variant::ALL.len()]>);

impl Tables {
    /// The catalog's tables. Those that are unchanged are taken over from `old`.
    pub fn new(catalog: &Catalog, old: &Tables, store: &Store) -> Tables {
        let mut tables: [Endgames; _] = Default::default();
        for (name, files) in catalog.tables() {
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
            // Every successor has fewer pieces or fewer pawns, and so is settled first.
            let mut materials: Vec<_> = endgames.keys().copied().collect();
            materials.sort_by_key(|material| (material.total(), material.pawns()));
            for material in materials {
                let mut endgame = endgames[&material].clone();
                let is_complete = |next| endgames.get(&next).is_some_and(|next| next.complete);
                endgame.complete = endgame.wdl.is_some()
                    && endgame.dtz.is_some()
                    && material.successors(variant).all(is_complete);
                endgames.insert(material.swapped(), endgame.clone());
                endgames.insert(material, endgame);
            }
        }
        Tables(Arc::new(tables))
    }

    fn get(&self, name: TableName) -> Option<&Arc<Table>> {
        self.of(name.variant).get(&name.material)?.table(name.metric)
    }

    #[inline]
    pub fn of(&self, variant: Variant) -> &Endgames {
        &self.0[variant as usize]
    }
}
