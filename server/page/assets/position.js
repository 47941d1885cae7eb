// Just enough chess to draw a position and to play a move on it.
// What is legal is for the server alone to say.

/**
 * @typedef {object} Position
 * @property {Map<string, string>} pieces by square, as in "e4" to "K"
 * @property {"w" | "b"} turn
 * @property {string} castling some of "KQkq"
 * @property {string} enPassant a square, or "-"
 * @property {number} halfmoves
 * @property {number} fullmoves
 */

export const FILES = "abcdefgh";
export const VARIANTS = ["standard", "atomic", "antichess"];

/** Where the king and the rook must stand for each castling right. */
const HOMES = { K: ["e1", "h1"], Q: ["e1", "a1"], k: ["e8", "h8"], q: ["e8", "a8"] };

/** @param {string} square @returns {[file: number, rank: number]} both from 0 */
export function coordinates(square) {
  return [FILES.indexOf(square[0]), Number(square[1]) - 1];
}

/**
 * Reads a FEN in the forms that people paste.
 * @param {string} text
 * @returns {Position | undefined}
 */
export function parseFen(text) {
  const [board, turn = "w", castling = "-", enPassant = "-", ...rest] = fields(text);
  const pieces = parseBoard(board);
  // UCI's `moves` is no EPD operation: to skip it would answer for another position.
  const clocks = rest.join(" ").match(/^(\d*) ?(\d*)(?: ?(?!moves )([a-z]\w*[ ;].*))?$/i);
  const isSound = /^[wb]$/i.test(turn) && /^(-|[kqa-h]+)$/i.test(castling) && /^(-|[a-h][1-8])$/.test(enPassant);
  if (!pieces || !clocks || !isSound) return undefined;

  // EPD has its clocks among the operations.
  const operations = (clocks[3] ?? "").replace(/"[^"]*"/g, "");
  const halfmoves = operations.match(/\bhmvc (\d+)/)?.[1] ?? clocks[1];
  const fullmoves = operations.match(/\bfmvn (\d+)/)?.[1] ?? clocks[2];
  const rights = castling.replace("H", "K").replace("A", "Q").replace("h", "k").replace("a", "q");
  return {
    pieces,
    turn: turn.toLowerCase() === "w" ? "w" : "b",
    castling: possibleRights(rights, pieces),
    enPassant,
    halfmoves: Number(halfmoves),
    fullmoves: Math.max(1, Number(fullmoves)),
  };
}

/** @param {string} text */
function fields(text) {
  const fen = text.trim();
  const bare = fen.match(/^(?:\[\s*FEN\s*)?["'`“”‘’](.*)["'`“”‘’]\s*\]?$/i)?.[1] ?? fen;
  return bare.replace(/[\u2010-\u2015\u2212]/g, "-").trim().split(/[\s_]+/);
}

/** @param {string} text */
function parseBoard(text) {
  const ranks = text.replace(/\/$/, "").replace(/[1-8]/g, (run) => "1".repeat(Number(run))).split("/");
  if (ranks.length !== 8 || !ranks.every((rank) => /^[kqrbnp1]{8}$/i.test(rank))) return undefined;
  /** @type {Position["pieces"]} */
  const pieces = new Map();
  ranks.forEach((rank, row) => {
    [...rank].forEach((piece, file) => piece === "1" || pieces.set(FILES[file] + (8 - row), piece));
  });
  return pieces;
}

/** @param {string} rights @param {Position["pieces"]} pieces */
function possibleRights(rights, pieces) {
  const kept = Object.entries(HOMES).filter(([right, squares]) => {
    const atHome = squares.map((square) => pieces.get(square)).join("");
    return rights.includes(right) && atHome === (isWhite(right) ? "KR" : "kr");
  });
  return kept.map(([right]) => right).join("");
}

/** @param {string} piece */
function isWhite(piece) {
  return piece === piece.toUpperCase();
}

/** @param {string} piece @returns {Position["turn"]} */
export function sideOf(piece) {
  return isWhite(piece) ? "w" : "b";
}

/** @param {Position} position */
export function writeFen({ pieces, turn, castling, enPassant, halfmoves, fullmoves }) {
  const ranks = [..."87654321"].map((rank) => [...FILES].map((file) => pieces.get(file + rank) ?? "1").join(""));
  const board = ranks.join("/").replace(/1+/g, (run) => String(run.length));
  return [board, turn, castling || "-", enPassant, halfmoves, fullmoves].join(" ");
}

/**
 * @param {Position} position
 * @param {string} uci
 * @param {string} variant
 * @returns {Position}
 */
export function play(position, uci, variant) {
  const [from, to, promotion] = [uci.slice(0, 2), uci.slice(2, 4), uci.slice(4)];
  const pieces = new Map(position.pieces);
  const white = position.turn === "w";
  /** @param {string} role */
  const own = (role) => (white ? role.toUpperCase() : role);
  const mover = pieces.get(from) ?? "";
  const isPawn = mover === own("p");
  const isCapture = pieces.has(to) || (isPawn && from[0] !== to[0]);

  if (isCapture && !pieces.has(to)) pieces.delete(to[0] + from[1]);
  pieces.delete(from);
  pieces.set(to, promotion ? own(promotion) : mover);
  if (mover === own("k") && position.castling && /^e([18])[cg]\1$/.test(uci)) {
    const [corner, beside] = to[0] === "g" ? "hf" : "ad";
    pieces.delete(corner + to[1]);
    pieces.set(beside + to[1], own("r"));
  }
  if (isCapture && variant === "atomic") explode(pieces, to);

  const isDoubleStep = isPawn && Math.abs(Number(to[1]) - Number(from[1])) === 2;
  const isBesidePawn = [-1, 1].some((side) => pieces.get(FILES[FILES.indexOf(to[0]) + side] + to[1]) === (white ? "p" : "P"));
  return {
    pieces,
    turn: white ? "b" : "w",
    castling: possibleRights(position.castling, pieces),
    enPassant: isDoubleStep && isBesidePawn ? from[0] + (white ? 3 : 6) : "-",
    halfmoves: isPawn || isCapture ? 0 : position.halfmoves + 1,
    fullmoves: position.fullmoves + (white ? 0 : 1),
  };
}

/** @param {Position["pieces"]} pieces @param {string} centre */
function explode(pieces, centre) {
  const [x, y] = coordinates(centre);
  for (const [square, piece] of pieces) {
    const [file, rank] = coordinates(square);
    const isNear = Math.abs(file - x) <= 1 && Math.abs(rank - y) <= 1;
    if (square === centre || (isNear && piece.toLowerCase() !== "p")) pieces.delete(square);
  }
}
