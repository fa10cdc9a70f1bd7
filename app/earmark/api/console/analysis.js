const KEPT_PROBABILITY = 0.01; // anything less is under a pixel high
const HEARD_PROBABILITY = 0.2;

/** What one model has said about one recording so far. An hour takes a few megabytes. */
export class Analysis {
  frames = [];
  events = [];
  /** The classes worth a track on the timeline, in the order in which they were first heard. */
  heard = new Set();
  summary = null;

  peaks = new Float32Array(1024);
  peakCount = 0;
  peakSeconds = 1;
  loudest = 0;

  get duration() {
    return this.summary?.audio.duration ?? this.peakCount * this.peakSeconds;
  }

  add(item) {
    if (item.type === "frame") this.#addFrame(item);
    else if (item.type === "waveform") this.#addPeaks(item);
    else if (item.type === "event") this.#addEvent(item);
    else if (item.type === "summary") this.summary = item;
  }

  #addFrame({ start, end, label, probabilities }) {
    // Labels may be any text, even "constructor", so the table has no prototype.
    const kept = Object.setPrototypeOf({}, null);
    for (const [name, probability] of Object.entries(probabilities)) {
      if (probability >= KEPT_PROBABILITY) kept[name] = probability;
      if (probability >= HEARD_PROBABILITY || name === label) this.heard.add(name);
    }
    this.frames.push({ middle: (start + end) / 2, label, probabilities: kept });
  }

  #addEvent(event) {
    // An event is sent when it ends, so it may have started before the last few.
    const after = this.events.findLastIndex(({ start }) => start <= event.start);
    this.events.splice(after + 1, 0, event);
    this.heard.add(event.label);
  }

  #addPeaks({ step, peaks }) {
    const count = this.peakCount + peaks.length;
    if (count > this.peaks.length) {
      const grown = new Float32Array(2 * count);
      grown.set(this.peaks);
      this.peaks = grown;
    }
    this.peaks.set(peaks, this.peakCount);
    for (const peak of peaks) this.loudest = Math.max(this.loudest, peak);
    this.peakCount = count;
    this.peakSeconds = step;
  }

  /** The level and the time of the loudest moment between two times. */
  peak(start, end) {
    const { peaks, peakSeconds } = this;
    const last = Math.min(Math.ceil(end / peakSeconds), this.peakCount);
    let best = Math.floor(start / peakSeconds);
    for (let index = best; index < last; index++) if (peaks[index] > peaks[best]) best = index;
    return { level: peaks[best] ?? 0, seconds: best * peakSeconds };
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
