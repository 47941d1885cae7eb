// Turns what a mouse, a pen or a finger does on the board and the palette into taps and drags.

import { piecePicture } from "./board.js";

/** @import { Board } from "./board.js" */

/** @typedef {{piece: string, from: string}} Grip `from` is a square, or "" for the palette */

/**
 * @typedef {object} Handler
 * @property {(square: string) => void} tap
 * @property {(piece: string) => boolean} mayDrag
 * @property {(grip: Grip) => void} [lift]
 * @property {(grip: Grip, to: string) => void} drop `to` is "" off the board
 */

/** A press that moves less than this is a tap. */
const SLACK_PIXELS = 5;

export class Gestures {
  #board;
  #handler;
  /** @type {{grip: Grip, press: PointerEvent, picture?: SVGElement} | undefined} */
  #drag;
  #hasDragged = false;

  /** @param {Board} board @param {HTMLElement} palette @param {() => Handler} handler the one now in charge */
  constructor(board, palette, handler) {
    this.#board = board;
    this.#handler = handler;
    for (const area of /** @type {HTMLElement[]} */ ([board.element, palette])) {
      area.addEventListener("pointerdown", (event) => this.#press(event));
      // With `touch-action`, a finger on an empty square could not scroll the page either.
      area.addEventListener("touchmove", (event) => this.#drag && event.cancelable && event.preventDefault(), { passive: false });
    }
    board.element.addEventListener("click", ({ target, detail }) => {
      const square = target instanceof SVGElement && target.dataset.square;
      // A mouse also clicks at the end of a drag. A screen reader clicks with no press at all.
      if (square && !(this.#hasDragged && detail > 0)) handler().tap(square);
    });
    addEventListener("pointermove", (event) => this.#move(event));
    addEventListener("pointerup", (event) => this.#release(event));
    addEventListener("pointercancel", () => this.cancel());
  }

  /** Puts back the piece that is being dragged. */
  cancel() {
    const picture = this.#drag?.picture;
    this.#drag = undefined;
    if (!picture) return;
    picture.remove();
    this.#board.lift("");
  }

  /** @param {PointerEvent} press */
  #press(press) {
    this.cancel();
    this.#hasDragged = false;
    if (press.button !== 0 || !press.isPrimary || !(press.target instanceof Element)) return;
    const from = press.target.getAttribute("data-square") ?? "";
    const piece = from ? this.#board.position?.pieces.get(from) : press.target.closest("button")?.dataset.piece;
    if (piece && this.#handler().mayDrag(piece)) this.#drag = { grip: { piece, from }, press };
  }

  /** @param {PointerEvent} event */
  #move({ pointerId, clientX, clientY }) {
    const drag = this.#drag;
    if (drag?.press.pointerId !== pointerId) return;
    if (!drag.picture) {
      if (Math.hypot(clientX - drag.press.clientX, clientY - drag.press.clientY) < SLACK_PIXELS) return;
      this.#hasDragged = true;
      drag.picture = document.body.appendChild(piecePicture(drag.grip.piece));
      drag.picture.id = "dragged";
      drag.picture.style.width = `${this.#board.element.getBoundingClientRect().width / 7}px`;
      this.#board.lift(drag.grip.from);
      this.#handler().lift?.(drag.grip);
    }
    Object.assign(drag.picture.style, { left: `${clientX}px`, top: `${clientY}px` });
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const drag = this.#drag;
    if (drag?.press.pointerId !== event.pointerId) return;
    this.cancel();
    if (drag.picture) this.#handler().drop(drag.grip, this.#board.squareAt(event));
  }
}
