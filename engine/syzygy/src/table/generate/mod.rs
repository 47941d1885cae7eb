//! Solves the five 3-piece endgames of standard chess and writes them as Syzygy tables, so that
//! a machine without tables has something real to serve and to test.

mod solve;

use std::{fs, io, path::Path};

use shakmaty::{Bitboard, Board, Color, Role};

use self::solve::{Endgame, White};
use super::{
    Material, Metric, TableName, Variant, Wdl,
    write::{Durability, SubtableFormat, TableWriter, WriteError},
};

/// The piece that White has besides the king. The pawn comes last, because solving its endgame
/// needs the endgames of all that it can promote to.
const ROLES: [Role; 5] = [Role::Knight, Role::Bishop, Role::Rook, Role::Queen, Role::Pawn];

/// Writes those of the ten files that `folder` lacks, and returns how many it wrote.
///
/// The folder is created if need be. Files that are there are left alone, no file is ever seen
/// half written, and several processes may do this at once. The tables hold the same results as
/// the published ones, but their distances are not rounded and their bytes differ:
/// [`is_generated`](super::write::is_generated) tells them apart.
///
/// # Errors
///
/// If the folder or a file cannot be written. The message names it.
pub fn three_piece_tables(folder: &Path) -> io::Result<usize> {
    fs::create_dir_all(folder)
        .map_err(|source| WriteError::Io { path: folder.to_owned(), source })?;
    let mut solved = Vec::new();
    let mut written = 0;
    for (at, metric) in missing(folder) {
        while solved.len() <= at {
            solved.push(Endgame::solve(ROLES[solved.len()], &solved));
        }
        match tabulate(&solved[at], metric)?.save(folder, Durability::Synced) {
            Ok(_) => written += 1,
            // Another process was quicker.
            Err(WriteError::Io { source, .. }) if source.kind() == io::ErrorKind::AlreadyExists => {
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(written)
}

/// Whether [`three_piece_tables`] has something to write.
pub fn lacks_any(folder: &Path) -> bool {
    !missing(folder).is_empty()
}

/// The files that `folder` lacks, each with its place in [`ROLES`].
fn missing(folder: &Path) -> Vec<(usize, Metric)> {
    let is_missing = |&(at, metric): &(usize, Metric)| {
        let name = TableName::new(Variant::Standard, material(ROLES[at]), metric);
        !folder.join(name.to_string()).exists()
    };
    let all = (0..ROLES.len()).flat_map(|at| [(at, Metric::Wdl), (at, Metric::Dtz)]);
    all.filter(is_missing).collect()
}

fn material(role: Role) -> Material {
    [Color::White.king(), role.of(Color::White), Color::Black.king()].into_iter().collect()
}

/// Enters a solved endgame's values into a new table.
fn tabulate(endgame: &Endgame, metric: Metric) -> Result<TableWriter, WriteError> {
    let material = material(endgame.role);
    let block_bytes = if metric == Metric::Wdl { 64 } else { 256 };
    let format = || SubtableFormat { block_bytes, ..SubtableFormat::plain(material) };
    let mut writer = TableWriter::new(Variant::Standard, material, metric, None, format)?;

    // Every position has a mirror image with the man on a2-d7 if it is a pawn, or else on a1-d4.
    let squares = if material.has_pawns() { 0x000f_0f0f_0f0f_0f00 } else { 0x0f0f_0f0f };
    for white in White::all(Bitboard(squares)) {
        let mut board = Board::empty();
        board.set_piece_at(white.king, Color::White.king());
        board.set_piece_at(white.man, endgame.role.of(Color::White));
        for turn in Color::ALL {
            for black_king in endgame.legal(white, turn) {
                let mut board = board.clone();
                board.set_piece_at(black_king, Color::Black.king());
                let wdl = if endgame.decisive(white, turn).contains(black_king) {
                    turn.fold_wb(Wdl::Win, Wdl::Loss)
                } else {
                    Wdl::Draw
                };
                // The solver knows distances only with White to move, which is the side that this
                // format stores.
                writer.set(&board, turn, wdl, endgame.dtz_plies(white, black_king).into())?;
            }
        }
    }
    Ok(writer)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn racing_writers_fill_in_what_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let present = folder.path().join("KQvK.rtbz");
        fs::write(&present, "mine").unwrap();

        let generate = || three_piece_tables(folder.path()).unwrap();
        let written = thread::scope(|scope| {
            let other = scope.spawn(generate);
            generate() + other.join().unwrap()
        });
        assert_eq!((written, generate()), (9, 0));
        assert_eq!(folder.path().read_dir().unwrap().count(), 10);
        assert_eq!(fs::read(present).unwrap(), b"mine");
    }

    #[test]
    fn an_unusable_folder_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = three_piece_tables(&file.path().join("tables")).unwrap_err();
        assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
    }
}
