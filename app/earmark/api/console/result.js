import { Analysis, ranked, withUnknown } from "./analysis.js";
import { classify } from "./api.js";
import { button, element, problemNote, save } from "./dom.js";
import { EventList } from "./event-list.js";
import { EXPORTS } from "./exports.js";
import { clock, count, percent } from "./format.js";
import { Take } from "./microphone.js";
import { className, tint } from "./tags.js";
import { Threshold } from "./threshold.js";
import { Timeline } from "./timeline.js";

const BARS = 4;

/** A card with one model's answer for one recording, which fills in as results arrive. */
export class Result {
  analysis = new Analysis();
  #file = null;
  #working = null;
  #failed = false;
  #name = element("bdi");
  #version = element("span.chip", { hidden: true });
  #download = button("Download", () => save(this.#file, this.#file.name), { hidden: true });
  #answer = element("h2.answer");
  #facts = element("p.facts.muted", { role: "status" }, "Waiting…");
  #bars = element("ol.bars", { ariaLabel: "Most probable classes" });
  #notes = element("div.notes");
  #again = button("Try again", () => this.classify(), { hidden: true });
  #unplayable = element("p.note", {}, [
    "There is no sound: this browser cannot play this format, or the file has moved.",
  ]);
  #eventCount = element("h3");
  #exports = element("div.row");
  #threshold = element("div");

  constructor(name, model, player, signal) {
    Object.assign(this, { model, player, signal });
    this.timeline = new Timeline(this.analysis, player, signal);
    this.events = new EventList(player);
    this.#name.textContent = name;
    const source = element("p.name.row", {}, this.#name, this.#version, this.#download);
    this.body = element("div.stack", { hidden: true }, [
      this.timeline.node,
      this.#unplayable,
      element("div.row.spread", {}, this.#eventCount, this.#exports),
      this.#threshold,
      this.events.node,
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

  /** Live results have a file only once the microphone has stopped. */
  setFile(file) {
    this.#file = file;
    this.#name.textContent = file.name;
    this.#download.hidden = !(file instanceof Take);
    this.#again.hidden = false;
  }

  add = (item) => {
    this.analysis.add(item);
    this.player.measure(this.analysis.duration, item.type === "summary");
  };

  classify() {
    Object.assign(this.analysis, new Analysis());
    const finished = classify(this.#file, this.model, this.add, this.signal);
    return this.follow(finished, "Sending…", "Classifying…");
  }

  async retry() {
    if (this.#failed && this.#file) await this.classify();
  }

  /** Shows `waiting` until the first result, `working` until the last, then how it ended. */
  async follow(finished, waiting, working) {
    this.node.ariaBusy = "true";
    this.#notes.replaceChildren();
    this.#facts.textContent = waiting;
    [this.#working, this.#failed] = [working, false];
    try {
      await finished.finally(() => (this.#working = null));
      this.#conclude(this.analysis.summary);
    } catch (error) {
      this.#failed = true;
      this.#answer.textContent = this.#facts.textContent = "";
      this.#bars.replaceChildren();
      const isRefusal = error.status < 500 && ![408, 429].includes(error.status);
      this.#notes.append(problemNote(error, !isRefusal && this.#again));
    }
    this.#update();
    this.node.ariaBusy = "false";
  }

  #conclude(summary) {
    const { model, audio, warnings } = summary;
    const version = `${model.name}:${model.version}`;
    const isSilent = !Object.keys(summary.probabilities).length;
    this.#showAnswer(summary.label, isSilent ? {} : withUnknown(summary));
    Object.assign(this.#version, { hidden: false, textContent: version });
    this.#facts.textContent = [
      clock(audio.duration),
      `${audio.sample_rate / 1000} kHz`,
      count(audio.channels, "channel"),
    ].join(" · ");
    this.#notes.append(...warnings.map((warning) => element("p.note", {}, warning)));

    const stem = this.#file.name.replace(/\.\w+$/, "");
    const saveAs = ({ title, suffix, write }) =>
      button(title, () => save(write(this.analysis.events, audio), stem + suffix));
    this.#exports.append(element("span.muted", {}, "Save as"), ...EXPORTS.map(saveAs));
    const repaint = () => this.#update();
    this.#threshold.append(
      new Threshold(this.analysis, this.#file, version, this.signal, repaint).node,
    );
  }

  #showAnswer(label, probabilities) {
    const best = ranked(probabilities).slice(0, BARS);
    this.#answer.textContent = label ?? (best.length ? "None of its classes" : "Silence");
    this.#answer.classList.toggle("muted", label === null);
    this.#bars.replaceChildren(
      ...best.map(([name, probability]) => {
        const bar = tint(element("span.bar"), name, this.player);
        bar.style.setProperty("--share", probability);
        return element("li", {}, className(name), bar, percent(probability));
      }),
    );
  }

  #update() {
    const { analysis, player } = this;
    this.body.hidden = !analysis.duration;
    if (this.body.hidden) return;
    this.timeline.update();
    this.#unplayable.hidden = !player.playback.audio.error;
    this.#eventCount.textContent = count(analysis.events.length, "event");
    this.events.show(analysis.events);
    if (!this.#working) return;
    if (this.#facts.textContent !== this.#working) this.#facts.textContent = this.#working;
    const frame = analysis.frames.at(-1);
    if (player.live && frame) this.#showAnswer(frame.label, frame.probabilities);
  }
}
