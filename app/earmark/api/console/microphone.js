const REFUSALS = {
  NotAllowedError: "The microphone is blocked. Allow it in this site's settings, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "The microphone could not be opened. Another program may be using it.",
};

// Browsers tune microphones for calls, by removing the very sounds that are wanted here.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/** An open microphone. After `start`, `recording` resolves to a file once it stops or is lost. */
export class Microphone {
  static async open() {
    if (!isSecureContext) {
      throw new Error("Browsers allow the microphone only over HTTPS or on localhost.");
    }
    try {
      return new Microphone(await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED }));
    } catch (cause) {
      throw new Error(REFUSALS[cause.name] ?? cause.message, { cause });
    }
  }

  constructor(media) {
    this.media = media;
    this.recorder = new MediaRecorder(media);
  }

  start() {
    const parts = [];
    this.recorder.ondataavailable = ({ data }) => parts.push(data);
    this.recording = new Promise((resolve) => {
      this.recorder.onstop = () => resolve(new File(parts, "Recording", { type: parts[0]?.type }));
    });
    this.recorder.start();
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
