//! Which tables a catalog lacks, given the endgames that it has.

use std::{collections::BTreeSet, fmt};

use syzring_syzygy::table::{Material, Metric, TableName, Variant};

use super::Catalog;

/// Tables whose absence leaves positions of other tables without an answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gap {
    /// They are all of one variant and one metric. The smallest come first.
    pub tables: Vec<TableName>,
}

impl Catalog {
    /// The tables that are missing for the endgames at hand: their own, and those of what captures
    /// and promotions lead to. The engine does not log them.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for &variant in Variant::ALL {
            let present = self.tables.keys().filter(|name| name.variant == variant);
            let needed = reachable(variant, present.map(|name| name.material));
            for metric in [Metric::Wdl, Metric::Dtz] {
                let mut tables: Vec<_> = (needed.iter())
                    .map(|&material| TableName::new(variant, material, metric))
                    .filter(|name| !self.tables.contains_key(name))
                    .collect();
                tables.sort_by_key(|name| name.pieces());
                gaps.extend((!tables.is_empty()).then_some(Gap { tables }));
            }
        }
        gaps
    }
}

/// These endgames and all that they can become, each with the stronger side first.
pub fn reachable(variant: Variant, from: impl IntoIterator<Item = Material>) -> BTreeSet<Material> {
    let mut open: Vec<_> = from.into_iter().map(Material::normalized).collect();
    let mut seen = BTreeSet::new();
    while let Some(material) = open.pop() {
        if seen.insert(material) {
            open.extend(material.successors(variant));
        }
    }
    seen
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        let Some(first) = self.tables.first() else { return Ok(()) };
        let names: Vec<_> = self.tables.iter().take(SHOWN).map(TableName::to_string).collect();
        write!(f, "missing {}", names.join(", "))?;
        if self.tables.len() > SHOWN {
            write!(f, " and {} more", self.tables.len() - SHOWN)?;
        }
        f.write_str(match first.metric {
            Metric::Wdl => ": positions that depend on them are unknown",
            Metric::Dtz => ": their positions have a result but no distance",
        })
    }
}
