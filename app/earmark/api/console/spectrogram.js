import { Series } from "./series.js";

const LOWEST_DBFS = -160;
const MAX_ROWS_A_PIXEL = 8; // further out, some are passed over, so that hours repaint quickly
const [MIN_RANGE_DB, MAX_RANGE_DB] = [30, 70];
const BACKGROUND_SHARE = 0.2;

/** The level of each band of frequencies over time, as the server measured it. */
export class Spectrogram {
  /** `bands` are the bands' edges, in hertz. */
  constructor(bands) {
    this.bands = bands;
    this.levels = new Series(Uint8Array, bands.length - 1);
  }

  append({ levels, step }) {
    this.levels.append(levels.map((row) => row.map((dbfs) => dbfs - LOWEST_DBFS)), step);
  }

  /** How far up the picture a frequency lies, from 0 to 1, or NaN if it is outside. */
  heightOf(hertz) {
    const band = this.bands.findLastIndex((edge) => edge <= hertz);
    const [low, high] = [this.bands[band], this.bands[band + 1]];
    return (band + (hertz - low) / (high - low)) / this.levels.width;
  }

  /**
   * A canvas of `colour`, as opaque as the sound is loud, with the times of its two edges. Its
   * range runs from the background in view to the loudest moment, so zooming in shows faint sounds.
   */
  picture(start, end, pixels, colour) {
    const [first, last] = this.levels.between(start, end);
    if (last <= first) return null;
    const [width, height] = [Math.min(last - first, pixels), this.levels.width];
    const levels = this.#shrink(first, last, width);
    const sorted = levels.toSorted();
    const background = sorted[Math.floor(BACKGROUND_SHARE * sorted.length)];
    const floor = Math.max(background, sorted.at(-1) - MAX_RANGE_DB);
    const range = Math.max(sorted.at(-1) - floor, MIN_RANGE_DB);

    const image = new ImageData(width, height);
    levels.forEach((level, at) => {
      image.data[4 * at + 3] = 255 * (Math.max(level - floor, 0) / range) ** 1.5;
    });
    const canvas = new OffscreenCanvas(width, height);
    const pen = canvas.getContext("2d");
    pen.putImageData(image, 0, 0);
    Object.assign(pen, { globalCompositeOperation: "source-in", fillStyle: colour });
    pen.fillRect(0, 0, width, height);
    return { canvas, start: first * this.levels.step, end: last * this.levels.step };
  }

  /** The highest levels in each of `width` columns, in the order of an image's pixels. */
  #shrink(first, last, width) {
    const { values, width: height } = this.levels;
    const levels = new Uint8Array(width * height);
    const stride = Math.ceil((last - first) / width / MAX_ROWS_A_PIXEL);
    for (let row = first; row < last; row += stride) {
      const left = Math.floor(((row - first) * width) / (last - first));
      for (let band = 0; band < height; band++) {
        const at = (height - 1 - band) * width + left;
        levels[at] = Math.max(levels[at], values[row * height + band]);
      }
    }
    return levels;
  }
}
