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
 * @property {string} [whyUnknown] a sentence, which gaps.js adds
 */
/** @typedef {{uci: string, san: string}} Notation */
/** @typedef {Evaluation & Notation & {zeroing: boolean}} Move */
/** @typedef {Evaluation & {moves: Move[]}} Report */
/** @typedef {{report: Report, timing: string, causes: string}} Reply with the Server-Timing and Why-Unknown headers */
/** @typedef {Report & {game: number, variant: string, fen: string, played: string | null, slip: boolean | null}} GamePosition */
/** @typedef {GamePosition | {error: string, fen: string, game?: number}} GameRecord */
/** @typedef {{name: string, pieces: number, wdl: boolean}} Endgame */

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
  const { headers } = response;
  return { report: await response.json(), timing: headers.get("server-timing") ?? "", causes: headers.get("why-unknown") ?? "" };
}

/**
 * The endgames whose results the server has.
 * @param {string} variant @param {AbortSignal} signal
 * @returns {Promise<Endgame[]>}
 */
export async function endgames(variant, signal) {
  const response = await request(`${variant}/endgames`, { signal, cache: "no-cache" });
  return (await response.json()).endgames.filter((/** @type {Endgame} */ { wdl }) => wdl);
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
  const response = await fetch(url, { cache: "no-store", ...options });
  if (response.ok) return response;
  // Anything but plain text is the error page of a proxy.
  const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Refusal(response.status, isOurs ? (await response.text()).trim() : "");
}
