//! Questions of every kind as plain values, so that a test can ask many and compare the answers.

use fastrand::Rng;
use syzring_engine::{
    Dtz, Mainline, Metric, ProbeError, Prober, Report, Request, Scope, Variant, Wait, Wdl,
    shakmaty::{
        self, CastlingMode, Color, EnPassantMode, Setup, Square, fen::Fen, variant::VariantPosition,
    },
};
use syzring_syzygy::table::Material;

use crate::simulation::Boxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Wdl,
    Dtz,
    Probe(Scope),
    Mainline,
}

impl Kind {
    pub const FULL: Kind = Kind::Probe(Scope::FULL);

    /// Each kind, and the commonest one twice.
    pub const MIX: [Kind; 7] = [
        Kind::FULL,
        Kind::Wdl,
        Kind::Mainline,
        Kind::FULL,
        Kind::Dtz,
        Kind::Probe(Scope { moves: true, metric: Metric::Wdl }),
        Kind::Probe(Scope { moves: false, metric: Metric::Dtz }),
    ];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Wdl(Wdl),
    Dtz(Dtz),
    Report(Report),
    Mainline(Mainline),
}

#[derive(Clone)]
pub struct Question {
    pub position: VariantPosition,
    pub kind: Kind,
}

impl Question {
    pub fn new(fen: &str, kind: Kind) -> Question {
        Question { position: VariantPosition::Chess(chess(fen)), kind }
    }

    pub fn ask<'a>(&'a self, request: &'a mut Request) -> Boxed<'a, Result<Answer, ProbeError>> {
        let position = &self.position;
        Box::pin(async move {
            Ok(match self.kind {
                Kind::Wdl => Answer::Wdl(request.wdl(position).await?),
                Kind::Dtz => Answer::Dtz(request.dtz(position).await?),
                Kind::Probe(scope) => Answer::Report(request.probe(position, scope).await?),
                Kind::Mainline => Answer::Mainline(request.mainline(position).await?),
            })
        })
    }

    pub fn put_to(&self, prober: &Prober, wait: Wait) -> Result<Answer, ProbeError> {
        let position = &self.position;
        Ok(match self.kind {
            Kind::Wdl => Answer::Wdl(prober.wdl(position, wait)?),
            Kind::Dtz => Answer::Dtz(prober.dtz(position, wait)?),
            Kind::Probe(scope) => Answer::Report(prober.probe(position, scope, wait)?),
            Kind::Mainline => Answer::Mainline(prober.mainline(position, wait)?),
        })
    }
}

impl std::fmt::Debug for Question {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fen = Fen::from_position(&self.position, EnPassantMode::Legal);
        write!(f, "{:?} of {} {fen}", self.kind, self.position.variant())
    }
}

/// A question and its right answer.
#[derive(Clone, Debug)]
pub struct Case {
    pub question: Question,
    pub answer: Answer,
}

impl Case {
    /// Asks, and panics unless the answer is right.
    pub async fn check(&self, request: &mut Request) {
        match self.question.ask(request).await {
            Ok(answer) => assert_eq!(answer, self.answer, "{:?}", self.question),
            Err(error) => panic!("{:?}: {error}", self.question),
        }
    }

    /// Asks, and panics if the answer is wrong.
    pub async fn attempt(&self, request: &mut Request) -> Result<(), ProbeError> {
        assert_eq!(self.question.ask(request).await?, self.answer, "{:?}", self.question);
        Ok(())
    }
}

pub fn chess(fen: &str) -> shakmaty::Chess {
    fen.parse::<Fen>().unwrap().into_position(CastlingMode::Standard).unwrap()
}

pub fn random_position(variant: Variant, material: Material, random: &mut Rng) -> VariantPosition {
    let rules = match variant {
        Variant::Atomic => shakmaty::variant::Variant::Atomic,
        Variant::Antichess => shakmaty::variant::Variant::Antichess,
        _ => shakmaty::variant::Variant::Chess,
    };
    loop {
        let mut squares = Square::ALL;
        random.shuffle(&mut squares);
        let board = squares.into_iter().zip(material.pieces()).collect();
        let setup = Setup { board, turn: Color::from_white(random.bool()), ..Setup::empty() };
        if let Ok(position) = VariantPosition::from_setup(rules, setup, CastlingMode::Standard) {
            return position;
        }
    }
}
