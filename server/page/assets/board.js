// Draws the board: its squares, its pieces and the marks over them.

import { byId, svg } from "./dom.js";
import { FILES, coordinates, sideOf } from "./position.js";
import { pieceName, result } from "./words.js";

/** @import { Move } from "./api.js" */
/** @import { Position } from "./position.js" */

/** Of a square, in the units of the drawing. */
const SIZE = 100;
const SQUARES = [..."87654321"].flatMap((rank) => [...FILES].map((file) => file + rank));

export class Board {
  element = byId("board", SVGSVGElement);
  /** They are never replaced, since that would end a touch and take the keyboard's focus away. */
  squares = new Map(SQUARES.map((square) => [square, squareElement(square)]));
  /** @type {Position | undefined} */
  position;
  isFlipped = false;
  #lastUci = "";
  #lifted = "";
  /** @type {{best?: Move, pointed?: Move, selected?: string, targets?: Move[]}} */
  #marks = {};

  constructor() {
    byId("squares", SVGGElement).append(...this.squares.values());
  }

  /** @param {Position | undefined} position @param {string} lastUci the move that led to it */
  show(position, lastUci) {
    [this.position, this.#lastUci, this.#marks] = [position, lastUci, {}];
    const pieces = [...(position?.pieces ?? [])].map(([square, piece]) => `${pieceName(piece)} on ${square}`);
    this.element.setAttribute("aria-label", pieces.join(", ") || "An empty board");
    this.#draw();
  }

  flip() {
    this.isFlipped = !this.isFlipped;
    this.#draw();
  }

  /** Dims the piece on a square while it is dragged. @param {string} square or "" for none */
  lift(square) {
    this.#lifted = square;
    this.#draw();
  }

  /** Changes the marks that are named, and leaves the others. @param {{best?: Move, pointed?: Move, selected?: string, targets?: Move[]}} changes */
  mark(changes) {
    const { best, pointed, selected, targets = [] } = Object.assign(this.#marks, changes);
    const marks = [];
    if (selected) {
      const [x, y] = this.#corner(selected);
      marks.push(svg("rect", { class: "selected", x: x + 3, y: y + 3, width: SIZE - 6, height: SIZE - 6 }));
      // Of the promotions on one square the best is drawn last, on top.
      marks.push(...targets.map((move) => this.#target(move)).reverse());
    } else {
      if (best) marks.push(this.#arrow(best, "arrow"));
      if (pointed && pointed !== best) marks.push(this.#arrow(pointed, "pointed"));
    }
    byId("marks", SVGGElement).replaceChildren(...marks);
  }

  /** The square at a point of the window, or "" off the board. @param {{clientX: number, clientY: number}} point */
  squareAt({ clientX, clientY }) {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    const [column, row] = [(clientX - left) / width, (clientY - top) / height].map((part) => Math.floor(part * 8));
    if (Math.min(column, row) < 0 || Math.max(column, row) > 7) return "";
    return this.isFlipped ? FILES[7 - column] + (row + 1) : FILES[column] + (8 - row);
  }

  /** @param {string} square @returns {[x: number, y: number]} its top left corner */
  #corner(square) {
    const [file, rank] = coordinates(square);
    return this.isFlipped ? [(7 - file) * SIZE, rank * SIZE] : [file * SIZE, (7 - rank) * SIZE];
  }

  #draw() {
    const parts = [];
    for (const [square, element] of this.squares) {
      const [x, y] = this.#corner(square);
      const piece = this.position?.pieces.get(square);
      element.setAttribute("transform", `translate(${x} ${y})`);
      element.setAttribute("aria-label", `${square}, ${piece ? pieceName(piece) : "empty"}`);
      element.classList.toggle("last", this.#lastUci.includes(square));
      element.classList.toggle("occupied", Boolean(piece));
      if (x === 0) parts.push(svg("text", { x: 5, y: y + 24 }, square[1]));
      if (y === 7 * SIZE) parts.push(svg("text", { x: x + SIZE - 18, y: y + SIZE - 7 }, square[0]));
      if (piece) parts.push(svg("use", { ...pieceLook(piece), x, y, opacity: square === this.#lifted ? 0.3 : 1 }));
    }
    byId("pieces", SVGGElement).replaceChildren(...parts);
    this.mark({});
  }

  /** @param {Move} move */
  #target(move) {
    const [x, y] = this.#corner(move.uci.slice(2, 4));
    return svg("circle", { class: `target ${result(move).tone}`, cx: x + SIZE / 2, cy: y + SIZE / 2, r: 16 });
  }

  /** @param {Move} move @param {string} className */
  #arrow(move, className) {
    const [[x, y], [toX, toY]] = [move.uci.slice(0, 2), move.uci.slice(2, 4)].map((square) => this.#corner(square));
    const tip = Math.hypot(toX - x, toY - y) - 8;
    const degrees = (Math.atan2(toY - y, toX - x) * 180) / Math.PI;
    return svg("path", {
      class: `${className} ${result(move).tone}`,
      d: `M36-7H${tip - 34}V-21L${tip} 0L${tip - 34} 21V7H36z`,
      transform: `translate(${x + SIZE / 2} ${y + SIZE / 2}) rotate(${degrees})`,
      "data-uci": move.uci,
    });
  }
}

/** A piece on its own, for use outside the board. @param {string} piece */
export function piecePicture(piece) {
  return svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, "aria-hidden": "true" }, svg("use", pieceLook(piece)));
}

/** @param {string} piece */
function pieceLook(piece) {
  return { href: `#piece-${piece.toLowerCase()}`, class: `piece ${sideOf(piece) === "w" ? "white" : "black"}` };
}

/** @param {string} square */
function squareElement(square) {
  const [file, rank] = coordinates(square);
  return svg("rect", { width: SIZE, height: SIZE, class: (file + rank) % 2 ? "light" : "dark", "data-square": square });
}
