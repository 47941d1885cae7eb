//! Reads traffic, and works out what its requests need.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, bail, ensure};
use shakmaty::{EnPassantMode, Position, variant::VariantPosition};
use syzring_engine::{Metric, Scope, TableName, Variant};
use syzring_files::popularity::popularity;
use syzring_positions::access_log::{Asked, read_traffic};
use syzring_syzygy::table::Material;
use xxhash_rust::xxh3::xxh3_64;

use super::needs;
use crate::{jobs, names};

/// Of more positions than this, a random sample stands for all. That bounds time and memory.
const MAX_POSITIONS: usize = 100_000;

/// Sorted sets of tables, each with the share of the requests that need all of it.
pub type Demands<T = TableName> = BTreeMap<Vec<T>, f64>;

/// The shares of the probes, the mainlines and the endgames add up to 1.
#[derive(Default)]
pub struct Sample {
    /// The requests that are within the reach of tables. An estimate has none.
    pub requests: u64,
    /// All other lines.
    pub ignored_lines: u64,
    /// What the probes need for all that they ask.
    pub probes: Demands,
    /// What the probes and the mainlines need for the result of the position itself.
    pub results: Demands,
    /// Where the mainlines start.
    pub mainlines: BTreeMap<(Variant, Material), f64>,
    /// The requests of which only the endgame is known.
    pub endgames: BTreeMap<(Variant, Material), f64>,
}

impl Sample {
    /// The requests that the endgames of these tables can expect.
    pub fn estimate(tables: impl IntoIterator<Item = TableName>) -> Sample {
        let estimate =
            |it: TableName| ((it.variant, it.material), popularity(it.variant, it.material));
        let mut endgames = BTreeMap::from_iter(tables.into_iter().map(estimate));
        let sum: f64 = endgames.values().sum();
        endgames.values_mut().for_each(|share| *share /= sum);
        Sample { endgames, ..Sample::default() }
    }

    /// Reads the values of `--traffic`, and keeps the requests of these `variants`. What names no
    /// variant is of the first. With `wdl_only`, no probe counts as asking for a distance.
    pub fn read(
        sources: &[PathBuf],
        variants: &[Variant],
        wdl_only: bool,
    ) -> anyhow::Result<Sample> {
        let (mut sample, mut kept, mut positions) = (Sample::default(), BTreeMap::new(), 0_u64);
        let is_in_reach = |it: &Asked| {
            variants.contains(&it.variant)
                && needs::is_in_reach(it.variant, &it.position, it.scope.is_some_and(|it| it.moves))
        };
        for source in sources {
            let name = source.display();
            if !source.exists() && source != Path::new("-") {
                let is_list = sample.add_names(variants[0], &name.to_string()).unwrap_or(false);
                ensure!(is_list, "{name} is neither a file nor a list of endgames such as KRPvKR");
                continue;
            }
            let mut unclear = Ok(());
            read_traffic(source, variants[0], |entry| match entry {
                Ok(asked) if is_in_reach(&asked) => {
                    // The lowest hashes are a fair sample, and the same one in every run.
                    (positions, sample.requests) = (positions + 1, sample.requests + 1);
                    kept.insert(xxh3_64(&positions.to_le_bytes()), asked);
                    if kept.len() > MAX_POSITIONS {
                        kept.pop_last();
                    }
                }
                Ok(_) => sample.ignored_lines += 1,
                Err(line) => match sample.add_names(variants[0], line) {
                    Ok(is_counted) => sample.ignored_lines += u64::from(!is_counted),
                    Err(error) => unclear = Err(error),
                },
            })?;
            unclear.with_context(|| name.to_string())?;
        }
        ensure!(
            sample.requests > 0,
            "the traffic has no positions that {} tables could hold; expected an access log, games, \
             FENs or names of endgames, plain or with gzip or zstd",
            variants[0]
        );
        let requests = sample.requests as f64;
        sample.endgames.values_mut().for_each(|count| *count /= requests);
        let share = positions as f64 / kept.len() as f64 / requests;
        sample.add_positions(kept.values(), share, wdl_only);
        Ok(sample)
    }

    /// Counts a line such as `KRPvKR, KQvKR` or `KRPvKR 1200`, and returns whether it is one. Fails if
    /// it only begins as one.
    fn add_names(&mut self, variant: Variant, line: &str) -> anyhow::Result<bool> {
        let words = line.split(|it: char| it.is_whitespace() || ",;\"".contains(it));
        let (mut endgames, mut counts, mut is_whole) = (Vec::new(), Vec::new(), true);
        for word in words.filter(|word| !word.is_empty()) {
            let of_file = TableName::from_file_name(word).map(|table| table.material);
            match (word.parse::<u32>(), of_file.or(names::endgame(word).ok())) {
                (Ok(count), _) => counts.push(count),
                (_, Some(endgame)) if names::exists(variant, endgame) => endgames.push(endgame),
                _ if endgames.is_empty() => return Ok(false),
                _ => is_whole = false,
            }
        }
        let count = match (endgames.as_slice(), counts.as_slice()) {
            ([], _) => return Ok(false),
            (_, []) if is_whole => 1,
            ([_], &[count]) if is_whole => count,
            ([first, ..], _) => {
                bail!(
                    "expected only more names beside {first}, or one whole number in plain digits"
                )
            }
        };
        for endgame in endgames.into_iter().filter(|_| count > 0) {
            *self.endgames.entry((variant, endgame.normalized())).or_default() += f64::from(count);
            self.requests += u64::from(count);
        }
        Ok(true)
    }

    /// Each of the requests has this `share`.
    fn add_positions<'a>(
        &mut self,
        requests: impl Iterator<Item = &'a Asked>,
        share: f64,
        wdl_only: bool,
    ) {
        // The clocks make no difference to what a request needs.
        let (mut places, mut groups) =
            (HashMap::new(), Vec::<(_, &VariantPosition, _, f64)>::new());
        for &Asked { variant, ref position, scope } in requests {
            let scope = match wdl_only {
                true => Some(Scope { moves: scope.is_none_or(|it| it.moves), metric: Metric::Wdl }),
                false => scope,
            };
            let en_passant = position.ep_square(EnPassantMode::Legal);
            let key = (variant, position.board(), position.turn(), en_passant, scope);
            let place = *places.entry(key).or_insert_with(|| {
                groups.push((variant, position, scope, 0.0));
                groups.len() - 1
            });
            groups[place].3 += share;
        }

        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let needs = jobs::map_with_progress(
            threads,
            &groups,
            "positions",
            |&(variant, position, scope, _)| {
                let needs = |scope| Vec::from_iter(needs::of_probe(variant, position, scope));
                (scope.map(needs), needs(Scope { moves: false, metric: Metric::Wdl }))
            },
        );
        for ((variant, position, _, share), (probe, result)) in groups.into_iter().zip(needs) {
            let endgame = (variant, Material::of(position.board()).normalized());
            *match probe {
                Some(tables) => self.probes.entry(tables).or_default(),
                None => self.mainlines.entry(endgame).or_default(),
            } += share;
            if endgame.1.total() <= variant.max_pieces() {
                *self.results.entry(result).or_default() += share;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample_of(text: &str) -> anyhow::Result<Sample> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        Sample::read(&[file.path().to_owned()], &[Variant::Standard, Variant::Antichess], false)
    }

    fn endgames(sample: &Sample) -> Vec<(String, f64)> {
        sample.endgames.iter().map(|((_, endgame), share)| (endgame.to_string(), *share)).collect()
    }

    #[test]
    fn names_may_come_in_lists_and_with_counts() {
        let expected = [("KRvK".to_owned(), 0.75), ("KQvK".to_owned(), 0.25)];
        for text in [
            "KRvK\nkrvk\nKvKR KQvK",
            "\u{feff}endgame,games\r\n\"KRvK\",30\r\n\"KQvK\",10\r\nKPvK,0\r\n",
            "      3 KRvK.rtbw\n      1 KQvK.rtbz\nKRRRvKRRR\n",
            "KRvK\t3\nKQvK\t1",
        ] {
            assert_eq!(endgames(&sample_of(text).unwrap()), expected, "{text}");
        }
        let flags = ["KRvK,KQvK", "KRvK", "KRvK"].map(PathBuf::from);
        assert_eq!(endgames(&Sample::read(&flags, &[Variant::Standard], false).unwrap()), expected);
        for unclear in ["KRvK 0\nnothing", "KQvK\nKRvK 1,000", "KQvK\nKRvK 0.9", "KQvK KRvX"] {
            assert!(sample_of(unclear).is_err(), "{unclear}");
        }
    }

    #[test]
    fn a_position_with_a_piece_too_many_needs_what_its_captures_lead_to() {
        let sample =
            sample_of("r3k3/p7/8/8/8/8/PP4pP/4K3 w\nr3k3/p7/8/8/8/1p6/PP5P/4K3 w").unwrap();
        let needed = Vec::from_iter(sample.probes.keys().flatten().map(TableName::to_string));
        assert_eq!((sample.requests, sample.ignored_lines), (1, 1));
        assert_eq!(needed, ["KRPvKPP.rtbw", "KPPPvKRP.rtbw", "KPPPvKRP.rtbz"]);
    }

    #[test]
    fn any_text_gives_shares_that_add_up_or_an_error() {
        let words = "KRvK|kvk|KQvKR.rtbz|v|KRRRvKRR|0|7|4294967295|\"|,|\t| |\n|\n|é|1.|e4|*|[Event \"a\"]|{|\
                     8/8/8/8/8/4k3/8/5K1Q w|/antichess/mainline?fen=8/8/8/8/8/4k3/8/7Q_w|[FEN \"|\"]";
        let (words, mut random, mut read) =
            (Vec::from_iter(words.split('|')), fastrand::Rng::with_seed(1), 0);
        for _ in 0..2000 {
            let text = String::from_iter((0..12).map(|_| words[random.usize(..words.len())]));
            let Ok(Sample { probes, mainlines, endgames, .. }) = sample_of(&text) else { continue };
            let sum: f64 = probes.values().chain(mainlines.values()).chain(endgames.values()).sum();
            assert!((sum - 1.0).abs() < 1e-9, "{text}");
            read += 1;
        }
        assert!(read > 100, "{read}");
    }

    #[test]
    fn each_position_of_a_game_counts_in_its_own_variant() {
        let games = "; exported\n[Event \"a\"]\n[FEN \"8/8/8/8/8/4k3/8/5K1Q w\"]\n\n1. Qh2 Kd3 *\n\n\
                     [Variant \"Antichess\"]\n[FEN \"8/8/8/8/8/4k3/8/7Q w\"]\n\n*\n\n1. e4 e5 *";
        let sample = sample_of(games).unwrap();
        let results = sample.results.iter().map(|(tables, share)| (tables[0].to_string(), *share));
        let expected = [("KQvK.rtbw".to_owned(), 0.75), ("KvQ.gtbw".to_owned(), 0.25)];
        assert_eq!((sample.requests, Vec::from_iter(results)), (4, expected.into()));
    }
}
