//! The client of an Op1 server, which knows the distance to conversion of some 8-piece endgames.
//!
//! Connections are kept and shared by all workers. Dropping a question's future ends its exchange.

use std::{collections::HashMap, error::Error, time::Duration};

use anyhow::{Context, ensure};
use reqwest::{Client, Url, header::ACCEPT};
use serde::Deserialize;
use shakmaty::{Bitboard, Board, Chess, Color, EnPassantMode, Position, fen::Fen};
use syzring_engine::Scope;
use syzring_remote::{Login, client_builder, has_root_certificates, login_for};
use tokio::{sync::Semaphore, time};

use super::distances::{Distances, wanted};
use crate::query::{document::uci, error::SourceError, question::DtcMode};

const METRIC: &str = "dtc";
/// How long one question may take in all, including any wait for a connection.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 256;
/// Questions that may have a connection or wait for one. More are refused.
const MAX_QUESTIONS: usize = 4096;
/// A position has at most 218 moves, which take about 3 KiB.
const MAX_REPLY_BYTES: usize = 64 << 10;

pub struct Op1 {
    /// The URL may hold credentials, which reqwest moves to an `Authorization` header.
    endpoint: Url,
    /// From the environment, if the URL has none.
    login: Option<Login>,
    client: Client,
    questions: Semaphore,
    connections: Semaphore,
}

#[derive(Deserialize)]
struct Reply {
    root: Option<i32>,
    children: HashMap<String, Option<i32>>,
}

impl Op1 {
    /// Does not connect: the Op1 server may well start after this one.
    ///
    /// The URL is parsed here and not by clap, whose complaint would repeat any password in it.
    pub fn new(endpoint: &str) -> anyhow::Result<Op1> {
        let endpoint =
            Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint =
            endpoint.context("--op1-endpoint must be a URL such as http://127.0.0.1:9999/probe")?;
        // Redirects are not followed, so plain HTTP never needs a certificate.
        ensure!(
            endpoint.scheme() == "http" || has_root_certificates(),
            "--op1-endpoint is https, and the system has no root certificates"
        );
        let login = login_for(&endpoint)?.filter(|_| !endpoint.authority().contains('@'));
        let client = client_builder(false)?.pool_max_idle_per_host(MAX_CONNECTIONS).build()?;
        let [questions, connections] = [MAX_QUESTIONS, MAX_CONNECTIONS].map(Semaphore::new);
        Ok(Op1 { endpoint, login, client, questions, connections })
    }

    pub(super) async fn ask(
        &self,
        position: &Chess,
        scope: Scope,
        mode: DtcMode,
    ) -> Result<Distances, SourceError> {
        if !is_worth_asking(position, scope, mode) {
            return Ok(Distances::default());
        }
        let Ok(_admitted) = self.questions.try_acquire() else {
            return Err(SourceError::Overloaded { metric: METRIC });
        };
        let late = |_| Err(format!("did not reply within {} s", TIMEOUT.as_secs()));
        let reply = time::timeout(TIMEOUT, self.exchange(position)).await.unwrap_or_else(late);
        let Reply { root, children } = reply.map_err(|problem| SourceError::Failed {
            metric: METRIC,
            cause: format!("the Op1 server {problem}"),
        })?;

        let mut distances = Vec::from_iter(root.map(|dtc| (None, dtc)));
        for mv in position.legal_moves() {
            if let Some(&Some(dtc)) = children.get(&uci(mv).to_string()) {
                distances.push((Some(mv), dtc));
            }
        }
        Ok(Distances(distances))
    }

    /// Sends one request and parses the reply. An error completes the sentence "the Op1 server
    /// ...".
    async fn exchange(&self, position: &Chess) -> Result<Reply, String> {
        let _connection = self.connections.acquire().await;
        let mut url = self.endpoint.clone();
        let fen = Fen::from_position(position, EnPassantMode::Legal);
        url.query_pairs_mut().append_pair("fen", &fen.to_string());
        let mut request = self.client.get(url).header(ACCEPT, "application/json");
        if let Some(Login { user, password }) = &self.login {
            request = request.basic_auth(user, Some(password));
        }
        let mut response = request.send().await.map_err(|error| {
            let problem = if error.is_connect() { "cannot be reached" } else { "did not reply" };
            log_details(problem, &error.without_url())
        })?;
        if !response.status().is_success() {
            return Err(format!("replied with status {}", response.status().as_u16()));
        }
        let mut body = Vec::new();
        let broke_off =
            |error: reqwest::Error| log_details("broke off its reply", &error.without_url());
        while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(format!("replied with more than {} KiB", MAX_REPLY_BYTES >> 10));
            }
        }
        serde_json::from_slice(&body).map_err(|error| log_details("sent a malformed reply", &error))
    }
}

/// Logs the details, which may name hosts, and returns the part that a client may see.
fn log_details(problem: &str, error: &(dyn Error + 'static)) -> String {
    let root_cause = anyhow::Chain::new(error).last().unwrap_or(error).to_string();
    // The complaint about a malformed reply may quote all of it.
    tracing::warn!("the Op1 server {problem}: {root_cause:.200}");
    problem.to_owned()
}

/// Whether the server may know the position, or one of the positions after its moves.
fn is_worth_asking(position: &Chess, scope: Scope, mode: DtcMode) -> bool {
    // A move captures at most one piece, so from more than 9 pieces no move reaches 8.
    let pieces = position.board().occupied().count();
    let in_reach = match mode {
        DtcMode::Never => false,
        DtcMode::Auxiliary => matches!(pieces, 8 | 9),
        DtcMode::Always => pieces <= 9,
    };
    in_reach && wanted(position, scope).any(|(_, position)| is_covered(&position, mode))
}

fn is_covered(position: &Chess, mode: DtcMode) -> bool {
    let board = position.board();
    !position.castles().any()
        && match board.occupied().count() {
            ..8 => mode == DtcMode::Always,
            8 => has_opposing_pawns(board) && !Color::ALL.iter().any(|&side| is_weak(board, side)),
            _ => false,
        }
}

/// Whether a black pawn stands somewhere ahead of a white one, on its file.
fn has_opposing_pawns(board: &Board) -> bool {
    let [white, black] = Color::ALL.map(|side| board.by_piece(side.pawn()));
    white.into_iter().any(|pawn| {
        let on_file = black & Bitboard::from_file(pawn.file());
        on_file.last().is_some_and(|furthest| furthest > pawn)
    })
}

/// Whether the side has no more than a king and a pawn.
fn is_weak(board: &Board, side: Color) -> bool {
    let others = board.by_color(side).without(board.kings());
    others.is_subset(board.pawns()) && !others.more_than_one()
}

#[cfg(test)]
mod tests {
    use shakmaty::CastlingMode;

    use super::*;

    #[test]
    fn the_server_is_asked_only_for_what_it_covers() {
        let no_moves = Scope { moves: false, ..Scope::FULL };
        // With dtc=auxiliary, the same without moves, and with dtc=always.
        for (fen, expected) in [
            ("1r2k1n1/4p3/8/8/8/8/4P3/1R2K1N1 w - -", [true, true, true]),
            ("1r2k1n1/3p4/8/8/8/8/4P3/R3K1N1 w - -", [false, false, false]),
            // The pawns have passed each other.
            ("1r4nk/8/4P3/8/8/4p3/8/R5NK w - -", [false, false, false]),
            // Black has only a pawn.
            ("7k/4p3/8/8/8/8/4P3/RNB1KB2 w - -", [false, false, false]),
            // Not covered, but a capture leaves 7 pieces.
            ("1r2k1n1/3p4/8/8/8/8/4P3/1R2K1N1 w - -", [false, false, true]),
            // Nine pieces, with a capture and without.
            ("1r2k1n1/4p3/8/8/8/8/4PP2/1R2K1N1 w - -", [true, false, true]),
            ("1r2k1n1/4p3/8/8/8/8/4PP2/R3K1N1 w - -", [false, false, false]),
            // A king move gives up White's right to castle, but not Black's.
            ("1r2k1n1/4p3/8/8/8/8/4P3/R3K1N1 w Q -", [true, false, true]),
            ("r3k1n1/4p3/8/8/8/8/4P3/1R2K1N1 w q -", [false, false, false]),
            ("8/8/8/8/8/4k3/8/5K1Q w - -", [false, false, true]),
        ] {
            let setup: Fen = fen.parse().unwrap();
            let position = setup.into_position(CastlingMode::Standard).unwrap();
            let asked = [
                is_worth_asking(&position, Scope::FULL, DtcMode::Auxiliary),
                is_worth_asking(&position, no_moves, DtcMode::Auxiliary),
                is_worth_asking(&position, Scope::FULL, DtcMode::Always),
            ];
            assert_eq!(asked, expected, "{fen}");
            assert!(!is_worth_asking(&position, Scope::FULL, DtcMode::Never));
        }
    }
}
