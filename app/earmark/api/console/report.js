// The dialog that shows a version's training report.

import { request } from "./api.js";
import { byId, element, problemNote, save } from "./dom.js";
import { latest } from "./latest.js";

const dialog = byId("report-dialog");
const restart = latest();

export async function showReport({ name, version }) {
  const signal = restart();
  try {
    // A frame cannot send the key, so the report is fetched here and written into one.
    const response = await request(`models/${name}/versions/${version}/report`, { signal });
    const report = await response.text();
    const frame = element("iframe", { title: "Training report", sandbox: "allow-same-origin" });
    frame.onload = () => (frame.contentDocument.documentElement.innerHTML = report);
    frame.src = new URL("report.html", import.meta.url);
    byId("report-title").textContent = `${name}:${version}`;
    byId("report-save").onclick = () => save(report, `${name}-${version}.html`);
    byId("report").replaceChildren(frame);
    dialog.showModal();
  } catch (error) {
    if (!signal.aborted) byId("problem").replaceChildren(problemNote(error));
  }
}

addEventListener("hashchange", restart);
