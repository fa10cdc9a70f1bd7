// Moves between the two pages, and gives them what they share: the models and dropped files.

import { get } from "./api.js";
import { byId, problemNote } from "./dom.js";
import "./key.js";
import { latest } from "./latest.js";
import * as listen from "./listen.js";
import * as models from "./models.js";

const PAGES = { listen, models };
const restart = latest();
let page = listen;

/** Addresses are `#listen`, `#models` and `#models/NAME`. */
async function refresh() {
  const signal = restart();
  const [asked, argument] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(PAGES, asked) ? asked : "listen";
  if (page !== PAGES[name]) page.leave();
  page = PAGES[name];
  for (const link of document.querySelectorAll(".masthead a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  byId("listen").hidden = page !== listen;
  if (page !== models) byId("models").hidden = true;

  try {
    page.show(await get("models", signal), argument, signal);
    byId("problem").replaceChildren();
    byId(name).hidden = false;
  } catch (error) {
    if (signal.aborted) return;
    byId("problem").replaceChildren(problemNote(error));
    byId("models").hidden = true;
  }
}

for (const button of document.querySelectorAll("[data-close]")) {
  button.onclick = () => button.closest("dialog").close();
}

document.ondragover = (drag) => {
  if (!drag.dataTransfer.types.includes("Files")) return;
  drag.preventDefault();
  if (page.chooseButton.disabled) drag.dataTransfer.dropEffect = "none";
  else document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (drop) => {
  const items = [...drop.dataTransfer.items].filter(({ kind }) => kind === "file");
  if (!items.length) return;
  drop.preventDefault();
  document.body.classList.remove("dropping");
  const files = items.filter((item) => !item.webkitGetAsEntry()?.isDirectory);
  page.open(files.map((item) => item.getAsFile()));
  if (files.length === items.length) return;
  page.viewer.note("Folders are left out. Drop their files, or run `earmark classify` on them.");
};

addEventListener("hashchange", refresh);
addEventListener("registrychange", refresh);
addEventListener("keychange", async () => {
  await refresh();
  page.viewer.retry();
});
refresh();
