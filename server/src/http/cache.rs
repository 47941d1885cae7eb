//! The cache of encoded replies that all workers share.
//!
//! Requests that miss on one key at the same time do the work once. If the one doing it fails, or
//! its client hangs up, one of the others takes over. Failures are never stored, nor are replies
//! that rest on an unchecked table.

use std::sync::Arc;

use quick_cache::sync::Cache;
use shakmaty::{
    Bitboard, Board, Color, Position, Square,
    variant::{Variant, VariantPosition},
};

use super::{encoded::Encoded, failure::Failure};
use crate::query::{document::Format, question::Question};

pub type Key = (Identity, Question, Format);

/// All of a position that an answer can depend on. Equivalent FENs have equal identities.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    variant: Variant,
    board: Board,
    turn: Color,
    castling_rights: Bitboard,
    en_passant: Option<Square>,
    halfmoves: u32,
}

impl Identity {
    pub fn of(position: &VariantPosition) -> Identity {
        Identity {
            variant: position.variant(),
            board: position.board().clone(),
            turn: position.turn(),
            castling_rights: position.castles().castling_rights(),
            en_passant: position.legal_ep_square(),
            halfmoves: position.halfmoves(),
        }
    }
}

pub struct ReplyCache {
    /// `None` when the cache is off, so that workers then share nothing.
    entries: Option<Cache<Key, Arc<Encoded>>>,
}

impl ReplyCache {
    /// A cache of at most about `capacity` replies.
    pub fn new(capacity: usize) -> ReplyCache {
        ReplyCache { entries: (capacity > 0).then(|| Cache::new(capacity)) }
    }

    pub fn is_on(&self) -> bool {
        self.entries.is_some()
    }

    /// The stored reply, or else the one that `produce` makes. That gets the key, if others can wait
    /// for its reply.
    pub async fn get_or_produce(
        &self,
        key: impl FnOnce() -> Key,
        produce: impl AsyncFnOnce(Option<&Key>) -> Result<Encoded, Failure>,
    ) -> Result<Arc<Encoded>, Failure> {
        let Some(entries) = &self.entries else { return produce(None).await.map(Arc::new) };
        let key = key();
        let vacancy = match entries.get_value_or_guard_async(&key).await {
            Ok(stored) => return Ok(stored),
            Err(vacancy) => vacancy,
        };
        let reply = Arc::new(produce(Some(&key)).await?);
        // This hands it to those who wait. It fails only if the key was removed meanwhile, and then
        // it should stay out.
        if vacancy.insert(Arc::clone(&reply)).is_ok() && reply.unchecked {
            entries.remove(&key);
        }
        Ok(reply)
    }

    pub fn len(&self) -> usize {
        self.entries.as_ref().map_or(0, Cache::len)
    }

    /// Forgets all replies. Those that are being made still reach the requests that already wait
    /// for them, but are not stored.
    pub fn clear(&self) {
        if let Some(entries) = &self.entries {
            entries.clear();
        }
    }
}
