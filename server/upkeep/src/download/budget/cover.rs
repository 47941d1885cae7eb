//! Chooses tables within a budget so that the most requests have all that they need.
//!
//! The best choice is NP-hard to find, so this takes the better of two greedy ones. Growing a choice
//! from nothing overlooks a large table that many different demands share. Shrinking it from
//! everything sees that, but may give up small tables for a large one that does not fit after all.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};

use syzring_positions::progress;
use xxhash_rust::xxh3::xxh3_64;

use crate::demand::Demands;

/// Shares become whole numbers of this many requests, so that they add and subtract exactly.
const REQUESTS: f64 = 1e12;

/// The share of the requests that the `chosen` tables answer.
pub fn answered<T: Ord>(demands: &Demands<T>, chosen: &BTreeSet<T>) -> f64 {
    let met = demands.iter().filter(|(tables, _)| tables.iter().all(|it| chosen.contains(it)));
    met.fold(0.0, |sum, (_, share)| sum + share)
        / demands.values().sum::<f64>().max(f64::MIN_POSITIVE)
}

/// The tables to have, each of them part of a demand that is met. A table without a price in
/// `prices` is not to be had.
pub fn choose<T: Ord + Copy>(
    demands: &Demands<T>,
    prices: &BTreeMap<T, u64>,
    budget: u64,
) -> BTreeSet<T> {
    let bar = progress::anywhere(|_| "choosing the tables".to_owned());
    bar.tick();
    let (tables, prices): (Vec<T>, Vec<u64>) = prices.iter().unzip();
    let mut market =
        Market { users: vec![Vec::new(); prices.len()], demands: Vec::new(), prices, budget };
    for (needs, share) in demands {
        let needs: Option<Vec<_>> = needs.iter().map(|it| tables.binary_search(it).ok()).collect();
        if let Some(needs) = needs.filter(|it| market.price(it.iter().copied()) <= budget) {
            needs.iter().for_each(|&table| market.users[table].push(market.demands.len()));
            market.demands.push((needs, (share * REQUESTS).ceil() as u64));
        }
    }
    let starts = [vec![false; tables.len()], market.shrink()];
    let choices = starts.map(|start| {
        let chosen = market.grow(start);
        Vec::from_iter(market.demands.iter().filter(|it| it.0.iter().all(|&table| chosen[table])))
    });
    let best = choices.iter().max_by_key(|met| met.iter().map(|it| it.1).sum::<u64>());
    let mut chosen = BTreeSet::new();
    chosen.extend(best.into_iter().flatten().flat_map(|it| &it.0).map(|&table| tables[table]));
    chosen
}

pub fn price<'a, T: Ord + 'a>(
    prices: &BTreeMap<T, u64>,
    tables: impl IntoIterator<Item = &'a T>,
) -> u64 {
    tables
        .into_iter()
        .filter_map(|table| prices.get(table))
        .fold(0, |sum, &it| sum.saturating_add(it))
}

/// The demands that could be met. Tables and demands go by their numbers, and a choice is a flag for
/// each table.
struct Market {
    demands: Vec<(Vec<usize>, u64)>,
    /// The demands that need each table. A step touches only those.
    users: Vec<Vec<usize>>,
    prices: Vec<u64>,
    budget: u64,
}

/// What a demand still lacks.
#[derive(Clone, Copy)]
struct Lack {
    /// The XOR of the tables' hashes. A collision could only make the choice a little worse.
    hash: u64,
    bytes: u64,
    /// 0 once another demand stands for this one.
    requests: u64,
}

impl Market {
    fn price(&self, tables: impl Iterator<Item = usize>) -> u64 {
        tables.fold(0, |sum, table| sum.saturating_add(self.prices[table]))
    }

    /// Keeps adding what one demand lacks: that with the most requests for each byte, of those that
    /// fit. What costs nothing is chosen from the start.
    fn grow(&self, mut chosen: Vec<bool>) -> Vec<bool> {
        let all = 0..chosen.len();
        all.clone().for_each(|table| chosen[table] |= self.prices[table] == 0);
        let hashes = Vec::from_iter(all.clone().map(|table| xxh3_64(&table.to_le_bytes())));
        let mut left = self.budget.saturating_sub(self.price(all.filter(|&it| chosen[it])));
        let mut lacks = Vec::from_iter(self.demands.iter().map(|&(ref tables, requests)| {
            let tables = tables.iter().copied().filter(|&it| !chosen[it]);
            let hash = tables.clone().fold(0, |hash, it| hash ^ hashes[it]);
            Lack { hash, bytes: self.price(tables), requests }
        }));
        let (mut by_hash, mut offers) = (HashMap::new(), BinaryHeap::new());
        let mut changed = Vec::from_iter(0..lacks.len());
        loop {
            for demand in changed.drain(..) {
                // Demands that have come to lack the same tables become one.
                let first = *by_hash.entry(lacks[demand].hash).or_insert(demand);
                lacks[first].requests += std::mem::take(&mut lacks[demand].requests);
                offers.push((worth(lacks[first].requests, lacks[first].bytes), first));
            }
            // A demand's worth only rises, so its latest offer comes before its older ones.
            let Some((_, best)) = offers.pop() else { return chosen };
            if lacks[best].requests == 0 || !(1..=left).contains(&lacks[best].bytes) {
                continue;
            }
            left -= lacks[best].bytes;
            for &table in &self.demands[best].0 {
                if std::mem::replace(&mut chosen[table], true) {
                    continue;
                }
                for &demand in &self.users[table] {
                    let lack = &mut lacks[demand];
                    if lack.requests > 0 {
                        changed.extend(by_hash.remove(&lack.hash));
                        lack.hash ^= hashes[table];
                        lack.bytes = lack.bytes.saturating_sub(self.prices[table]);
                    }
                }
            }
        }
    }

    /// Starts from all tables, and keeps dropping the one that the fewest requests need for each
    /// byte, with the demands that need it, until the rest fits.
    fn shrink(&self) -> Vec<bool> {
        let mut kept = Vec::from_iter(self.demands.iter().map(Some));
        let requests = |users: &Vec<usize>| users.iter().map(|&it| self.demands[it].1).sum();
        let mut requests: Vec<u64> = self.users.iter().map(requests).collect();
        loop {
            let tables = (0..requests.len()).filter(|&table| requests[table] > 0);
            let worst = tables.clone().min_by_key(|&it| worth(requests[it], self.prices[it]));
            let Some(worst) = worst.filter(|_| self.price(tables) > self.budget) else {
                return requests.iter().map(|&it| it > 0).collect();
            };
            for (tables, lost) in self.users[worst].iter().filter_map(|&it| kept[it].take()) {
                tables.iter().for_each(|&table| requests[table] -= lost);
            }
        }
    }
}

/// Requests for each byte, as the bits of a float, which sort as it does. What costs nothing is
/// worth infinitely much.
fn worth(requests: u64, bytes: u64) -> u64 {
    (requests as f64 / bytes as f64).to_bits()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(demands: &[(&str, u64)], prices: &[(char, u64)], budget: u64) -> String {
        let demands =
            demands.iter().map(|&(tables, requests)| (tables.chars().collect(), requests as f64));
        let prices = prices.iter().copied().collect();
        choose(&demands.collect(), &prices, budget).into_iter().collect()
    }

    #[test]
    fn a_large_table_is_worth_all_the_demands_that_share_it() {
        let prices = [('L', 100), ('a', 1), ('b', 1), ('c', 1), ('s', 50)];
        assert_eq!(chosen(&[("La", 10), ("Lb", 10), ("Lc", 10), ("s", 12)], &prices, 110), "Labc");
    }

    #[test]
    fn no_part_of_a_demand_is_bought_alone() {
        let (demands, prices) =
            ([("ab", 9), ("cx", 9), ("d", 1)], [('a', 5), ('b', 5), ('c', 1), ('d', 0)]);
        assert_eq!([0, 9, 10].map(|it| chosen(&demands, &prices, it)), ["d", "d", "abd"]);
    }

    #[test]
    fn a_free_table_is_chosen_only_with_a_demand_that_is_met() {
        let prices = [('a', 0), ('b', 5), ('c', 0), ('d', 9), ('e', 0)];
        assert_eq!(chosen(&[("ab", 2), ("cd", 1)], &prices, 9), "ab");
    }

    #[test]
    fn the_choice_fits_and_comes_close_to_the_best() {
        const TABLES: u32 = 9;
        let subset = |bits: u32| (0..TABLES).filter(move |table| bits >> table & 1 == 1);
        let mut random = fastrand::Rng::with_seed(1);
        let (mut found, mut best) = (0.0, 0.0);
        for _ in 0..100 {
            let prices = (0..TABLES).map(|table| (table, random.u64(0..100))).collect();
            let mut demand = || {
                let bits = random.u32(..) & random.u32(..);
                (subset(bits).collect(), f64::from(random.u8(1..50)))
            };
            let demands: Demands<_> = (0..15).map(|_| demand()).collect();
            let budget = random.u64(0..400);
            let chosen = choose(&demands, &prices, budget);
            assert!(price(&prices, &chosen) <= budget);
            found += answered(&demands, &chosen);
            let all = (0..1 << TABLES).map(|bits| BTreeSet::from_iter(subset(bits)));
            let fitting = all.filter(|tables| price(&prices, tables) <= budget);
            best += fitting.map(|tables| answered(&demands, &tables)).fold(0.0, f64::max);
        }
        assert!(found >= best * 0.97, "{found} of {best}");
    }
}
