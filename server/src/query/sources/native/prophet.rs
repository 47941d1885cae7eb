//! The distance to mate, from Prophet tables.

use std::{
    ffi::{CString, c_int},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use prophet_sys::{
    prophet_tb_add_path, prophet_tb_init, prophet_tb_is_valid_position, prophet_tb_probe_dtm,
};
use shakmaty::Setup;

use super::library::Loaded;

const DRAW: c_int = 1000;

/// To be called once, before the process has a second thread.
pub fn load(folders: &[PathBuf]) -> anyhow::Result<Loaded> {
    // SAFETY: nothing else is using the library yet.
    unsafe { prophet_tb_init() };
    let mut tables = 0;
    // Of two tables with one name the library keeps the first, but our flags promise the later, so
    // the folders are added in reverse.
    for folder in folders.iter().rev() {
        let path = CString::new(folder.as_os_str().as_bytes())?;
        // SAFETY: as above, and `path` is a C string that outlives the call.
        tables += usize::try_from(unsafe { prophet_tb_add_path(path.as_ptr()) })?;
    }
    Ok(Loaded { tables, distance })
}

fn distance(setup: &Setup) -> Option<i32> {
    let (mut pieces, mut squares) = ([0; 6], [0; 6]);
    for (slot, (square, piece)) in setup.board.iter().enumerate() {
        *pieces.get_mut(slot)? = c_int::from(piece.role) | c_int::from(piece.color.is_black()) << 3;
        squares[slot] = square.into();
    }
    let (pieces, squares) = (pieces.as_ptr(), squares.as_ptr());
    let turn = setup.turn.is_black().into();
    let en_passant = setup.ep_square.map_or(64, c_int::from);
    // SAFETY: both arrays have the six entries that the library reads. Once its tables are added
    // it may be called from any thread, with positions that it has found valid.
    let plies = unsafe {
        (prophet_tb_is_valid_position(pieces, squares, turn, en_passant) == 1)
            .then(|| prophet_tb_probe_dtm(pieces, squares, turn, en_passant))?
    };
    match plies {
        DRAW => Some(0),
        // 0 is checkmate, for which the API has no number. Below -1000 the table is missing.
        _ => (1..DRAW).contains(&plies.abs()).then_some(plies),
    }
}
