//! The policies that order reads within a class. To try another, add a line to [`Order::ALL`],
//! and its name to the error at the end of this file.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, Instant},
};

/// What a policy knows of a request that wants more segments.
#[derive(Clone, Copy)]
pub struct Standing {
    /// When it began to wait.
    pub arrived: Instant,
    /// How many segments it has needed of this device, including those that it wants now.
    pub segments: u32,
}

impl Standing {
    /// Its arrival, put off by this much for each segment. However large a request is, all that
    /// arrive late enough then come after it, so it cannot starve.
    fn put_off(self, micros_each: u64) -> Instant {
        self.arrived + Duration::from_micros(micros_each) * self.segments
    }
}

/// A policy for the order in which waiting reads start.
///
/// Letting small requests overtake large ones shortens the median wait and lengthens the longest.
#[derive(Clone, Copy)]
pub struct Order {
    name: &'static str,
    /// Reads start in the order of these times.
    pub(crate) due: fn(Standing) -> Instant,
}

impl Order {
    /// Every policy, from that in which size counts least to that in which it counts most.
    pub const ALL: &[Order] = &[
        Order { name: "age", due: |request| request.arrived },
        Order::DEFAULT,
        Order { name: "balanced", due: |request| request.put_off(3_000) },
        Order { name: "median", due: |request| request.put_off(10_000) },
        Order { name: "size", due: |request| request.put_off(100_000) },
    ];

    const DEFAULT: Order = Order { name: "tail", due: |request| request.put_off(500) };
}

impl Default for Order {
    fn default() -> Order {
        Order::DEFAULT
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Debug for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// A word that names no value of a setting.
#[derive(Clone, Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct ParseSettingError(pub(crate) &'static str);

impl FromStr for Order {
    type Err = ParseSettingError;

    fn from_str(name: &str) -> Result<Order, ParseSettingError> {
        let order = Order::ALL.iter().find(|order| order.name == name);
        order.copied().ok_or(ParseSettingError("age, tail, balanced, median or size"))
    }
}
