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
/** @typedef {{report: Report, timing: string}} Reply with the Server-Timing header */
/** @typedef {Report & {game: number, variant: string, fen: string, played: string | null, slip: boolean}} GamePosition */
/** @typedef {GamePosition | {error: string, fen: string, game?: number}} GameRecord */

/** A reply with a status other than 200. Its message is the server's own, if it gave one. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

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
 * @returns {Promise<Reply>}
 */
export async function probe(variant, fen, signal) {
  const response = await request(address(variant, fen), { signal });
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
  return (await (await request(address(`${variant}/mainline`, fen), { signal })).json()).mainline;
}

/**
 * The positions of the games in a PGN, as they arrive. Leaving the loop early ends the request.
 * @param {string} variant @param {string} pgn @param {AbortSignal} signal
 * @returns {AsyncGenerator<GameRecord>}
 */
export async function* gameRecords(variant, pgn, signal) {
  const { body } = await request(`${variant}/batch`, { method: "POST", body: pgn, signal });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    let unfinished = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) yield JSON.parse(line);
    }
    if (unfinished) yield JSON.parse(unfinished);
  } finally {
    await reader.cancel();
  }
}

/** @param {string} url @param {RequestInit} options */
async function request(url, options) {
  // A reply from the browser's cache would bring the timing of an older request.
  const response = await fetch(url, { ...options, cache: "no-store" });
  if (response.ok) return response;
  // Anything but plain text is the error page of a proxy.
  const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Refusal(response.status, isOurs ? (await response.text()).trim() : "");
}
