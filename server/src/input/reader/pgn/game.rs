//! Plays through one game.
//!
//! pgn-reader says what the tags and words mean. But it does not say where they stand, which labels
//! need, and it passes over a word that it cannot read, which would shift all later moves to the
//! other player. So it is given the game with an empty comment after each word. Its call for that
//! comment tells which word it has come to, and whether that was a move.

use std::{
    ops::{ControlFlow, Range},
    slice,
};

use pgn_reader::{Nag, Outcome, RawComment, RawTag, Reader, SanPlus, Skip, Visitor};
use shakmaty::{
    CastlingMode, KnownOutcome, Move, Position, Role, Square, san::San, uci::UciMove,
    variant::VariantPosition,
};
use syzring_engine::{Variant, fen};

use super::{
    super::{BadRecord, line, quoted, variant},
    tag_name,
    tokens::{Token, tokens},
    words,
};

/// How our own comments begin. Each is one sentence.
pub const NOTE_PREFIX: &str = "{tb: ";

/// The most pieces in any table.
const MAX_PIECES: usize = 7;

/// The 75-move rule ends every game sooner.
const MAX_PLIES: usize = 20_000;

/// The end of a game's main line, from where it has few enough pieces.
pub struct Game {
    pub variant: Variant,
    pub plies: Vec<Ply>,
    /// What its Result tag says.
    pub result: Option<KnownOutcome>,
    /// Why it could not be read to its end, and the offset of the text at fault.
    pub fault: Option<(BadRecord, usize)>,
    /// Whether that is only because its variant has no tables.
    pub is_of_other_variant: bool,
    /// The spot of the last position that was read, however many pieces that has.
    pub end: Spot,
    /// Whether it has any tag or move. Text between games has none.
    pub is_game: bool,
}

pub struct Ply {
    pub position: VariantPosition,
    pub played: Option<Move>,
    pub spot: Spot,
}

/// Where in the text to remark on a position: after the move that led to it, or before the first.
#[derive(Clone, Default)]
pub struct Spot {
    /// The end of the move and of the glyphs after it. `None` at the start of the game.
    pub move_end: Option<usize>,
    /// Whether the move has `$4` or `??`.
    pub has_blunder_mark: bool,
    /// Our comment from an earlier run, or else the empty place for one.
    pub note: Range<usize>,
}

impl Game {
    /// The game is of this `variant` unless a tag names another.
    pub fn read(text: &[u8], variant: Variant) -> Game {
        let tokens = Vec::from_iter(tokens(text));
        let head = tokens.split(|(token, _)| *token == Token::Word).next().unwrap_or_default();
        let is_tag = |(it, span): &(_, Range<usize>)| {
            *it == Token::Tag && tag_name(&text[span.clone()]).is_some()
        };
        let (tags, words) =
            tokens.split_at(head.iter().rposition(is_tag).map_or(0, |last| last + 1));
        let tags_end = tags.last().map_or(0, |(_, span)| span.end);
        // A `%` makes a comment only at the start of a line, so nothing may be put before it.
        let start = words.iter().map(|(_, span)| span.start).find(|&at| text[at] != b'%');
        let start = start.unwrap_or(tags_end);
        let (end, is_game) = (Spot { note: start..start, ..Spot::default() }, !tags.is_empty());

        let mut player = Player {
            text,
            words: words.iter(),
            last_end: 0,
            game: Game {
                variant,
                plies: Vec::new(),
                result: None,
                fault: None,
                is_of_other_variant: false,
                end,
                is_game,
            },
            fen: None,
            position: variant::initial_position(variant),
            plies: 0,
            depth: 0,
            seen: Seen::Nothing,
            has_ended: false,
        };
        let marked = marked(text, tags, words);
        let read = Reader::new(marked.as_slice()).read_game(&mut player);
        let unreadable = |error| Some(Err(BadRecord(format!("invalid PGN: {error}"))));
        player.finish(read.unwrap_or_else(unreadable).unwrap_or(Ok(())))
    }
}

/// The text for pgn-reader: the tags that matter, and then an empty comment for each other token,
/// after its text if it is a word.
fn marked(text: &[u8], tags: &[(Token, Range<usize>)], words: &[(Token, Range<usize>)]) -> Vec<u8> {
    let mut marked = Vec::with_capacity(2 * text.len());
    for tag in tags.iter().map(|(_, span)| &text[span.clone()]) {
        let is_wanted = |name: &[u8]| {
            ["FEN", "Variant", "Result"].iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
        };
        if let Some(name) = tag_name(tag).filter(|name| is_wanted(name)) {
            let value = tag.split(|&byte| byte == b'"').nth(1).unwrap_or_default();
            marked.extend([b"[", name, b" \"", value, b"\"]\n"].concat());
        }
    }
    marked.push(b' ');
    for (token, span) in words {
        if *token == Token::Word {
            words::append_standard(&text[span.clone()], &mut marked);
        }
        marked.extend_from_slice(b" {}");
    }
    marked
}

/// What pgn-reader has found in the word that it is reading.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Seen {
    Nothing,
    Move,
    Glyph,
}

struct Player<'a> {
    text: &'a [u8],
    /// The first of these is being read.
    words: slice::Iter<'a, (Token, Range<usize>)>,
    /// Where the token before that ends.
    last_end: usize,
    game: Game,
    fen: Option<Vec<u8>>,
    position: VariantPosition,
    plies: usize,
    /// How many variations are open.
    depth: usize,
    seen: Seen,
    has_ended: bool,
}

type Flow<T = ()> = ControlFlow<Result<(), BadRecord>, T>;

fn flow<T>(result: Result<T, BadRecord>) -> Flow<T> {
    result.map_or_else(|bad| Flow::Break(Err(bad)), Flow::Continue)
}

impl Player<'_> {
    fn set_up(&mut self) -> Result<(), BadRecord> {
        self.position = variant::initial_position(self.game.variant);
        if let Some(text) = &self.fen {
            // Chess960 has castling rights that the FEN parser would drop as stale.
            let exact = fen::parse(text).ok().and_then(|setup| {
                let (variant, mode) = (self.position.variant(), CastlingMode::detect(&setup));
                VariantPosition::from_setup(variant, setup, mode).ok()
            });
            self.position = exact.map_or_else(|| line::position(text, self.game.variant), Ok)?;
        }
        self.plies = 1;
        Ok(())
    }

    /// Two squares alone, as in UCI, may be the move of any piece.
    fn legal_move(&self, san: San) -> Option<Move> {
        san.to_move(&self.position).ok().or_else(|| {
            let San::Normal { role: Role::Pawn, file, rank, to, promotion, .. } = san else {
                return None;
            };
            let from = Square::from_coords(file?, rank?);
            UciMove::Normal { from, to, promotion }.to_move(&self.position).ok()
        })
    }

    /// Keeps the position now on the board, if tables could have it.
    fn keep(&mut self, played: Option<Move>) {
        if self.position.board().occupied().count() <= MAX_PIECES {
            let (position, spot) = (self.position.clone(), self.game.end.clone());
            self.game.plies.push(Ply { position, played, spot });
        }
    }

    fn bad_word(&self, problem: &str) -> BadRecord {
        let word = self.words.as_slice().first().map_or(0..0, |(_, span)| span.clone());
        BadRecord(format!("{} {problem}", quoted(&self.text[word])))
    }

    fn finish(mut self, mut ending: Result<(), BadRecord>) -> Game {
        if self.plies > 0 {
            self.keep(None);
        }
        if ending.is_ok() && self.depth > 0 {
            ending = Err(BadRecord("a variation is not closed".into()));
        }
        // The note of an earlier run comes before the first word, at which a bad tag has stopped us.
        let next = self.words.find(|(_, span)| self.text[span.start] != b'%');
        if let (0, Some((Token::Comment, span))) = (self.plies, next) {
            self.adopt_note(span);
        }
        let at = next.filter(|_| self.plies > 0).map_or(0, |(_, span)| span.start);
        self.game.fault = ending.err().map(|bad| (bad, at));
        self.game
    }

    /// Takes a comment for our own if it stands in that place and has that form. One to which
    /// somebody has added is theirs.
    fn adopt_note(&mut self, span: &Range<usize>) {
        let sentence = self.text[span.clone()].strip_prefix(NOTE_PREFIX.as_bytes());
        let sentence = sentence.and_then(|it| it.strip_suffix(b".}"));
        let ends_sentence = |pair: &[u8]| pair[0] == b'.' && pair[1].is_ascii_whitespace();
        if sentence.is_some_and(|it| !it.windows(2).any(ends_sentence))
            && self.game.end.note.is_empty()
        {
            self.game.end.note = span.clone();
        }
    }
}

impl Visitor for Player<'_> {
    type Tags = ();
    type Movetext = ();
    type Output = Result<(), BadRecord>;

    fn begin_tags(&mut self) -> Flow {
        Flow::Continue(())
    }

    fn tag(&mut self, (): &mut (), name: &[u8], RawTag(value): RawTag<'_>) -> Flow {
        match name.to_ascii_lowercase().as_slice() {
            b"fen" => self.fen = Some(value.to_vec()),
            b"result" => self.game.result = KnownOutcome::from_ascii(value).ok(),
            _ if matches!(value, b"" | b"?") => {}
            _ => {
                let named = variant::named(value).unwrap_or_else(|| Err(variant::no_tables(value)));
                self.game.is_of_other_variant = named.is_err();
                self.game.variant = flow(named)?;
            }
        }
        Flow::Continue(())
    }

    fn begin_movetext(&mut self, (): ()) -> Flow {
        flow(self.set_up())
    }

    fn san(&mut self, (): &mut (), SanPlus { san, .. }: SanPlus) -> Flow {
        if self.depth > 0 {
            return Flow::Continue(());
        }
        let mv = flow(match self.legal_move(san) {
            _ if self.has_ended => Err(self.bad_word("comes after the result")),
            _ if self.plies > MAX_PLIES => Err(self.bad_word("makes the game too long")),
            _ if self.seen != Seen::Nothing => Err(self.bad_word("lacks a space")),
            _ if san == San::Null => Err(self.bad_word("is a null move")),
            mv => mv.ok_or_else(|| self.bad_word("is not a legal move, or is ambiguous")),
        })?;
        self.keep(Some(mv));
        self.position.play_unchecked(mv);
        let end = self.words.as_slice().first().map_or(0, |(_, span)| span.end);
        self.game.end = Spot { move_end: Some(end), has_blunder_mark: false, note: end..end };
        (self.plies, self.seen, self.game.is_game) = (self.plies + 1, Seen::Move, true);
        Flow::Continue(())
    }

    fn nag(&mut self, (): &mut (), nag: Nag) -> Flow {
        if self.depth == 0 {
            self.game.end.has_blunder_mark |= nag == Nag::BLUNDER;
            self.seen = if self.seen == Seen::Move { Seen::Move } else { Seen::Glyph };
        }
        Flow::Continue(())
    }

    /// The end of a token.
    fn comment(&mut self, (): &mut (), _: RawComment<'_>) -> Flow {
        let Some((token, span)) = self.words.as_slice().first() else { return Flow::Continue(()) };
        let seen = std::mem::replace(&mut self.seen, Seen::Nothing);
        let is_like_move = || words::is_like_move(&self.text[span.clone()]);
        match token {
            Token::Unclosed => return flow(Err(BadRecord("a comment is not closed".into()))),
            _ if self.depth > 0 => {}
            Token::Word if seen != Seen::Move && !self.has_ended && is_like_move() => {
                return flow(Err(self.bad_word("is not a move in standard notation")));
            }
            // Glyphs that follow a move at once belong to it.
            Token::Word if seen == Seen::Glyph && self.game.end.move_end == Some(self.last_end) => {
                (self.game.end.move_end, self.game.end.note) = (Some(span.end), span.end..span.end);
            }
            Token::Comment => self.adopt_note(span),
            _ => {}
        }
        self.last_end = span.end;
        self.words.next();
        Flow::Continue(())
    }

    fn begin_variation(&mut self, (): &mut ()) -> Flow<Skip> {
        self.depth += 1;
        Flow::Continue(Skip(false))
    }

    fn end_variation(&mut self, (): &mut ()) -> Flow {
        self.depth = self.depth.saturating_sub(1);
        Flow::Continue(())
    }

    fn outcome(&mut self, (): &mut (), _: Outcome) -> Flow {
        self.has_ended |= self.depth == 0;
        Flow::Continue(())
    }

    fn end_game(&mut self, (): ()) -> Self::Output {
        Ok(())
    }
}
