//! From a position's material to its tables.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{File, codes::CodeId};
use crate::{
    Catalog, Metric, TableName, Variant,
    catalog::Listing,
    table::{Layout, Material},
};

pub struct Table {
    pub name: TableName,
    pub file: Arc<File>,
    pub prefix: Option<Arc<File>>,
    /// Parsed on first use, with the id of the first subtable's code.
    pub layout: OnceLock<(Layout, CodeId)>,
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
    pub fn new(
        catalog: &Catalog,
        old: &Tables,
        mut file: impl FnMut(&Listing, bool) -> Arc<File>,
    ) -> Tables {
        let mut tables: [Endgames; _] = Default::default();
        for (name, listing, prefix) in catalog.tables() {
            let unchanged = old.get(name).filter(|old| {
                old.file.listing == *listing && old.prefix.as_ref().map(|p| &p.listing) == prefix
            });
            let table = Some(unchanged.cloned().unwrap_or_else(|| {
                Arc::new(Table {
                    name,
                    file: file(listing, false),
                    prefix: prefix.map(|prefix| file(prefix, true)),
                    layout: OnceLock::new(),
                })
            }));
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
