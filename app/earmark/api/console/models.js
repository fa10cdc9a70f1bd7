// The models page: one model's versions and history, and two versions side by side.

import { get, key, request } from "./api.js";
import { button, byId, element, filePicker, problemNote, save, table } from "./dom.js";
import { date, percent } from "./format.js";
import { promote, rollBack } from "./alias-dialog.js";
import { offerReferences } from "./references.js";
import { Viewer } from "./viewer.js";

const choices = [byId("first"), byId("second")];
const caution = (text) => element("span.chip.caution", {}, text);
let shown = null;

export const viewer = new Viewer(byId("compared"));

export function open(file) {
  viewer.classify(file, ...choices.map((choice) => choice.value));
  choices[0].scrollIntoView({ block: "start" });
}

filePicker(byId("compare-choose"), byId("compare-file"), open);
for (const choice of choices) choice.onchange = () => viewer.file && open(viewer.file);

export function show({ models, default: fallback }, name = fallback.split(/[@:]/)[0]) {
  const model = models.find((model) => model.name === name) ?? models[0];
  if (!model) throw new Error("The registry has no models. Add one with `earmark train`.");
  const link = ({ name }) =>
    element("a", { href: `#models/${name}`, ariaCurrent: name === model.name || null }, name);
  byId("model-names").replaceChildren(...models.map(link));
  byId("model-name").textContent = model.name;
  byId("rollback").onclick = () => rollBack(model);
  if (JSON.stringify(model) !== JSON.stringify(shown)) showVersions(model);

  if (model.name !== shown?.name) {
    viewer.clear();
    for (const choice of choices) choice.replaceChildren();
  }
  shown = model;
  showHistory(model);

  const numbers = model.versions.map(({ version }) => version);
  const current = model.aliases.production ?? numbers[0];
  const rival = numbers.findLast((number) => number !== current) ?? current;
  offerReferences(choices[0], models, `${model.name}:${current}`);
  offerReferences(choices[1], models, `${model.name}:${rival}`);
}

function showVersions(model) {
  const focused = document.activeElement.ariaLabel;
  byId("versions").replaceChildren(versionsTable(model));
  [...byId("versions").querySelectorAll("button")].find((b) => b.ariaLabel === focused)?.focus();
}

function versionsTable(model) {
  const aliases = ({ version }) => [
    ...Object.entries(model.aliases)
      .filter(([, number]) => number === version)
      .map(([alias]) => element("span.chip", {}, alias)),
    ...Object.entries(model.canaries)
      .filter(([, canary]) => canary.version === version)
      .map(([alias, { share }]) => caution(`${percent(share)} of ${alias}`)),
  ];
  const actions = (version) => {
    const action = (text, act, properties) =>
      button(text, act, { ariaLabel: `${text} ${model.name}:${version.version}`, ...properties });
    return [
      action("Report", () => showReport(version), { disabled: !version.has_report }),
      action("Promote", () => promote(model, version.version)),
    ];
  };
  return table(model.versions.toReversed(), {
    Version: (v) => element("div.row", {}, element("b", {}, String(v.version)), aliases(v)),
    Accuracy: (v) =>
      element("span", { title: v.metrics.description ?? "" }, percent(v.metrics.accuracy, 1)),
    "Macro F1": (v) => percent(v.metrics.macro_f1, 1),
    Classes: ({ labels }) =>
      element("details", {}, [
        element("summary", {}, String(labels.length)),
        element("p.muted", {}, labels.join(", ")),
      ]),
    Network: (v) => v.architecture,
    Published: (v) => date(v.created_at),
    Actions: (v) => element("div.row", {}, actions(v)),
  });
}

function describe({ action, version, alias, previous, share }) {
  const from = previous ? ` from version ${previous}` : "";
  return {
    publish: `Published version ${version}`,
    promote: `Moved ${alias}${from} to version ${version}`,
    rollback: `Rolled ${alias} back${from} to version ${version}`,
    canary: `Sent ${percent(share)} of ${alias} to version ${version}`,
    end_canary: `Ended the canary of ${alias}, version ${version}`,
    unalias: `Removed ${alias} from version ${version}`,
    delete: `Deleted version ${version}`,
  }[action];
}

async function showHistory({ name }) {
  let content = element("p.muted", {}, "An admin key shows who moved which alias, when and why.");
  try {
    if (key.get()) {
      content = table((await get(`admin/models/${name}/history`)).toReversed(), {
        When: (change) => date(change.at),
        What: (change) => [describe(change), " ", change.forced && caution("forced")],
        Who: (change) => change.actor,
        Why: (change) => [change.reason, element("p.muted", {}, change.overridden)],
      });
    }
  } catch (error) {
    if (![401, 403].includes(error.status)) content = problemNote(error);
  }
  if (name === shown.name) byId("history").replaceChildren(content);
}

async function showReport({ name, version }) {
  try {
    // A frame cannot send the key, so the report is fetched here and written into one.
    const report = await (await request(`models/${name}/versions/${version}/report`)).text();
    const dialog = byId("report-dialog");
    const frame = element("iframe", { title: "Training report", sandbox: "allow-same-origin" });
    frame.onload = () => (frame.contentDocument.documentElement.innerHTML = report);
    frame.src = new URL("report.html", import.meta.url);
    byId("report-title").textContent = `${name}:${version}`;
    byId("report-save").onclick = () => save(report, `${name}-${version}.html`);
    dialog.onclose = () => frame.remove();
    dialog.append(frame);
    dialog.showModal();
  } catch (error) {
    byId("problem").replaceChildren(problemNote(error));
  }
}
