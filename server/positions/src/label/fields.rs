//! What a label can say, and how that is found out.

use std::fmt;

use shakmaty::{Move, san::SanPlus, uci::UciMove, variant::VariantPosition};
use syzring_engine::{
    Category, Metric, MoveReport, ProbeError, Report, Request, Scope, Uncovered, Wdl,
};

use crate::{
    for_operator,
    reader::{BadRecord, Layout, table::is_named},
    review::{self, Clock},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Field {
    /// win, draw, loss and so on, for the side to move and with the halfmove clock counted
    Category,
    /// from 2 for a win to -2 for a loss, as if the clock stood at zero
    Wdl,
    /// plies to the next capture, pawn move or mate
    Dtz,
    /// all equally good moves
    Best,
    /// Why something is left out. It is always given.
    #[value(skip)]
    Error,
}

impl Field {
    pub const ALL: [Field; 5] =
        [Field::Category, Field::Wdl, Field::Dtz, Field::Best, Field::Error];

    /// The field that a column or a key is for.
    pub fn named(name: &[u8]) -> Option<Field> {
        Field::ALL.into_iter().find(|it| is_named(name, it.name()))
    }

    pub fn name(self) -> &'static str {
        ["tb_category", "tb_wdl", "tb_dtz", "tb_best", "tb_error"][self as usize]
    }
}

/// The fields of one run.
pub struct Fields {
    /// Each once, and in the same order however they were asked for.
    pub list: Vec<Field>,
    pub scope: Scope,
    pub clock: Clock,
}

impl Fields {
    pub const WDL_ALONE: Scope = Scope { moves: false, metric: Metric::Wdl };

    pub fn new(chosen: &[Field], layout: &Layout, ignores_clock: bool) -> Fields {
        let for_games = matches!(layout, Layout::Games);
        let chosen = match chosen {
            [] if for_games => &[Field::Category, Field::Dtz],
            [] => &Field::ALL[..],
            chosen => chosen,
        };
        let list = Field::ALL.into_iter().filter(|it| chosen.contains(it) || *it == Field::Error);
        let is_wdl = chosen.iter().all(|&field| field == Field::Wdl);
        let metric = if is_wdl { Metric::Wdl } else { Metric::Dtz };
        let moves = for_games || chosen.contains(&Field::Best);
        let clock = if ignores_clock { Clock::Ignored } else { Clock::of(metric) };
        Fields { list: list.collect(), scope: Scope { moves, metric }, clock }
    }

    pub fn has(&self, field: Field) -> bool {
        self.list.contains(&field)
    }
}

/// What is known of a position.
#[derive(Default)]
pub struct Label {
    pub category: Option<Category>,
    pub wdl: Option<Wdl>,
    pub dtz: Option<i32>,
    pub best: Box<[(Move, SanPlus)]>,
    pub slips: Box<[Slip]>,
    /// Whether a table is missing for any of its moves.
    pub has_open_move: bool,
    pub gap: Option<Gap>,
}

/// A move that was played and throws the result away.
pub struct Slip {
    pub played: UciMove,
    /// The moves that would not have.
    pub held: Box<[SanPlus]>,
}

/// Why a label lacks something.
pub enum Gap {
    /// The tables do not reach so far, which is nobody's fault.
    Uncovered(Uncovered),
    BadRecord(Box<str>),
    /// A table is damaged, or out of reach for now.
    Failure(Box<str>),
}

impl Label {
    pub fn for_bad(BadRecord(why): &BadRecord) -> Label {
        Label { gap: Some(Gap::BadRecord(why.as_str().into())), ..Label::default() }
    }

    pub fn of_wdl(wdl: Wdl, fields: &Fields) -> Label {
        Label { wdl: Some(fields.clock.wdl(wdl)), ..Label::default() }
    }

    pub async fn look_up(
        request: &mut Request,
        position: &VariantPosition,
        played: &[UciMove],
        fields: &Fields,
    ) -> Result<Label, ProbeError> {
        let Fields { scope, clock, .. } = *fields;
        if scope == Fields::WDL_ALONE {
            return Ok(Label::of_wdl(request.wdl(position).await?, fields));
        }
        let (report, mut slips) = (request.probe(position, scope).await?, Vec::new());
        for &played in played {
            let held = review::held_instead(request, clock, position, &report, played).await?;
            slips.extend(held.map(|held| Slip { played, held }));
        }
        Ok(Label { slips: slips.into(), ..Label::of(&report, fields) })
    }

    pub fn for_error(error: ProbeError) -> Label {
        Label { gap: Some(error.into()), ..Label::default() }
    }

    /// Whether its category is as certain as any tables could make it.
    pub fn is_sure(&self) -> bool {
        !matches!(
            self.category,
            None | Some(Category::Unknown | Category::MaybeWin | Category::MaybeLoss)
        )
    }

    /// Whether a run with other tables could know more.
    pub fn lacks_table(&self) -> bool {
        matches!(self.gap, Some(Gap::Uncovered(Uncovered::MissingTable(_)) | Gap::Failure(_)))
    }

    fn of(report: &Report, fields: &Fields) -> Label {
        let Report { position, moves, .. } = report;
        let best = review::best_moves(report).filter(|_| fields.has(Field::Best));
        // A move that is unknown might have been among the best.
        let of_moves =
            moves.iter().filter(|_| fields.has(Field::Best)).find_map(|it| it.after.uncovered);
        let uncovered = position.uncovered.or(review::why_unknown(report)).or(of_moves);
        Label {
            category: Some(fields.clock.category(position)),
            wdl: position.wdl.map(|wdl| fields.clock.wdl(wdl)),
            dtz: position.dtz.map(|dtz| dtz.plies),
            best: best.map(|&MoveReport { mv, san, .. }| (mv, san)).collect(),
            slips: Box::default(),
            has_open_move: moves
                .iter()
                .any(|it| matches!(it.after.uncovered, Some(Uncovered::MissingTable(_)))),
            gap: uncovered.map(Gap::Uncovered),
        }
    }
}

impl From<ProbeError> for Gap {
    fn from(error: ProbeError) -> Gap {
        match error {
            ProbeError::Castling => Gap::Uncovered(Uncovered::Castling),
            ProbeError::TooManyPieces => Gap::Uncovered(Uncovered::TooManyPieces),
            ProbeError::MissingTable { table, .. } => {
                Gap::Uncovered(Uncovered::MissingTable(table))
            }
            error => Gap::Failure(for_operator(&error).into()),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Gap::Uncovered(why) => why.fmt(f),
            Gap::BadRecord(why) | Gap::Failure(why) => f.write_str(why),
        }
    }
}
