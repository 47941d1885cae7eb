// Tells what a typed or pasted text is: a position, a link to one, or a game.

import { VARIANTS, parseFen } from "./position.js";

/**
 * @typedef {{kind: "position", fen: string, variant?: string} | {kind: "game" | "empty link" | "other"}} Input
 * Only a link has a variant.
 */

/** Variants that other sites name in a path, where any other word may stand too. */
const OTHER_VARIANTS = ["chess960", "crazyhouse", "horde", "kingofthehill", "racingkings", "threecheck"];

/** @type {Map<string, string>} */
const ALIASES = new Map([["", "standard"], ["chess", "standard"], ["fromposition", "standard"], ["giveaway", "antichess"]]);

const PGN_TAG = /\[\s*(?!FEN\b)\w+\s+"/;
const NUMBERED_MOVE = /\b\d+\s*(\.+|…)\s*([KQRBN]?[a-h1-8]?x?[a-h][1-8]|[O0]-[O0])/;
const FIRST_MOVE = /^([a-h][34]|N[acfh]3)\s/;

/** @param {string} text @returns {Input} */
export function readInput(text) {
  const trimmed = text.trim();
  if (/^(https?:\/\/|[\w-]+(\.[\w-]+)+(:\d+)?\/)/i.test(trimmed)) return readLink(trimmed);
  if (parseFen(trimmed)) return { kind: "position", fen: trimmed };
  return { kind: [PGN_TAG, NUMBERED_MOVE, FIRST_MOVE].some((sign) => sign.test(trimmed)) ? "game" : "other" };
}

/** A link that names no variant is to standard chess, as this page's own links are. @param {string} link @returns {Input} */
function readLink(link) {
  const [, path, search] = link.match(/^([^?#]*)\??([^#]*)/) ?? [];
  const query = new URLSearchParams(search);
  const plain = link.replace(/%2F/gi, "/").replace(/%20|\+/g, " ");
  const fen = query.get("fen") || plain.match(/[/=]((?:[kqrbnp1-8]+\/){7}[^&#?]*)/i)?.[1];
  if (!fen) return { kind: "empty link" };
  const inPath = path.split("/").slice(1).find((word) => [...VARIANTS, ...OTHER_VARIANTS].includes(word.toLowerCase()));
  return { kind: "position", fen, variant: variantNamed(query.get("variant") ?? inPath ?? "") };
}

/** The server's name for a variant. An unknown name is kept, to be refused in words. @param {string} name */
export function variantNamed(name) {
  const lower = name.trim().toLowerCase();
  return ALIASES.get(lower) ?? (VARIANTS.includes(lower) ? lower : name);
}
