const MAX_BYTES = 1 << 25;

/**
 * Rows of levels at even steps of time, such as a waveform's peaks. When they would outgrow
 * `maxBytes`, each two rows become one, which keeps the higher levels. No level is below zero.
 */
export class Series {
  #received = 0;
  #merged = 1;
  #receivedStep = 1;

  constructor(Type, width = 1, maxBytes = MAX_BYTES) {
    Object.assign(this, { Type, width, values: new Type(256 * width) });
    this.maxValues = maxBytes / Type.BYTES_PER_ELEMENT;
  }

  get length() {
    return Math.ceil(this.#received / this.#merged);
  }

  get step() {
    return this.#receivedStep * this.#merged;
  }

  get duration() {
    return this.#receivedStep * this.#received;
  }

  append(rows, step) {
    this.#receivedStep = step;
    for (const row of rows) {
      if (this.#received === (this.values.length / this.width) * this.#merged) this.#makeRoom();
      this.#raise(this.values, Math.floor(this.#received++ / this.#merged), row);
    }
  }

  row(index) {
    return this.values.subarray(index * this.width, (index + 1) * this.width);
  }

  /** The first row between two times, and the one after the last. */
  between(start, end) {
    return [Math.floor(start / this.step), Math.min(Math.ceil(end / this.step), this.length)];
  }

  #makeRoom() {
    const factor = 2 * this.values.length > this.maxValues ? 2 : 1;
    const values = new this.Type((2 * this.values.length) / factor);
    for (let index = 0; index < this.length; index++) {
      this.#raise(values, Math.floor(index / factor), this.row(index));
    }
    this.values = values;
    this.#merged *= factor;
  }

  #raise(values, index, row) {
    for (let column = 0, at = index * this.width; column < this.width; column++, at++) {
      values[at] = Math.max(values[at], row[column]);
    }
  }
}
