//! Reports with made-up values.

use syzring_engine::{
    Backend, Catalog, Config, Dtz, Evaluation, Report, Scope, Tablebase, Wdl,
    shakmaty::{CastlingMode, Chess, fen::Fen},
};

/// White has quiet moves, two pawn pushes, the captures of a queen and of a pawn, and promotions
/// that take a rook, a knight or nothing. No move ends the game.
pub const MANY_MOVES: &str = "r1n4k/1P6/8/8/3q1p2/4B3/7P/4R2K";

/// Something that is known of a position, for its side to move.
#[derive(Clone, Copy, Debug)]
pub enum Fact {
    Checkmate,
    Stalemate,
    InsufficientMaterial,
    VariantWin,
    VariantLoss,
    Result(Wdl),
    Plies(i32),
    /// A DTZ from a table that counts whole moves.
    RoundedPlies(i32),
    Dtm(i32),
    Dtw(i32),
    Dtc(i32),
}

/// A move in UCI notation, and what is known of the position after it. That is for the opponent,
/// so a winning move has a negative distance.
pub type Line<'a> = (&'a str, &'a [Fact]);

fn record(facts: &[Fact], it: &mut Evaluation) {
    for &fact in facts {
        match fact {
            Fact::Checkmate => it.checkmate = true,
            Fact::Stalemate => it.stalemate = true,
            Fact::InsufficientMaterial => it.insufficient_material = true,
            Fact::VariantWin => it.variant_win = true,
            Fact::VariantLoss => it.variant_loss = true,
            Fact::Result(wdl) => it.wdl = Some(wdl),
            Fact::Plies(plies) => it.dtz = Some(Dtz { plies, precise: true }),
            Fact::RoundedPlies(plies) => it.dtz = Some(Dtz { plies, precise: false }),
            Fact::Dtm(plies) => it.dtm = Some(plies),
            Fact::Dtw(plies) => it.dtw = Some(plies),
            Fact::Dtc(moves) => it.dtc = Some(moves),
        }
    }
}

/// A position with White to move, and the report that an engine without tables gives of it.
pub struct Root {
    position: Chess,
    report: Report,
}

impl Root {
    pub fn new(board: &str, clock: u32) -> Root {
        let fen: Fen = format!("{board} w - - {clock} 1").parse().unwrap();
        let position: Chess = fen.into_position(CastlingMode::Standard).unwrap();
        let mut config = Config::default();
        (config.io, config.block_cache_bytes) = (Backend::Pread, 0);
        let tablebase = Tablebase::new(Catalog::new(), config).unwrap();
        let report = tablebase
            .run_local(async |engine| engine.request().probe(&position, Scope::FULL).await);
        Root { report: report.unwrap().unwrap(), position }
    }

    /// Ranks a report that knows `root` of the position, and has only these moves in this order.
    pub fn rank(&self, root: &[Fact], lines: &[Line]) -> Report {
        let mut report = self.report.clone();
        record(root, &mut report.position);
        let place_of = |uci| moves(&self.report).iter().position(|other| other == uci).expect(uci);
        report.moves.clear();
        for &(uci, facts) in lines {
            let mut child = self.report.moves[place_of(uci)];
            record(facts, &mut child.after);
            report.moves.push(child);
        }
        report.rank(&self.position);
        report
    }
}

/// A report's moves in UCI notation.
pub fn moves(report: &Report) -> Vec<String> {
    report.moves.iter().map(|child| child.mv.to_uci(CastlingMode::Standard).to_string()).collect()
}
