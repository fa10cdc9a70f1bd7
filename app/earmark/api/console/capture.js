// An audio worklet that hands the page its input, about a tenth of a second at a time.

const BLOCKS_A_MESSAGE = Math.round(sampleRate / 10 / 128);

class Capture extends AudioWorkletProcessor {
  #blocks = [];

  process([[samples]]) {
    if (samples) this.#blocks.push(samples.slice());
    if (this.#blocks.length === BLOCKS_A_MESSAGE) {
      const joined = new Float32Array(BLOCKS_A_MESSAGE * samples.length);
      this.#blocks.forEach((block, index) => joined.set(block, index * block.length));
      this.port.postMessage(joined, [joined.buffer]);
      this.#blocks = [];
    }
    return true;
  }
}

registerProcessor("capture", Capture);
