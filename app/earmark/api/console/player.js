import { Playback } from "./playback.js";

const HUES = [185, 55, 275, 15, 135, 235, 335, 90, 305, 160];
const MIN_SPAN_SECONDS = 2;
const LIVE_SPAN_SECONDS = 20;

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/**
 * One recording's playback, zoom and colours, shared by all the timelines that show it.
 * It sends "change" at most once for each repaint.
 */
export class Player extends EventTarget {
  playback = new Playback();
  duration = 0;
  live = false;
  /** The event that was last played, until the playhead is moved. */
  event = null;
  #position = 0;
  #zoomed = null;
  #tracks = new Map();
  #hues = new Map();
  #due = false;

  /** `signal` ends playback and frees the file. */
  constructor(signal) {
    super();
    const { audio } = this.playback;
    for (const type of ["play", "pause", "error", "loadedmetadata"]) {
      audio.addEventListener(type, () => this.changed());
    }
    audio.ontimeupdate = () => this.#advance(); // a hidden tab does not repaint
    audio.onended = () => this.#finish();
    signal.addEventListener("abort", () => this.playback.close());
  }

  /** Until the length is final, the browser's estimate keeps the axis still as results fill it. */
  measure(seconds, isFinal) {
    const { duration } = this.playback.audio;
    const estimate = Number.isFinite(duration) ? duration : 0;
    this.duration = isFinal ? seconds : Math.max(this.duration, seconds, estimate);
    this.changed();
  }

  get playing() {
    return this.playback.playing;
  }

  get position() {
    return this.#position;
  }

  /** The stretch that is on screen, in seconds. */
  get view() {
    if (this.live) {
      return { start: Math.max(this.duration - LIVE_SPAN_SECONDS, 0), span: LIVE_SPAN_SECONDS };
    }
    return this.#zoomed ?? { start: 0, span: this.duration || 1 };
  }

  /** Only a class with a track has a colour, so that two on screen seldom share one. */
  colour(label) {
    return this.#hues.has(label) ? `oklch(0.68 0.125 ${this.#hues.get(label)})` : "";
  }

  setTracks(timeline, labels) {
    const shown = new Set([...this.#tracks.set(timeline, labels).values()].flat());
    this.#hues = new Map([...this.#hues].filter(([label]) => shown.has(label)));
    for (const label of labels.filter((label) => !this.#hues.has(label))) {
      const taken = [...this.#hues.values()];
      const free = HUES.find((hue) => !taken.includes(hue));
      this.#hues.set(label, free ?? HUES[taken.length % HUES.length]);
    }
    this.dispatchEvent(new Event("colourchange"));
  }

  changed() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      this.#advance();
      this.dispatchEvent(new Event("change"));
      if (this.playing) this.changed();
    });
  }

  #advance() {
    if (!this.playing) return;
    const wasVisible = this.#isVisible(this.#position);
    const stop = this.event?.end ?? Infinity;
    this.#position = clamp(this.playback.seconds, this.#position, stop);
    if (this.#position === stop) this.playback.pause();
    else if (wasVisible) this.#reveal(this.#position);
  }

  /** Audio pauses itself at its end, which usually falls between two calls of `#advance`. */
  #finish() {
    if (this.playback.audio.ended) this.#position = this.event?.end ?? this.duration;
    this.changed();
  }

  #isVisible(seconds) {
    return seconds >= this.view.start && seconds <= this.view.start + this.view.span;
  }

  #reveal(seconds) {
    if (!this.#isVisible(seconds)) this.show(seconds - this.view.span / 10, this.view.span);
  }

  seek(seconds, play = this.playing) {
    this.#position = clamp(seconds, 0, this.duration);
    this.event = null;
    if (play && this.playback.playable) this.playback.play(this.#position);
    this.#reveal(this.#position);
    this.changed();
  }

  play(start) {
    this.seek(start, true);
  }

  toggle() {
    if (this.playing) this.playback.pause();
    else this.play(this.#position >= this.duration ? 0 : this.#position);
  }

  show(start, span) {
    const fits = this.live || span >= this.duration;
    this.#zoomed = fits ? null : { start: clamp(start, 0, this.duration - span), span };
    this.changed();
  }

  /** Multiplies the span by `factor`, and keeps the moment `around` where it is on screen. */
  zoom(factor, around = this.#position) {
    const { start, span } = this.view;
    const anchor = this.#isVisible(around) ? around : start + span / 2;
    const next = Math.max(span * factor, MIN_SPAN_SECONDS);
    this.show(anchor - ((anchor - start) * next) / span, next);
  }

  /** Plays an event, after zooming in if it would be too thin to see. */
  playEvent(event) {
    const { start, end } = event;
    const span = Math.max(4 * (end - start), 30);
    if (this.view.span > 10 * span) this.show((start + end - span) / 2, span);
    this.play(start);
    this.event = event;
  }
}
