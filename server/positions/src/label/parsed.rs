//! One piece of the input, from when it is parsed until it is written.

use std::cell::OnceCell;

use shakmaty::{uci::UciMove, variant::VariantPosition};
use syzring_engine::{ProbeError, Request, Variant};

use super::{
    fields::{Fields, Label},
    game,
    records::Writer,
    summary::{Summary, Tally},
};
use crate::{
    location::Location,
    reader::{
        BadRecord, Content, Piece, Record, line,
        pgn::{Game, Variations},
        variant::altered,
    },
    review::Clock,
};

pub struct ParsedPiece {
    piece: Piece,
    /// One for each record.
    plans: Vec<Plan>,
    /// The positions of all records, in order.
    pub queries: Vec<Query>,
}

pub struct Query {
    pub position: VariantPosition,
    /// The moves that a game and its variations go on with, each once.
    pub played: Vec<UciMove>,
    pub label: OnceCell<Label>,
}

/// How a record is written.
enum Plan {
    Copy,
    Header,
    Position,
    Game(Box<Game>),
    /// With only the reason for its label.
    Bad(BadRecord),
    /// Unchanged.
    Broken(BadRecord),
}

impl ParsedPiece {
    pub fn read(piece: Piece, variant: Variant, clock: Clock) -> ParsedPiece {
        let mut queries = Vec::with_capacity(piece.records().len());
        let query = |mut position| {
            // The order of the moves depends on the clock too.
            if clock == Clock::Ignored {
                position = altered(&position, |setup| setup.halfmoves = 0).unwrap_or(position);
            }
            Query { position, played: Vec::new(), label: OnceCell::new() }
        };
        let plan = |(record, content): (Record<'_>, _)| match content {
            Content::Nothing => Plan::Copy,
            Content::Header => Plan::Header,
            Content::Position(text, variant) => match line::position(&text, variant) {
                Ok(position) => {
                    queries.push(query(position));
                    Plan::Position
                }
                Err(bad) => Plan::Bad(bad),
            },
            Content::Game => {
                let (game, first) =
                    (Game::read(record.text, variant, Variations::Read), queries.len());
                queries.extend(game.plies.iter().map(|ply| query(ply.position.clone())));
                for (before, mv) in game.plies.iter().filter_map(|ply| ply.from) {
                    let played = &mut queries[first + before].played;
                    played.extend((!played.contains(&mv)).then_some(mv));
                }
                Plan::Game(Box::new(game))
            }
            Content::Lacking(bad) => Plan::Bad(bad),
            Content::Broken(bad) => Plan::Broken(bad),
        };
        let plans = piece.contents(variant).map(plan).collect();
        ParsedPiece { piece, plans, queries }
    }

    /// Labels positions with a request that is `cached` only, for as long as the block cache has
    /// most of what they need. That is quicker than sorting them.
    pub async fn look_up_cached(&mut self, cached: &mut Request, fields: &Fields) {
        if fields.scope == Fields::WDL_ALONE {
            let positions = Vec::from_iter(self.queries.iter().map(|query| &query.position));
            for (wdl, query) in cached.cached_wdl_all(&positions).into_iter().zip(&self.queries) {
                let _ = wdl.map(|wdl| query.label.set(Label::of_wdl(wdl, fields)));
            }
        }
        let (mut misses, earlier_peeks) = (0, cached.cost().peeks);
        for (number, query) in self.queries.iter_mut().enumerate() {
            if query.label.get().is_none()
                && misses + (cached.cost().peeks - earlier_peeks) as usize <= 8 + number / 4
            {
                match Label::look_up(cached, &query.position, &query.played, fields).await {
                    Err(ProbeError::TimedOut) => misses += 1,
                    found => query.label = found.unwrap_or_else(Label::for_error).into(),
                }
            }
        }
    }

    pub fn unlabelled(&self) -> impl Iterator<Item = &Query> {
        self.queries.iter().filter(|query| query.label.get().is_none())
    }

    /// Call it once every query has its label.
    pub fn write(&self, fields: &Fields) -> (Vec<u8>, Summary) {
        let ParsedPiece { piece, plans, queries } = self;
        let mut labels = queries
            .iter()
            .map(|it| (it.label.get().expect("every query has its label"), &it.position));
        let mut out =
            Vec::with_capacity(piece.len_bytes() + 16 * fields.list.len() * queries.len());
        let (mut writer, mut summary) = (Writer::new(&piece.layout, fields), Summary::default());
        for (record, plan) in piece.records().zip(plans) {
            let location = Location::of(record, &piece.layout);
            match plan {
                Plan::Copy => out.extend_from_slice(record.text),
                Plan::Header => writer.header(record, &mut out),
                Plan::Position => {
                    let (label, position) = labels.next().expect("each position has a query");
                    summary.count(label, location);
                    summary[Tally::Kept] +=
                        u64::from(writer.record(record, label, Some(position), &mut out));
                }
                Plan::Game(game) => {
                    let labels =
                        Vec::from_iter(labels.by_ref().take(game.plies.len()).map(|it| it.0));
                    let review = game::Review { text: record.text, game, labels: &labels, fields };
                    review.write(location, &mut summary, &mut out);
                }
                Plan::Bad(bad) => {
                    summary.skip(location, bad);
                    writer.record(record, &Label::for_bad(bad), None, &mut out);
                }
                Plan::Broken(bad) => {
                    summary.skip(location, bad);
                    out.extend_from_slice(record.text);
                }
            }
        }
        (piece.encoding.restore(out), summary)
    }
}
