//! The name of a table, and the file name that goes with it.

use std::fmt;

use super::{Material, Metric, Variant, variant::Format};

/// Names one table. It prints as the table's file name, such as `KRPvKR.rtbw`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    /// The game that the table is for.
    pub variant: Variant,
    /// Its pieces, which print as in `KRPvKR`. Their type may change in any release.
    pub material: Material,
    /// What it stores.
    pub metric: Metric,
}

impl TableName {
    /// The table for these pieces, whichever side has the stronger ones.
    pub fn new(variant: Variant, material: Material, metric: Metric) -> TableName {
        TableName { variant, material: material.normalized(), metric }
    }

    /// Reads a file name. `None` if no table of any variant is called that.
    pub fn from_file_name(name: &str) -> Option<TableName> {
        let (stem, extension) = name.split_once('.')?;
        let material = Material::parse(stem)?;
        Variant::ALL
            .iter()
            .filter(|variant| material.total() <= variant.max_pieces())
            .flat_map(|&v| [Metric::Wdl, Metric::Dtz].map(|m| TableName::new(v, material, m)))
            .find(|name| name.formats().iter().any(|format| format.extension == extension))
    }

    /// The game that the table is for.
    pub fn variant(self) -> Variant {
        self.variant
    }

    /// What the table stores.
    pub fn metric(self) -> Metric {
        self.metric
    }

    /// How many pieces its positions have, kings included.
    pub fn pieces(self) -> usize {
        self.material.total()
    }

    pub(super) fn formats(self) -> &'static [Format] {
        self.variant.formats(self.metric, self.material.has_pawns())
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.material, self.formats()[0].extension))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_table_files_have_a_name() {
        let name = TableName::from_file_name("RvB.stbz").unwrap();
        assert_eq!((name.variant(), name.metric()), (Variant::Antichess, Metric::Dtz));
        for other in ["PvP.stbw", "KRvK.rtbw.prefix", "krvk.rtbw", "Kv.rtbw", "KRRRvKRR.atbw"] {
            assert_eq!(TableName::from_file_name(other), None, "{other}");
        }
    }
}
