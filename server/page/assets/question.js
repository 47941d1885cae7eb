// The box in which a position or a game is typed or pasted, and the choice of the variant.

import { byId } from "./dom.js";
import { readInput } from "./input.js";
import { fenOf } from "./line.js";
import { VARIANTS } from "./position.js";

/** @import { Explorer } from "./explorer.js" */

export class Question {
  #box = byId("fen", HTMLTextAreaElement);
  #variant = byId("variant", HTMLSelectElement);
  #explorer;
  #shown = "";
  /** Whether the box holds text that has not been looked up. */
  #isTyped = false;
  #isChoosingByKey = false;

  /** @param {Explorer} explorer */
  constructor(explorer) {
    this.#explorer = explorer;
    const form = byId("ask", HTMLFormElement);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
    this.#box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    this.#box.addEventListener("input", () => (this.#isTyped = true));
    for (const type of ["keydown", "keyup", "pointerdown"]) this.#variant.addEventListener(type, () => (this.#isChoosingByKey = type === "keydown"));
    this.#variant.addEventListener("change", () => {
      // ↑ and ↓ go back to the moves, unless they are stepping through the variants.
      if (!this.#isChoosingByKey) this.#variant.blur();
      const typed = this.#isTyped && this.#box.value.trim();
      this.#lookUp(typed || (explorer.state.pgn ?? fenOf(explorer.state)), this.#variant.value);
    });
    // A whole position or game can be pasted anywhere on the page, and replaces what the box holds.
    document.addEventListener("paste", (event) => {
      const text = event.clipboardData?.getData("text") ?? "";
      if (readInput(text).kind === "other") return;
      event.preventDefault();
      this.#box.value = text;
      this.#submit();
    });
  }

  /** Shows the state's variant and position. While those stay the same, so does what is being typed. */
  follow() {
    const { state } = this.#explorer;
    this.#variant.value = VARIANTS.includes(state.variant) ? state.variant : "";
    const place = `${state.id} ${fenOf(state)}`;
    if (place === this.#shown) return;
    [this.#shown, this.#isTyped] = [place, false];
    this.#box.value = fenOf(state) || (state.pgn ?? "");
  }

  focus() {
    this.#box.focus();
    this.#box.select();
  }

  #submit() {
    // This closes a phone's keyboard, and lets the arrow keys move through the line.
    this.#box.blur();
    this.#variant.blur();
    this.#lookUp(this.#box.value);
  }

  /** @param {string} text @param {string} [variant] */
  #lookUp(text, variant) {
    this.#shown = "";
    this.#explorer.lookUp(text, variant);
  }
}
