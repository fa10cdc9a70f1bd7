// The dialog that takes a key. The page gets "keychange" when one has been saved or forgotten.

import { checkKey, key } from "./api.js";
import { askForKey, byId, problemNote } from "./dom.js";
import { latest } from "./latest.js";

const dialog = byId("key-dialog");
const form = dialog.querySelector("form");
const { key: field, forget } = form.elements;
const restart = latest();

function showState() {
  byId("key-button").textContent = key.get() ? "Key set" : "Key";
  forget.hidden = !key.get();
}

function use(value) {
  key.set(value);
  showState();
  dialog.close();
  dispatchEvent(new Event("keychange"));
}

form.onsubmit = async (submit) => {
  submit.preventDefault();
  const [signal, value] = [restart(), field.value.trim()];
  try {
    await checkKey(value, signal);
    use(value);
  } catch (error) {
    if (signal.aborted) return;
    byId("key-problem").replaceChildren(problemNote({ message: error.message }));
    field.select(); // so that the next paste replaces it
  }
};

dialog.onclose = () => {
  restart();
  form.reset();
  byId("key-problem").replaceChildren();
};
forget.onclick = () => use("");
byId("key-button").onclick = askForKey;
showState();
