//! The tables of a catalog, arranged so that a lookup finds them by a position's material.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU8, AtomicU32, Ordering::Relaxed},
};

use rustc_hash::FxHashMap;
use shakmaty::{Position, variant::VariantPosition};
use syzring_files::catalog::{Catalog, Files};
use syzring_syzygy::table::{Layout, Material, Metric, TableName, Variant};

use super::{CodeId, File, Role, Store, Trust};

/// A table's lookups are counted up to this many. After that, threads only read the count.
const MOST_ASKED: u32 = 1 << 20;

/// One table, with all the files from which its bytes can be read.
pub struct Table {
    pub name: TableName,
    pub file: Arc<File>,
    /// Other files with the same name and size, to fall back on when `file` fails. They are used
    /// only if the table is sealed, since nothing else shows that they hold the same bytes.
    copies: Vec<Arc<File>>,
    pub prefix: Option<Arc<File>>,
    pub trust: Arc<Trust>,
    /// This is set when the table is first used.
    pub header: OnceLock<Header>,
    /// For how many more positions of this endgame it is worth looking ahead. Only a WDL table's
    /// is used.
    pub coldness: AtomicU8,
    /// About how many lookups it has answered unchecked.
    pub(super) asked: AtomicU32,
}

/// What is learned from a table's header when the table is first used.
pub struct Header {
    pub layout: Layout,
    /// The id of the first subtable's Huffman code. The other subtables have the ids that follow.
    pub first_code: CodeId,
    /// How many bytes at the start of the table are read from its prefix file instead.
    pub prefix_bytes: u64,
    /// Whether the table [is unchecked](Trust::is_unchecked). A lookup has this at hand anyway.
    pub is_unchecked: bool,
}

impl Table {
    pub(super) fn new(trust: Trust, store: &Store) -> Table {
        let trust = Arc::new(trust);
        let file = |listing, role| store.file(listing, role, Some(Arc::clone(&trust)));
        let Files { table, copies, prefix, .. } = &trust.listed;
        Table {
            name: trust.name,
            file: file(table, Role::Table),
            copies: copies.iter().map(|copy| file(copy, Role::Table)).collect(),
            prefix: prefix.as_ref().map(|prefix| file(prefix, Role::Prefix)),
            trust: Arc::clone(&trust),
            header: OnceLock::new(),
            coldness: AtomicU8::new(0),
            asked: AtomicU32::new(0),
        }
    }

    pub fn copies(&self) -> &[Arc<File>] {
        if self.trust.is_sealed() { &self.copies } else { &[] }
    }

    /// Counts a lookup that nothing checks. Threads may lose each other's counts, which does no harm.
    #[inline]
    pub fn note_unchecked_lookup(&self) {
        if let asked @ ..MOST_ASKED = self.asked.load(Relaxed) {
            self.asked.store(asked + 1, Relaxed);
        }
    }

    pub(super) fn was_used_unchecked(&self) -> bool {
        self.asked.load(Relaxed) > 0 && self.trust.is_unchecked()
    }

    /// Whether a reload that lists it with these files can keep it, and all that is cached of it.
    fn outlasts(&self, listed: &Files) -> bool {
        // The cause may have been temporary.
        let ignores_prefix =
            self.prefix.is_some() && self.header.get().is_some_and(|it| it.prefix_bytes == 0);
        // One bad read may be among what is cached, and the host can be asked again.
        let is_in_doubt =
            listed.table.is_remote() && self.trust.is_unchecked() && !self.file.device.is_down();
        let is_final = self.trust.is_damaged() || !(ignores_prefix || is_in_doubt);
        // A mirror's listing gives no versions, but a copy that was never read has none to keep.
        let (old, mut new) = (&self.trust.listed, listed.clone());
        for (old, new) in old.copies.iter().zip(&mut new.copies) {
            if old.path == new.path && old.size().is_none() {
                new.clone_from(old);
            }
        }
        *old == new && is_final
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

    fn put(&mut self, table: Arc<Table>) {
        match table.name.metric {
            Metric::Wdl => self.wdl = Some(table),
            Metric::Dtz => self.dtz = Some(table),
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
        for (name, files) in catalog.tables() {
            let unchanged = old.get(name).filter(|old| old.outlasts(&files)).cloned();
            let new = || Arc::new(Table::new(Trust::new(name, files, store), store));
            let endgame = tables[name.variant as usize].entry(name.material).or_default();
            endgame.put(unchanged.unwrap_or_else(new));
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

    /// These tables, with `table` in the place of the one of its name.
    pub(super) fn with(&self, table: Table) -> Tables {
        let (mut tables, table) = ((*self.0).clone(), Arc::new(table));
        let TableName { variant, material, .. } = table.name;
        for material in [material, material.swapped()] {
            tables[variant as usize].entry(material).or_default().put(Arc::clone(&table));
        }
        Tables(Arc::new(tables))
    }

    /// Every table, once.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.0.iter().flatten().flat_map(|(material, Endgame { wdl, dtz, .. })| {
            let tables = [wdl, dtz].into_iter().flatten();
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
    pub fn covers(&self, position: &VariantPosition, metric: Metric) -> bool {
        let Ok(variant) = Variant::try_from(position.variant()) else { return false };
        let board = position.board();
        if board.occupied().count() > variant.max_pieces() || position.castles().any() {
            return false;
        }
        let has_tables = |endgame: &Endgame| match metric {
            Metric::Wdl => endgame.has_all_wdl,
            Metric::Dtz => endgame.complete,
        };
        self.of(variant).get(&Material::of(board)).is_some_and(has_tables)
            || (variant != Variant::Antichess && board.kings() == board.occupied())
            || position.is_variant_end()
    }

    pub(super) fn get(&self, name: TableName) -> Option<&Arc<Table>> {
        self.of(name.variant).get(&name.material)?.table(name.metric)
    }

    #[inline]
    pub fn of(&self, variant: Variant) -> &Endgames {
        &self.0[variant as usize]
    }
}
