// Sets up a position by hand. Each change is looked up at once, which also tells what is still amiss.

import { piecePicture } from "./board.js";
import { byId, html } from "./dom.js";
import { startingAt } from "./line.js";
import { FILES, coordinates, writeFen } from "./position.js";
import { pieceName } from "./words.js";

/** @import { Board } from "./board.js" */
/** @import { Explorer } from "./explorer.js" */
/** @import { Grip } from "./gestures.js" */
/** @import { Position } from "./position.js" */

const PIECES = [..."KQRBNPkqrbnp"];

/** @type {Record<string, [files: number, ranks: number] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Editor {
  palette = byId("palette", HTMLElement);
  isOpen = false;
  #turn = byId("turn", HTMLSelectElement);
  #board;
  #explorer;
  /** What a tap puts on a square; "" empties it. */
  #chosen = "";
  /** The one square that the Tab key stops at. */
  #cursor = "e4";
  /** All the changes of one sitting share an id, and so a single history entry. */
  #id = 0;

  /** @param {Board} board @param {Explorer} explorer */
  constructor(board, explorer) {
    this.#board = board;
    this.#explorer = explorer;
    this.palette.prepend(...PIECES.map(paletteButton));
    for (const choice of this.palette.querySelectorAll("button")) {
      choice.addEventListener("click", () => this.#choose(choice.dataset.piece ?? ""));
    }
    this.#choose("K");
    this.#turn.addEventListener("change", () => this.#change(this.#pieces()));
    byId("clear", HTMLElement).addEventListener("click", () => this.#change(new Map()));
    byId("done", HTMLElement).addEventListener("click", () => this.finish());
    board.element.addEventListener("keydown", (event) => this.#key(event));
  }

  start() {
    this.#id = Math.random();
    this.#setOpen(true);
    this.#board.squares.get(this.#cursor)?.focus({ preventScroll: true });
  }

  finish() {
    this.#setOpen(false);
    byId("edit", HTMLElement).focus({ preventScroll: true });
  }

  /** Keeps up with a new state. A move played or a game pasted ends the sitting. */
  follow() {
    const { line, pgn } = this.#explorer.state;
    this.#turn.value = this.#board.position?.turn ?? "w";
    if (this.isOpen && (line.length > 1 || pgn)) this.#setOpen(false);
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    this.isOpen = isOpen;
    byId("editor", HTMLElement).hidden = !isOpen;
    document.body.classList.toggle("editing", isOpen);
    this.#board.element.setAttribute("role", isOpen ? "application" : "img");
    this.#moveCursor(this.#cursor);
  }

  /** @param {string} cursor */
  #moveCursor(cursor) {
    this.#cursor = cursor;
    for (const [square, element] of this.#board.squares) {
      for (const [name, value] of [["role", "button"], ["tabindex", square === cursor ? "0" : "-1"]]) {
        if (this.isOpen) element.setAttribute(name, value);
        else element.removeAttribute(name);
      }
    }
  }

  /** @param {string} piece */
  #choose(piece) {
    this.#chosen = piece;
    for (const choice of this.palette.querySelectorAll("button")) choice.ariaPressed = String(choice.dataset.piece === piece);
  }

  mayDrag() {
    return true;
  }

  /** @param {string} square */
  tap(square) {
    this.#put(this.#pieces().get(square) === this.#chosen ? "" : this.#chosen, square);
  }

  /** @param {Grip} grip @param {string} to */
  drop({ piece, from }, to) {
    if (!from) this.#choose(piece);
    if (from !== to) this.#put(piece, to, from);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const square = event.target instanceof SVGElement && event.target.dataset.square;
    if (!square || event.altKey || event.ctrlKey || event.metaKey) return;
    const arrow = ARROWS[event.key];
    if (arrow) this.#step(square, arrow);
    else if (PIECES.includes(event.key)) this.#put(event.key, square);
    else if (["Delete", "Backspace"].includes(event.key)) this.#put("", square);
    else if (["Enter", " "].includes(event.key)) this.tap(square);
    else return;
    event.preventDefault();
  }

  /** @param {string} square @param {[files: number, ranks: number]} arrow */
  #step(square, arrow) {
    const [file, rank] = coordinates(square).map((place, axis) => place + (this.#board.isFlipped ? -arrow[axis] : arrow[axis]));
    const next = `${FILES[file]}${rank + 1}`;
    if (!this.#board.squares.has(next)) return;
    this.#moveCursor(next);
    this.#board.squares.get(next)?.focus({ preventScroll: true });
  }

  #pieces() {
    return new Map(this.#board.position?.pieces);
  }

  /** @param {string} piece or "" to empty the square @param {string} to or "" for off the board @param {string} from */
  #put(piece, to, from = "") {
    const pieces = this.#pieces();
    // Only in antichess can a side have a second king, so elsewhere the first one moves.
    if (!from && /k/i.test(piece) && this.#explorer.state.variant !== "antichess") {
      for (const [square, standing] of pieces) if (standing === piece) pieces.delete(square);
    }
    pieces.delete(from);
    pieces.delete(to);
    if (piece && to) pieces.set(to, piece);
    this.#change(pieces);
  }

  /** @param {Position["pieces"]} pieces */
  #change(pieces) {
    const turn = this.#turn.value === "w" ? "w" : "b";
    const fen = writeFen({ pieces, turn, castling: "", enPassant: "-", halfmoves: 0, fullmoves: 1 });
    this.#explorer.show({ ...startingAt(this.#explorer.variant, fen), id: this.#id });
  }
}

/** @param {string} piece */
function paletteButton(piece) {
  const choice = html("button", "", piecePicture(piece));
  choice.dataset.piece = piece;
  choice.ariaLabel = choice.title = pieceName(piece);
  return choice;
}
