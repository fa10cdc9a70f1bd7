import { Analysis, ranked } from "./analysis.js";
import { classify, upload } from "./api.js";
import { button, element, problemNote, save } from "./dom.js";
import { clock, count, percent } from "./format.js";
import { Timeline, labelTag, tint } from "./timeline.js";

const BARS = 4;
const EVENTS_A_PAGE = 24;
const EXPORTS = [
  ["CSV", "csv", ".csv"],
  ["Raven", "raven", ".selections.txt"],
  ["Audacity", "audacity", ".labels.txt"],
];

/** A card with one model's answer for one recording, which fills in as results arrive. */
export class Result {
  analysis = new Analysis();
  #eventLimit = EVENTS_A_PAGE;
  #eventButtons = new Map();
  #version = element("span.chip", { hidden: true });
  #answer = element("h2.answer");
  #facts = element("p.facts.muted", { role: "status" });
  #bars = element("ol.bars", { ariaLabel: "Most probable classes" });
  #notes = element("div.notes");
  #unplayable = element("p.note", {}, "There is no sound: this browser cannot play this format.");
  #eventCount = element("h3");
  #exports = element("div.row");
  #events = element("ol.events", { ariaLabel: "Events" });
  #more = button("Show more events", () => {
    this.#eventLimit *= 4;
    this.player.changed();
  });

  constructor(name, player, signal) {
    Object.assign(this, { player, signal, timeline: new Timeline(this.analysis, player, signal) });
    const source = element("p.name.row", {}, element("bdi", {}, name), this.#version);
    this.body = element("div.stack", { hidden: true }, [
      this.timeline.node,
      this.#unplayable,
      element("div.row.spread", {}, this.#eventCount, this.#exports),
      this.#events,
      this.#more,
    ]);
    this.node = element("article.result.card.stack", { ariaBusy: "true" }, [
      element("header", {}, element("div", {}, source, this.#answer, this.#facts), this.#bars),
      this.#notes,
      this.body,
    ]);
    player.addEventListener("change", () => this.#update());
    player.addEventListener("colourchange", () => {
      for (const node of this.node.querySelectorAll("[data-label]")) {
        tint(node, node.dataset.label, player);
      }
    });
  }

  add = (item) => {
    this.analysis.add(item);
    this.player.measure(this.analysis.duration, item.type === "summary");
  };

  async classify(file, model) {
    await this.follow(classify(file, model, this.add, this.signal), "Sending…", "Classifying…");
    if (this.analysis.events.length && this.analysis.summary) this.#offerExports(file);
  }

  /** Shows `waiting` until the first result, `working` until the last, then how it ended. */
  async follow(finished, waiting, working) {
    this.#facts.textContent = waiting;
    this.working = working;
    try {
      await finished;
      this.#conclude(this.analysis.summary);
    } catch (error) {
      this.#answer.textContent = this.#facts.textContent = "";
      this.#bars.replaceChildren();
      this.#notes.append(problemNote(error));
    }
    this.working = null;
    this.#update();
    this.node.ariaBusy = "false";
  }

  #conclude({ model, audio, warnings }) {
    this.#showAnswer(this.analysis.summary);
    Object.assign(this.#version, { hidden: false, textContent: `${model.name}:${model.version}` });
    this.#facts.textContent = [
      clock(audio.duration),
      `${audio.sample_rate / 1000} kHz`,
      count(audio.channels, "channel"),
    ].join(" · ");
    this.#notes.append(...warnings.map((warning) => element("p.note", {}, warning)));
  }

  #showAnswer({ label, probabilities }) {
    const best = ranked(probabilities).slice(0, BARS);
    this.#answer.textContent = label ?? (best.length ? "None of its classes" : "Silence");
    this.#answer.classList.toggle("muted", label === null);
    this.#bars.replaceChildren(
      ...best.map(([name, probability]) => {
        const bar = tint(element("span.bar"), name, this.player);
        bar.style.setProperty("--share", probability);
        return element("li", { title: name }, element("bdi", {}, name), bar, percent(probability));
      }),
    );
  }

  #update() {
    const { analysis, player } = this;
    this.body.hidden = !analysis.duration;
    if (this.body.hidden) return;
    this.timeline.update();
    this.#unplayable.hidden = !player.audio.error;
    this.#listEvents();
    if (!this.working) return;
    if (this.#facts.textContent !== this.working) this.#facts.textContent = this.working;
    if (player.live && analysis.frames.length) this.#showAnswer(analysis.frames.at(-1));
  }

  #listEvents() {
    const { events } = this.analysis;
    this.#eventCount.textContent = count(events.length, "event");
    this.#more.hidden = events.length <= this.#eventLimit;
    const limit = this.#eventLimit;
    const listed = this.player.live ? events.slice(-limit) : events.slice(0, limit);
    // Buttons that stay are left where they are, so that they keep the focus.
    const buttons = new Map(listed.map((e) => [e, this.#eventButtons.get(e) ?? this.#button(e)]));
    for (const [event, item] of this.#eventButtons) if (!buttons.has(event)) item.remove();
    let next = this.#events.firstChild;
    for (const item of buttons.values()) {
      if (item === next) next = next.nextSibling;
      else this.#events.insertBefore(item, next);
    }
    this.#eventButtons = buttons;
  }

  #button(event) {
    const { label, start, end, probability } = event;
    const play = element("button", { onclick: () => this.player.playEvent(event), title: label }, [
      labelTag(label, this.player),
      element("span.muted", {}, `${clock(start)} – ${clock(end)}`),
      element("span.muted", {}, percent(probability)),
    ]);
    return element("li", {}, play);
  }

  #offerExports(file) {
    const model = this.#version.textContent;
    const saveAs = async (format, suffix) => {
      try {
        const response = await upload(file, { model, format }, this.signal);
        save(await response.blob(), file.name.replace(/\.\w+$/, "") + suffix);
      } catch (error) {
        this.#notes.append(problemNote(error));
      }
    };
    this.#exports.append(
      element("span.muted", {}, "Save as"),
      ...EXPORTS.map(([title, format, suffix]) => button(title, () => saveAs(format, suffix))),
    );
  }
}
