// Why the tables have no value for a position, in a club player's words.

import * as api from "./api.js";
import { play } from "./position.js";
import { ROLES, list } from "./words.js";

/** @import { Endgame, Reply } from "./api.js" */
/** @import { Position } from "./position.js" */

const NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven"];

/**
 * Gives all that is unknown in a reply its `whyUnknown`. The first cause holds for everything,
 * except for the moves that a later one names.
 * @param {Reply} reply @param {Position} position @param {string} variant @param {AbortSignal} signal
 */
export async function explainGaps({ report, causes }, position, variant, signal) {
  const [first, ...later] = causes.matchAll(/"([^"]*)"(?:;moves="([^"]*)")?/g);
  if (!first) return;
  // The list only refines the words, so the answer does not fail with it.
  const endgames = await api.endgames(variant, signal).catch(() => []);
  if (report.category === "unknown") report.whyUnknown = whyUnknown(first[1], position, variant, endgames);
  for (const move of report.moves.filter(({ category }) => category === "unknown")) {
    const [, cause] = later.find(([, , moves]) => moves?.split(" ").includes(move.uci)) ?? first;
    move.whyUnknown = whyUnknown(cause, play(position, move.uci, variant), variant, endgames);
  }
}

/**
 * @param {string} cause its table is the first that the search lacked, often that of a capture or a promotion
 * @param {Position} position @param {string} variant @param {Endgame[]} endgames those that the server has
 */
function whyUnknown(cause, { pieces }, variant, endgames) {
  if (cause === "castling rights") return "The tables leave out positions in which a side may still castle.";
  const limit = variant === "standard" ? 7 : 6;
  if (pieces.size > limit) {
    const most = endgames.at(-1)?.pieces ?? limit;
    return `There are too many pieces: Syzygy tables go up to ${limit}${most < limit ? `, and this server’s up to ${most}` : ""}.`;
  }
  const missing = cause.match(/^([KQRBNP]*)v([KQRBNP]*)\./)?.slice(1);
  if (!missing) return cause;
  const own = sidesOf(pieces);
  if (own.includes("")) return "One side has no pieces.";
  const hasOwn = endgames.some(({ name }) => name === `${own[0]}v${own[1]}` || name === `${own[1]}v${own[0]}`);
  if (!hasOwn) return `This server lacks the table for ${inWords(own)}.`;
  return `This server has the table for ${inWords(own)}, but lacks the one for ${inWords(missing)}, which can follow.`;
}

/** White's pieces and Black's, as a table's name has them. @param {Position["pieces"]} pieces */
function sidesOf(pieces) {
  const all = [..."KQRBNPkqrbnp"].flatMap((piece) => [...pieces.values()].filter((it) => it === piece)).join("");
  return [all.replace(/[a-z]/g, ""), all.replace(/[A-Z]/g, "").toUpperCase()];
}

/** ["KPP", "K"] is "king and two pawns against king". @param {string[]} sides */
function inWords(sides) {
  const armies = sides.map((letters) => {
    const groups = letters.toLowerCase().match(/(.)\1*/g) ?? [];
    return list(groups.map((group) => (group.length > 1 ? `${NUMBERS[group.length]} ${ROLES[group[0]]}s` : ROLES[group])), "and");
  });
  return armies.join(" against ");
}
