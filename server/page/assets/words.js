// An answer in words. The API gives a move's result for the opponent; here it is for the mover.

/** @import { Evaluation, Report } from "./api.js" */

/** @typedef {"win" | "cursed" | "draw" | "blessed" | "loss" | "unknown"} Tone */
/** @typedef {{tone: Tone, heading: string, verdict: string}} Result */

/**
 * By the category after a move, best for the mover first. `heading` stands over such moves, and
 * `verdict` describes such a position, with "#" for its winner.
 * @type {Record<string, Result>}
 */
export const RESULTS = {
  loss: { tone: "win", heading: "Winning", verdict: "# wins" },
  "syzygy-loss": { tone: "win", heading: "Winning, or one ply too slow", verdict: "# wins, or is one ply too slow" },
  "maybe-loss": { tone: "win", heading: "Winning, if the clock allows", verdict: "# wins, if the clock allows" },
  unknown: { tone: "unknown", heading: "Unknown", verdict: "Unknown" },
  "blessed-loss": { tone: "cursed", heading: "Winning, but for the 50-move rule", verdict: "Draw: # would win, but for the 50-move rule" },
  draw: { tone: "draw", heading: "Drawing", verdict: "Draw" },
  "cursed-win": { tone: "blessed", heading: "Saved by the 50-move rule", verdict: "Draw: # would win, but for the 50-move rule" },
  "maybe-win": { tone: "loss", heading: "Losing, unless the clock runs out", verdict: "# wins, if the clock allows" },
  "syzygy-win": { tone: "loss", heading: "Losing, or saved by one ply", verdict: "# wins, or is one ply too slow" },
  win: { tone: "loss", heading: "Losing", verdict: "# wins" },
};

/** @param {Evaluation} evaluation */
export function result({ category }) {
  return RESULTS[category];
}

/** @param {Evaluation} evaluation @param {"w" | "b"} turn */
export function verdict({ category, wdl }, turn) {
  // An unknown move hides the category, but the position's own value still tells much.
  const kind = category === "unknown" && wdl ? (wdl > 0 ? "maybe-win" : "maybe-loss") : category;
  const whiteWins = kind.endsWith("win") === (turn === "w");
  return RESULTS[kind].verdict.replace("#", whiteWins ? "White" : "Black");
}

/**
 * The category that a move must lead to, to achieve one that is certain.
 * @type {Record<string, string>}
 */
const OPPOSITES = { win: "loss", "cursed-win": "blessed-loss", draw: "draw", "blessed-loss": "cursed-win", loss: "win" };

/**
 * The first move, if it is known. If not, the one good move may be among the unknown ones, so a
 * later move counts only if it achieves the position's own result.
 * @param {Report} report
 */
export function bestMove({ category, moves }) {
  const best = moves.find((move) => move.category !== "unknown");
  return best === moves[0] || best?.category === OPPOSITES[category] ? best : undefined;
}

/** How the game has ended, or else the distances. @param {Evaluation} it */
export function facts(it) {
  if (it.checkmate) return ["checkmate"];
  if (it.variant_win || it.variant_loss) return ["game over"];
  if (it.stalemate) return ["stalemate"];
  if (it.insufficient_material) return ["insufficient material"];
  /** @type {[string, number | null][]} */
  const distances = [["DTM ", it.dtm], ["DTW ", it.dtw], ["DTC ", it.dtc], [it.precise_dtz === null ? "DTZ ~" : "DTZ ", it.dtz]];
  return distances.flatMap(([name, value]) => (value ? [name + Math.abs(value)] : []));
}

/** @param {string} timing a Server-Timing header */
export function cost(timing) {
  const [reads, rounds, ms] = ["reads;desc", "rounds;desc", "total;dur"].map((key) =>
    Number(timing.match(`\\b${key}="?([\\d.]+)`)?.[1]),
  );
  // A proxy may have dropped the header.
  if (Number.isNaN(reads + rounds + ms)) return "";
  const time = `${ms.toFixed(ms < 10 ? 2 : 0)} ms in the server`;
  const work = `${count(reads, "read")} in ${count(rounds, "round")} · ${time}`;
  return timing.includes("cache;desc=hit") ? `${work} · from the reply cache` : work;
}

/** @param {number} number @param {string} noun */
function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
