// Plays the moves that are tapped or dragged on the board.

import { piecePicture } from "./board.js";
import { button, byId } from "./dom.js";
import { sideOf } from "./position.js";
import { ROLES, result } from "./words.js";

/** @import { Move } from "./api.js" */
/** @import { Board } from "./board.js" */
/** @import { Explorer } from "./explorer.js" */
/** @import { Grip } from "./gestures.js" */

export class Mover {
  #promotions = byId("promotions", HTMLElement);
  #board;
  #explorer;
  #selected = "";

  /** @param {Board} board @param {Explorer} explorer */
  constructor(board, explorer) {
    this.#board = board;
    this.#explorer = explorer;
  }

  /** @param {string} square or "" for none; without it, the same one again, for the moves that have now come */
  select(square = this.#selected) {
    this.#selected = square;
    this.#promotions.replaceChildren();
    this.#board.mark({ selected: square, targets: square ? this.#movesWith(square) : [] });
  }

  /** @param {string} piece */
  mayDrag(piece) {
    return sideOf(piece) === this.#board.position?.turn;
  }

  /** @param {string} square */
  tap(square) {
    const piece = this.#board.position?.pieces.get(square);
    if (piece && this.mayDrag(piece)) this.select(square === this.#selected ? "" : square);
    else if (this.#selected) this.#move(this.#selected, square);
  }

  /** @param {Grip} grip */
  lift({ from }) {
    this.select(from);
  }

  /** @param {Grip} grip @param {string} to */
  drop({ from }, to) {
    if (!to) this.select("");
    else if (to !== from) this.#move(from, to);
  }

  /** @param {string} prefix */
  #movesWith(prefix) {
    return this.#explorer.reply?.report.moves.filter(({ uci }) => uci.startsWith(prefix)) ?? [];
  }

  /** Only the answer tells whether a move is legal. @param {string} from @param {string} to */
  #move(from, to) {
    this.#explorer.whenAnswered(() => {
      const moves = this.#movesWith(from + to);
      if (moves.length === 0) this.select("");
      else if (moves.length === 1) this.#explorer.play(moves[0]);
      else this.#promotions.replaceChildren(...moves.map((move) => this.#promotion(move)));
    });
  }

  /** @param {Move} move */
  #promotion(move) {
    const role = move.uci[4];
    const picture = piecePicture(this.#board.position?.turn === "w" ? role.toUpperCase() : role);
    const choice = button(result(move).tone, () => this.#explorer.play(move), picture);
    choice.ariaLabel = choice.title = `${ROLES[role]}: ${result(move).heading}`;
    return choice;
  }
}
