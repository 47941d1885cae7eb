//! The chess of probing: which lookups a question needs, what their values mean, and how moves
//! rank.
//!
//! This is plain synchronous code. A lookup whose bytes are not at hand asks for them and returns
//! [`Stop::Pending`]. The search then goes on with the other lookups that do not depend on it, so
//! that all their reads can start together. When bytes have arrived, the caller runs the search
//! again.
//!
//! Values are always used in the order of a sequential search, so the order in which reads finish
//! never changes an answer. What is cached can make a lookup needless, though, and then it does not
//! matter that it would have failed.

mod adjudicate;
mod antichess;
mod category;
#[cfg(feature = "serde")]
mod document;
mod dtz;
mod lookups;
mod mainline;
mod moves;
mod node;
mod ranking;
mod report;
mod rules;
mod verdict;
mod wdl;

pub use adjudicate::adjudicate;
pub use category::Category;
pub use lookups::{Lookups, MOVES_AT_ONCE, MoveValues};
pub use mainline::LineSearch;
pub use moves::MoveSearch;
pub use node::Node;
pub use ranking::CLOCK_LIMIT;
pub use report::{Evaluation, Mainline, MoveReport, Report, Scope, Step, Uncovered};

use self::lookups::Siblings;
use crate::table::{Dtz, Stop, TablePosition, Wdl};

/// The WDL value of a position, whose `stored` value may be known already.
pub fn wdl<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    stored: Option<Wdl>,
) -> Result<Wdl, Stop> {
    node.check_reach(tables)?;
    Ok(wdl::verdict(tables, node, stored)?.wdl)
}

/// The DTZ value of a position.
pub fn dtz<P: TablePosition>(tables: &mut impl Lookups, node: &Node<P>) -> Result<Dtz, Stop> {
    node.check_reach(tables)?;
    let verdict = dtz::verdict(tables, node, None)?;
    dtz::distance(tables, node, verdict)
}
