// What the categories of an answer mean for the choice of a move.

/** @import { Move, Report } from "./api.js" */
/** @import { Slip } from "./line.js" */

/**
 * What a move is worth to the mover under the 50-move rule, by the category after it.
 * @type {Record<string, number>}
 */
const WORTH = {
  loss: 2,
  "syzygy-loss": 1,
  "maybe-loss": 1,
  "blessed-loss": 0,
  draw: 0,
  "cursed-win": 0,
  "maybe-win": -1,
  "syzygy-win": -1,
  win: -2,
};

/**
 * The category that a move must lead to, to keep each kind of draw.
 * @type {Record<string, string>}
 */
const KEEPS_DRAW = { "cursed-win": "blessed-loss", draw: "draw", "blessed-loss": "cursed-win" };

/** A move that is known to be best, if there is one and the game is not over. @param {Report} report */
export function bestMove({ category, moves, insufficient_material }) {
  const best = moves.find((move) => move.category !== "unknown");
  if (!best || insufficient_material) return undefined;
  // Unknown moves come before all but the wins. One of them may be the only good move, or the
  // longest defence.
  if (best !== moves[0] && best.category !== KEEPS_DRAW[category]) return undefined;
  // Without a distance, the first move may only go round in circles.
  const isRanked = [best.dtz, best.dtm, best.dtw, best.dtc].some((distance) => distance !== null);
  return isRanked || best.category === "draw" || (best.zeroing && best.category === "loss") ? best : undefined;
}

/** What a slip among these moves throws away. @param {Move[]} moves @returns {Slip} */
export function slipAmong(moves) {
  const known = moves.filter(({ category }) => category !== "unknown");
  const most = Math.max(...known.map(({ category }) => WORTH[category]));
  const held = known.filter(({ category }) => WORTH[category] === most);
  return { lost: most > 0 ? "win" : "draw", held: held.map(({ san }) => san) };
}
