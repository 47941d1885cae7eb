//! Whether tables are missing that others depend on.
//!
//! An operator may choose any subset, and its answers say what they lack, so a gap is only advice.
//! The exception is a DTZ table without its WDL table. Nobody chooses that: it is never read.

use std::collections::BTreeSet;

use syzring_engine::{Catalog, Metric, TableName, Variant};
use syzring_positions::abridged;

use super::findings::Findings;

pub fn examine(catalog: &Catalog, findings: &mut Findings) {
    let present = BTreeSet::from_iter(catalog.table_names());
    let has_dtz_table = |name: &TableName| {
        present.contains(&TableName::new(name.variant(), name.material, Metric::Dtz))
    };
    for mut gap in catalog.gaps() {
        let halves = Vec::from_iter(gap.tables.extract_if(.., |name| has_dtz_table(name)));
        if let Some(command) = download_command(&halves) {
            let names = abridged(&halves);
            let message =
                format!("missing {names}: a DTZ table is of no use without its WDL table");
            findings.fault("tables", message, format!("run `{command}`"));
        }
        if let Some(command) = download_command(&gap.tables) {
            let remedy = format!(
                "nothing, if you chose this subset; `syzring report` ranks what requests lack, \
                 and `{command}` adds tables"
            );
            findings.advice("tables", gap, remedy);
        }
    }
}

/// The command that fetches these tables, which are of one variant. `None` if there are none.
fn download_command(tables: &[TableName]) -> Option<String> {
    let variant = match tables.first()?.variant() {
        Variant::Standard => String::new(),
        other => format!(" --variant {other}"),
    };
    let endgames = match tables {
        few if few.len() <= 3 => {
            Vec::from_iter(few.iter().map(|&it| it.material.to_string())).join(" ")
        }
        _ => "ENDGAME...".to_owned(),
    };
    Some(format!("syzring download{variant} --no-dependencies --out DIR {endgames}"))
}
