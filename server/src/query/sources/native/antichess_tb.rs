//! The distance to a win in antichess, from antichess-tb tables.

use std::{ffi::c_int, os::unix::ffi::OsStrExt, path::PathBuf};

use antichess_tb_sys::{antichess_tb_add_path, antichess_tb_init, antichess_tb_probe_dtw};
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use shakmaty::{Color, Setup};

use super::library::Loaded;

const FULL_SET: c_int = 714;

/// The library changes its list of tables when it meets a damaged one, and has no lock for that.
static LIBRARY: Mutex<()> = Mutex::new(());

/// To be called once, before the process has a second thread.
pub fn load(folders: &[PathBuf]) -> anyhow::Result<Loaded> {
    // The library forgets one folder when it is given the next.
    let (folder, earlier) = folders.split_last().context("there is no folder")?;
    if !earlier.is_empty() {
        tracing::warn!("only the last --antichess-tb is used: {}", folder.display());
    }
    let path = folder.as_os_str().as_bytes();
    // SAFETY: nothing else is using the library yet.
    ensure!(unsafe { antichess_tb_init() } == 0, "antichess-tb cannot start");
    // This opens every table, so the library never looks for one later. That matters because it
    // closes descriptor 0 whenever it looks for a file that is missing.
    // SAFETY: as above, and it reads exactly the bytes of `path`.
    let missing = -unsafe { antichess_tb_add_path(path.as_ptr().cast(), path.len()) };
    let tables = usize::try_from(FULL_SET - missing).ok();
    let tables = tables.with_context(|| format!("cannot read a table in {}", folder.display()))?;
    if missing > 0 && tables > 0 {
        tracing::warn!("{} lacks {missing} of the {FULL_SET} tables", folder.display());
    }
    Ok(Loaded { tables, distance })
}

fn distance(setup: &Setup) -> Option<i32> {
    let [(white_squares, white), (black_squares, black)] = Color::ALL.map(|side| {
        let own = setup.board.iter().filter(|(_, piece)| piece.color == side);
        own.map(|(square, piece)| (c_int::from(square), c_int::from(piece.role)))
            .collect::<(Vec<_>, Vec<_>)>()
    });
    let mut plies = 0;
    let _alone = LIBRARY.lock();
    // SAFETY: each side's two lists have the length given, and the library checks their contents.
    let status = unsafe {
        antichess_tb_probe_dtw(
            white_squares.as_ptr(),
            white.as_ptr(),
            white.len(),
            black_squares.as_ptr(),
            black.as_ptr(),
            black.len(),
            setup.turn.is_black().into(),
            setup.ep_square.map_or(-1, c_int::from),
            &mut plies,
        )
    };
    // It fails when a side has no piece left, and when the table is missing or damaged.
    (status >= 0).then_some(plies)
}
