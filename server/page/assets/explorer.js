// The page's state, and everything that changes it. It asks the server, and touches no element.
//
// Whatever is asked becomes the state at once, even if it will be refused. The answer and the
// failure belong to one state and go with it, so neither can stand under another question.

import * as api from "./api.js";
import { Unanswerable, explain } from "./failures.js";
import { readGame, taggedAs, taggedVariant } from "./game.js";
import { explainGaps } from "./gaps.js";
import { readInput } from "./input.js";
import { afterMove, continuedWith, fenOf, startingAt, unreadGame } from "./line.js";
import { VARIANTS, parseFen, play, sideOf } from "./position.js";
import { bestMove } from "./results.js";

/** @import { Notation, Reply } from "./api.js" */
/** @import { State } from "./line.js" */

/** Of commands that wait for a reply. Any more would play on long after the user had stopped. */
const MAX_QUEUED = 20;
/** After this the page offers to ask again. It still takes the reply, since a server may be set to wait far longer. */
const PATIENCE_MS = 10_000;
const LOOKING = "Looking it up…";

export class Explorer {
  /** @type {State} */
  state;
  /** The answer for the state's position, once it has come. @type {Reply | undefined} */
  reply;
  /** @type {{text: string, retry?: () => void} | undefined} */
  failure;
  /** What the page is waiting for, or "". */
  wait = "";
  #onChange;
  #request = new AbortController();
  /** A move from the board has its `uci`. @type {{run: () => void, uci?: string}[]} */
  #queue = [];

  /** @param {State} state @param {() => void} onChange */
  constructor(state, onChange) {
    this.state = state;
    this.#onChange = onChange;
  }

  /** The variant for a new position that names none. One that was refused is not handed on. */
  get variant() {
    return VARIANTS.includes(this.state.variant) ? this.state.variant : "standard";
  }

  get hasQueue() {
    return this.#queue.length > 0;
  }

  /** What the board shows: the state's position, after the moves that wait to be checked. */
  get ahead() {
    let position = parseFen(fenOf(this.state));
    let lastUci = this.state.line[this.state.ply].uci;
    for (const { uci = "" } of this.#queue) {
      const piece = position?.pieces.get(uci.slice(0, 2));
      if (piece && sideOf(piece) === position?.turn) [position, lastUci] = [play(position, uci, this.state.variant), uci];
    }
    return { position, lastUci };
  }

  get best() {
    return this.reply && bestMove(this.reply.report);
  }

  get hasBestLine() {
    return Boolean(this.reply?.report.dtz && this.reply.report.moves.length > 0);
  }

  /** Puts a state on the board, and drops all that was meant for the last one. @param {State} state */
  show(state) {
    this.#queue = [];
    this.#load(state);
  }

  /** @param {State} state */
  #load(state) {
    [this.state, this.reply] = [state, undefined];
    const retry = () => this.#load(state);
    if (state.pgn && !state.game) void this.#ask("Reading the game…", (signal) => judge(state, signal), (read) => this.#load(read), retry);
    else void this.#ask(LOOKING, (signal) => probe(state, signal), (reply) => (this.reply = reply), retry);
  }

  /** @param {string} given a FEN, a link or a PGN @param {string} [chosen] a variant that overrides any in the text */
  lookUp(given, chosen) {
    const { kind, text, variant } = readInput(given);
    if (kind === "game") {
      return this.show(chosen ? unreadGame(chosen, taggedAs(chosen, text)) : unreadGame(taggedVariant(text) ?? variant ?? "standard", text));
    }
    const next = startingAt(chosen ?? variant ?? this.variant, text);
    // To ask again for the position on the board is to try again, so the line stays.
    const isSame = next.variant === this.state.variant && fenOf(next) === fenOf(this.state);
    this.show(isSame ? { ...this.state } : next);
  }

  /** @param {number} ply */
  goTo(ply) {
    this.#queue = [];
    this.#moveTo(ply);
  }

  /** @param {number} ply */
  #moveTo(ply) {
    if (ply !== this.state.ply && this.state.line[ply]) this.#load({ ...this.state, ply });
    else this.#onChange();
  }

  /** @param {Notation} move */
  play(move) {
    this.#load(afterMove(this.state, move));
  }

  /** Plays a move in its turn, if the answer then lists it. If not, what was to follow it goes too. @param {string} uci */
  tryMove(uci) {
    this.whenAnswered(() => {
      const move = this.reply?.report.moves.find((it) => it.uci === uci);
      if (move) this.play(move);
      else this.goTo(this.state.ply);
    }, uci);
  }

  back() {
    // Back takes back the last thing asked for, even if that has not happened yet.
    this.#moveTo(this.state.ply - (this.#queue.pop() ? 0 : 1));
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
    this.#whenLineIsKnown(() => this.#moveTo(this.state.line.length - 1));
  }

  addBestLine() {
    this.whenAnswered(this.#findBestLine);
  }

  #findBestLine = () => {
    if (!this.hasBestLine) return;
    const { state } = this;
    const find = async (/** @type {AbortSignal} */ signal) => continuedWith(state, await api.mainline(state.variant, fenOf(state), signal));
    void this.#ask("Finding the best line…", find, (line) => (this.state = { ...state, line }), this.#findBestLine);
  };

  /** Runs a command now, or in its turn once the server has answered. @param {() => void} run @param {string} [uci] */
  whenAnswered(run, uci) {
    if (!this.wait) return run();
    if (this.#queue.length < MAX_QUEUED) this.#queue.push({ run, uci });
    this.#onChange();
  }

  /** A step along the line needs no answer, but must not overtake what may change the line. @param {() => void} command */
  #whenLineIsKnown(command) {
    if (this.wait === LOOKING && !this.hasQueue) command();
    else this.whenAnswered(command);
  }

  /**
   * Makes a request in place of the one under way, which spares the server that one's reads.
   * @template T
   * @param {string} wait @param {(signal: AbortSignal) => Promise<T>} fetchIt
   * @param {(it: T) => void} useIt @param {() => void} retry
   */
  async #ask(wait, fetchIt, useIt, retry) {
    this.#request.abort();
    const { signal } = (this.#request = new AbortController());
    [this.wait, this.failure] = [wait, undefined];
    this.#onChange();
    const timer = setTimeout(() => {
      this.failure = { text: "The server has not answered yet.", retry };
      this.#onChange();
    }, PATIENCE_MS);
    const [outcome] = await Promise.allSettled([fetchIt(signal)]);
    clearTimeout(timer);
    if (signal.aborted) return;
    [this.wait, this.failure] = ["", undefined];
    if (outcome.status === "fulfilled") {
      useIt(outcome.value);
    } else {
      const { text, mayPass } = explain(outcome.reason, parseFen(fenOf(this.state)));
      [this.failure, this.#queue] = [{ text, retry: mayPass ? retry : undefined }, []];
    }
    this.#onChange();
    while (!this.wait && this.hasQueue) this.#queue.shift()?.run();
  }
}

/** @param {State} state @param {AbortSignal} signal */
async function probe(state, signal) {
  const fen = fenOf(state);
  if (readInput(fen).kind === "empty link") throw new Unanswerable("That link has no position in it. For a game, paste its PGN.");
  // Even what is no FEN goes to the server, which names the field at fault.
  const reply = await api.probe(served(state.variant), fen, signal);
  const position = parseFen(fen);
  if (!position) throw new Unanswerable("Please give the position as a plain FEN.");
  await explainGaps(reply, position, state.variant, signal);
  return reply;
}

/** @param {State} state an unread game @param {AbortSignal} signal @returns {Promise<State>} */
async function judge({ id, variant, pgn = "" }, signal) {
  return { ...(await readGame(api.gameRecords(served(variant), pgn, signal), pgn)), id, pgn, ply: 0 };
}

/** A variant's name becomes part of a path, so no other may get that far. @param {string} variant */
function served(variant) {
  if (VARIANTS.includes(variant)) return variant;
  throw new Unanswerable(`There are no tables for the variant “${variant}”. Choose Standard, Atomic or Antichess.`);
}
