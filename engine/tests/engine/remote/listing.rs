//! Which files a mirror is found to have, at the start and at a reload.

use std::{fs, os::unix::fs::symlink};

use syzring_engine::{Catalog, Config, Tablebase, Variant};
use tempfile::TempDir;

use super::{attempt_one, check_all, network, remote_catalog};
use crate::{
    mirror::{Asked, Mirror, Reply},
    simulation::with_engine,
    tables::{MADE_UP, config},
};

#[test]
fn any_layout_is_listed_without_reading_a_table() {
    let root = TempDir::new().unwrap();
    let folders = ["", "6 WDL", "7/4v3_pawnful", "7/5v2_pawnless"].map(|it| root.path().join(it));
    for (table, folder) in
        fs::read_dir(MADE_UP.folder()).unwrap().flatten().zip(folders.iter().cycle())
    {
        fs::create_dir_all(folder).unwrap();
        symlink(table.path(), folder.join(table.file_name())).unwrap();
    }
    fs::create_dir(root.path().join("private")).unwrap();
    fs::create_dir(root.path().join("endless")).unwrap();
    symlink(".", root.path().join("endless/again")).unwrap();
    let mirror = Mirror::of(root.path());
    mirror.change(|asked, reply| {
        reply.status = if asked.path == "/private/" { 403 } else { reply.status }
    });

    let (folder, mut catalog) = (network(|_| ()).list(&mirror.address).unwrap(), Catalog::new());
    let scan = catalog.add_remote_folder(Variant::Standard, &folder).unwrap();
    assert_eq!(scan.files, MADE_UP.catalog.table_count());
    let warning =
        format!("cannot read {}/private/: the remote host answered 403 Forbidden", mirror.address);
    assert_eq!(Vec::from_iter(scan.rejected.iter().map(ToString::to_string)), [warning]);
    assert!(!mirror.take_requests().iter().any(Asked::is_read));
    assert!(catalog.add_remote_folder(Variant::Atomic, &folder).is_err());

    check_all(&Tablebase::new(catalog, Config::default()).unwrap(), &MADE_UP);
    for asked in mirror.take_requests() {
        assert!(
            asked.is_read() && asked.headers["user-agent"].starts_with("syzring/"),
            "{asked:?}"
        );
    }
}

#[test]
fn a_subfolder_that_is_out_of_reach_fails_the_listing() {
    let mirror = Mirror::of(&MADE_UP.extras);
    mirror.change(|asked, reply| reply.status = if asked.path == "/copies/" { 502 } else { 200 });
    let error = network(|_| ()).list(&mirror.address).unwrap_err().to_string();
    assert!(error.ends_with("answered 502 Bad Gateway"), "{error}");
}

#[test]
fn a_reload_keeps_what_is_cached_of_local_tables_and_of_a_mirror_that_is_down() {
    for is_local in [true, false] {
        let (mirror, network) = (Mirror::of(MADE_UP.folder()), network(|_| ()));
        let list = || {
            let mut catalog = remote_catalog(&network, &mirror.address);
            is_local.then(|| catalog.add_folder(Variant::Standard, MADE_UP.folder()).unwrap());
            catalog
        };
        let tablebase = Tablebase::new(list(), config(|c| c.peek = false)).unwrap();
        attempt_one(&tablebase).unwrap();
        if !is_local {
            mirror.change(|_, reply| *reply = Reply::new(200, &[], "Back soon"));
            assert_eq!(network.list(&mirror.address).unwrap().paths().count(), 0);
            mirror.go_down();
        }
        tablebase.reload(list());
        with_engine(&tablebase, async |engine| {
            let mut request = engine.request();
            MADE_UP.cases[0].check(&mut request).await;
            assert_eq!(request.cost().reads, 0);
        });
    }
}
