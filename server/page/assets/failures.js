// Why there is no answer, in a club player's words. The server's own messages are for programs.

import { Refusal } from "./api.js";
import { coordinates, sideOf } from "./position.js";
import { SIDES, list } from "./words.js";

/** @import { Position } from "./position.js" */

/** What is wrong with the question, in words that are fit to show. Asking again would not help. */
export class Unanswerable extends Error {}

/** @type {Record<number, string | undefined>} */
const BY_STATUS = {
  413: "That text is too long for this server. Paste one game at a time.",
  414: "That text is too long to be a FEN.",
  429: "The server is busy.",
  500: "The server could not read its tables.",
  503: "The server is busy.",
  504: "The server took too long to answer.",
};

/**
 * @param {unknown} error @param {Position} [position] the one that was asked about
 * @returns {{text: string, mayPass: boolean}}
 */
export function explain(error, position) {
  if (error instanceof Unanswerable) return { text: error.message, mayPass: false };
  if (error instanceof SyntaxError) return { text: "The server’s reply could not be read.", mayPass: true };
  if (!(error instanceof Refusal)) return { text: "The server cannot be reached.", mayPass: true };
  const { status, message } = error;
  const text = BY_STATUS[status] ?? reworded(message, position) ?? `The server replied with status ${status}.`;
  return { text, mayPass: status >= 500 || status === 408 || status === 429 };
}

/** @param {string} message the server's @param {Position} [position] */
export function reworded(message, position) {
  const [kind, detail] = message.split(/: (.*)/s);
  if (kind === "illegal position") {
    const faults = position ? detail.split(", ").map((rule) => brokenRule(rule, position)) : [];
    return faults.find(Boolean) ?? "This position cannot arise in a game.";
  }
  if (kind === "invalid FEN") return `That is not a valid FEN: ${detail}.`;
  if (message.startsWith("batches are turned off")) return "This server does not read games. Paste a FEN, or set up the position.";
  if (/^the table .* is missing/.test(message)) return "The best line leads to an endgame whose table this server lacks.";
  return message ? `${message[0].toUpperCase()}${message.slice(1)}.` : undefined;
}

/** The server names only the rule. The board tells who breaks it. @param {string} rule @param {Position} position */
function brokenRule(rule, { pieces, turn }) {
  /** @param {string} piece */
  const squaresOf = (piece) => [...pieces.keys()].filter((square) => pieces.get(square) === piece);
  /** @param {(king: string) => boolean} isAtFault */
  const sides = (isAtFault) => ["K", "k"].filter(isAtFault).map((king) => SIDES[sideOf(king)]);
  /** @param {string[]} names */
  const have = (names) => (names.length > 1 ? "Both sides have" : `${names[0] ?? "One side"} has`);

  switch (rule) {
    case "empty board":
      return "The board is empty.";
    case "missing king": {
      const kingless = sides((king) => squaresOf(king).length === 0);
      return kingless.length > 1 ? "Both kings are missing." : `${kingless[0]}’s king is missing.`;
    }
    case "too many kings":
      return `${have(sides((king) => squaresOf(king).length > 1))} more than one king.`;
    case "pawns on backrank": {
      const squares = [..."Pp"].flatMap(squaresOf).filter((square) => /[18]/.test(square));
      return `A pawn cannot stand on the first or last rank, as on ${list(squares, "and")}.`;
    }
    case "opposite check": {
      const [white, black] = [..."Kk"].map((king) => squaresOf(king).map(coordinates));
      const touch = white.some(([x, y]) => black.some(([otherX, otherY]) => Math.abs(x - otherX) <= 1 && Math.abs(y - otherY) <= 1));
      if (touch) return "The kings cannot stand next to each other.";
      return `${SIDES[turn === "w" ? "b" : "w"]} is in check, so it cannot be ${SIDES[turn]}’s move.`;
    }
    case "too much material":
      return `${have(sides((king) => pawnsNeeded(pieces, sideOf(king)) > 8))} more pieces than a game can give, even with promotions.`;
  }
  return undefined;
}

/** A side's pawns, and its pieces that must once have been pawns. @param {Position["pieces"]} pieces @param {Position["turn"]} side */
function pawnsNeeded(pieces, side) {
  const atStart = ["k", "q", "r", "r", "n", "n", "b0", "b1"];
  const needsPawn = [...pieces].filter(([square, piece]) => {
    if (sideOf(piece) !== side) return false;
    const [file, rank] = coordinates(square);
    const place = atStart.indexOf(piece.toLowerCase().replace("b", `b${(file + rank) % 2}`));
    if (place >= 0) atStart.splice(place, 1);
    return place < 0;
  });
  return needsPawn.length;
}
