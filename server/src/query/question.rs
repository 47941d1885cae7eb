//! What can be asked about a position, and what comes back.

use syzring_engine::{Mainline, Report, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Probe { scope: Scope, dtc: DtcMode },
    Mainline,
}

impl Question {
    /// Whether it takes the lookups of many positions, and not of one.
    pub fn has_moves(self) -> bool {
        !matches!(self, Question::Probe { scope, .. } if !scope.moves)
    }
}

/// For which positions a client wants the distance to conversion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DtcMode {
    Never,
    /// Only where there are too many pieces for Syzygy tables.
    #[default]
    Auxiliary,
    Always,
}

#[derive(Debug)]
pub enum Answer {
    Probe(Report),
    Mainline(Mainline),
}

impl Answer {
    /// Whether adding tables could not change the answer.
    pub fn is_complete(&self) -> bool {
        !matches!(self, Answer::Probe(report) if report.lacks_table)
    }
}
