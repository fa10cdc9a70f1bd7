import { findEvents } from "./api.js";
import { button, element, problemNote } from "./dom.js";
import { percent } from "./format.js";
import { latest } from "./latest.js";

const PAUSE_MILLISECONDS = 100; // before each request, so that a held key does not send dozens

/**
 * A slider for the probability at which events start. The server finds the events for each place
 * that it can keep up with. Until it has, the events that are known are filtered by probability.
 */
export class Threshold {
  #restart = latest();
  #slider = element("input", { type: "range", min: 0.01, max: 0.99, step: 0.01 });
  #value = element("span.value");
  #reset = button("Reset", () => this.#restore());
  #status = element("span.muted", { role: "status" });
  #problem = element("div");
  #asked = null;
  #original;
  #last;
  #lowest;

  /** `analysis` is finished, and `model` is the version that made it. */
  constructor(analysis, file, model, signal, onChange) {
    Object.assign(this, { analysis, file, model, onChange });
    const defaults = Object.values(analysis.thresholds);
    this.#original = { events: analysis.events, threshold: Math.max(...defaults) };
    this.isShared = new Set(defaults).size === 1;
    this.#slider.oninput = () => (this.#asked === null ? this.#ask() : this.#follow());
    // On release, an answer for a place that the slider has left is not waited for.
    this.#slider.onchange = () => [null, this.#chosen].includes(this.#asked) || this.#ask();
    const field = element("label.field", {}, "Threshold", this.#slider);
    const controls = element("div.row", {}, field, this.#value, this.#reset, this.#status);
    this.node = element("div.threshold.stack", {}, controls, this.#problem);
    signal.addEventListener("abort", this.#restart);
    this.#lowest = this.#original;
    this.#restore();
  }

  get #chosen() {
    return this.#slider.valueAsNumber;
  }

  #restore() {
    this.#restart();
    [this.#asked, this.#last] = [null, this.#original];
    this.#slider.value = this.#original.threshold;
    this.#show(null, this.#original.events);
  }

  #follow(status = "Finding events…") {
    const known = this.#chosen >= this.#last.threshold ? this.#last : this.#lowest;
    const likely = known.events.filter(({ probability }) => probability >= this.#chosen);
    this.#show(this.#chosen, likely, status);
  }

  async #ask() {
    const [signal, threshold] = [this.#restart(), this.#chosen];
    this.#asked = threshold;
    this.#follow();
    try {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
      const events = await findEvents(this.file, { model: this.model, threshold }, signal);
      [this.#asked, this.#last] = [null, { events, threshold }];
      if (threshold < this.#lowest.threshold) this.#lowest = this.#last;
      if (threshold === this.#chosen) this.#show(threshold, events);
      else this.#ask();
    } catch (error) {
      if (signal.aborted) return;
      this.#asked = null;
      this.#follow("These events are only filtered, so some may be missing.");
      this.#problem.append(problemNote(error, button("Try again", () => this.#ask())));
    }
  }

  /** A `threshold` of null is the model's own. */
  #show(threshold, events, status = "") {
    this.analysis.setEvents(events, threshold);
    const isOwn = threshold === null;
    this.#value.textContent = isOwn && !this.isShared ? "by class" : percent(this.#chosen);
    this.#reset.disabled = isOwn;
    this.#status.textContent = status;
    this.#problem.replaceChildren();
    this.onChange();
  }
}
