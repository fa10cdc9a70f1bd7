import { element } from "./dom.js";
import { latest } from "./latest.js";
import { Player } from "./player.js";
import { Result } from "./result.js";

const MAX_FILES = 20; // each card holds a canvas and its recording's results

/** The place on a page that shows results. Showing something new cancels the work on the old. */
export class Viewer {
  #restart = latest();
  #results = [];
  files = [];

  constructor(node) {
    this.node = node;
  }

  /** Puts `nodes` in place of what was there, and gives a signal for when they are replaced. */
  clear(...nodes) {
    this.signal = this.#restart();
    [this.files, this.#results] = [[], []];
    this.node.replaceChildren(...nodes);
    return this.signal;
  }

  /** Adds an empty card for each model. They show one recording, and play and zoom together. */
  add(name, models) {
    const player = new Player(this.signal);
    const results = models.map((model) => new Result(name, model, player, this.signal));
    this.#results.push(...results);
    this.node.append(...results.map((result) => result.node));
    return results;
  }

  note(text) {
    this.node.prepend(element("p.note", { role: "status" }, text));
  }

  /** One file at a time, so that the first is soon there to look at. */
  async classify(files, models) {
    const signal = this.clear();
    this.files = files;
    if (files.length > MAX_FILES) {
      this.note(
        `These are the first ${MAX_FILES} of ${files.length} files. ` +
          "To classify them all, run `earmark classify` on their folder.",
      );
    }
    const cards = files.slice(0, MAX_FILES).map((file) => [file, this.add(file.name, models)]);
    for (const [file, results] of cards) {
      if (signal.aborted) return;
      results[0].player.playback.load(file);
      for (const result of results) result.setFile(file);
      await Promise.all(results.map((result) => result.classify()));
    }
  }

  async retry() {
    for (const result of this.#results) await result.retry();
  }

  pause() {
    for (const { player } of this.#results) player.playback.pause();
  }
}
