// The first page: one recording, from a file or the microphone, through one model.

import { stream } from "./api.js";
import { byId, element, filePicker, problemNote } from "./dom.js";
import { clock } from "./format.js";
import { Microphone } from "./microphone.js";
import { offerReferences } from "./references.js";
import { Viewer } from "./viewer.js";

const model = byId("model");
const [recordButton, liveButton] = [byId("record"), byId("live")];

export const viewer = new Viewer(byId("results"));
export const open = (file) => viewer.classify(file, model.value);

export function show(catalogue) {
  offerReferences(model, catalogue.models, catalogue.default);
}

filePicker(byId("choose"), byId("file"), open);
model.onchange = () => viewer.file && open(viewer.file);

/** While `use(microphone)` runs, `button` stops it. */
function microphoneButton(button, use) {
  const title = button.textContent;
  const other = button === recordButton ? liveButton : recordButton;
  button.onclick = async function begin() {
    button.onclick = null;
    other.disabled = model.disabled = true;
    let microphone;
    try {
      microphone = await Microphone.open();
      await use(microphone, (signal) => {
        microphone.start();
        button.onclick = () => microphone.stop();
        signal.addEventListener("abort", button.onclick);
        button.textContent = "Stop";
        button.classList.add("recording");
      });
    } catch (error) {
      viewer.clear(problemNote(error));
    }
    microphone?.stop();
    other.disabled = model.disabled = false;
    button.classList.remove("recording");
    Object.assign(button, { textContent: title, onclick: begin });
  };
}

microphoneButton(recordButton, async (microphone, start) => {
  const timer = element("span", { role: "timer" }, clock(0, 0));
  const signal = viewer.clear(element("p.card.muted", {}, "Recording ", timer));
  start(signal);
  const began = performance.now();
  const tick = () => (timer.textContent = clock(Math.floor((performance.now() - began) / 1000), 0));
  const ticking = setInterval(tick, 250);
  const file = await microphone.recording;
  clearInterval(ticking);
  if (!signal.aborted) open(file);
});

microphoneButton(liveButton, async (microphone, start) => {
  const { sampleRate, port } = await microphone.samples();
  const [result] = viewer.open("Microphone");
  const { player, signal } = result;
  const live = stream(sampleRate, model.value, result.add, signal);
  player.live = true;
  port.onmessage = ({ data }) => live.send(data);
  start(signal);
  const followed = result.follow(live.done, "Connecting…", "Listening…");
  followed.then(() => microphone.stop());

  const file = await microphone.recording;
  port.onmessage = null;
  live.end();
  await followed;
  if (signal.aborted) return;
  player.live = false;
  player.load(file);
  if (result.analysis.duration) viewer.file = file;
  player.changed();
});
