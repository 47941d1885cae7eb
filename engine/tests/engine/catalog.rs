//! Folders as people keep them.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use syzring_engine::{
    Catalog, CatalogError, Category, Config, Engine, ProbeError, Scope, Tablebase, Variant, Wdl,
};
use tempfile::TempDir;

use crate::{
    questions::chess,
    tables::{MADE_UP, catalog_of},
};

/// A folder with copies of tables at these paths, whose last parts say which.
fn folder_with(paths: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for path in paths.iter().map(|path| folder.path().join(path)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(MADE_UP.folder().join(path.file_name().unwrap()), path).unwrap();
    }
    folder
}

fn paths(catalog: &Catalog) -> Vec<PathBuf> {
    catalog.tables().map(|(_, files)| files.table.path.to_path_buf()).collect()
}

fn engine(folder: &TempDir) -> Engine {
    Tablebase::new(catalog_of(folder.path()), Config::default()).unwrap().spawn(1).unwrap()
}

fn gaps(folder: &TempDir) -> Vec<String> {
    catalog_of(folder.path()).gaps().iter().map(ToString::to_string).collect()
}

const ROOK: &str = "7k/8/8/8/8/8/1R6/K7 w - - 0 1";

#[test]
fn tables_are_found_in_subfolders_and_behind_links() {
    let elsewhere = folder_with(&["KRvK.rtbz", "more/KQvK.rtbw"]);
    let folder = folder_with(&["Échecs 3 4 5/wdl/KRvK.rtbw"]);
    let link = |to: &Path, name| symlink(to, folder.path().join(name)).unwrap();
    link(&elsewhere.path().join("KRvK.rtbz"), "KRvK.rtbz");
    link(&elsewhere.path().join("more"), "linked");
    link(folder.path(), "circle");
    link(Path::new("gone"), "KPvK.rtbw");
    for other in ["README", "KRvK.rtbw.part", "KRvK.atbw", "._KRvK.rtbw"] {
        fs::write(folder.path().join(other), [0; 16]).unwrap();
    }

    let scan = Catalog::new().add_folder(Variant::Standard, &folder).unwrap();
    assert_eq!(scan.files, 3);
    let [dangling] = &scan.rejected[..] else { panic!("{scan:?}") };
    assert!(dangling.to_string().contains("KPvK.rtbw"), "{dangling}");
    assert!(engine(&folder).dtz(&chess(ROOK)).wait().unwrap().plies > 1);
}

#[test]
fn a_later_folder_wins_unless_its_table_is_truncated() {
    let names = ["KRvK.rtbw", "KRvK.rtbz"];
    let (first, second) = (folder_with(&names), folder_with(&names));
    fs::write(second.path().join(names[1]), [0; 100]).unwrap();

    let mut catalog = catalog_of(first.path());
    let scan = catalog.add_folder(Variant::Standard, &second).unwrap();
    assert_eq!(paths(&catalog), [second.path().join(names[0]), first.path().join(names[1])]);
    let [truncated @ CatalogError::Truncated { .. }] = &scan.rejected[..] else {
        panic!("{scan:?}")
    };
    let message = truncated.to_string();
    assert!(message.contains(names[1]) && message.contains("100 bytes"), "{message}");
    assert_eq!(scan.files, 1);
}

#[test]
fn a_folder_wins_over_its_subfolders() {
    let folder = folder_with(&["a/KRvK.rtbw", "KRvK.rtbw", "z/KRvK.rtbw"]);
    assert_eq!(paths(&catalog_of(folder.path())), [folder.path().join("KRvK.rtbw")]);
}

#[test]
fn a_folder_without_tables_is_an_error_that_names_it() {
    let folder = folder_with(&["KRvK.rtbw"]);
    for (variant, path, cause) in [
        (Variant::Standard, folder.path().join("absent"), "No such file"),
        (Variant::Standard, folder.path().join("KRvK.rtbw"), "Not a directory"),
        (Variant::Atomic, folder.path().to_owned(), "no atomic tables"),
    ] {
        let message = Catalog::new().add_folder(variant, &path).unwrap_err().to_string();
        assert!(message.contains(path.to_str().unwrap()) && message.contains(cause), "{message}");
    }
    let error = Catalog::new().add_prefix_folder(folder.path().join("absent")).unwrap_err();
    assert!(error.to_string().contains("absent"), "{error}");
}

#[test]
fn a_stored_table_needs_a_proper_name_and_size() {
    let mut catalog = Catalog::new();
    let mut add = |name, bytes| catalog.add_stored(name, bytes);
    assert!(matches!(add("bucket/rook.bin", 80), Err(CatalogError::NotATable { .. })));
    assert!(matches!(add("bucket/KRvK.rtbw", 81), Err(CatalogError::Truncated { .. })));
    add("other/KRvK.rtbw", 80).unwrap();
    assert_eq!(paths(&catalog), [Path::new("other/KRvK.rtbw")]);
}

#[test]
fn wdl_files_alone_give_a_result_without_a_distance() {
    let folder = folder_with(&["KRvK.rtbw"]);
    assert_eq!(gaps(&folder), ["missing KRvK.rtbz: their positions have a result but no distance"]);
    let engine = engine(&folder);
    let report = engine.probe(&chess(ROOK), Scope::FULL).wait().unwrap();
    assert_eq!((report.position.wdl, report.position.dtz), (Some(Wdl::Win), None));
    assert!(report.lacks_table && report.moves.iter().all(|mv| mv.after.wdl.is_some()));
    let Err(ProbeError::MissingTable { table, .. }) = engine.dtz(&chess(ROOK)).wait() else {
        panic!("there is no distance to give")
    };
    assert_eq!(table.to_string(), "KRvK.rtbz");
}

#[test]
fn dtz_files_alone_answer_nothing() {
    let folder = folder_with(&["KRvK.rtbz"]);
    assert_eq!(gaps(&folder), ["missing KRvK.rtbw: positions that depend on them are unknown"]);
    let report = engine(&folder).probe(&chess(ROOK), Scope::FULL).wait().unwrap();
    assert_eq!((report.position.category, report.lacks_table), (Category::Unknown, true));
    assert_eq!(report.position.uncovered.unwrap().to_string(), "KRvK.rtbw is missing");
}

#[test]
fn gaps_name_the_smaller_tables_first() {
    assert!(MADE_UP.catalog.gaps().is_empty());
    let gaps = catalog_of(folder_with(&["KRPvKR.rtbw", "KRPvKR.rtbz"]).path()).gaps();
    assert_eq!(gaps.len(), 2);
    for gap in gaps {
        let pieces: Vec<_> = gap.tables.iter().map(|table| table.pieces()).collect();
        assert_eq!(pieces, [&[3; 5][..], &[4; 10], &[5; 4]].concat());
        assert!(gap.to_string().contains("and 13 more"), "{gap}");
    }
}
