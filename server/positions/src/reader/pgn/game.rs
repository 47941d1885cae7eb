//! Plays through one game, and notes where in its text each position arises.

use std::ops::Range;

use shakmaty::{
    CastlingMode, Color, KnownOutcome, Move, Position, Role, Setup, Square, san::San, uci::UciMove,
    variant::VariantPosition,
};
use syzring_engine::{Variant, fen};
use syzring_syzygy::table::Material;

use super::{
    super::{
        bytes::{letters, quoted},
        error::BadRecord,
        line, variant,
    },
    tags::{split_tag, tag_name},
    tokens::{Token, tokens},
    words::{self, Word},
};

/// The 75-move rule ends every game sooner.
const MAX_PLIES: usize = 20_000;

/// How many variations may be open at once.
const MAX_DEPTH: usize = 1000;

pub struct Game {
    pub variant: Variant,
    /// The positions that have few enough pieces, in the order of the text.
    pub plies: Vec<Ply>,
    /// What its Result tag says.
    pub result: Option<KnownOutcome>,
    /// Why its main line could not be read to its end.
    pub fault: Option<Fault>,
    /// Whether that is only because its variant has no tables.
    pub is_of_other_variant: bool,
    /// Whether a brace lacks its partner, which leaves open what is comment.
    pub has_odd_brace: bool,
    pub faults_in_variations: Vec<Fault>,
    /// Where its tags end.
    pub start: usize,
    /// Whether it has any tag or move. Text between games has none.
    pub is_game: bool,
}

pub struct Ply {
    pub position: VariantPosition,
    /// The end of the move that led here, or else the game's start.
    pub spot: usize,
    /// The ply at which that move was played, and the move.
    pub from: Option<(usize, UciMove)>,
    pub is_main: bool,
    /// Whether its line was read to its end. If not, even its legal moves may have been misread.
    pub is_sound: bool,
}

#[derive(Debug)]
pub struct Fault {
    pub why: BadRecord,
    /// Where the text at fault is.
    pub at: usize,
    /// The spot of the last position that was read, however many pieces that has.
    pub spot: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variations {
    Read,
    Skip,
}

impl Game {
    /// The game is of this `variant` unless a tag names another.
    pub fn read(text: &[u8], variant: Variant, variations: Variations) -> Game {
        let tokens = Vec::from_iter(tokens(text));
        // What is left of a broken tag does not end the tags.
        let is_move = |(token, span): &(Token, Range<usize>)| {
            *token == Token::Word
                && matches!(Word::read(&text[span.clone()]).0, Word::Move(_) | Word::Result)
        };
        let is_tag = |(token, span): &(Token, Range<usize>)| {
            *token == Token::Tag
                && (tag_name(&text[span.clone()]).is_some()
                    || Tag::of(&text[span.clone()]).is_some())
        };
        let head = tokens.split(is_move).next().unwrap_or_default();
        let (tags, moves) = tokens.split_at(head.iter().rposition(is_tag).map_or(0, |it| it + 1));
        let start = tags.last().map_or(0, |(_, span)| span.end);
        let mut game = Game {
            variant,
            plies: Vec::new(),
            result: None,
            fault: None,
            is_of_other_variant: false,
            has_odd_brace: false,
            faults_in_variations: Vec::new(),
            start,
            is_game: !tags.is_empty(),
        };
        let tags = tags.iter().filter(|(token, _)| *token == Token::Tag);
        match game.set_up(tags.map(|(_, span)| &text[span.clone()])) {
            Ok(position) => Player::new(&mut game, position, variations).play(text, moves),
            Err(why) => game.fault = Some(Fault { why, at: 0, spot: start }),
        }
        // In a game that could be read, it stands among the tags or after the result.
        let is_odd = |(token, span): &(Token, Range<usize>)| {
            *token == Token::Unclosed
                || (*token == Token::Word && text[span.clone()].contains(&b'}'))
        };
        game.has_odd_brace = game.fault.is_some() && tokens.iter().any(is_odd);
        game
    }

    pub fn main_line(&self) -> impl Iterator<Item = (usize, &Ply)> {
        self.plies.iter().enumerate().filter(|(_, ply)| ply.is_main)
    }

    fn set_up<'a>(
        &mut self,
        tags: impl Iterator<Item = &'a [u8]>,
    ) -> Result<VariantPosition, BadRecord> {
        let mut values = [None; 3];
        for (tag, value) in tags.filter_map(Tag::of).filter(|it| !matches!(it.1, b"" | b"?")) {
            if values[tag as usize].replace(value).is_some_and(|it| it != value)
                && tag != Tag::Result
            {
                return Err(BadRecord(format!("a second tag says {}", quoted(value))));
            }
        }
        let [text, variant, result] = values;
        self.result = result.and_then(|it| KnownOutcome::from_ascii(it).ok());
        if let Some(name) = variant {
            self.variant = variant::named(name).inspect_err(|_| self.is_of_other_variant = true)?;
        }
        let initial = variant::initial_position(self.variant);
        let Some(text) = text else { return Ok(initial) };
        // Chess960 has castling rights that the FEN parser would drop as stale.
        let exact = fen::parse(text).ok().and_then(|setup| {
            let mode = CastlingMode::detect(&setup);
            VariantPosition::from_setup(initial.variant(), setup, mode).ok()
        });
        exact.map_or_else(|| line::position(text, self.variant), Ok)
    }
}

/// The tags that matter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    Fen,
    Variant,
    Result,
}

impl Tag {
    /// Which it is and its value, even if the quotes are missing or typographic.
    fn of(text: &[u8]) -> Option<(Tag, &[u8])> {
        let (name, value) = split_tag(text)?;
        let unquoted = value.strip_suffix(b"]").unwrap_or(value);
        let value = value.split(|&byte| byte == b'"').nth(1).unwrap_or(unquoted).trim_ascii();
        match &*letters(name) {
            b"fen" => Some((Tag::Fen, value)),
            b"variant" => Some((Tag::Variant, value)),
            b"rules" => variant::mentioned(value).map(|_| (Tag::Variant, value)),
            b"result" => Some((Tag::Result, value)),
            _ => None,
        }
    }
}

/// A position, and which ply it is if it was kept.
#[derive(Clone)]
struct Node {
    position: VariantPosition,
    ply: Option<usize>,
}

/// The main line, or a variation.
struct Line {
    now: Node,
    /// The position before the last move, from which a variation starts.
    before: Option<Node>,
    spot: usize,
    moves: usize,
    first_ply: usize,
}

struct Player<'a> {
    game: &'a mut Game,
    variations: Variations,
    line: Line,
    /// The lines that `line` has branched from.
    outer: Vec<Line>,
    /// How many of the open variations are being passed over.
    skipped: usize,
    /// Whose move the last dots have announced.
    announced: Option<Color>,
    has_ended: bool,
    /// The first ply that an `R` led to, and whether any word began with `K`.
    first_rook_ply: Option<usize>,
    has_english_king: bool,
}

impl<'a> Player<'a> {
    fn new(game: &'a mut Game, position: VariantPosition, variations: Variations) -> Player<'a> {
        let now = Node { position, ply: None };
        let mut player = Player {
            line: Line { now, before: None, spot: game.start, moves: 0, first_ply: 0 },
            game,
            variations,
            outer: Vec::new(),
            skipped: 0,
            announced: None,
            has_ended: false,
            first_rook_ply: None,
            has_english_king: false,
        };
        player.keep(None);
        player
    }

    fn play(mut self, text: &[u8], tokens: &[(Token, Range<usize>)]) {
        for (token, span) in tokens {
            let word = &text[span.clone()];
            let taken = match token {
                Token::Word if word.contains(&b'}') && !self.has_ended => {
                    return self.fail("a comment is closed that was not opened".into(), span.start);
                }
                Token::Word => self.take_word(word, span.end),
                Token::Tag => self.take_tag(word),
                Token::Comment => Ok(()),
                Token::Unclosed => return self.fail("a comment is not closed".into(), span.start),
            };
            let Err(problem) = taken else { continue };
            let why = format!("{} {problem}", quoted(word));
            // In French, Spanish and Italian, R is the king.
            let misread = self
                .first_rook_ply
                .take_if(|ply| !self.has_english_king && *ply >= self.line.first_ply);
            self.game.plies.truncate(misread.unwrap_or(usize::MAX));
            if self.outer.is_empty() {
                return self.fail(why, span.start);
            }
            self.drop_variation(why, span.start, word == b"(");
        }
        if self.skipped + self.outer.len() > 0 {
            self.fail("a variation is not closed".into(), 0);
        }
    }

    fn take_word(&mut self, text: &[u8], end: usize) -> Result<(), &'static str> {
        let (word, announced) = Word::read(text);
        self.announced = announced.or(self.announced);
        match word {
            Word::Open if self.skipped > 0 || self.has_ended => self.skipped += 1,
            Word::Open if self.variations == Variations::Skip => self.skipped += 1,
            Word::Open if self.outer.len() == MAX_DEPTH => return Err("is nested too deeply"),
            Word::Open => self.branch(),
            Word::Close if self.skipped > 0 => self.skipped -= 1,
            Word::Close => self.end_variation(),
            _ if self.skipped > 0 => {}
            Word::Result => self.has_ended |= self.outer.is_empty(),
            Word::Move(_) if self.has_ended => return Err("comes after the result"),
            Word::Move(san) => self.take_move(san, end)?,
            Word::Faulty(problem) if !self.has_ended => return Err(problem),
            // Correspondence players write a move as four digits.
            Word::Number if text.len() == 4 && announced.is_none() && self.announced.is_some() => {
                return Err("is not a move in standard notation");
            }
            Word::Faulty(_) | Word::Number | Word::Sign => {}
        }
        Ok(())
    }

    fn take_tag(&self, text: &[u8]) -> Result<(), &'static str> {
        match Tag::of(text) {
            Some((Tag::Fen | Tag::Variant, _)) => Err("stands among the moves"),
            _ if self.skipped == 0 && !self.has_ended && words::is_algebraic(text) => {
                Err("is not a move in standard notation")
            }
            _ => Ok(()),
        }
    }

    fn take_move(&mut self, san: San, end: usize) -> Result<(), &'static str> {
        match san {
            San::Normal { role: Role::King, .. } => self.has_english_king = true,
            San::Normal { role: Role::Rook, .. } => {
                self.first_rook_ply.get_or_insert(self.game.plies.len());
            }
            _ => {}
        }
        let Line { now, moves, .. } = &self.line;
        // People do begin a game with `1.` where Black is to move.
        let announced = self.announced.take().filter(|it| it.is_black() || !self.outer.is_empty());
        if *moves == 0 && announced.is_some_and(|side| side != now.position.turn()) {
            return Err("is numbered as a move of the side that is not to move");
        } else if *moves == MAX_PLIES {
            return Err("makes the game too long");
        }
        let (position, played) = if san == San::Null {
            (variant::altered(&now.position, pass).ok_or("leaves a king in check")?, UciMove::Null)
        } else {
            let mv =
                legal_move(&now.position, san).ok_or("is not a legal move, or is ambiguous")?;
            let mut position = now.position.clone();
            position.play_unchecked(mv);
            (position, UciMove::from_standard(mv))
        };
        let from = now.ply.map(|ply| (ply, played));
        self.line.before =
            Some(std::mem::replace(&mut self.line.now, Node { position, ply: None }));
        (self.line.spot, self.line.moves, self.game.is_game) = (end, self.line.moves + 1, true);
        self.keep(from);
        Ok(())
    }

    /// Keeps the position now on the board, if tables could have it.
    fn keep(&mut self, from: Option<(usize, UciMove)>) {
        let Line { now, spot, .. } = &mut self.line;
        if now.position.board().occupied().count() <= Material::MAX_PIECES {
            now.ply = Some(self.game.plies.len());
            let (position, is_main) = (now.position.clone(), self.outer.is_empty());
            self.game.plies.push(Ply { position, spot: *spot, from, is_main, is_sound: true });
        }
    }

    fn branch(&mut self) {
        let Line { now, before, spot, .. } = &self.line;
        let (now, first_ply) = (before.as_ref().unwrap_or(now).clone(), self.game.plies.len());
        let variation = Line { now, before: None, spot: *spot, moves: 0, first_ply };
        self.outer.push(std::mem::replace(&mut self.line, variation));
        self.announced = None;
    }

    fn end_variation(&mut self) {
        if let Some(outer) = self.outer.pop() {
            self.line = outer;
        }
    }

    /// Passes over the rest of this variation, and over the one that it `opens` at its fault.
    fn drop_variation(&mut self, why: String, at: usize, opens: bool) {
        let Line { spot, first_ply, .. } = self.line;
        self.game.plies[first_ply..].iter_mut().for_each(|ply| ply.is_sound = false);
        let why = BadRecord(format!("in a variation, {why}"));
        self.game.faults_in_variations.push(Fault { why, at, spot });
        self.skipped += 1 + usize::from(opens);
        self.end_variation();
    }

    fn fail(self, why: String, at: usize) {
        self.game.plies.iter_mut().for_each(|ply| ply.is_sound = false);
        let spot = self.outer.first().unwrap_or(&self.line).spot;
        self.game.fault = Some(Fault { why: BadRecord(why), at, spot });
    }
}

/// Two squares alone, as in UCI, may be the move of any piece.
fn legal_move(position: &VariantPosition, san: San) -> Option<Move> {
    san.to_move(position).ok().or_else(|| {
        let San::Normal { role: Role::Pawn, file, rank, to, promotion, .. } = san else {
            return None;
        };
        let from = Square::from_coords(file?, rank?);
        UciMove::Normal { from, to, promotion }.to_move(position).ok()
    })
}

/// A null move counts as a ply on both clocks.
fn pass(setup: &mut Setup) {
    setup.halfmoves = setup.halfmoves.saturating_add(1);
    setup.fullmoves = setup.fullmoves.saturating_add(setup.turn.is_black().into());
    setup.swap_turn();
}
