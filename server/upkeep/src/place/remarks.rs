//! What is amiss with where tables lie. This reads no file, so a server's start can afford it.

use std::collections::{HashMap, HashSet};

use syzring_engine::TableName;
use syzring_files::catalog::{Catalog, Listing, Medium};
use syzring_positions::abridged;

use super::load::Load;

/// `place` leaves rare tables out. They are worth a remark once this share of requests reads them.
const NOTABLE_SHARE: f64 = 0.05;

pub struct Remark {
    pub message: String,
    pub remedy: &'static str,
    /// False if the slow disks are virtual ones, which may well be flash.
    pub is_certain: bool,
}

/// Tells what each of a catalog's files is on. Where the system leaves that in doubt, a disk that has
/// been given prefix files counts as flash, as it does for `place`.
pub fn media(catalog: &Catalog) -> impl FnMut(&Listing) -> Medium + use<> {
    let flash =
        HashSet::<_>::from_iter(catalog.tables().filter_map(|it| Some(it.1.prefix?.device)));
    let mut known = HashMap::new();
    move |file| {
        *known.entry(file.device).or_insert_with(|| match file.is_remote() {
            true => Medium::Unknown,
            false => match Medium::of(&file.path, file.device) {
                Medium::VirtualDisk | Medium::Unknown if flash.contains(&file.device) => {
                    Medium::Flash
                }
                medium => medium,
            },
        })
    }
}

pub fn remarks(catalog: &Catalog) -> Vec<Remark> {
    remarks_on(catalog, media(catalog))
}

fn remarks_on(catalog: &Catalog, mut medium: impl FnMut(&Listing) -> Medium) -> Vec<Remark> {
    let (mut bare, mut hidden, mut is_certain) = (Vec::new(), Vec::new(), false);
    for (name, files) in catalog.tables() {
        let (own, prefix_bytes) = (medium(&files.table), files.prefix.as_ref().map(|it| it.bytes));
        let is_slow = own.rotates() || files.table.is_remote();
        let fast = files.copies.iter().find(|copy| is_slow && medium(copy) == Medium::Flash);
        if let Some(fast) = fast.filter(|it| prefix_bytes != Some(it.bytes)) {
            hidden.push(format!("{} hides {}", files.table.path.display(), fast.path.display()));
        } else if own.rotates() && prefix_bytes.is_none() {
            is_certain |= own == Medium::HardDisk;
            bare.push(name);
        }
    }

    let mut remarks = Vec::new();
    if !hidden.is_empty() {
        let message = format!("slow copies hide those on flash: {}", abridged(&hidden));
        let remedy = "name the fast folder after the slow one, since the later table is used";
        remarks.push(Remark { message, remedy, is_certain: true });
    }
    if !bare.is_empty() {
        let (load, names) =
            (Load::estimate(catalog.table_names()), HashSet::<&TableName>::from_iter(&bare));
        let (share, weights) =
            (1.0 - load.share_that_reads_only(|it| !names.contains(&it)), load.weights());
        bare.sort_by(|a, b| weights[b].total_cmp(&weights[a]));
        let disks = if is_certain { "hard disks" } else { "disks that claim to rotate" };
        let message = format!(
            "about {:.0}% of requests read tables that have nothing on flash, and lie on {disks}: {}",
            100.0 * share,
            abridged(&bare)
        );
        let remedy = "run `syzring place TABLES --flash DIR`, and give the server that --flash";
        remarks.extend((share >= NOTABLE_SHARE).then_some(Remark { message, remedy, is_certain }));
    }
    remarks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(files: &str) -> Vec<String> {
        let mut catalog = Catalog::new();
        files.split(' ').for_each(|path| catalog.add_stored(path, 80).unwrap());
        let medium = |file: &Listing| match file.path.starts_with("hdd") {
            true => Medium::HardDisk,
            false => Medium::Flash,
        };
        remarks_on(&catalog, medium).into_iter().map(|remark| remark.message).collect()
    }

    #[test]
    fn busy_tables_with_nothing_on_flash_are_named_and_rare_ones_are_not() {
        let tables = "hdd/KRPPvKRP.rtbw hdd/KQQQvKQQ.rtbw";
        let expected = "about 100% of requests read tables that have nothing on flash, and lie on \
                        hard disks: KRPPvKRP.rtbw, KQQQvKQQ.rtbw";
        assert_eq!(messages(tables), [expected]);
        assert!(messages(&format!("{tables} ssd/KRPPvKRP.rtbw.prefix")).is_empty());
        assert!(messages(&tables.replace("hdd", "ssd")).is_empty());
    }

    #[test]
    fn only_a_slow_copy_that_is_read_hides_a_fast_one() {
        let expected = "slow copies hide those on flash: hdd/KRvK.rtbw hides ssd/KRvK.rtbw";
        assert_eq!(messages("ssd/KRvK.rtbw hdd/KRvK.rtbw"), [expected]);
        assert!(messages("hdd/KRvK.rtbw ssd/KRvK.rtbw").is_empty());
        assert!(messages("ssd/KRvK.rtbw hdd/KRvK.rtbw ssd/KRvK.rtbw.prefix").is_empty());
    }
}
