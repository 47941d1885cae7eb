// Tells what a typed or pasted text holds: a position, a link, or a game.

import { VARIANTS, parseFen } from "./position.js";

/**
 * @typedef {object} Input
 * @property {"position" | "game" | "empty link" | "other"} kind
 * @property {string} text the FEN or the PGN, or else all that was given
 * @property {string} [variant] only a link has one
 */

/** Variants that other sites name in a path, where any other word may stand too. */
const OTHER_VARIANTS = ["chess960", "crazyhouse", "horde", "kingofthehill", "racingkings", "threecheck"];

/** @type {Map<string, string>} */
const ALIASES = new Map([["", "standard"], ["chess", "standard"], ["fromposition", "standard"], ["giveaway", "antichess"]]);

const PGN_TAG = /\[\s*(?!FEN\b)\w+\s+"/;
const NUMBERED_MOVE = /\b\d+\s*(\.+|…)\s*([KQRBN]?[a-h1-8]?x?[a-h][1-8]|[O0]-[O0])/;
const FIRST_MOVE = /^([a-h][34]|N[acfh]3)\s/;

const HOST = String.raw`(?:https?://[^\s/?#]+|(?<![\w.-])(?:localhost|[\w-]+(?:\.[\w-]+)+)(?::\d+)?(?=[/?]))`;
/** A link ends at a space, unless that parts a PGN's words or a FEN's fields. Its group is all after the host. */
const LINK = new RegExp(String.raw`${HOST}(\S*[?&]pgn=(?:\[\w+|\d+\.+\w*) .*|\S*(?: [wb]\b(?: (?:-|[kq]+|[a-h][36]|\d+)(?!\w))*\S*)?)`, "gi");
/** A board, and what follows it up to the next punctuation. */
const FEN = /(?<![a-z\d])(?:[kqrbnp1-8]+\/){7}[\w/ ;\u00a0\u2010-\u2015\u2212-]*/gi;
const WHOLE_FEN = /^(\S+\s+){4}\d+\s+\d+(?!\w|\s+moves\b)/;
/** It lacks its clocks, and only words follow. A number might be a clock or a move. */
const SHORT_FEN = /^\S+ [wb]( (-|[KQkq]+)( (-|[a-h][36]))?)?(?=( [a-zA-Z]+)* ?$)/;

/** @param {string} text @returns {Input} */
export function readInput(text) {
  if (parseFen(text)) return { kind: "position", text };
  // The links in a game's tags and comments are not what is asked about.
  const gameStart = text.search(/\[\s*\w+\s+"|\{|$/);
  const links = [...text.matchAll(LINK)].filter(({ index }) => index < gameStart).map(([, rest]) => readLink(rest));
  const linked = links.find(({ kind }) => kind !== "empty link");
  if (linked) return linked;
  const [fen = "", another] = fensIn(text);
  // Moves that come before a FEN only tell how it arose.
  const rest = text.slice(gameStart === text.length ? text.indexOf(fen) : 0);
  if ([PGN_TAG, NUMBERED_MOVE, FIRST_MOVE].some((sign) => sign.test(rest.trim()))) return { kind: "game", text };
  // A sentence may give the side to move in words, so there a board alone is not enough.
  if (!another && /[\s_]/.test(fen) && parseFen(fen)) return { kind: "position", text: fen };
  return { kind: links.length > 0 ? "empty link" : "other", text };
}

/** What may be FENs, without the words that follow them. @param {string} text */
function fensIn(text) {
  return (text.match(FEN) ?? []).map((fen) => (fen.match(WHOLE_FEN) ?? fen.match(SHORT_FEN))?.[0] ?? fen.replace(/[\s/_]+$/, ""));
}

/**
 * A link that names no variant is to standard chess, as this page's own links are.
 * @param {string} link from its path on @returns {Input & {variant: string}}
 */
export function readLink(link) {
  const [, path, search] = link.match(/^([^?#]*)\??([^#]*)/) ?? [];
  const query = new URLSearchParams(search);
  const inPath = path.split("/").find((word) => [...VARIANTS, ...OTHER_VARIANTS].includes(word.toLowerCase()));
  // The full stop or bracket of a sentence is no part of the name.
  const variant = variantNamed(query.get("variant")?.replace(/^(\w+)[^\w -].*/, "$1") ?? inPath ?? "");
  const [fen, pgn] = [query.get("fen"), query.get("pgn")];
  if (fen) return { kind: "position", text: completed(parseFen(fen) ? fen : (fensIn(fen)[0] ?? fen), query), variant };
  if (pgn) return { kind: parseFen(pgn) ? "position" : "game", text: pgn, variant };
  const [found] = fensIn(link.replace(/%([\da-f]{2})/gi, (_, code) => String.fromCharCode(parseInt(code, 16))).replaceAll("+", " "));
  return { kind: found ? "position" : "empty link", text: found ?? link, variant };
}

/** A link may give the side to move and the clock beside a FEN that lacks them. @param {string} fen @param {URLSearchParams} query */
function completed(fen, query) {
  const side = ["turn", "stm", "side_to_move"].map((name) => query.get(name)).find(Boolean)?.replace(/^(w)hite$|^(b)lack$/i, "$1$2");
  const plies = ["halfmove_clock", "hmvc", "rule50"].map((name) => query.get(name)).find(Boolean);
  const [board, turn = side ?? "w", castling = "-", enPassant = "-", ...rest] = fen.trim().split(/[\s_]+/);
  return (side || plies) && rest.length === 0 ? [board, turn, castling, enPassant, plies ?? 0, 1].join(" ") : fen;
}

/** The server's name for a variant. An unknown name is kept, to be refused in words. @param {string} name */
export function variantNamed(name) {
  const lower = name.trim().toLowerCase();
  return ALIASES.get(lower) ?? (VARIANTS.includes(lower) ? lower : name);
}
