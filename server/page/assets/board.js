// The board: it draws a position, and turns taps on it into moves.

import { byId, html, svg } from "./dom.js";
import { FILES, coordinates, isWhite } from "./position.js";
import { result } from "./words.js";

/** @import { Move } from "./api.js" */
/** @import { Position } from "./position.js" */

/** Of a square, in the units of the drawing. */
const SIZE = 100;
const SQUARES = [...FILES].flatMap((file) => [..."12345678"].map((rank) => file + rank));
/** @type {Record<string, string>} */
const NAMES = { k: "king", q: "queen", r: "rook", b: "bishop", n: "knight", p: "pawn" };

export class Board {
  #element = byId("board", SVGSVGElement);
  #promotions = byId("promotions", HTMLElement);
  #onMove;
  #flipped = false;
  /** @type {Position | undefined} */
  #position;
  #lastUci = "";
  /** @type {Move[]} */
  #moves = [];
  /** @type {Move | undefined} */
  #best;
  #selected = "";

  /** @param {(move: Move) => void} onMove */
  constructor(onMove) {
    this.#onMove = onMove;
    this.#element.addEventListener("click", ({ target }) => {
      if (target instanceof SVGElement) this.#tap(target.dataset.square ?? "");
    });
  }

  /** @param {Position | undefined} position @param {string} lastUci the move that led to it */
  show(position, lastUci = "") {
    [this.#position, this.#lastUci, this.#moves, this.#best] = [position, lastUci, [], undefined];
    const pieces = [...(position?.pieces ?? [])].map(
      ([square, piece]) => `${isWhite(piece) ? "white" : "black"} ${NAMES[piece.toLowerCase()]} on ${square}`,
    );
    this.#element.setAttribute("aria-label", pieces.join(", ") || "An empty board");
    this.#draw();
  }

  /** @param {Move[]} moves those of the position shown, best first @param {Move} [best] */
  offer(moves, best) {
    [this.#moves, this.#best] = [moves, best];
    this.point();
  }

  flip() {
    this.#flipped = !this.#flipped;
    this.#draw();
  }

  /** Draws an arrow for a move; without one, for the best if that is known. @param {Move} [move] */
  point(move = this.#best) {
    this.#mark("", move ? [this.#arrow(move)] : []);
  }

  /** @param {string} selected @param {Element[]} marks */
  #mark(selected, marks) {
    this.#selected = selected;
    this.#promotions.replaceChildren();
    byId("marks", SVGGElement).replaceChildren(...marks);
  }

  /** @param {string} square */
  #tap(square) {
    /** @param {string} prefix */
    const movesWith = (prefix) => this.#moves.filter(({ uci }) => uci.startsWith(prefix));
    const chosen = this.#selected && square ? movesWith(this.#selected + square) : [];
    if (chosen.length === 1) return this.#onMove(chosen[0]);
    if (chosen.length > 1) return this.#askPromotion(chosen);

    const open = square && square !== this.#selected ? movesWith(square) : [];
    if (open.length === 0) return this.point();
    // Of the promotions on one square the best is drawn last, on top.
    const targets = open.reverse().map((move) => {
      const [x, y] = this.#corner(move.uci.slice(2, 4));
      return svg("circle", { class: `target ${result(move).tone}`, cx: x + SIZE / 2, cy: y + SIZE / 2, r: 16 });
    });
    const [x, y] = this.#corner(square);
    this.#mark(square, [svg("rect", { class: "selected", x: x + 3, y: y + 3, width: SIZE - 6, height: SIZE - 6 }), ...targets]);
  }

  /** @param {Move[]} moves */
  #askPromotion(moves) {
    const buttons = moves.map((move) => {
      const role = move.uci[4];
      const picture = pieceAt(this.#position?.turn === "w" ? role.toUpperCase() : role, [0, 0]);
      const button = html("button", result(move).tone, svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}` }, picture));
      button.ariaLabel = button.title = `${NAMES[role]}: ${result(move).heading}`;
      button.addEventListener("click", () => this.#onMove(move));
      return button;
    });
    this.#promotions.replaceChildren(...buttons);
  }

  /** @param {string} square @returns {[x: number, y: number]} its top left corner */
  #corner(square) {
    const [file, rank] = coordinates(square);
    return this.#flipped ? [(7 - file) * SIZE, rank * SIZE] : [file * SIZE, (7 - rank) * SIZE];
  }

  #draw() {
    byId("squares", SVGGElement).replaceChildren(...SQUARES.flatMap((square) => this.#square(square)));
    const pieces = [...(this.#position?.pieces ?? [])].map(([square, piece]) => pieceAt(piece, this.#corner(square)));
    byId("pieces", SVGGElement).replaceChildren(...pieces);
    this.point();
  }

  /** @param {string} square */
  #square(square) {
    const [file, rank] = coordinates(square);
    const [x, y] = this.#corner(square);
    const box = { x, y, width: SIZE, height: SIZE };
    const parts = [svg("rect", { ...box, class: (file + rank) % 2 ? "light" : "dark", "data-square": square })];
    if (this.#lastUci.includes(square)) parts.push(svg("rect", { ...box, class: "last" }));
    if (x === 0) parts.push(svg("text", { x: 5, y: y + 20 }, square[1]));
    if (y === 7 * SIZE) parts.push(svg("text", { x: x + SIZE - 15, y: y + SIZE - 7 }, square[0]));
    return parts;
  }

  /** @param {Move} move */
  #arrow(move) {
    const [[x, y], [toX, toY]] = [move.uci.slice(0, 2), move.uci.slice(2, 4)].map((square) => this.#corner(square));
    const tip = Math.hypot(toX - x, toY - y) - 8;
    const degrees = (Math.atan2(toY - y, toX - x) * 180) / Math.PI;
    return svg("path", {
      class: `arrow ${result(move).tone}`,
      d: `M36-7H${tip - 34}V-21L${tip} 0L${tip - 34} 21V7H36z`,
      transform: `translate(${x + SIZE / 2} ${y + SIZE / 2}) rotate(${degrees})`,
    });
  }
}

/** @param {string} piece @param {[number, number]} corner */
function pieceAt(piece, [x, y]) {
  return svg("use", { href: `#piece-${piece.toLowerCase()}`, class: `piece ${isWhite(piece) ? "white" : "black"}`, x, y });
}
