//! The libraries that there are, and what a helper gets from one.

use shakmaty::Setup;
use syzring_engine::Evaluation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Library {
    Prophet,
    AntichessTb,
}

impl Library {
    /// The library's name, which is also that of its flag and of its cargo feature.
    pub fn name(self) -> &'static str {
        match self {
            Library::Prophet => "prophet",
            Library::AntichessTb => "antichess-tb",
        }
    }

    pub fn is_built_in(self) -> bool {
        match self {
            Library::Prophet => cfg!(feature = "prophet"),
            Library::AntichessTb => cfg!(feature = "antichess-tb"),
        }
    }

    pub fn max_pieces(self) -> usize {
        match self {
            Library::Prophet => 6,
            Library::AntichessTb => 4,
        }
    }

    pub fn metric(self) -> &'static str {
        match self {
            Library::Prophet => "dtm",
            Library::AntichessTb => "dtw",
        }
    }

    pub fn field(self, evaluation: &mut Evaluation) -> &mut Option<i32> {
        match self {
            Library::Prophet => &mut evaluation.dtm,
            Library::AntichessTb => &mut evaluation.dtw,
        }
    }
}

/// A library with its tables.
pub struct Loaded {
    pub tables: usize,
    /// Takes a legal position without castling rights.
    pub distance: fn(&Setup) -> Option<i32>,
}
