import { Series } from "./series.js";
import { Spectrogram } from "./spectrogram.js";

const KEPT_PROBABILITY = 0.01; // anything less is under a pixel high
const HEARD_PROBABILITY = 0.2;
const ONSET_SECONDS = 3; // how long an onset waits for its event once its class has faded

/** Stands for `unknown` among the classes. No class has an empty label. */
export const UNKNOWN = "";
export const nameOf = (label) => (label === UNKNOWN ? "unknown" : label);

/** The probabilities of a frame or a summary, with `unknown` where the model estimates it. */
export const withUnknown = ({ probabilities, unknown }) =>
  unknown === null ? probabilities : { ...probabilities, [UNKNOWN]: unknown };

/** What one model has said about one recording so far. An hour takes about ten megabytes. */
export class Analysis {
  frames = [];
  /** In the order of their starts. An event that is still being heard ends at Infinity. */
  events = [];
  /** Each of those, with the time at which its class was last heard. */
  ongoing = new Map();
  /** The model's own, by label. */
  thresholds = {};
  /** The threshold that the events were asked for with, or null for the model's own. */
  threshold = null;
  /** The classes worth a track on the timeline, in the order in which they were first heard. */
  heard = new Set();
  summary = null;
  /** Counts the changes, so that a painter can tell whether there are any. */
  revision = 0;

  peaks = new Series(Float32Array);
  loudest = 0;
  spectrogram = null;

  get duration() {
    return this.summary?.audio.duration ?? this.peaks.duration;
  }

  thresholdOf(label) {
    return label === UNKNOWN ? null : (this.threshold ?? this.thresholds[label]);
  }

  setEvents(events, threshold) {
    Object.assign(this, { events, threshold });
    this.revision++;
  }

  add(item) {
    this.revision++;
    if (item.type === "frame") this.#addFrame(item);
    else if (item.type === "waveform") this.#addWaveform(item);
    else if (item.type === "onset") this.#addEvent({ ...item, end: Infinity });
    else if (item.type === "event") this.#addEvent(item);
    else if (item.type === "summary") this.summary = item;
    if (this.summary) this.#dropOngoing(() => true);
  }

  #addFrame(frame) {
    const { start, end, label } = frame;
    // Labels may be any text, even "constructor", so the table has no prototype.
    const kept = Object.setPrototypeOf({}, null);
    for (const [name, probability] of Object.entries(withUnknown(frame))) {
      if (probability >= KEPT_PROBABILITY) kept[name] = probability;
      if (probability >= HEARD_PROBABILITY || name === label) this.heard.add(name);
    }
    this.frames.push({ middle: (start + end) / 2, label, probabilities: kept });

    // An onset may come to nothing, as when a narrower class takes the sound over.
    for (const event of this.ongoing.keys()) {
      if (kept[event.label] >= this.thresholds[event.label] / 2) this.ongoing.set(event, end);
    }
    this.#dropOngoing((event) => start - this.ongoing.get(event) > ONSET_SECONDS);
  }

  #addEvent(event) {
    const { events } = this;
    this.#dropOngoing(({ label, start }) => label === event.label && start < event.end);
    if (event.end === Infinity) this.ongoing.set(event, this.duration);
    // An event is sent when it ends, so it may have started before the last few.
    events.splice(events.findLastIndex(({ start }) => start <= event.start) + 1, 0, event);
    this.heard.add(event.label);
  }

  #dropOngoing(isOver) {
    for (const event of [...this.ongoing.keys()].filter(isOver)) {
      this.ongoing.delete(event);
      this.events.splice(this.events.lastIndexOf(event), 1);
    }
  }

  #addWaveform({ step, peaks, spectrum, thresholds }) {
    if (thresholds) this.thresholds = thresholds;
    this.peaks.append(peaks.map((peak) => [peak]), step);
    for (const peak of peaks) this.loudest = Math.max(this.loudest, peak);
    (this.spectrogram ??= new Spectrogram(spectrum.bands)).append(spectrum);
  }

  /** The level and the time of the loudest moment between two times. */
  peak(start, end) {
    const { values, step } = this.peaks;
    let [best, last] = this.peaks.between(start, end);
    for (let index = best; index < last; index++) if (values[index] > values[best]) best = index;
    return { level: values[best] ?? 0, seconds: best * step };
  }

  /** The frames between two times, and one more on each side. */
  framesBetween(start, end) {
    return this.frames.slice(Math.max(this.#firstAfter(start) - 1, 0), this.#firstAfter(end) + 1);
  }

  nearestFrame(seconds) {
    const [before, after] = this.framesBetween(seconds, seconds);
    return after && after.middle - seconds < seconds - before.middle ? after : before;
  }

  #firstAfter(seconds) {
    let [low, high] = [0, this.frames.length];
    while (low < high) {
      const index = (low + high) >> 1;
      if (this.frames[index].middle <= seconds) low = index + 1;
      else high = index;
    }
    return low;
  }
}

/** [label, probability] pairs, most probable first. Objects put labels such as "7" out of order. */
export const ranked = (probabilities) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
