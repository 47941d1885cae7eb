//! Loads two builds of libfathom, and checks that each function gives the same in both. Then it
//! times their WDL and root probes. `POSITIONS` is a number of random ones, or a file of FENs.
//!
//! ```sh
//! cargo run --release -p syzring-fathom --example compare -- OURS.so THEIRS.so TABLES POSITIONS
//! ```

use std::{
    env,
    ffi::{CString, c_char, c_int, c_uint},
    fs,
    hint::black_box,
    iter,
    time::Instant,
};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use libloading::Library;
use syzring_engine::{
    Catalog, Variant, fen,
    shakmaty::{
        Board, CastlingMode, Chess, Color, EnPassantMode, FromSetup, Position, Setup, Square,
        fen::Fen,
    },
};
use syzring_syzygy::table::Material;

const FAILED: c_uint = c_uint::MAX;

#[derive(Clone, Copy)]
#[repr(C)]
struct RootMove {
    mv: u16,
    line: [u16; 256],
    line_len: c_uint,
    score: i32,
    rank: i32,
}

#[repr(C)]
struct RootMoves {
    size: c_uint,
    moves: [RootMove; 193],
}

/// The type of a probe: eight bitboards, and then these parameters.
macro_rules! probe_type {
    (($($rest:ty),*) -> $returns:ty) => {
        extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, $($rest),*) -> $returns
    };
}

/// Calls a probe with a position's bitboards, and then with these arguments.
macro_rules! probe {
    ($function:expr, $position:expr, $($rest:expr),*) => {{
        let b = $position.board();
        ($function)(
            b.white().0, b.black().0, b.kings().0, b.queens().0, b.rooks().0, b.bishops().0,
            b.knights().0, b.pawns().0, $($rest),*
        )
    }};
}

struct Fathom {
    library: Library,
    wdl: probe_type!((c_uint, bool) -> c_uint),
    root: probe_type!((c_uint, c_uint, bool, &mut [c_uint; 193]) -> c_uint),
    by_dtz: probe_type!((c_uint, c_uint, c_uint, bool, bool, bool, &mut RootMoves) -> c_int),
    by_wdl: probe_type!((c_uint, c_uint, c_uint, bool, bool, &mut RootMoves) -> c_int),
}

/// All that the probes say about one position. A list is `None` if its probe has failed.
#[derive(Debug, PartialEq)]
struct Answers {
    wdl: c_uint,
    best: c_uint,
    results: Option<Vec<c_uint>>,
    /// Each move with its score and rank: by DTZ, and by WDL.
    ratings: [Option<Vec<(u16, i32, i32)>>; 2],
}

fn symbol<T: Copy>(library: &Library, name: &str) -> T {
    // SAFETY: each caller's type is the one that tbprobe.h declares, and the library outlives it.
    *unsafe { library.get(name.as_bytes()) }.expect(name)
}

impl Fathom {
    fn open(path: &str, tables: &str) -> Result<Fathom> {
        // SAFETY: neither library does anything when it is loaded.
        let library = unsafe { Library::new(path) }?;
        let init: extern "C" fn(*const c_char) -> bool = symbol(&library, "tb_init");
        ensure!(init(CString::new(tables)?.as_ptr()), "{path} did not start");
        Ok(Fathom {
            wdl: symbol(&library, "tb_probe_wdl_impl"),
            root: symbol(&library, "tb_probe_root_impl"),
            by_dtz: symbol(&library, "tb_probe_root_dtz"),
            by_wdl: symbol(&library, "tb_probe_root_wdl"),
            library,
        })
    }

    fn largest(&self) -> c_uint {
        // SAFETY: it points to an `unsigned` that only `tb_init` and `tb_free` write.
        unsafe { *symbol::<*const c_uint>(&self.library, "TB_LARGEST") }
    }

    fn wdl(&self, position: &Chess) -> c_uint {
        probe!(self.wdl, position, en_passant(position), position.turn().is_white())
    }

    fn root(&self, position: &Chess, results: &mut [c_uint; 193]) -> c_uint {
        let (clock, turn) = (position.halfmoves(), position.turn().is_white());
        probe!(self.root, position, clock, en_passant(position), turn, results)
    }

    fn answers(&self, position: &Chess, [repeated, rule_50]: [bool; 2]) -> Answers {
        let (clock, ep, turn) =
            (position.halfmoves(), en_passant(position), position.turn().is_white());
        let mut results = [0; 193];
        let best = self.root(position, &mut results);
        let results = results.into_iter().take_while(|&result| result != FAILED);

        let empty = RootMove { mv: 0, line: [0; _], line_len: 0, score: 0, rank: 0 };
        let list = &mut RootMoves { size: 0, moves: [empty; _] };
        let rated = |succeeded, list: &RootMoves| {
            let moves = list.moves.iter().take(list.size as usize);
            (succeeded != 0).then(|| moves.map(|it| (it.mv, it.score, it.rank)).collect())
        };
        let ratings = [
            rated(probe!(self.by_dtz, position, clock, 0, ep, turn, repeated, rule_50, list), list),
            rated(probe!(self.by_wdl, position, clock, 0, ep, turn, rule_50, list), list),
        ];
        let results = (best != FAILED).then(|| results.collect());
        Answers { wdl: self.wdl(position), best, results, ratings }
    }

    /// What each helper makes of a square and a bitboard that is not empty.
    fn helpers(&self, square: c_uint, set: u64) -> Vec<u64> {
        let it = &self.library;
        let count = |name| u64::from(symbol::<extern "C" fn(u64) -> c_uint>(it, name)(set));
        let leap = |name| symbol::<extern "C" fn(c_uint) -> u64>(it, name)(square);
        let slide = |name| symbol::<extern "C" fn(c_uint, u64) -> u64>(it, name)(square, set);
        let pawn: extern "C" fn(c_uint, bool) -> u64 = symbol(it, "tb_pawn_attacks");
        let mut all = vec![symbol::<extern "C" fn(u64) -> u64>(it, "tb_pop_lsb")(set)];
        all.extend(["tb_pop_count", "tb_lsb"].map(count));
        all.extend(["tb_king_attacks", "tb_knight_attacks"].map(leap));
        all.extend(["tb_queen_attacks", "tb_rook_attacks", "tb_bishop_attacks"].map(slide));
        all.extend([true, false].map(|white| pawn(square, white)));
        all
    }
}

fn en_passant(position: &Chess) -> c_uint {
    position.ep_square(EnPassantMode::Always).map_or(0, c_uint::from)
}

/// A legal position of one of the endgames. En passant and finished games are made less rare.
fn random_position(endgames: &[Material], random: &mut Rng) -> Option<Chess> {
    let material = *random.choice(endgames)?;
    let material = if random.bool() { material } else { material.swapped() };
    let mut squares = Square::ALL;
    random.shuffle(&mut squares);
    let mut board = Board::from_iter(squares.into_iter().zip(material.pieces()));
    let pawns = Color::ALL.map(|color| board.by_piece(color.pawn()).first());
    if let [Some(one), Some(other)] = pawns
        && random.bool()
    {
        // White's double step then lands beside Black's pawn.
        let start = Square::A2.offset(random.i32(0..7))?;
        board.discard_piece_at(one);
        board.discard_piece_at(other);
        board.set_piece_at(start, Color::White.pawn());
        board.set_piece_at(start.offset(17)?, Color::Black.pawn());
        if random.bool() {
            board.mirror();
        }
    }
    let setup = Setup {
        board,
        turn: Color::from_white(random.bool()),
        halfmoves: if random.bool() { 0 } else { random.u32(..120) },
        ..Setup::empty()
    };
    let position = Chess::from_setup(setup, CastlingMode::Standard).ok()?;
    let after = position.legal_moves().into_iter().filter_map(|mv| position.clone().play(mv).ok());
    let mut rare = after.filter(|it| it.legal_ep_square().is_some() || it.legal_moves().is_empty());
    rare.next().filter(|_| random.bool()).or(Some(position))
}

fn main() -> Result<()> {
    let [_, ours, theirs, tables, chosen] = &Vec::from_iter(env::args())[..] else {
        bail!("name two libraries, a folder of tables, and a number or a file of positions");
    };
    let libraries = [Fathom::open(ours, tables)?, Fathom::open(theirs, tables)?];
    let [ours, theirs] = &libraries;
    ensure!(ours.wdl as usize != theirs.wdl as usize, "those are one and the same library");
    ensure!(ours.largest() == theirs.largest(), "TB_LARGEST differs");

    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, tables)?;
    let endgames = Vec::from_iter(catalog.table_names().map(|name| name.material));
    let mut random = Rng::with_seed(1);
    let positions = iter::repeat_with(|| random_position(&endgames, &mut random)).flatten();
    let positions = match chosen.parse() {
        Ok(count) => Vec::from_iter(positions.take(count)),
        Err(_) => {
            fs::read_to_string(chosen)?.lines().map(fen::position).collect::<Result<_, _>>()?
        }
    };

    let (mut results, mut failed_roots) = ([0; 5], 0);
    for position in &positions {
        let flags = [random.bool(), random.bool()];
        let [mine, other] = libraries.each_ref().map(|it| it.answers(position, flags));
        let fen = || Fen::from_position(position, EnPassantMode::Always);
        ensure!(mine == other, "{} with {flags:?}:\n{mine:?}\n{other:?}", fen());
        results.get_mut(mine.wdl as usize).into_iter().for_each(|count| *count += 1);
        failed_roots += u32::from(mine.best == FAILED);

        let (square, set) =
            (random.u32(..64), random.u64(..) & random.u64(..) | 1 << random.u32(..64));
        ensure!(ours.helpers(square, set) == theirs.helpers(square, set), "{square} and {set:#x}");
    }
    ensure!(results.iter().sum::<usize>() > positions.len() / 2, "most probes have failed");
    let count_of = |holds: fn(&Chess) -> bool| positions.iter().filter(|it| holds(it)).count();
    println!(
        "{} positions agree: {results:?} from loss to win, {} with en passant, {} without a move, \
         {failed_roots} that lack a table at the root",
        positions.len(),
        count_of(|it| it.legal_ep_square().is_some()),
        count_of(|it| it.legal_moves().is_empty()),
    );

    time("WDL", 41, &libraries, &positions, Fathom::wdl);
    time("root", 5, &libraries, &positions, |it, position| it.root(position, &mut [0; _]));
    Ok(())
}

/// The libraries take turns at all positions. This prints the round with the median ratio.
fn time(
    name: &str,
    rounds: usize,
    libraries: &[Fathom; 2],
    positions: &[Chess],
    probe: impl Fn(&Fathom, &Chess) -> c_uint,
) {
    let pass = |library| {
        let start = Instant::now();
        positions.iter().for_each(|position| _ = black_box(probe(library, position)));
        start.elapsed().as_secs_f64() * 1e6 / positions.len() as f64
    };
    let mut rounds = Vec::from_iter((0..rounds).map(|_| libraries.each_ref().map(pass)));
    rounds.sort_by(|[a, b], [c, d]| (b / a).total_cmp(&(d / c)));
    let [first, second] = rounds[rounds.len() / 2];
    println!("{name}: {first:.2} µs against {second:.2}, or {:.2} times as fast", second / first);
}
