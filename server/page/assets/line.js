// A line of moves and a place in it. A state is plain data, so a history entry can hold it, and
// it is never changed in place.

import { parseFen, play, writeFen } from "./position.js";

/** @import { Notation } from "./api.js" */
/** @import { Position } from "./position.js" */

/** @typedef {{lost: "win" | "draw", held: string[]}} Slip what a move threw away, and the moves that would have held it */
/** @typedef {Notation & {fen: string, slip?: Slip}} Step a move and the position after it; the first has no move */
/** @typedef {{line: Step[], note: string}} Game */

/**
 * @typedef {object} State
 * @property {number} id shared by all the states that come from one look-up
 * @property {string} variant it may be one that the server does not have
 * @property {Step[]} line
 * @property {number} ply the step on the board
 * @property {string} [pgn] a pasted game, which is kept to be judged in another variant
 * @property {Game} [game] that game once it has been read, which is kept while other moves are tried
 */

/** @param {string} variant @param {string} text a FEN, or what was meant as one @returns {State} */
export function startingAt(variant, text) {
  const position = parseFen(text);
  if (position && variant === "antichess") position.castling = "";
  return { id: Math.random(), variant, line: [{ uci: "", san: "", fen: position ? writeFen(position) : text }], ply: 0 };
}

/** Until the server has read the game, the board is empty. @param {string} variant @param {string} pgn @returns {State} */
export function unreadGame(variant, pgn) {
  return { ...startingAt(variant, ""), pgn };
}

/** @param {State} state */
export function fenOf({ line, ply }) {
  return line[ply].fen;
}

/** The line up to the board, and then `moves`. @param {State} state @param {Notation[]} moves */
export function continuedWith(state, moves) {
  const line = state.line.slice(0, state.ply + 1);
  let position = /** @type {Position} */ (parseFen(fenOf(state)));
  for (const { uci, san } of moves) {
    position = play(position, uci, state.variant);
    line.push({ uci, san, fen: writeFen(position) });
  }
  return line;
}

/** A move that the line or the game already has keeps what follows it. @param {State} state @param {Notation} move */
export function afterMove(state, move) {
  const ply = state.ply + 1;
  const played = [...state.line.slice(0, ply), move];
  const known = [state.line, state.game?.line ?? []].find((line) => sharedSteps(line, played) > ply);
  return { ...state, line: known ?? continuedWith(state, [move]), ply };
}

/** How many steps two lines from one position have in common. @param {Notation[]} one @param {Notation[]} other */
export function sharedSteps(one, other) {
  const parting = one.findIndex((step, ply) => step.uci !== other[ply]?.uci);
  return parting < 0 ? one.length : parting;
}

/** A step's move as it is printed, such as "12… Kd5??". @param {Step[]} line @param {number} ply */
export function printed(line, ply) {
  const { turn, fullmoves } = /** @type {Position} */ (parseFen(line[ply - 1].fen));
  const number = `${fullmoves}${turn === "w" ? "." : "…"}\u00a0`;
  return { turn, number, move: line[ply].san + (line[ply].slip ? "??" : "") };
}
