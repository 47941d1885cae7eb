// An answer in a club player's words. The API gives a move's result for the opponent; here it is
// for the mover.

import { sideOf } from "./position.js";

/** @import { Evaluation, Move, Report } from "./api.js" */
/** @import { Slip } from "./line.js" */
/** @import { Position } from "./position.js" */

/** @typedef {"win" | "cursed" | "draw" | "blessed" | "loss" | "unknown"} Tone */
/** @typedef {{tone: Tone, heading: string, verdict: string}} Result */

export const SIDES = { w: "White", b: "Black" };
/** @type {Record<string, string>} */
export const ROLES = { k: "king", q: "queen", r: "rook", b: "bishop", n: "knight", p: "pawn" };

/**
 * By the category after a move, best for the mover first. `heading` stands over such moves, and
 * `verdict` describes such a position, with "#" for its winner.
 * @type {Record<string, Result>}
 */
export const RESULTS = {
  loss: { tone: "win", heading: "Winning", verdict: "# wins" },
  "syzygy-loss": { tone: "win", heading: "Winning, or just too slow for the 50-move rule", verdict: "# wins, or is just too slow for the 50-move rule" },
  "maybe-loss": { tone: "win", heading: "Winning, if the 50-move rule allows", verdict: "# wins, if the 50-move rule allows" },
  unknown: { tone: "unknown", heading: "Unknown", verdict: "Unknown" },
  "blessed-loss": { tone: "cursed", heading: "Winning, but for the 50-move rule", verdict: "Draw: # would win, but for the 50-move rule" },
  draw: { tone: "draw", heading: "Drawing", verdict: "Draw" },
  "cursed-win": { tone: "blessed", heading: "Saved by the 50-move rule", verdict: "Draw: # would win, but for the 50-move rule" },
  "maybe-win": { tone: "loss", heading: "Losing, unless saved by the 50-move rule", verdict: "# wins, if the 50-move rule allows" },
  "syzygy-win": { tone: "loss", heading: "Losing, or just saved by the 50-move rule", verdict: "# wins, or is just too slow for the 50-move rule" },
  win: { tone: "loss", heading: "Losing", verdict: "# wins" },
};

/** @param {Evaluation} evaluation */
export function result({ category }) {
  return RESULTS[category];
}

/** As in "white queen". @param {string} piece */
export function pieceName(piece) {
  return `${SIDES[sideOf(piece)].toLowerCase()} ${ROLES[piece.toLowerCase()]}`;
}

/** @param {Evaluation} evaluation @param {Position["turn"]} turn */
export function verdict({ category, wdl }, turn) {
  // An unknown move hides the category, but the position's own value still tells much.
  const kind = category === "unknown" && wdl ? (wdl > 0 ? "maybe-win" : "maybe-loss") : category;
  const whiteWins = kind.endsWith("win") === (turn === "w");
  return RESULTS[kind].verdict.replace("#", whiteWins ? "White" : "Black");
}

/** Why the game is over, or else whose move it is and how far there is to go. @param {Report} it @param {Position} position */
export function reason(it, { turn, halfmoves }) {
  const side = SIDES[turn];
  if (it.checkmate) return `${side} is checkmated.`;
  // Only atomic chess has a loss by its own rule, and only antichess a win.
  if (it.variant_loss) return `${side}’s king has exploded.`;
  if (it.variant_win) return `${side} has ${it.stalemate ? "no legal move" : "no pieces left"}, which wins in antichess.`;
  if (it.stalemate) return `${side} is stalemated.`;
  if (it.insufficient_material) return "Neither side can win with these pieces.";
  const clock = verdict(it, turn).includes("50-move") && `The 50-move clock stands at ${count(halfmoves, "half-move")}, and runs out at 100.`;
  return [`${side} to move.`, it.whyUnknown ?? distance(it), clock].filter(Boolean).join(" ");
}

/** @param {Evaluation} it */
function distance({ dtm, dtw, dtc, dtz, precise_dtz }) {
  const sentences = [];
  if (dtm) sentences.push(`Mate in ${Math.ceil(Math.abs(dtm) / 2)}.`);
  if (dtw) sentences.push(`The game ends in ${count(Math.abs(dtw), "half-move")}.`);
  if (dtc) sentences.push(`A capture, promotion or mate in ${count(Math.abs(dtc), "move")}.`);
  if (dtz) sentences.push(`A capture, pawn move or mate in ${precise_dtz === null ? "about " : ""}${count(Math.abs(dtz), "half-move")} (DTZ).`);
  return sentences.join(" ");
}

/** How a move ends the game, or else the distances after it. @param {Move} move */
export function moveFacts(move) {
  if (move.checkmate) return ["checkmate"];
  if (move.variant_loss) return ["explodes the king"];
  if (move.variant_win) return [move.stalemate ? "leaves no legal move" : "takes the last piece"];
  if (move.stalemate) return ["stalemate"];
  if (move.insufficient_material) return ["nobody can win"];
  /** @type {[string, number | null][]} */
  const distances = [["DTM ", move.dtm], ["DTW ", move.dtw], ["DTC ", move.dtc], [move.precise_dtz === null ? "DTZ ~" : "DTZ ", move.dtz]];
  const facts = distances.flatMap(([name, value]) => (value ? [name + Math.abs(value)] : []));
  // DTZ starts afresh after such a move, which is why a large one can head the list.
  return move.zeroing && move.dtz ? [move.san.includes("x") ? "capture" : "pawn move", ...facts] : facts;
}

/** @param {string} move as it is printed @param {Slip} slip */
export function slip(move, { lost, held }) {
  const named = held.length > 5 ? [...held.slice(0, 4), `${held.length - 4} other moves`] : held;
  return `${move} throws away the ${lost}. ${list(named, "or")} would have held it.`;
}

/** @param {string} timing a Server-Timing header */
export function cost(timing) {
  const [reads, ms] = ["reads;desc", "total;dur"].map((key) => Number(timing.match(`\\b${key}="?([\\d.]+)`)?.[1]));
  // A proxy may have dropped the header.
  if (Number.isNaN(reads + ms)) return "";
  const time = ms < 1 ? "under a millisecond" : count(Math.round(ms), "millisecond");
  return `The server answered from ${reads > 0 ? "its disks" : "memory"} in ${time}.`;
}

/** @param {number} number @param {string} noun */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string[]} items @param {"and" | "or"} conjunction */
export function list(items, conjunction) {
  return items.length > 1 ? `${items.slice(0, -1).join(", ")} ${conjunction} ${items.at(-1)}` : items.join("");
}
