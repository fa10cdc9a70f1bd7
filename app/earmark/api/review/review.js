// One detection at a time. The server holds the review, and each answer of its is the whole state.

import { byId, element, problemNote } from "./console/dom.js";
import { clock } from "./console/format.js";
import { Playback } from "./console/playback.js";
import { drawSpectrogram } from "./picture.js";
import { precisionOf } from "./precision.js";

const KEYS = { y: "right", n: "wrong", c: "other", s: "skip", u: "undo", " ": "play" };

const playback = new Playback();
const picture = byId("picture");
let detection = null;
let busy = false;

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The review has been stopped. Run the command again to go on.");
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

/** A key pressed meanwhile is dropped, since its verdict would be on a sound not yet shown. */
async function advance(path, body) {
  if (busy) return;
  busy = true;
  try {
    const state = await (await ask(path, body)).json();
    const id = state.detection?.id;
    const sound = id && (await (await ask(`audio?${new URLSearchParams({ id })}`)).blob());
    show(state);
    playback.pause();
    if (sound) playback.load(sound);
    if (sound && body) playback.play(0);
  } catch (error) {
    byId("problem").replaceChildren(problemNote(error));
  } finally {
    busy = false;
  }
}

function show(state) {
  const { total, waiting, labels } = state;
  detection = state.detection;
  byId("problem").replaceChildren();
  byId("count").textContent = `${total - waiting} of ${total}`;
  Object.assign(byId("progress"), { max: total, value: total - waiting });
  byId("labels").replaceChildren(...labels.map((value) => element("option", { value })));
  byId("precision").replaceChildren(...precisionOf(state));
  for (const id of Object.values(KEYS)) byId(id).disabled = !detection;
  byId("undo").disabled = !state.can_undo;
  picture.hidden = !detection;
  if (!detection) {
    byId("question").textContent = "That was the last one";
    byId("origin").textContent =
      `The verdicts are saved in ${state.dataset}. Press Ctrl-C in the terminal to end the review.`;
    return;
  }
  const { label, recording, start, end, score } = detection;
  const scored = score === null ? "" : ` · ${state.scored_by} ${score.toFixed(2)}`;
  byId("question").textContent = `Is this ${label}?`;
  byId("origin").textContent = `${recording} · ${clock(start)} to ${clock(end)}${scored}`;
  const [left, right] = [start, end].map((time) => shareOf(time - detection.heard.start));
  Object.assign(byId("event").style, { left: `${left}%`, width: `${right - left}%` });
  draw();
}

const shareOf = (seconds) => 100 * Math.min(seconds / detection.heard.seconds, 1);
const draw = () => detection && drawSpectrogram(picture.querySelector("canvas"), detection);
const decide = (verdict, label) => advance("verdict", { id: detection.id, verdict, label });

function followPlayback() {
  byId("playhead").hidden = !playback.playing;
  if (!playback.playing || !detection) return;
  byId("playhead").style.left = `${shareOf(playback.seconds)}%`;
  requestAnimationFrame(followPlayback);
}

for (const verdict of ["right", "wrong", "skip"]) byId(verdict).onclick = () => decide(verdict);
byId("undo").onclick = () => advance("undo", {});
byId("play").onclick = () => (playback.playing ? playback.pause() : playback.play(0));
byId("other").onclick = () => {
  byId("classes").showModal();
  byId("label").select();
};
byId("cancel").onclick = () => byId("classes").close();
byId("classes").onsubmit = () => decide("other", byId("label").value);
picture.onclick = ({ offsetX }) =>
  playback.play((offsetX / picture.clientWidth) * detection.heard.seconds);
playback.audio.onplay = followPlayback;

addEventListener("keydown", (event) => {
  const id = KEYS[event.key.toLowerCase()];
  if (!id || event.ctrlKey || event.metaKey || event.altKey || byId("classes").open) return;
  event.preventDefault(); // or Space would also press the button that was clicked last
  if (!event.repeat) byId(id).click();
});
addEventListener("keyup", (event) => {
  if (event.key === " " && !byId("classes").open) event.preventDefault();
});
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").onchange = draw;

followPlayback();
advance("state");
