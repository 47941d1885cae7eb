//! Folders that are made once for each build of the tests.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use syzring_engine::{Catalog, Variant};
use syzring_files::catalog::reachable;
pub use syzring_fixtures::shared;
use syzring_syzygy::table::Material;

/// The tests read these official endgames, all that they can become, and all of 4 pieces.
const FIVE_PIECE_ENDGAMES: [&str; 5] = ["KBBvKN", "KNNNvK", "KNNvKP", "KNPvKQ", "KRPvKR"];

/// How many files that makes.
const OFFICIAL_FILES: usize = 102;

/// A folder of links to official tables. It holds the same ones whatever else is at hand, so that
/// the tests ask the same questions everywhere.
pub fn official_tables() -> PathBuf {
    built_once("official", |links| {
        let source = syzring_fixtures::official_tables();
        let mut catalog = Catalog::new();
        catalog.add_folder(Variant::Standard, &source).unwrap();

        let endgames = FIVE_PIECE_ENDGAMES.map(|name| Material::parse(name).unwrap());
        let wanted = reachable(Variant::Standard, endgames);
        let mut linked = 0;
        for (name, files) in catalog.tables() {
            if name.pieces() <= 4 || wanted.contains(&name.material) {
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
