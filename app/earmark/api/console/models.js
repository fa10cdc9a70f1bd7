// The models page: one model's versions and history, and two versions side by side.

import { promote, rollBack } from "./alias-dialog.js";
import { button, byId, caution, element, filePicker, table } from "./dom.js";
import { count, date, exactPercent, percent } from "./format.js";
import { historyOf } from "./history.js";
import { offerReferences, pinned } from "./references.js";
import { showReport } from "./report.js";
import { shadowsOf } from "./shadows.js";
import { Viewer } from "./viewer.js";

const choices = [byId("first"), byId("second")];
let models = [];
let shown = null;

export const chooseButton = byId("compare-choose");
export const viewer = new Viewer(byId("compared"));
export const leave = () => viewer.pause();

export function open(files) {
  viewer.classify(files, choices.map((choice) => pinned(choice.value, models)));
  choices[0].scrollIntoView({ block: "start" });
}

filePicker(chooseButton, byId("compare-file"), open);
for (const choice of choices) choice.onchange = () => viewer.files.length && open(viewer.files);

function find(name, fallback) {
  if (!models.length) throw new Error("The registry has no models. Add one with `earmark train`.");
  const named = (wanted) => models.find((model) => model.name === wanted);
  if (!name) return named(fallback.split(/[@:]/)[0]) ?? models[0];
  if (named(name)) return named(name);
  const names = models.map((model) => model.name).join(", ");
  throw new Error(`There is no such model as ${name}. The models are: ${names}.`);
}

export function show(catalogue, name, signal) {
  models = catalogue.models;
  const model = find(name, catalogue.default);
  const link = ({ name }) =>
    element("a", { href: `#models/${name}`, ariaCurrent: name === model.name || null }, name);
  byId("model-names").replaceChildren(...models.map(link));
  byId("model-name").textContent = model.name;
  byId("rollback").onclick = () => rollBack(model.name);
  if (JSON.stringify(model) !== JSON.stringify(shown)) showVersions(model);

  if (model.name !== shown?.name) {
    viewer.clear();
    byId("shadows").hidden = true;
    for (const node of [...choices, byId("history")]) node.replaceChildren();
  }
  shown = model;
  historyOf(model.name, signal).then((history) => {
    if (!signal.aborted) byId("history").replaceChildren(history);
  });
  shadowsOf(model, signal).then((reports) => {
    if (signal.aborted) return;
    byId("shadows").replaceChildren(...reports);
    byId("shadows").hidden = !reports.length;
  });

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
      .map(([alias, { share }]) => caution(`${exactPercent(share)} of ${alias}`)),
    ...Object.entries(model.shadows)
      .filter(([, shadow]) => shadow.version === version)
      .map(([alias]) => element("span.chip", {}, `shadow of ${alias}`)),
  ];
  const actions = (version) => {
    const action = (text, act, properties) =>
      button(text, act, { ariaLabel: `${text} ${model.name}:${version.version}`, ...properties });
    return [
      action("Report", () => showReport(version), { disabled: !version.has_report }),
      action("Promote", () => promote(model.name, version.version)),
    ];
  };
  return table(model.versions.toReversed(), {
    Version: (v) => element("div.row", {}, element("b", {}, String(v.version)), aliases(v)),
    Accuracy: ({ metrics, warnings }) => [
      element("span", { title: metrics.description ?? "" }, percent(metrics.accuracy, 1)),
      warnings.length &&
        element("details", {}, [
          element("summary.caution", {}, count(warnings.length, "warning")),
          ...warnings.map((warning) => element("p.caution", {}, warning)),
        ]),
    ],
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
