//! What a plan comes to, in words and as JSON.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use bytesize::ByteSize;
use serde::Serialize;

use super::{
    entry::Entry,
    load::Load,
    plan::{Extent, Forecast},
};

#[derive(Serialize)]
pub struct Outlook {
    budget_bytes: Option<u64>,
    /// With the checksum files.
    planned_bytes: u64,
    copy_bytes: u64,
    remove_bytes: u64,
    /// The size of the tables that need a pass for their checksum files.
    seal_bytes: u64,
    extents: BTreeMap<Extent, Total>,
    #[serde(flatten)]
    forecast: Forecast,
}

#[derive(Default, Serialize)]
struct Total {
    tables: usize,
    bytes: u64,
}

impl Outlook {
    pub fn of(entries: &[Entry], budget_bytes: Option<u64>, load: &Load) -> Outlook {
        let mut totals = BTreeMap::from(Extent::ALL.map(|extent| (extent, Total::default())));
        let mut extents = HashMap::new();
        for Entry { table, candidate, bytes, .. } in entries {
            let extent = match candidate {
                Ok(None) => continue,
                Ok(Some(candidate)) => candidate.extent(*bytes),
                Err(_) => Extent::Nothing,
            };
            extents.insert(table.name, extent);
            let total = totals.entry(extent).or_default();
            (total.tables, total.bytes) = (total.tables + 1, total.bytes + bytes);
        }
        let sound = || entries.iter().filter(|entry| entry.candidate.is_ok());
        Outlook {
            budget_bytes,
            planned_bytes: entries.iter().map(Entry::planned_bytes).sum(),
            copy_bytes: sound().filter(|it| it.bytes > it.present_bytes).map(|it| it.bytes).sum(),
            remove_bytes: sound().map(|it| it.present_bytes.saturating_sub(it.bytes)).sum(),
            seal_bytes: sound().map(|entry| entry.pass_bytes).sum(),
            extents: totals,
            forecast: Forecast::of(load, &extents),
        }
    }
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:16}{:>7}{:>12}", "On flash", "Tables", "Size")?;
        for (extent, Total { tables, bytes }) in self.extents.iter().rev() {
            writeln!(f, "{:16}{tables:>7}{:>12}", extent.name(), ByteSize(*bytes).to_string())?;
        }
        let [planned, copy, remove, seal] =
            [self.planned_bytes, self.copy_bytes, self.remove_bytes, self.seal_bytes].map(ByteSize);
        let budget = ByteSize(self.budget_bytes.unwrap_or(self.planned_bytes));
        writeln!(f, "All files take {planned} of the budget of {budget}.")?;
        writeln!(
            f,
            "There are {copy} to copy, {remove} to remove, and {seal} to read for checksums."
        )?;
        write!(f, "Then, {}.", self.forecast)
    }
}
