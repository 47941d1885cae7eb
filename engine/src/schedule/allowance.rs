//! Keeps look-ahead in proportion to its use.
//!
//! Reads in flight cannot be taken back, so look-ahead delays a request that it has not foreseen.
//! That is a good trade if people step through games, and a pure loss if positions are unrelated.
//! So look-ahead pays for each segment that it reads, and earns by each that a request uses. It also
//! earns a little by the reads that requests had to wait for, which lets it notice when the traffic
//! changes.

/// What it costs to read a segment ahead. A slow read of a request earns 1.
pub(super) const PRICE: i64 = 16;
/// What a segment earns when it is used. Look-ahead goes on as long as one in 32 is.
pub(super) const REWARD: i64 = 32 * PRICE;
/// The balance at the start, which is enough for about five positions.
pub(super) const GRANT: i64 = 512 * PRICE;
/// Savings beyond this are lost, so that look-ahead stops soon after it has become useless.
pub(super) const MAX_BALANCE: i64 = 8 * GRANT;
/// Debts beyond this are forgiven. Look-ahead learns late what it has spent, so many that start at
/// once overdraw the balance, and would otherwise hold up the next trial for thousands of requests.
pub(super) const MAX_DEBT: i64 = GRANT / 4;

pub struct Allowance {
    /// All that the balance consists of, apart from the segments read ahead and used.
    base: i64,
}

impl Default for Allowance {
    fn default() -> Allowance {
        Allowance { base: GRANT }
    }
}

impl Allowance {
    /// Whether to look ahead after a request that has waited for this many slow reads, given how
    /// many segments have ever been read ahead and used.
    pub fn allows(&mut self, slow_reads: u32, (read, used): (u64, u64)) -> bool {
        self.base += i64::from(slow_reads);
        let balance = self.base + REWARD * used as i64 - PRICE * read as i64;
        self.base += balance.clamp(-MAX_DEBT, MAX_BALANCE) - balance;
        balance > 0
    }
}
