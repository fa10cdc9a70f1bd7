// The first page: recordings, from files or the microphone, through one model.

import { stream } from "./api.js";
import { byId, element, filePicker, problemNote } from "./dom.js";
import { clock } from "./format.js";
import { latest } from "./latest.js";
import { Microphone } from "./microphone.js";
import { offerReferences } from "./references.js";
import { Viewer } from "./viewer.js";

const model = byId("model");
const [recordButton, liveButton] = [byId("record"), byId("live")];
const stopMicrophone = latest();

export const chooseButton = byId("choose");
export const viewer = new Viewer(byId("results"));
export const open = (files) => viewer.classify(files, [model.value]);

export function show(catalogue) {
  offerReferences(model, catalogue.models, catalogue.default);
}

/** The microphone is never on where that cannot be seen. What it heard is kept. */
export function leave() {
  stopMicrophone();
  viewer.pause();
}

filePicker(chooseButton, byId("file"), open);
model.onchange = () => viewer.files.length && open(viewer.files);

/** `use(microphone)` runs until the microphone stops, which `button` then does. */
function microphoneButton(button, use) {
  const title = button.textContent;
  const others = [chooseButton, recordButton, liveButton, model].filter((one) => one !== button);
  button.onclick = async function begin() {
    const signal = stopMicrophone();
    button.onclick = stopMicrophone;
    button.textContent = "Stop";
    for (const control of others) control.disabled = true;
    try {
      const microphone = await Microphone.open(signal);
      button.classList.add("recording");
      await use(microphone);
    } catch (error) {
      if (!signal.aborted) viewer.clear(problemNote(error));
    }
    stopMicrophone();
    for (const control of others) control.disabled = false;
    button.classList.remove("recording");
    Object.assign(button, { textContent: title, onclick: begin });
  };
}

microphoneButton(recordButton, async (microphone) => {
  const recording = microphone.record();
  const timer = element("span", { role: "timer" }, clock(0, 0));
  viewer.clear(element("p.card.muted", {}, "Recording ", timer));
  const began = performance.now();
  const tick = () => (timer.textContent = clock(Math.floor((performance.now() - began) / 1000), 0));
  const ticking = setInterval(tick, 250);
  const take = await recording;
  clearInterval(ticking);
  open([take]);
});

microphoneButton(liveButton, async (microphone) => {
  const { sampleRate, port } = await microphone.samples();
  const recording = microphone.record();
  viewer.clear();
  const [result] = viewer.add("Microphone", [model.value]);
  const { player, signal } = result;
  const live = stream(sampleRate, model.value, result.add, signal);
  player.live = true;
  port.onmessage = ({ data }) => live.send(data);
  const followed = result.follow(live.done, "Connecting…", "Listening…");
  followed.then(() => microphone.stop());

  const take = await recording;
  port.onmessage = null;
  // A stream that was refused at once has recorded nothing worth keeping.
  if (result.node.ariaBusy === "true" || result.analysis.duration) {
    viewer.files = [take];
    result.setFile(take);
    player.playback.load(take);
  }
  live.end();
  await followed;
  player.live = false;
  player.changed();
});
