// Turns the server's reading of a PGN into a line to step through.

import { Refusal } from "./api.js";
import { Unanswerable, reworded } from "./failures.js";
import { variantNamed } from "./input.js";
import { VARIANTS, parseFen } from "./position.js";
import { slipAmong } from "./results.js";
import { count } from "./words.js";

/** @import { GamePosition, GameRecord } from "./api.js" */
/** @import { State, Step } from "./line.js" */

/** A batch has begun with status 200 by the time that a disk fails, so only the message tells. */
const SERVER_FAULT = /\bdisks\b|\.\wtb[wz]\b/;
const VARIANT_TAG = /\[\s*Variant\s*"([^"]*)"\s*\]/gi;

/** The variant in the tags of a single game, if it is one that has tables. @param {string} pgn */
export function taggedVariant(pgn) {
  const [tag] = pgn.matchAll(VARIANT_TAG);
  return tag && tagSections(pgn) === 1 ? VARIANTS.find((variant) => variant === variantNamed(tag[1])) : undefined;
}

/** The server obeys a tag before the route, so a variant that the user chooses must be in both. @param {string} variant @param {string} pgn */
export function taggedAs(variant, pgn) {
  return pgn.replace(VARIANT_TAG, `[Variant "${variant}"]`);
}

/**
 * Opens the first game that reaches the tables, at its first position in them.
 * @param {AsyncIterable<GameRecord>} records @param {string} pgn the text that they are for
 * @returns {Promise<Pick<State, "variant" | "line" | "game">>}
 */
export async function readGame(records, pgn) {
  /** @type {GamePosition[]} */
  const positions = [];
  let [games, fault] = [tagSections(pgn), ""];
  let [hasFewPieces, whyCutShort] = [false, ""];
  for await (const record of records) {
    // The same route takes lists of FENs, and falls back on that reading.
    if (!record.game) throw new Unanswerable("That cannot be read as a game. A PGN begins with its tags, or with a numbered move.");
    games = Math.max(games, record.game);
    if (positions.length > 0 && record.game !== positions[0].game) break;
    if ("error" in record) {
      if (SERVER_FAULT.test(record.error)) throw new Refusal(500, record.error);
      const why = reworded(record.error, parseFen(record.fen));
      if (positions.length > 0) {
        whyCutShort = `The game is not judged, since it cannot be read to its end. ${why}`;
        break;
      }
      fault = `Part of the text could not be read. ${why}`;
    } else {
      hasFewPieces = true;
      if (positions.length > 0 || record.category !== "unknown") positions.push(record);
    }
  }
  if (positions.length === 0) throw new Unanswerable(fault || whyOutside(games > 1, hasFewPieces));

  const [{ variant, game }] = positions;
  const line = steps(positions);
  const others = games > 1 ? `The text has several games. Only game ${game} is shown, the first to reach the tables.` : "";
  const note = [whyCutShort || tally(positions, line), others, fault].filter(Boolean).join(" ");
  return { variant, line, game: { line, note } };
}

/** A game that never gets down to seven pieces leaves no trace in the reply, so only its tags tell of it. @param {string} pgn */
function tagSections(pgn) {
  return pgn.match(/(?:\[\w+\s+"(?:[^"\\\n]|\\.)*"\]\s*)+/g)?.length ?? 0;
}

/** @param {boolean} areSeveral @param {boolean} hasFewPieces */
function whyOutside(areSeveral, hasFewPieces) {
  const opening = areSeveral ? "None of these games reaches the tables" : "This game never reaches the tables";
  return `${opening}: ${hasFewPieces ? "this server has none for the endgames that arise" : "more than seven pieces stay on the board"}.`;
}

/** @param {GamePosition[]} positions @returns {Step[]} */
function steps(positions) {
  return positions.map(({ fen }, ply) => {
    if (ply === 0) return { uci: "", san: "", fen };
    const { moves, played, slip } = positions[ply - 1];
    const uci = played ?? "";
    const san = uci === "0000" ? "--" : (moves.find((move) => move.uci === uci)?.san ?? uci);
    return { uci, san, fen, slip: slip ? slipAmong(moves) : undefined };
  });
}

/** @param {GamePosition[]} positions @param {Step[]} line */
function tally(positions, line) {
  if (line.length === 1) return "The game reaches the tables only in its last position.";
  const slips = line.filter(({ slip }) => slip).length;
  // Without a distance, a win that is thrown away may have been too slow anyway.
  const gaps = positions.some(({ category }) => category === "unknown" || category.startsWith("maybe")) ? " Some of its moves cannot be judged, for lack of tables." : "";
  return `The game has ${slips > 0 ? count(slips, "slip") : "no slips"} within the tables.${gaps}`;
}
