import { findEvents } from "./api.js";
import { button, element, problemNote } from "./dom.js";
import { percent } from "./format.js";
import { latest } from "./latest.js";

const REST_MILLISECONDS = 150;

/**
 * A slider for the probability at which events start. While it moves, the events that are known
 * are filtered by their probability. Whenever it rests, the server finds them exactly.
 */
export class Threshold {
  #restart = latest();
  #slider = element("input", { type: "range", min: 0.01, max: 0.99, step: 0.01 });
  #value = element("span.value");
  #reset = button("Reset", () => this.#restore());
  #status = element("span.muted", { role: "status" });
  #problem = element("div");
  #original;
  #last;
  #lowest;

  /** `analysis` is finished, and `model` is the version that made it. */
  constructor(analysis, file, model, signal, onChange) {
    Object.assign(this, { analysis, file, model, onChange });
    const defaults = Object.values(analysis.summary.thresholds ?? { "": 0.5 });
    this.#original = { events: analysis.events, threshold: Math.max(...defaults) };
    this.isShared = new Set(defaults).size === 1;
    this.#slider.oninput = () => this.#move(this.#slider.valueAsNumber);
    const field = element("label.field", {}, "Threshold", this.#slider);
    const controls = element("div.row", {}, field, this.#value, this.#reset, this.#status);
    this.node = element("div.threshold.stack", {}, controls, this.#problem);
    signal.addEventListener("abort", this.#restart);
    this.#lowest = this.#original;
    this.#restore();
  }

  #restore() {
    this.#restart();
    this.#last = this.#original;
    this.#slider.value = this.#original.threshold;
    this.#show(null, this.#original.events);
  }

  async #move(threshold) {
    const signal = this.#restart();
    const known = threshold >= this.#last.threshold ? this.#last : this.#lowest;
    const likely = known.events.filter(({ probability }) => probability >= threshold);
    this.#show(threshold, likely, "Finding events…");
    await new Promise((resolve) => setTimeout(resolve, REST_MILLISECONDS));
    try {
      const events = await findEvents(this.file, { model: this.model, threshold }, signal);
      this.#last = { events, threshold };
      if (threshold < this.#lowest.threshold) this.#lowest = this.#last;
      this.#show(threshold, events);
    } catch (error) {
      if (signal.aborted) return;
      this.#show(threshold, likely, "These events are only filtered, so some may be missing.");
      this.#problem.append(problemNote(error, button("Try again", () => this.#move(threshold))));
    }
  }

  /** A `threshold` of null is the model's own. */
  #show(threshold, events, status = "") {
    this.analysis.setEvents(events, threshold);
    const isOwn = threshold === null;
    this.#value.textContent = isOwn && !this.isShared ? "by class" : percent(+this.#slider.value);
    this.#reset.disabled = isOwn;
    this.#status.textContent = status;
    this.#problem.replaceChildren();
    this.onChange();
  }
}
