//! Where tests find their tables.
//!
//! A plain `cargo test` reads only tables that it has made itself. The other tests are ignored,
//! and one word in their path says what they need:
//!
//! - `cargo test -- --ignored official` needs the official standard tables of up to 5 pieces, in
//!   the folder that `SYZRING_TABLES` names or else in `../shared/tables/standard`.
//! - `cargo test -- --ignored shared` needs other files from `../shared`, such as the tables of
//!   the variants.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use syzring_engine::{
    Catalog, Variant,
    internals::{Material, catalog_files, reachable, table_material},
};

/// The tests read these official endgames, all that they can become, and all of 4 pieces.
const FIVE_PIECE_ENDGAMES: [&str; 5] = ["KBBvKN", "KNNNvK", "KNNvKP", "KNPvKQ", "KRPvKR"];

/// How many files that makes.
const OFFICIAL_FILES: usize = 102;

/// A relative path starts at the root of the repository, where `cargo test` is usually typed.
fn from_repository(path: impl AsRef<Path>) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A file or folder in `../shared`.
pub fn shared(path: &str) -> PathBuf {
    from_repository(Path::new("../shared").join(path))
}

/// A folder of links to official tables. It holds the same ones whatever else is at hand, so that
/// the tests ask the same questions everywhere.
pub fn official_tables() -> PathBuf {
    built_once("official", |links| {
        let source = match env::var_os("SYZRING_TABLES").filter(|folder| !folder.is_empty()) {
            Some(folder) => from_repository(folder),
            None => shared("tables/standard"),
        };
        let mut catalog = Catalog::new();
        catalog.add_folder(Variant::Standard, &source).unwrap();

        let endgames = FIVE_PIECE_ENDGAMES.map(|name| Material::parse(name).unwrap());
        let wanted = reachable(Variant::Standard, endgames);
        let mut linked = 0;
        for (name, files) in catalog_files(&catalog) {
            if name.pieces() <= 4 || wanted.contains(&table_material(name)) {
                symlink(&files.table.path, links.join(name.to_string())).unwrap();
                linked += 1;
            }
        }
        assert_eq!(linked, OFFICIAL_FILES, "{} lacks tables of up to 5 pieces", source.display());
    })
}

/// A folder that `fill` fills once for each build of the tests, however many processes run them.
/// It is also filled again when `SYZRING_TABLES` has changed.
pub fn built_once(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let parent = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_CRATE_NAME"));
    fs::create_dir_all(&parent).unwrap();
    let folder = parent.join(name);
    let stamp = folder.with_extension("stamp");
    let lock = File::options().create(true).append(true).open(&stamp).unwrap();
    lock.lock().unwrap();
    let built_at = env::current_exe().and_then(|tests| tests.metadata()?.modified()).unwrap();
    let build = format!("{built_at:?} {:?}", env::var_os("SYZRING_TABLES"));
    if fs::read_to_string(&stamp).unwrap() != build || !folder.exists() {
        fs::write(&stamp, "").unwrap();
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        fill(&folder);
        fs::write(&stamp, build).unwrap();
    }
    folder
}
