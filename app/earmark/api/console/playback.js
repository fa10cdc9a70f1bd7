import { seekTable } from "./seek-table.js";

const LEAD_SECONDS = 0.2; // an mp3's packet borrows bits from the few before it
const TAIL_SECONDS = 1; // with less left, a browser may not recognise the format

let audible = null; // one recording plays at a time

/** Plays a file from any moment. An <audio> element reads it as it goes, and never holds it all. */
export class Playback {
  audio = Object.assign(new Audio(), { preload: "metadata" });
  #file = null;
  #table = null;
  #skippedSeconds = 0;
  #pauses = 0;

  load(file) {
    this.#file = file;
    this.#table = seekTable(file).catch(() => null); // an unreadable file shows in `audio.error`
    this.#open(file, 0);
  }

  get playable() {
    return Boolean(this.#file) && !this.audio.error;
  }

  get playing() {
    return this.playable && !this.audio.paused;
  }

  get seconds() {
    return this.#skippedSeconds + this.audio.currentTime;
  }

  async play(seconds) {
    audible?.pause();
    audible = this;
    const pauses = this.#pauses;
    const table = await this.#table;
    if (pauses !== this.#pauses) return;
    if (table) {
      const from = Math.min(seconds - LEAD_SECONDS, table.times.at(-1) - TAIL_SECONDS);
      const entry = Math.max(table.times.findLastIndex((time) => time <= from), 0);
      this.#open(this.#file.slice(table.offsets[entry]), table.times[entry]);
    } else {
      this.audio.currentTime = seconds;
    }
    // A format that cannot be played shows in `audio.error`, and an interrupted start is no fault.
    await this.audio.play().catch(() => {});
  }

  pause() {
    this.#pauses++;
    this.audio.pause();
  }

  close() {
    this.pause();
    URL.revokeObjectURL(this.audio.src);
  }

  #open(blob, skippedSeconds) {
    URL.revokeObjectURL(this.audio.src);
    this.audio.src = URL.createObjectURL(blob);
    this.#skippedSeconds = skippedSeconds;
  }
}
