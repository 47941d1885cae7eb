// Plays the moves that are tapped or dragged on the board.

import { piecePicture } from "./board.js";
import { button, byId } from "./dom.js";
import { sideOf } from "./position.js";
import { RESULTS, ROLES } from "./words.js";

/** @import { Board } from "./board.js" */
/** @import { Explorer } from "./explorer.js" */
/** @import { Grip } from "./gestures.js" */

export class Mover {
  #promotions = byId("promotions", HTMLElement);
  #board;
  #explorer;
  /** The start of a move in UCI: nothing, a square, or the two squares of a promotion. */
  #selected = "";

  /** @param {Board} board @param {Explorer} explorer */
  constructor(board, explorer) {
    this.#board = board;
    this.#explorer = explorer;
  }

  /** @param {string} selected without it, the same again, for the moves that have now come */
  select(selected = this.#selected) {
    this.#selected = selected;
    const from = selected.slice(0, 2);
    this.#board.mark({ selected: from, targets: from ? (this.#movesWith(from) ?? []) : [] });
    this.#promotions.replaceChildren(...(selected.length > 2 ? this.#promotionChoices(selected) : []));
  }

  /** @param {string} piece */
  mayDrag(piece) {
    return sideOf(piece) === this.#board.position?.turn;
  }

  /** @param {string} square */
  tap(square) {
    const piece = this.#board.position?.pieces.get(square);
    if (piece && this.mayDrag(piece)) this.select(square === this.#selected ? "" : square);
    else if (this.#selected) this.#move(this.#selected.slice(0, 2), square);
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

  /** They are not known before the answer for the position on the board. @param {string} prefix */
  #movesWith(prefix) {
    return this.#explorer.hasQueue ? undefined : this.#explorer.reply?.report.moves.filter(({ uci }) => uci.startsWith(prefix));
  }

  /** @param {string} from @param {string} to */
  #move(from, to) {
    const isPromotion = /^(P.7.8|p.2.1)$/.test(this.#board.position?.pieces.get(from) + from + to);
    if (isPromotion) this.select(from + to);
    else this.#play(from + to);
  }

  /** @param {string} uci */
  #play(uci) {
    this.select("");
    this.#explorer.tryMove(uci);
  }

  /** @param {string} squares */
  #promotionChoices(squares) {
    const roles = this.#explorer.variant === "antichess" ? "qrbnk" : "qrbn";
    const moves = this.#movesWith(squares) ?? [...roles].map((role) => ({ uci: squares + role, category: "unknown" }));
    return moves.map(({ uci, category }) => {
      const [role, { tone, heading }] = [uci[4], RESULTS[category]];
      const choice = button(tone, () => this.#play(uci), piecePicture(this.#board.position?.turn === "w" ? role.toUpperCase() : role));
      choice.ariaLabel = choice.title = `${ROLES[role]}: ${heading}`;
      return choice;
    });
  }
}
