//! The orders, and the allowance for look-ahead.

use std::time::{Duration, Instant};

use crate::schedule::{
    Allowance, Order, Standing,
    allowance::{GRANT, MAX_BALANCE, MAX_DEBT, PRICE, REWARD},
};

#[test]
fn each_order_has_its_own_name() {
    let now = Instant::now();
    let due = |order: Order| (order.due)(Standing { arrived: now, segments: 7 });
    let error = "fastest".parse::<Order>().unwrap_err().to_string();
    for &order in Order::ALL {
        assert_eq!(due(order.to_string().parse().unwrap()), due(order), "{order}");
        assert!(error.contains(&order.to_string()), "{order}");
    }
    assert!(Order::ALL.iter().any(|&order| due(order) == due(Order::default())));
}

#[test]
fn size_counts_for_more_in_each_order_and_starves_nobody() {
    let (now, an_hour) = (Instant::now(), Duration::from_secs(3600));
    let put_off = Vec::from_iter(Order::ALL.iter().map(|order| {
        let due = |arrived, segments| (order.due)(Standing { arrived, segments });
        assert!(due(now, 1000) < due(now + an_hour, 1), "{order}");
        assert!(due(now, u32::MAX) >= due(now, 1000), "{order}");
        due(now, 100) - due(now, 1)
    }));
    assert!(put_off[0].is_zero() && put_off.is_sorted_by(|a, b| a < b), "{put_off:?}");
}

/// An allowance, with the totals that the cache would keep for it.
#[derive(Default)]
struct Books {
    allowance: Allowance,
    read: u64,
    used: u64,
}

impl Books {
    /// Each request waits for `slow_reads`, and then has a segment read ahead if that is allowed.
    /// One such segment in `one_in` is used. Returns how many were read ahead.
    fn serve(&mut self, requests: i64, slow_reads: u32, one_in: i64) -> i64 {
        let before = self.read;
        for _ in 0..requests {
            if self.allowance.allows(slow_reads, (self.read, self.used)) {
                self.read += 1;
                self.used += u64::from(self.read.is_multiple_of(one_in as u64));
            }
        }
        (self.read - before) as i64
    }
}

const NEVER: i64 = i64::MAX;

#[test]
fn useless_look_ahead_spends_its_grant_and_then_a_fraction_of_the_slow_reads() {
    let mut books = Books::default();
    assert!(books.serve(GRANT, 0, NEVER).abs_diff(GRANT / PRICE) <= 1);
    assert!(books.serve(100 * PRICE, 1, NEVER).abs_diff(100) <= 1);
}

#[test]
fn look_ahead_goes_on_for_as_long_as_it_earns_its_price() {
    let enough = REWARD / PRICE;
    assert_eq!(Books::default().serve(4 * GRANT, 0, enough), 4 * GRANT);
    assert!(Books::default().serve(4 * GRANT, 0, 2 * enough) <= 2 * GRANT / PRICE + 1);
}

#[test]
fn savings_are_bounded_and_a_drought_leaves_no_debt() {
    let mut books = Books::default();
    books.serve(10 * MAX_BALANCE, 1, 1);
    assert!(books.serve(10 * MAX_BALANCE, 0, NEVER).abs_diff(MAX_BALANCE / PRICE) <= 1);
    assert!(books.serve(100 * PRICE, 1, 1) >= 99 * PRICE);
}

#[test]
fn after_any_overdraft_the_next_trial_comes_soon() {
    let mut books = Books { read: 1_000_000, ..Books::default() };
    assert_eq!(books.serve(MAX_DEBT + 1, 1, NEVER), 0);
    assert_eq!(books.serve(1, 1, NEVER), 1);
}
