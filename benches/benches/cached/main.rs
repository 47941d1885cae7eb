//! The library with every table in memory, beside shakmaty-syzygy on memory maps and Fathom.
//!
//! `SYZRING_TABLES` names a folder of tables. Without it, the 3-piece tables are generated. The
//! positions are generated walks in the endgames of those tables, unless `SYZRING_FENS` names a
//! file of them. One iteration asks about one position, and the first follows the last.

#[cfg(feature = "fathom")]
mod fathom;
mod workload;

use std::{
    hint::black_box,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use criterion::{
    BenchmarkGroup, Criterion, criterion_group, criterion_main, measurement::WallTime,
};
use shakmaty::{Chess, Position};
use syzring_engine::{Request, Scope, Variant, Wait};
use syzring_syzygy::table::{Encoding, Material};
use workload::Workload;

type Group<'a> = BenchmarkGroup<'a, WallTime>;

/// Times `question` on as many threads, each with a share of the positions. An iteration is one
/// question on any of them, so perfect scaling divides its time by the number of threads.
fn time_syzring<T>(
    group: &mut Group,
    name: &str,
    workload: &Workload,
    threads: usize,
    question: impl AsyncFn(&mut Request, &Chess) -> T + Sync,
) {
    let (positions, mut next) = (&workload.positions, 0);
    let mut time = |questions: u64| -> Duration {
        let (ready, each) = (Barrier::new(threads), (questions as usize).div_ceil(threads));
        let work = |first: usize| {
            let timed = workload.prober.tablebase().run_local(async |engine| {
                ready.wait();
                let start = Instant::now();
                for position in positions.iter().cycle().skip(first % positions.len()).take(each) {
                    black_box(question(&mut engine.request(), position).await);
                }
                start.elapsed()
            });
            timed.expect("an engine")
        };
        let firsts = (0..threads).map(|thread| next + thread * positions.len() / threads);
        let slowest = thread::scope(|scope| {
            let running: Vec<_> = firsts.map(|first| scope.spawn(move || work(first))).collect();
            running.into_iter().map(|thread| thread.join().expect("no panic")).max()
        });
        next += each;
        slowest.unwrap_or_default()
    };
    let mut warm = false;
    group.bench_function(name, |bencher| {
        if !std::mem::replace(&mut warm, true) {
            time(positions.len() as u64);
        }
        bencher.iter_custom(&mut time);
    });
}

/// Times a prober that needs no runtime, after one pass over the positions has warmed it up.
fn time_plain<T>(group: &mut Group, name: &str, positions: &[Chess], probe: impl Fn(&Chess) -> T) {
    let (mut round, mut warm) = (positions.iter().cycle(), false);
    group.bench_function(name, |bencher| {
        if !std::mem::replace(&mut warm, true) {
            positions.iter().for_each(|position| drop(black_box(probe(position))));
        }
        bencher.iter(|| round.next().map(&probe));
    });
}

/// The two halves of a lookup: position to index, and all the way to a decoded value.
fn lookup(criterion: &mut Criterion, workload: &Workload) {
    let mut group = criterion.benchmark_group("lookup");
    let encoding = |position: &Chess| {
        // The order of pieces resembles that of real tables: pawns first, then the rarest pieces.
        let (board, material) = (position.board(), Material::of(position.board()));
        let mut pieces: Vec<_> = material.pieces().collect();
        pieces.sort_by_key(|&piece| (piece != piece.color.pawn(), material.count(piece)));
        let file = Encoding::pawn_file(board.by_piece(pieces[0]));
        Encoding::new(Variant::Standard, &pieces, [0, 1], file).map(|it| (it, board.clone()))
    };
    let encoded: Vec<_> = workload.positions.iter().take(1000).filter_map(encoding).collect();
    let mut round = encoded.iter().cycle();
    group.bench_function("index", |bencher| {
        bencher.iter(|| round.next().map(|(encoding, board)| encoding.index(board, false)));
    });
    time_syzring(&mut group, "decode", workload, 1, async |request, position| {
        request.stored_wdl(position).await.expect("a table")
    });
}

fn wdl(criterion: &mut Criterion, workload: &Workload) {
    let mut group = criterion.benchmark_group("wdl");
    time_syzring(&mut group, "syzring", workload, 1, async |request, position| {
        request.wdl(position).await.expect("a table")
    });
    time_plain(&mut group, "prober", &workload.positions, |position| {
        workload.prober.wdl(position, Wait::Forever).expect("a table")
    });
    time_plain(&mut group, "shakmaty-syzygy", &workload.positions, |position| {
        workload.shakmaty.probe_wdl_after_zeroing(position).expect("a table")
    });
    #[cfg(feature = "fathom")]
    time_plain(&mut group, "fathom", &workload.positions, fathom::wdl);
}

/// Fathom is absent here, because it can probe DTZ only for all moves at once.
fn dtz(criterion: &mut Criterion, workload: &Workload) {
    let mut group = criterion.benchmark_group("dtz");
    time_syzring(&mut group, "syzring", workload, 1, async |request, position| {
        request.dtz(position).await.expect("a table")
    });
    time_plain(&mut group, "prober", &workload.positions, |position| {
        workload.prober.dtz(position, Wait::Forever).expect("a table")
    });
    time_plain(&mut group, "shakmaty-syzygy", &workload.positions, |position| {
        workload.shakmaty.probe_dtz(position).expect("a table")
    });
}

/// The DTZ of a position and of each move. Ours also gives notation, categories and an order.
fn all_moves(criterion: &mut Criterion, workload: &Workload) {
    let mut group = criterion.benchmark_group("all-moves");
    for (name, threads) in [("syzring", 1), ("syzring-on-2-threads", 2)] {
        time_syzring(&mut group, name, workload, threads, async |request, position| {
            request.probe(position, Scope::FULL).await.expect("sound tables")
        });
    }
    time_plain(&mut group, "prober", &workload.positions, |position| {
        workload.prober.probe(position, Scope::FULL, Wait::Forever).expect("sound tables")
    });
    time_plain(&mut group, "shakmaty-syzygy", &workload.positions, |position| {
        for mv in position.legal_moves() {
            let mut after = position.clone();
            after.play_unchecked(mv);
            black_box(workload.shakmaty.probe_dtz(&after).expect("a table"));
        }
        workload.shakmaty.probe_dtz(position).expect("a table")
    });
    #[cfg(feature = "fathom")]
    time_plain(&mut group, "fathom", &workload.positions, fathom::all_moves);
}

fn cached(criterion: &mut Criterion) {
    let workload = Workload::from_environment();
    for benchmark in [lookup, wdl, dtz, all_moves] {
        benchmark(criterion, &workload);
    }
}

criterion_group!(benches, cached);
criterion_main!(benches);
