import { Player } from "./player.js";
import { Result } from "./result.js";

/** A place on the page for one recording at a time. The next one cancels the work on the last. */
export class Viewer {
  #work = new AbortController();
  file = null;

  constructor(node) {
    this.node = node;
  }

  /** Puts `nodes` in place of what was there, and gives a signal for when they are replaced. */
  clear(...nodes) {
    this.#work.abort();
    this.#work = new AbortController();
    this.file = null;
    this.node.replaceChildren(...nodes);
    return this.#work.signal;
  }

  /** Empty cards for one recording, which play and zoom together. */
  open(name, cards = 1) {
    const signal = this.clear();
    const player = (this.player = new Player(signal));
    const results = Array.from({ length: cards }, () => new Result(name, player, signal));
    this.node.append(...results.map((result) => result.node));
    return results;
  }

  classify(file, ...models) {
    const results = this.open(file.name, models.length);
    this.file = file;
    this.player.load(file);
    results.forEach((result, index) => result.classify(file, models[index]));
  }

  pause() {
    this.player?.audio.pause();
  }
}
