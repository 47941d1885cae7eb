// The page's state, and everything that changes it. It asks the server, and touches no element.

import * as api from "./api.js";
import { Unanswerable, explain } from "./failures.js";
import { readGame } from "./game.js";
import { readInput } from "./input.js";
import { afterMove, continuedWith, fenOf, startingAt } from "./line.js";
import { VARIANTS, parseFen } from "./position.js";
import { bestMove } from "./results.js";

/** @import { Notation, Reply } from "./api.js" */
/** @import { State } from "./line.js" */

/** Of commands that wait for a reply. Any more would play on long after the user had stopped. */
const MAX_QUEUED = 20;

export class Explorer {
  /** @type {State} */
  state;
  /** The answer for the position on the board, once it has come. @type {Reply | undefined} */
  reply;
  /** @type {{text: string, retry?: () => void} | undefined} */
  failure;
  #onChange;
  /** The requests under way, each with the words for its wait. @type {Map<AbortController, string>} */
  #requests = new Map();
  /** @type {(() => void)[]} */
  #queue = [];
  #isLineComing = false;

  /** @param {State} state @param {() => void} onChange */
  constructor(state, onChange) {
    this.state = state;
    this.#onChange = onChange;
  }

  /** What the page is waiting for, or "". */
  get wait() {
    return [...this.#requests.values()].at(-1) ?? "";
  }

  get hasQueue() {
    return this.#queue.length > 0;
  }

  get best() {
    return this.reply && bestMove(this.reply.report);
  }

  get hasBestLine() {
    return Boolean(this.reply?.report.dtz && this.reply.report.moves.length > 0);
  }

  /** Puts a state on the board, and drops all that was meant for the last one. @param {State} state */
  show(state) {
    // This also spares the server its reads.
    for (const request of this.#requests.keys()) request.abort();
    this.#requests.clear();
    [this.state, this.reply, this.#queue, this.#isLineComing] = [state, undefined, [], false];
    const position = parseFen(fenOf(state));
    const probe = async (/** @type {AbortSignal} */ signal) => {
      // Even what is no FEN goes to the server, which names the field at fault.
      const reply = await api.probe(served(state.variant), fenOf(state), signal);
      if (!position) throw new Unanswerable("Please give the position as a plain FEN.");
      return reply;
    };
    void this.#ask("Looking it up…", probe, (reply) => (this.reply = reply), () => this.show(this.state));
  }

  /** @param {string} text a FEN, a link or a PGN @param {string} variant unless the text names its own */
  lookUp(text, variant) {
    const input = readInput(text);
    if (input.kind === "game") return this.#openGame(text, variant);
    if (input.kind === "empty link") {
      this.failure = { text: "That link has no position in it. For a game, paste its PGN." };
      return this.#onChange();
    }
    const next = input.kind === "position" ? startingAt(input.variant ?? variant, input.fen) : startingAt(variant, text);
    // To ask again for the position on the board is to try again, so the line stays.
    const isSame = next.variant === this.state.variant && fenOf(next) === fenOf(this.state);
    this.show(isSame ? { ...this.state } : next);
  }

  /** @param {string} pgn @param {string} variant */
  #openGame(pgn, variant) {
    // Of two games the later counts, whichever reply comes first.
    if (this.wait) this.show(this.state);
    this.#isLineComing = true;
    const read = (/** @type {AbortSignal} */ signal) => readGame(api.gameRecords(served(variant), pgn, signal), pgn);
    void this.#ask("Reading the game…", read, (state) => this.#showAndKeepQueue(state), () => this.#openGame(pgn, variant));
  }

  /** @param {State} state */
  #showAndKeepQueue(state) {
    const queue = this.#queue;
    this.show(state);
    this.#queue = queue;
  }

  /** @param {number} ply */
  goTo(ply) {
    this.#queue = [];
    if (ply !== this.state.ply && this.state.line[ply]) this.show({ ...this.state, ply });
  }

  /** @param {Notation} move */
  play(move) {
    this.show(afterMove(this.state, move));
  }

  back() {
    // Back takes back the last thing asked for, even if that has not happened yet.
    if (this.hasQueue) this.#queue.pop();
    else this.goTo(this.state.ply - 1);
  }

  forward() {
    if (this.state.line[this.state.ply + 1]) this.#whenLineIsKnown(this.#step);
    else this.whenAnswered(this.#step);
  }

  #step = () => {
    const move = this.state.line[this.state.ply + 1] ?? this.best;
    if (move) this.play(move);
  };

  end() {
    this.#whenLineIsKnown(() => this.goTo(this.state.line.length - 1));
  }

  addBestLine() {
    this.whenAnswered(() => {
      if (!this.hasBestLine) return;
      const { state } = this;
      this.#isLineComing = true;
      const find = async (/** @type {AbortSignal} */ signal) => continuedWith(state, await api.mainline(state.variant, fenOf(state), signal));
      void this.#ask("Finding the best line…", find, (line) => (this.state = { ...state, line }), () => this.addBestLine());
    });
  }

  /** Runs a command now, or in its turn once the server has answered. @param {() => void} command */
  whenAnswered(command) {
    if (!this.wait) command();
    else if (this.#queue.length < MAX_QUEUED) this.#queue.push(command);
  }

  /** A step along the line needs no answer, but must not overtake what may change the line. @param {() => void} command */
  #whenLineIsKnown(command) {
    if (this.hasQueue || this.#isLineComing) this.whenAnswered(command);
    else command();
  }

  /**
   * @template T
   * @param {string} wait @param {(signal: AbortSignal) => Promise<T>} fetchIt
   * @param {(it: T) => void} useIt @param {() => void} retry
   */
  async #ask(wait, fetchIt, useIt, retry) {
    const request = new AbortController();
    this.#requests.set(request, wait);
    this.failure = undefined;
    this.#onChange();
    const [outcome] = await Promise.allSettled([fetchIt(request.signal)]);
    if (request.signal.aborted) return;
    this.#requests.delete(request);
    this.#isLineComing &&= this.#requests.size > 0;
    if (outcome.status === "fulfilled") {
      useIt(outcome.value);
    } else {
      const { text, mayPass } = explain(outcome.reason, parseFen(fenOf(this.state)));
      [this.failure, this.#queue] = [{ text, retry: mayPass ? retry : undefined }, []];
    }
    this.#onChange();
    // The first command that asks the server again sends the rest back into the queue.
    for (const command of this.#queue.splice(0)) this.whenAnswered(command);
  }
}

/** A variant's name becomes part of a path, so no other may get that far. @param {string} variant */
function served(variant) {
  if (VARIANTS.includes(variant)) return variant;
  throw new Unanswerable(`There are no tables for the variant “${variant}”. Choose Standard, Atomic or Antichess.`);
}
