//! The engine and the oracle on the same files, and what it means for them to agree.

use std::{fmt::Debug, path::Path};

use shakmaty::{FromSetup, Move, fen::Fen, san::SanPlus};
use shakmaty_syzygy::{MaybeRounded, Syzygy, SyzygyError};
use syzring_engine::{
    Catalog, Config, Dtz, Evaluation, LocalEngine, ProbeError, Report, Scope, Speculate,
    TablePosition, Tablebase, Uncovered,
};

use crate::positions::fen;

/// A position of any variant.
pub trait Game: TablePosition + Syzygy + FromSetup + Debug {}

impl<P: TablePosition + Syzygy + FromSetup + Debug> Game for P {}

pub struct Probers<P: Game> {
    pub engine: LocalEngine,
    oracle: shakmaty_syzygy::Tablebase<P>,
}

/// Settings under which most lookups must wait for a read, so that searches stop and resume.
pub fn cold(speculate: Speculate) -> Config {
    let mut config = Config::default();
    config.peek = false;
    config.block_cache_bytes = 1 << 20;
    config.read_size_bytes = 8 << 10;
    config.speculate = speculate;
    config
}

/// The engine's view of `folders`. Of two tables with one name, the later wins.
pub fn tablebase<P: Game>(folders: &[&Path], config: Config) -> Tablebase {
    let mut catalog = Catalog::new();
    for folder in folders {
        let scan = catalog.add_folder(P::VARIANT, folder).unwrap();
        assert!(scan.rejected.is_empty(), "{:?}", scan.rejected);
    }
    Tablebase::new(catalog, config).unwrap()
}

impl<P: Game> Probers<P> {
    pub fn run<T>(folders: &[&Path], config: Config, test: impl AsyncFnOnce(Probers<P>) -> T) -> T {
        // SAFETY: No test changes a table file once it has its name.
        let mut oracle = unsafe { shakmaty_syzygy::Tablebase::with_mmap_filesystem() };
        for folder in folders {
            oracle.add_directory(folder).unwrap();
        }
        let test = async |engine| test(Probers { engine, oracle }).await;
        tablebase::<P>(folders, config).run_local(test).unwrap()
    }

    /// The WDL that both give, or `None` if both lack a table.
    pub async fn wdl(&self, position: &P) -> Option<i32> {
        let ours = ours(self.engine.request().wdl(position).await, position).map(i32::from);
        assert_eq!(ours, self.oracle_wdl(position), "WDL of {}", fen(position));
        ours
    }

    /// The DTZ that both give, or `None` if both lack a table.
    pub async fn dtz(&self, position: &P) -> Option<Dtz> {
        let ours = ours(self.engine.request().dtz(position).await, position);
        assert_eq!(ours, self.oracle_dtz(position), "DTZ of {}", fen(position));
        ours
    }

    /// Compares the position and every move, asked as one question.
    pub async fn compare_moves(&self, position: &P) -> Report {
        let root = fen(position);
        let report = self.engine.request().probe(position, Scope::FULL).await;
        let report = report.unwrap_or_else(|error| panic!("{error} in {root}"));

        self.compare_values(&report.position, position, &root);
        assert_eq!(report.moves.len(), position.legal_moves().len(), "moves of {root}");
        for mv in position.legal_moves() {
            let child = report.moves.iter().find(|child| child.mv == mv).expect("every move");
            assert_eq!(child.san, SanPlus::from_move(position.clone(), mv), "in {root}");
            self.compare_values(&child.after, &position.clone().play(mv).unwrap(), &root);
        }
        let all_known = report.moves.iter().all(|child| child.after.dtz.is_some());
        assert_eq!(report.lacks_table, !all_known || report.position.dtz.is_none(), "{root}");

        // Without its moves, the position's own distance takes a search of its own.
        let alone =
            self.engine.request().probe(position, Scope { moves: false, ..Scope::FULL }).await;
        self.compare_values(&alone.unwrap().position, position, &root);
        report
    }

    fn compare_values(&self, found: &Evaluation, position: &P, root: &Fen) {
        let place = || format!("{} from {root}", fen(position));
        let expected = (self.oracle_wdl(position), self.oracle_dtz(position));
        assert_eq!((found.wdl.map(i32::from), found.dtz), expected, "{}", place());
        assert_eq!(found.uncovered.is_some(), found.dtz.is_none(), "{}", place());

        let winner = position.variant_outcome().winner();
        assert_eq!(
            [found.checkmate, found.stalemate, found.insufficient_material],
            [position.is_checkmate(), position.is_stalemate(), position.is_insufficient_material()],
            "{}",
            place()
        );
        assert_eq!(
            [found.variant_win, found.variant_loss],
            [winner == Some(position.turn()), winner == Some(!position.turn())],
            "{}",
            place()
        );

        // The oracle names no table for a position that is larger than any it has.
        if found.dtz.is_none()
            && let Err(SyzygyError::MissingTable { metric, material }) =
                self.oracle.probe_dtz(position)
        {
            let Some(Uncovered::MissingTable(table)) = found.uncovered else {
                panic!("{}", place())
            };
            assert!(table.to_string().starts_with(&format!("{material}.")), "{table}, {}", place());
            assert!(
                table.metric().to_string().eq_ignore_ascii_case(&metric.to_string()),
                "{table}, {}",
                place()
            );
        }
    }

    /// Compares every step of the mainline, and returns how many there are.
    pub async fn compare_mainline(&self, position: &P) -> usize {
        let line = ours(self.engine.request().mainline(position).await, position).map(|line| {
            let mut end = position.clone();
            for step in &line.steps {
                assert_eq!(step.san, SanPlus::from_move_and_play_unchecked(&mut end, step.mv));
            }
            assert_eq!(line.winner, end.outcome().winner(), "mainline of {}", fen(position));
            (line.dtz, line.steps.iter().map(|step| (step.mv, step.dtz)).collect::<Vec<_>>())
        });
        assert_eq!(line, self.oracle_mainline(position), "mainline of {}", fen(position));
        line.map_or(0, |(_, steps)| steps.len())
    }

    pub fn oracle_wdl(&self, position: &P) -> Option<i32> {
        theirs(self.oracle.probe_wdl_after_zeroing(position), position).map(i32::from)
    }

    fn oracle_dtz(&self, position: &P) -> Option<Dtz> {
        theirs(self.oracle.probe_dtz(position), position).map(to_dtz)
    }

    fn oracle_mainline(&self, position: &P) -> Option<(Dtz, Vec<(Move, Dtz)>)> {
        let dtz = self.oracle_dtz(position)?;
        let mut position = position.clone();
        let mut steps = Vec::new();
        while dtz.plies != 0 && position.halfmoves() < 100 {
            let Some((mv, after)) = theirs(self.oracle.best_move(&position), &position)? else {
                break;
            };
            steps.push((mv, to_dtz(after)));
            position.play_unchecked(mv);
        }
        Some((dtz, steps))
    }
}

fn to_dtz(dtz: MaybeRounded<shakmaty_syzygy::Dtz>) -> Dtz {
    Dtz { plies: dtz.ignore_rounding().0, precise: dtz.precise().is_some() }
}

fn ours<T>(result: Result<T, ProbeError>, position: &impl Game) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(ProbeError::MissingTable { .. } | ProbeError::TooManyPieces) => None,
        Err(error) => panic!("the engine fails on {}: {error}", fen(position)),
    }
}

fn theirs<T>(result: Result<T, SyzygyError>, position: &impl Game) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(SyzygyError::MissingTable { .. } | SyzygyError::TooManyPieces) => None,
        Err(error) => panic!("the oracle fails on {}: {error:?}", fen(position)),
    }
}
