// The first page: one recording, from a file or the microphone, through one model.

import { stream } from "./api.js";
import { byId, element, filePicker, problemNote } from "./dom.js";
import { clock } from "./format.js";
import { Microphone } from "./microphone.js";
import { offerReferences } from "./references.js";
import { Stage } from "./viewer.js";

const model = byId("model");
const [recordButton, liveButton] = [byId("record"), byId("live")];

export const stage = new Stage(byId("heard"));
export const open = (file) => stage.classify(file, model.value);

export function show(catalogue) {
  offerReferences(model, catalogue.models, catalogue.default);
}

filePicker(byId("choose"), byId("file"), open);
model.onchange = () => stage.file && open(stage.file);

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
        button.classList.add("on-air");
      });
    } catch (error) {
      stage.clear(problemNote(error));
    }
    microphone?.stop();
    other.disabled = model.disabled = false;
    button.classList.remove("on-air");
    Object.assign(button, { textContent: title, onclick: begin });
  };
}

microphoneButton(recordButton, async (microphone, start) => {
  const timer = element("span", { role: "timer" }, clock(0, 0));
  const signal = stage.clear(element("p.card.muted", {}, "Recording ", timer));
  start(signal);
  const began = performance.now();
  const tick = () => (timer.textContent = clock(Math.floor((performance.now() - began) / 1000), 0));
  const ticking = setInterval(tick, 250);
  const file = await microphone.recording;
  clearInterval(ticking);
  if (!signal.aborted) open(file);
});

microphoneButton(liveButton, async (microphone, start) => {
  const { sampleRate, port } = await microphone.tap();
  const [result] = stage.open("Microphone");
  const { deck, signal } = result;
  const live = stream(sampleRate, model.value, result.add, signal);
  deck.live = true;
  port.onmessage = ({ data }) => live.send(data);
  start(signal);
  const followed = result.follow(live.done, "Connecting…", "Listening…");
  followed.then(() => microphone.stop());

  const file = await microphone.recording;
  port.onmessage = null;
  live.end();
  await followed;
  if (signal.aborted) return;
  deck.live = false;
  deck.load(file);
  if (result.analysis.duration) stage.file = file;
  deck.changed();
});
