//! The exports, on generated tables. `.ci/checks/fathom` compares them with Fathom itself.

use std::{
    ffi::CString,
    fs,
    path::Path,
    ptr,
    sync::{Mutex, MutexGuard, atomic::AtomicBool},
    thread,
};

use syzring_engine::{
    fen,
    shakmaty::{Position, Square},
};
use tempfile::TempDir;

use super::*;
use crate::root::Rating;

const ROOK: &str = "7k/8/6K1/8/8/8/8/R7 w - - 0 1";
const WIN: c_uint = 4;

/// The tests take turns, because the tables belong to the process.
fn generated() -> (MutexGuard<'static, ()>, TempDir) {
    static TURN: Mutex<()> = Mutex::new(());
    let folder = syzring_fixtures::folder_with("K");
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    assert_eq!(init(&[folder.path()]), 3);
    (turn, folder)
}

fn init(folders: &[&Path]) -> u32 {
    let path = Vec::from_iter(folders.iter().map(|folder| folder.to_str().unwrap())).join(":");
    // SAFETY: it is a C string.
    assert!(unsafe { tb_init_impl(CString::new(path).unwrap().as_ptr()) });
    TB_LARGEST.load(Relaxed)
}

/// Calls an export with the bitboards of a FEN, and then with the other arguments.
macro_rules! probe {
    ($export:ident, $fen:expr, $($rest:expr),*) => {{
        let b = fen::parse($fen.as_bytes()).unwrap().board;
        $export(
            b.white().0, b.black().0, b.kings().0, b.queens().0, b.rooks().0, b.bishops().0,
            b.knights().0, b.pawns().0, $($rest),*
        )
    }};
}

fn wdl(fen: &str) -> c_uint {
    probe!(tb_probe_wdl_impl, fen, 0, 1)
}

#[test]
fn tables_can_be_replaced_and_freed_while_threads_probe() {
    let ((_turn, folder), done) = (generated(), AtomicBool::new(false));
    let position = fen::position(ROOK).unwrap();
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    // This goes beneath the guard, so that a panic would show.
                    assert!(tables::wdl(&position).is_none_or(|wdl| wdl == Wdl::Win));
                }
            });
        }
        let rounds = Vec::from_iter((0..10).map(|_| {
            tb_free();
            tb_free();
            [TB_LARGEST.load(Relaxed), wdl(ROOK), init(&[folder.path()]), wdl(ROOK)]
        }));
        done.store(true, Relaxed);
        assert_eq!(rounds, [[0, FAILED, 3, WIN]; 10]);
    });
}

#[test]
fn the_first_folder_wins_and_subfolders_do_not_count() {
    let ((_turn, folder), damaged) = (generated(), TempDir::new().unwrap());
    fs::write(damaged.path().join("KRvK.rtbw"), [0; 80]).unwrap();
    let absent = folder.path().join("absent");
    assert_eq!((init(&[&absent, folder.path(), damaged.path()]), wdl(ROOK)), (3, WIN));
    assert_eq!((init(&[damaged.path(), folder.path()]), wdl(ROOK)), (3, FAILED));

    let parent = TempDir::new().unwrap();
    std::os::unix::fs::symlink(folder.path(), parent.path().join("3")).unwrap();
    assert_eq!([init(&[parent.path()]), init(&[Path::new("<empty>")]), init(&[])], [0; 3]);
    // SAFETY: null is allowed.
    assert!(unsafe { tb_init(ptr::null()) });
}

#[test]
fn a_dtz_table_counts_only_beside_its_wdl_table() {
    let (_turn, folder) = generated();
    let counts = || [&pyrrhic::TB_NUM_WDL, &pyrrhic::TB_NUM_DTZ].map(|count| count.load(Relaxed));
    assert_eq!(counts(), [5, 5]);
    for name in ["KRvK.rtbw", "KQvK.rtbz"] {
        fs::remove_file(folder.path().join(name)).unwrap();
    }
    init(&[folder.path(), folder.path()]);
    assert_eq!(counts(), [4, 3]);
}

#[test]
fn root_probes_name_the_mate() {
    let _held = generated();
    let mate = (Square::A1 as c_uint) << 6 | Square::A8 as c_uint;
    let mut results = [MaybeUninit::new(0); MAX_MOVES];
    let best = probe!(tb_probe_root_impl, ROOK, 0, 0, 1, Some(&mut results));
    assert_eq!(best, 1 << 20 | mate << 4 | WIN);
    // SAFETY: all were initialised above.
    let results = results.map(|result| unsafe { result.assume_init() });
    let moves = fen::position::<syzring_engine::shakmaty::Chess>(ROOK).unwrap().legal_moves().len();
    assert!(results[..moves].contains(&best) && results[moves] == FAILED);
    assert_eq!(probe!(tb_probe_root_impl, "R6k/8/6K1/8/8/8/8/8", 0, 0, 0, None), WIN);
    assert_eq!(probe!(tb_probe_root_impl, "7k/5Q2/6K1/8/8/8/8/8", 0, 0, 0, None), 2);

    let mut list =
        RootMoves { size: MaybeUninit::uninit(), moves: [const { MaybeUninit::uninit() }; _] };
    assert_eq!(probe!(tb_probe_root_dtz, ROOK, 0, 1, 0, 1, 0, 1, Some(&mut list)), 0, "castling");
    assert_eq!(probe!(tb_probe_root_wdl, ROOK, 0, 0, 0, 1, 1, None), 0);
    assert_eq!(probe!(tb_probe_root_dtz, ROOK, 98, 0, 0, 1, 0, 1, Some(&mut list)), 1);
    // SAFETY: the call has succeeded, so it has written the size and that many moves.
    let rated = (0..unsafe { list.size.assume_init() } as usize)
        .map(|n| unsafe { list.moves[n].assume_init_ref() });
    let wins =
        Vec::from_iter(rated.filter(|it| it.rating.rank >= 900).map(|it| (it.mv, it.rating)));
    assert_eq!(wins, [(mate as u16, Rating { score: 31_744, rank: 1000 })]);
}

#[test]
fn any_numbers_at_all_give_a_result_or_a_failure() {
    let (_held, mut random, mut answered) = (generated(), fastrand::Rng::with_seed(3), 0);
    for _ in 0..20_000 {
        let [white_king, black_king, piece] = [(); 3].map(|()| 1 << random.u32(..64));
        let mut sets = [white_king | piece, black_king, white_king | black_king, 0, 0, 0, 0, 0];
        sets[random.usize(3..8)] = piece;
        if random.bool() {
            sets[random.usize(..8)] ^= random.u64(..) >> random.u32(..64);
        }
        let [white, black, kings, queens, rooks, bishops, knights, pawns] = sets;
        let board = Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns };
        // This goes beneath the guard, so that a panic would show.
        let Some(position) = board.position(random.u32(..), random.u32(..70), random.u8(..3))
        else {
            continue;
        };
        let report = tables::report(&position, Metric::Dtz).unwrap();
        answered += u32::from(root::best_move(&position, &report, fathoms_order).is_some());
        for plies in report.moves.iter().filter_map(root::distance) {
            let rank = root::rate_by_distance(plies, position.halfmoves(), false, true).rank;
            assert_eq!(rank.signum(), plies.signum());
        }
    }
    assert!(answered > 5000);
    assert_eq!(guarded::<()>(|| panic!("on purpose")), None);
}
