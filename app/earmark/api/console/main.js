// Moves between the two pages, and keeps what they share: the key, the models and dropped files.

import { get, key } from "./api.js";
import { askForKey, byId, problemNote } from "./dom.js";
import * as listen from "./listen.js";
import * as models from "./models.js";

const PAGES = { listen, models };
let page = listen;
let refreshes = 0;

/** Addresses are `#listen`, `#models` and `#models/NAME`. */
async function refresh() {
  const [asked, argument] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(PAGES, asked) ? asked : "listen";
  if (page !== PAGES[name]) page.viewer.pause();
  page = PAGES[name];
  for (const link of document.querySelectorAll(".masthead a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  byId("key-button").textContent = key.get() ? "Key set" : "Key";
  byId("listen").hidden = page !== listen;
  if (page !== models) byId("models").hidden = true;

  const number = ++refreshes;
  try {
    const catalogue = await get("models");
    if (number !== refreshes) return;
    byId("problem").replaceChildren();
    page.show(catalogue, argument);
    byId(name).hidden = false;
  } catch (error) {
    if (number !== refreshes) return;
    byId("problem").replaceChildren(problemNote(error));
    byId("models").hidden = true;
  }
}

const keyForm = byId("key-dialog").querySelector("form");
keyForm.elements.key.value = key.get();
keyForm.onsubmit = async (submit) => {
  submit.preventDefault();
  key.set(keyForm.elements.key.value.trim());
  byId("key-dialog").close();
  await refresh();
  if (page.viewer.file && page.viewer.node.querySelector(".problem")) page.open(page.viewer.file);
};
byId("key-button").onclick = askForKey;

for (const button of document.querySelectorAll("[data-close]")) {
  button.onclick = () => button.closest("dialog").close();
}

document.ondragover = (drag) => {
  if (!drag.dataTransfer.types.includes("Files")) return;
  drag.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (drop) => {
  const [file] = drop.dataTransfer.files;
  if (!file) return;
  drop.preventDefault();
  document.body.classList.remove("dropping");
  if (!drop.dataTransfer.items[0].webkitGetAsEntry()?.isDirectory) return page.open(file);
  const advice = "That is a folder. Drop one recording, or run `earmark classify` on the folder.";
  page.viewer.clear(problemNote(new Error(advice)));
};

addEventListener("hashchange", refresh);
addEventListener("registrychange", refresh);
refresh();
