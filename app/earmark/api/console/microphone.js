const REFUSALS = {
  NotAllowedError: "The microphone is blocked. Allow it in this site's settings, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "The microphone could not be opened. Another program may be using it.",
};

// Browsers tune microphones for calls, by removing the very sounds that are wanted here.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

const PART_MILLISECONDS = 10_000; // finished parts are the browser's to keep, on disk if need be

/** A recording made here, which exists nowhere else until it is downloaded. */
export class Take extends File {
  constructor(parts, began) {
    const type = parts[0]?.type ?? "";
    const local = new Date(began - began.getTimezoneOffset() * 60_000).toISOString();
    const time = local.slice(0, 19).replace(/[-:]/g, "").replace("T", "_");
    super(parts, `recording_${time}.${type.match(/ogg|mp4/) ?? "webm"}`, { type });
  }
}

export class Microphone {
  /** It is on until `signal` aborts, even if that happens while the browser asks for permission. */
  static async open(signal) {
    if (!isSecureContext) {
      throw new Error("Browsers allow the microphone only over HTTPS or on localhost.");
    }
    const asked = navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
    const media = await asked.catch((cause) => {
      throw new Error(REFUSALS[cause.name] ?? cause.message, { cause });
    });
    const microphone = new Microphone(media);
    signal.addEventListener("abort", () => microphone.stop());
    if (signal.aborted) microphone.stop();
    signal.throwIfAborted();
    return microphone;
  }

  constructor(media) {
    this.media = media;
    this.recorder = new MediaRecorder(media);
  }

  /** Resolves to a `Take` once the microphone stops or is lost. */
  record() {
    const [parts, began] = [[], new Date()];
    this.recorder.ondataavailable = ({ data }) => parts.push(data);
    this.recorder.start(PART_MILLISECONDS);
    return new Promise((resolve) => (this.recorder.onstop = () => resolve(new Take(parts, began))));
  }

  /** Resolves to a sample rate, and the port on which mono samples will arrive. */
  async samples() {
    const context = (this.context = new AudioContext());
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const capture = new AudioWorkletNode(context, "capture", mono);
    context.createMediaStreamSource(this.media).connect(capture);
    return { sampleRate: context.sampleRate, port: capture.port };
  }

  stop() {
    this.recorder.stop();
    this.context?.close();
    this.context = null;
    for (const track of this.media.getTracks()) track.stop();
  }
}
