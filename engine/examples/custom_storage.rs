//! Tables from a [`Storage`] of your own: here a stand-in for an object store, with 20 ms to each
//! read. The engine still caches, shares and merges the reads, and sends them off together.
//!
//! Run it with `cargo run --example custom_storage -- TABLES`.

use std::{
    collections::HashMap,
    error::Error,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use syzring_engine::{
    Catalog, Category, Config, Scope, Storage, TableName, Tablebase,
    shakmaty::{CastlingMode, Chess, fen::Fen},
};

struct Bucket(HashMap<PathBuf, Vec<u8>>);

impl Bucket {
    /// Takes in the 3-piece tables of a folder.
    fn fill(folder: &Path) -> io::Result<Bucket> {
        let mut objects = HashMap::new();
        for file in fs::read_dir(folder)? {
            let file = file?;
            let table = file.file_name().to_str().and_then(TableName::from_file_name);
            if table.is_some_and(|table| table.pieces() == 3) {
                objects.insert(Path::new("syzygy").join(file.file_name()), fs::read(file.path())?);
            }
        }
        Ok(Bucket(objects))
    }
}

impl Storage for Bucket {
    async fn read_at(&self, key: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let object = self.0.get(key).ok_or(io::ErrorKind::NotFound)?;
        io::Read::read(&mut object.get(offset as usize..).unwrap_or_default(), buffer)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).ok_or("name a folder with the 3-piece tables")?;
    let bucket = Bucket::fill(folder.as_ref())?;
    let mut catalog = Catalog::new();
    for (key, object) in &bucket.0 {
        catalog.add_stored(key, object.len() as u64)?;
    }
    let tablebase = Tablebase::with_storage(catalog, Config::default(), bucket)?;

    let fen: Fen = "8/6P1/8/8/8/8/2K5/k7 w - - 0 1".parse()?;
    let position: Chess = fen.into_position(CastlingMode::Standard)?;
    tablebase.run_local(async |engine| {
        for cached in [false, true] {
            let mut request = engine.request();
            let report = request.probe(&position, Scope::FULL).await?;
            let (best, cost) = (report.moves[0].san, request.cost());
            println!("{best} is best: {} reads in {} rounds", cost.reads, cost.rounds);
            assert_eq!(report.position.category, Category::Win);
            assert!(if cached { cost.reads == 0 } else { cost.reads > cost.rounds });
        }
        Ok(())
    })?
}
