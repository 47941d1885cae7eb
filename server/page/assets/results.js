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

/** In the order in which the server ranks by them. */
const DISTANCES = /** @type {const} */ (["dtm", "dtw", "dtc", "dtz"]);

/** A move that is known to be best, if there is one and the game is not over. @param {Report} report */
export function bestMove(report) {
  const { category, moves, insufficient_material } = report;
  const best = moves.find((move) => move.category !== "unknown");
  if (!best || insufficient_material) return undefined;
  // Unknown moves come before all but the wins. One of them may be the only good move, or the
  // longest defence.
  if (best !== moves[0] && best.category !== KEEPS_DRAW[category]) return undefined;
  if (best.category === "draw") return best;
  if (isWinning(best)) return makesProgress(best, report) ? best : undefined;
  return distanceOf(best) ? best : undefined;
}

/** A move may keep the win and yet go round in circles. @param {Move} first the first of the known moves @param {Report} report */
function makesProgress(first, report) {
  if (first.checkmate || first.variant_loss || (first.zeroing && first.category === "loss")) return true;
  const distance = distanceOf(first);
  if (!distance) return false;
  if (first.zeroing || Math.abs(first[distance] ?? 0) < Math.abs(report[distance] ?? 0)) return true;
  // Rounding can hide a step. The ranking can be trusted if it leaves out no move that may win.
  return report.moves.every((move) => move.category !== "unknown" && (distanceOf(move) || !isWinning(move)));
}

/** Also if the 50-move rule may save the opponent. @param {Move} move */
function isWinning({ category }) {
  return category.endsWith("loss");
}

/** The distance by which a move is ranked, if it has one. @param {Move} move */
function distanceOf(move) {
  return DISTANCES.find((name) => move[name] !== null);
}

/** What a slip among these moves throws away. @param {Move[]} moves @returns {Slip} */
export function slipAmong(moves) {
  const known = moves.filter(({ category }) => category !== "unknown");
  const most = Math.max(...known.map(({ category }) => WORTH[category]));
  const held = known.filter(({ category }) => WORTH[category] === most);
  return { lost: most > 0 ? "win" : "draw", held: held.map(({ san }) => san) };
}
