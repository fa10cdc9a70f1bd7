import { UNKNOWN, nameOf, ranked } from "./analysis.js";
import { button, element } from "./dom.js";
import { clock, percent } from "./format.js";
import { AXIS_HEIGHT, TRACKS_TOP, TRACK_HEIGHT, plot } from "./plot.js";
import { labelTag } from "./tags.js";

const MAX_TRACKS = 10;
const TOP_CLASS_BONUS = 0.5; // or one sound's synonyms (Animal, Dog, Bark) would fill the tracks
const SLACK_PIXELS = 4; // for a click that misses an event, or moves, by a little

/** The waveform, spectrogram and class tracks of one analysis, worked by pointer or keyboard. */
export class Timeline {
  #tracks = [];
  #painted = "";
  #hover = null;
  #names = element("ul.tracks", { ariaLabel: "Classes" });
  #canvas = element("canvas");
  #playhead = element("div.playhead");
  #readout = element("p.readout.muted");

  constructor(analysis, player, signal) {
    Object.assign(this, { analysis, player });
    this.toggle = button("Play", () => player.toggle());
    this.zooms = [
      button("−", () => player.zoom(2), { ariaLabel: "Zoom out" }),
      button("+", () => player.zoom(0.5), { ariaLabel: "Zoom in" }),
      button("Fit", () => player.zoom(Infinity)),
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
    this.node.style.setProperty("--tracks-top", `${TRACKS_TOP}px`);
    this.node.style.setProperty("--track", `${TRACK_HEIGHT}px`);
    this.node.style.setProperty("--axis", `${AXIS_HEIGHT}px`);
    this.#followPointer();
    this.#followKeys();

    const resizes = new ResizeObserver(() => player.changed());
    resizes.observe(this.surface);
    signal.addEventListener("abort", () => resizes.disconnect());
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.addEventListener("change", () => player.changed(), { signal });
  }

  update() {
    const { analysis, player, surface } = this;
    const { start, span } = player.view;
    // Playback moves only the playhead, so the canvas is left alone until one of these changes.
    const state = String([
      [start, span, surface.clientWidth, devicePixelRatio, getComputedStyle(surface).color],
      analysis.revision,
    ]);
    if (state !== this.#painted && surface.clientWidth) {
      this.#painted = state;
      this.#chooseTracks();
      plot(this.#canvas, analysis, this.#trackBottoms(), player);
    }
    this.#playhead.style.left = `${(100 * (player.position - start)) / span}%`;
    this.#playhead.hidden = !player.position;
    this.toggle.textContent = player.playing ? "Pause" : "Play";
    this.toggle.disabled = !player.playback.playable;
    for (const zoom of this.zooms) zoom.disabled = player.live;
    this.#readout.textContent = this.#describe(
      this.#hover ?? (player.live ? player.duration : player.position),
    );
    surface.ariaValueMax = player.duration;
    if (!player.playing && !player.live) {
      surface.ariaValueNow = player.position;
      surface.ariaValueText = this.#describe(player.position);
    }
  }

  #describe(seconds) {
    const best = ranked(this.analysis.nearestFrame(seconds)?.probabilities ?? {}).slice(0, 2);
    const classes = best.map(([label, probability]) => `${nameOf(label)} ${percent(probability)}`);
    return [clock(seconds), ...classes].join(" · ");
  }

  /** With more classes than tracks, the strongest in view get them. Those that stay do not move. */
  #chooseTracks() {
    const { start, span } = this.player.view;
    const strengths = new Map([...this.#tracks, ...this.analysis.heard].map((label) => [label, 0]));
    for (const frame of this.analysis.framesBetween(start, start + span)) {
      for (const label in frame.probabilities) {
        const strength = frame.probabilities[label] + (label === frame.label ? TOP_CLASS_BONUS : 0);
        if (strength > strengths.get(label)) strengths.set(label, strength);
      }
    }
    const strongest = [...strengths].sort((a, b) => b[1] - a[1]).slice(0, MAX_TRACKS);
    const wanted = new Set(strongest.map(([label]) => label));
    const added = [...strengths.keys()].filter((l) => wanted.has(l) && !this.#tracks.includes(l));
    if (!added.length) return;
    const kept = this.#tracks.map((label) => (wanted.has(label) ? label : added.shift()));
    this.#tracks = [...kept, ...added].sort((a, b) => (a === UNKNOWN) - (b === UNKNOWN));
    this.player.setTracks(this, this.#tracks.filter((label) => label !== UNKNOWN));
    this.#names.replaceChildren(
      ...this.#tracks.map((label) => element("li", {}, labelTag(label, this.player))),
    );
  }

  /** Maps each track's label to where it ends. A long name makes its track higher. */
  #trackBottoms() {
    const { top } = this.surface.getBoundingClientRect();
    const bottom = (index) => this.#names.children[index].getBoundingClientRect().bottom - top;
    return new Map(this.#tracks.map((label, index) => [label, bottom(index)]));
  }

  #secondsAt({ clientX }) {
    const { left, width } = this.surface.getBoundingClientRect();
    const { start, span } = this.player.view;
    return Math.max(start + ((clientX - left) / width) * span, 0);
  }

  #eventAt(pointer) {
    const down = pointer.clientY - this.surface.getBoundingClientRect().top;
    if (down < TRACKS_TOP) return null;
    const [label] = [...this.#trackBottoms()].find(([, bottom]) => down < bottom) ?? [];
    const seconds = this.#secondsAt(pointer);
    const slack = (SLACK_PIXELS * this.player.view.span) / this.surface.clientWidth;
    return this.analysis.events.find(
      (event) =>
        event.label === label && event.start - slack <= seconds && seconds <= event.end + slack,
    );
  }

  #followPointer() {
    const { player, surface } = this;
    const pan = (seconds) => player.show(player.view.start + seconds, player.view.span);
    let drag = null;
    surface.onpointerdown = (pointer) => {
      if (pointer.button !== 0) return;
      drag = { clientX: pointer.clientX, seconds: this.#secondsAt(pointer), dragged: false };
      surface.setPointerCapture(pointer.pointerId);
    };
    surface.onpointermove = (pointer) => {
      if (drag && Math.abs(pointer.clientX - drag.clientX) > SLACK_PIXELS) drag.dragged = true;
      if (drag?.dragged) pan(drag.seconds - this.#secondsAt(pointer));
      this.#hover = this.#secondsAt(pointer);
      surface.classList.toggle("on-event", Boolean(this.#eventAt(pointer)));
      player.changed();
    };
    surface.onpointerup = (pointer) => {
      if (drag && !drag.dragged) {
        const event = this.#eventAt(pointer);
        if (event) player.playEvent(event);
        else player.play(drag.seconds);
      }
      drag = null;
    };
    surface.onpointerleave = () => {
      drag = this.#hover = null;
      player.changed();
    };
    surface.onwheel = (wheel) => {
      // A pinch arrives as a wheel with Ctrl held. A plain wheel still scrolls the page.
      if (wheel.ctrlKey) player.zoom(2 ** (wheel.deltaY / 100), this.#secondsAt(wheel));
      else if (Math.abs(wheel.deltaX) <= Math.abs(wheel.deltaY)) return;
      else pan((wheel.deltaX * player.view.span) / surface.clientWidth);
      wheel.preventDefault();
    };
  }

  #playNeighbour(step) {
    const [{ events }, { event, position }] = [this.analysis, this.player];
    const passed = events.filter(({ start }) => start < position).length;
    const at = events.indexOf(event);
    const index = at < 0 ? passed + Math.min(step, 0) : at + step;
    if (events[index]) this.player.playEvent(events[index]);
  }

  #followKeys() {
    const { player } = this;
    const step = (share) => () => player.seek(player.position + share * player.view.span);
    const actions = {
      " ": () => player.toggle(),
      ArrowLeft: step(-0.02),
      ArrowRight: step(0.02),
      PageUp: step(-0.5),
      PageDown: step(0.5),
      n: () => this.#playNeighbour(1),
      p: () => this.#playNeighbour(-1),
      Home: () => player.seek(0),
      End: () => player.seek(player.duration),
      "+": () => player.zoom(0.5),
      "=": () => player.zoom(0.5),
      "-": () => player.zoom(2),
      0: () => player.zoom(Infinity),
    };
    this.surface.onkeydown = (press) => {
      if (!actions[press.key] || press.ctrlKey || press.metaKey || press.altKey) return;
      press.preventDefault();
      actions[press.key]();
    };
  }
}
