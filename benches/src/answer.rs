//! Reduces replies to digests, so that the answers of two servers can be compared.
//!
//! A digest leaves out what the API leaves open. That is the order of moves which tie on every rule
//! of the ranking, the wording of a refusal, and the fields that only one server has.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use shakmaty::{Board, Role, uci::UciMove};

use crate::workload::Request;

/// Stands for any number of replies, in any order.
#[derive(Clone, Copy, Default)]
pub struct Digest {
    /// Covers the statuses and every DTZ, which is all that the `baseline` server reports.
    pub distances: u64,
    /// Covers those, and also the other values, the categories and the order of moves.
    pub everything: u64,
}

impl Digest {
    pub fn add(&mut self, other: Digest) {
        self.distances = self.distances.wrapping_add(other.distances);
        self.everything = self.everything.wrapping_add(other.everything);
    }
}

/// What is kept of one reply's body.
#[derive(Clone, Default)]
pub struct Answer {
    pub digest: Digest,
    /// Whether the server said that it does not know the position's result.
    pub is_unknown: bool,
}

impl Answer {
    pub fn new(request: &Request, status: u16, body: &[u8]) -> Answer {
        let exchange = (request.path.as_str(), status);
        let Ok(mut root) = serde_json::from_slice::<Node>(body) else {
            let both = hash((exchange, (status == 200).then_some(body)));
            return Answer {
                digest: Digest { distances: both, everything: both },
                is_unknown: false,
            };
        };
        let is_unknown = root.category == Some("unknown");
        if leaves_category_open(root.moves.first().and_then(|best| best.category)) {
            root.category = None;
        }
        // The ranks are taken in the server's order. Moves that tie have equal ranks, so it makes
        // no difference which of them comes first.
        let ranks = root.moves.iter().map(|child| child.rank(request.board.as_ref()));
        let order = hash(Vec::from_iter(ranks));
        root.moves.sort_by_key(|child| child.uci);
        let distances = root.moves.iter().chain(&root.mainline).map(|it| (it.uci, it.dtz));
        let distances = hash((exchange, root.dtz, Vec::from_iter(distances)));
        Answer {
            digest: Digest { distances, everything: hash((exchange, order, root)) },
            is_unknown,
        }
    }
}

/// When the best move's category is uncertain, lila-tablebase passes that on to the position, while
/// syzring keeps what the position's own table says.
pub fn leaves_category_open(best: Option<&str>) -> bool {
    matches!(best, Some("unknown" | "maybe-win" | "maybe-loss"))
}

/// What decides the place of each move in a reply. Two moves tie if theirs are equal.
pub fn ranks(request: &Request, body: &[u8]) -> Vec<u64> {
    let root = serde_json::from_slice::<Node>(body).unwrap_or_default();
    root.moves.iter().map(|child| hash(child.rank(request.board.as_ref()))).collect()
}

/// A position, a move or a step of a mainline. Each has only some of these fields.
#[derive(Default, Deserialize, Hash)]
#[serde(default)]
struct Node<'a> {
    uci: &'a str,
    category: Option<&'a str>,
    checkmate: bool,
    stalemate: bool,
    variant_win: bool,
    variant_loss: bool,
    insufficient_material: bool,
    conversion: bool,
    zeroing: bool,
    dtz: Option<i32>,
    precise_dtz: Option<i32>,
    dtm: Option<i32>,
    dtw: Option<i32>,
    dtc: Option<i32>,
    moves: Vec<Node<'a>>,
    mainline: Vec<Node<'a>>,
    winner: Option<&'a str>,
}

impl Node<'_> {
    /// Everything that decides where this move stands in the list.
    fn rank(&self, board: Option<&Board>) -> impl Hash {
        let (captured, promotion) = match (self.uci.parse(), board) {
            (Ok(UciMove::Normal { to, promotion, .. }), Some(board)) if self.conversion => {
                // A conversion to an empty square that is no promotion is an en passant capture.
                (board.role_at(to).or(promotion.is_none().then_some(Role::Pawn)), promotion)
            }
            _ => (None, None),
        };
        let ends = [self.checkmate, self.variant_loss, self.variant_win, self.stalemate];
        let flags = [self.insufficient_material, self.conversion, self.zeroing];
        let distances = [self.dtm.or(self.dtw), self.dtc, self.dtz];
        (self.category, ends, flags, distances, captured, promotion)
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
