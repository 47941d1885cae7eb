// The server's replies, and how they are fetched.

/**
 * @typedef {object} Evaluation
 * @property {boolean} checkmate
 * @property {boolean} stalemate
 * @property {boolean} variant_win
 * @property {boolean} variant_loss
 * @property {boolean} insufficient_material
 * @property {number | null} [wdl]
 * @property {number | null} dtz
 * @property {number | null} precise_dtz
 * @property {number | null} dtm
 * @property {number | null} dtw
 * @property {number | null} dtc
 * @property {string} category
 * @property {string} [whyUnknown] added here, from the reply's header
 */
/** @typedef {{uci: string, san: string}} Notation */
/** @typedef {Evaluation & Notation & {zeroing: boolean}} Move */
/** @typedef {Evaluation & {moves: Move[]}} Report */

/** @param {string} route @param {string} fen */
export function address(route, fen) {
  return `${route}?fen=${escapeFen(fen)}`;
}

/** Keeps a FEN readable in an address. @param {string} fen */
export function escapeFen(fen) {
  return encodeURIComponent(fen).replaceAll("%2F", "/").replaceAll("%20", "_");
}

/**
 * @param {string} variant @param {string} fen @param {AbortSignal} signal
 * @returns {Promise<{report: Report, timing: string}>} with the Server-Timing header
 */
export async function probe(variant, fen, signal) {
  const response = await get(address(variant, fen), signal);
  const report = await response.json();
  addCauses(report, response.headers.get("why-unknown") ?? "");
  return { report, timing: response.headers.get("server-timing") ?? "" };
}

/**
 * The header's first cause holds for all that is unknown, except for the moves that a later one names.
 * @param {Report} report @param {string} header
 */
function addCauses(report, header) {
  const causes = [...header.matchAll(/"([^"]*)"(?:;moves="([^"]*)")?/g)];
  if (report.category === "unknown") report.whyUnknown = causes[0]?.[1];
  for (const move of report.moves.filter(({ category }) => category === "unknown")) {
    move.whyUnknown = (causes.find(([, , moves]) => moves?.split(" ").includes(move.uci)) ?? causes[0])?.[1];
  }
}

/**
 * @param {string} variant @param {string} fen @param {AbortSignal} signal
 * @returns {Promise<Notation[]>}
 */
export async function mainline(variant, fen, signal) {
  return (await (await get(address(`${variant}/mainline`, fen), signal)).json()).mainline;
}

/** Throws an error whose message is fit to show. @param {string} url @param {AbortSignal} signal */
async function get(url, signal) {
  // A reply from the browser's cache would bring the timing of an older request.
  const response = await fetch(url, { signal, cache: "no-store" }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  // Anything but plain text is the error page of a proxy.
  const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Error(isOurs ? (await response.text()).trim() : `The server replied with status ${response.status}.`);
}
