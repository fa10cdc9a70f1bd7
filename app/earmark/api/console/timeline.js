import { ranked } from "./analysis.js";
import { button, element } from "./dom.js";
import { clock, percent } from "./format.js";
import { AXIS_HEIGHT, LANE_HEIGHT, WAVE_HEIGHT, plot } from "./plot.js";

const MAX_LANES = 10;
const LEADER_BONUS = 0.5; // or one sound's synonyms (Animal, Dog, Bark) would fill the lanes
const SLACK_PIXELS = 4; // for a click that misses an event, or moves, by a little

/** The waveform and class lanes of one analysis, worked by pointer or keyboard. */
export class Timeline {
  #lanes = [];
  #painted = "";
  #hover = null;
  #names = element("ul.lanes", { ariaLabel: "Classes" });
  #canvas = element("canvas");
  #playhead = element("div.playhead");
  #readout = element("p.readout.muted");

  constructor(analysis, deck, signal) {
    Object.assign(this, { analysis, deck });
    this.toggle = button("Play", () => deck.toggle());
    this.zooms = [
      button("−", () => deck.zoom(2), { ariaLabel: "Zoom out" }),
      button("+", () => deck.zoom(0.5), { ariaLabel: "Zoom in" }),
      button("Fit", () => deck.zoom(Infinity)),
    ];
    this.surface = element(
      "div.surface",
      { role: "slider", tabIndex: 0, ariaLabel: "Timeline", ariaValueMin: 0 },
      this.#canvas,
      this.#playhead,
    );
    this.node = element(
      "div.timeline",
      {},
      element("div.row.transport", {}, [
        this.toggle,
        this.#readout,
        ...this.zooms,
      ]),
      this.#names,
      this.surface,
    );
    this.surface.ariaDescription = "Space plays, N and P play events, plus and minus zoom.";
    this.node.style.setProperty("--wave", `${WAVE_HEIGHT}px`);
    this.node.style.setProperty("--lane", `${LANE_HEIGHT}px`);
    this.#followPointer();
    this.#followKeys();

    const resizes = new ResizeObserver(() => deck.changed());
    resizes.observe(this.surface);
    signal.addEventListener("abort", () => resizes.disconnect());
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.addEventListener("change", () => deck.changed(), { signal });
  }

  update() {
    const { analysis, deck, surface } = this;
    const { start, span } = deck.view;
    // Playback moves only the playhead, so the canvas is left alone until one of these changes.
    const state = String([
      [start, span, surface.clientWidth, devicePixelRatio, getComputedStyle(surface).color],
      [analysis.frames.length, analysis.events.length, analysis.peakCount, !analysis.summary],
    ]);
    if (state !== this.#painted) {
      this.#painted = state;
      this.#chooseLanes();
      surface.style.height = `${WAVE_HEIGHT + this.#lanes.length * LANE_HEIGHT + AXIS_HEIGHT}px`;
      plot(this.#canvas, analysis, this.#lanes, deck);
    }
    this.#playhead.style.left = `${(100 * (deck.position - start)) / span}%`;
    this.#playhead.hidden = !deck.position;
    this.toggle.textContent = deck.playing ? "Pause" : "Play";
    this.toggle.disabled = !deck.playable;
    for (const zoom of this.zooms) zoom.disabled = deck.live;
    this.#readout.textContent = this.#describe(
      this.#hover ?? (deck.live ? deck.duration : deck.position),
    );
    surface.ariaValueMax = deck.duration;
    if (!deck.playing && !deck.live) {
      surface.ariaValueNow = deck.position;
      surface.ariaValueText = this.#describe(deck.position);
    }
  }

  #describe(seconds) {
    const best = ranked(this.analysis.nearestFrame(seconds)?.probabilities ?? {}).slice(0, 2);
    return [clock(seconds), ...best.map(([label, p]) => `${label} ${percent(p)}`)].join(" · ");
  }

  /** With more classes than lanes, the strongest in view get them. Those that stay do not move. */
  #chooseLanes() {
    const { start, span } = this.deck.view;
    const strengths = new Map([...this.#lanes, ...this.analysis.heard].map((label) => [label, 0]));
    for (const frame of this.analysis.framesBetween(start, start + span)) {
      for (const label in frame.probabilities) {
        const strength = frame.probabilities[label] + (label === frame.label ? LEADER_BONUS : 0);
        if (strength > strengths.get(label)) strengths.set(label, strength);
      }
    }
    const strongest = [...strengths].sort((a, b) => b[1] - a[1]).slice(0, MAX_LANES);
    const wanted = new Set(strongest.map(([label]) => label));
    const added = [...strengths.keys()].filter((l) => wanted.has(l) && !this.#lanes.includes(l));
    if (!added.length) return;
    const kept = this.#lanes.map((label) => (wanted.has(label) ? label : added.shift()));
    this.#lanes = [...kept, ...added];
    this.deck.setLanes(this, this.#lanes);
    this.#names.replaceChildren(
      ...this.#lanes.map((label) => element("li", { title: label }, labelTag(label, this.deck))),
    );
  }

  #secondsAt({ clientX }) {
    const { left, width } = this.surface.getBoundingClientRect();
    const { start, span } = this.deck.view;
    return Math.max(start + ((clientX - left) / width) * span, 0);
  }

  #eventAt(pointer) {
    const down = pointer.clientY - this.surface.getBoundingClientRect().top;
    const label = this.#lanes[Math.floor((down - WAVE_HEIGHT) / LANE_HEIGHT)];
    const seconds = this.#secondsAt(pointer);
    const slack = (SLACK_PIXELS * this.deck.view.span) / this.surface.clientWidth;
    return this.analysis.events.find(
      (event) =>
        event.label === label && event.start - slack <= seconds && seconds <= event.end + slack,
    );
  }

  #followPointer() {
    const { deck, surface } = this;
    const pan = (seconds) => deck.show(deck.view.start + seconds, deck.view.span);
    let grip = null;
    surface.onpointerdown = (pointer) => {
      if (pointer.button !== 0) return;
      grip = { clientX: pointer.clientX, seconds: this.#secondsAt(pointer), dragged: false };
      surface.setPointerCapture(pointer.pointerId);
    };
    surface.onpointermove = (pointer) => {
      if (grip && Math.abs(pointer.clientX - grip.clientX) > SLACK_PIXELS) grip.dragged = true;
      if (grip?.dragged) pan(grip.seconds - this.#secondsAt(pointer));
      this.#hover = this.#secondsAt(pointer);
      surface.classList.toggle("on-event", Boolean(this.#eventAt(pointer)));
      deck.changed();
    };
    surface.onpointerup = (pointer) => {
      if (grip && !grip.dragged) {
        const event = this.#eventAt(pointer);
        if (event) deck.playEvent(event);
        else deck.play(grip.seconds);
      }
      grip = null;
    };
    surface.onpointerleave = () => {
      grip = this.#hover = null;
      deck.changed();
    };
    surface.onwheel = (wheel) => {
      // A pinch arrives as a wheel with Ctrl held. A plain wheel still scrolls the page.
      if (wheel.ctrlKey) deck.zoom(2 ** (wheel.deltaY / 100), this.#secondsAt(wheel));
      else if (Math.abs(wheel.deltaX) <= Math.abs(wheel.deltaY)) return;
      else pan((wheel.deltaX * deck.view.span) / surface.clientWidth);
      wheel.preventDefault();
    };
  }

  #playNeighbour(step) {
    const [{ events }, { event, position }] = [this.analysis, this.deck];
    const passed = events.filter(({ start }) => start < position).length;
    const at = events.indexOf(event);
    const index = at < 0 ? passed + Math.min(step, 0) : at + step;
    if (events[index]) this.deck.playEvent(events[index]);
  }

  #followKeys() {
    const { deck } = this;
    const step = (share) => () => deck.seek(deck.position + share * deck.view.span);
    const actions = {
      " ": () => deck.toggle(),
      ArrowLeft: step(-0.02),
      ArrowRight: step(0.02),
      PageUp: step(-0.5),
      PageDown: step(0.5),
      n: () => this.#playNeighbour(1),
      p: () => this.#playNeighbour(-1),
      Home: () => deck.seek(0),
      End: () => deck.seek(deck.duration),
      "+": () => deck.zoom(0.5),
      "=": () => deck.zoom(0.5),
      "-": () => deck.zoom(2),
      0: () => deck.zoom(Infinity),
    };
    this.surface.onkeydown = (press) => {
      if (!actions[press.key] || press.ctrlKey || press.metaKey || press.altKey) return;
      press.preventDefault();
      actions[press.key]();
    };
  }
}

/** Gives `node` the class's colour as `--colour`, and notes the class for when that changes. */
export function tint(node, label, deck) {
  node.dataset.label = label;
  node.style.setProperty("--colour", deck.colour(label));
  return node;
}

/** A class's name behind a dot of its colour. */
export const labelTag = (label, deck) =>
  tint(element("span.tag", {}, element("bdi", {}, label)), label, deck);
