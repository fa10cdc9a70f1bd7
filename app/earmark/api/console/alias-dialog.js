// The dialog that promotes and rolls back. It says what will happen, and the server refuses to do
// anything else, such as when someone has moved the alias meanwhile.

import { get, post } from "./api.js";
import { comparisonNotes } from "./comparison.js";
import { byId, element, problemNote } from "./dom.js";
import { latest } from "./latest.js";

const dialog = byId("alias-dialog");
const form = dialog.querySelector("form");
const { alias, create, reason, cancel, move, force } = form.elements;
const restart = latest();
let action = null;
/** What the request must still find on the server, or null until the dialog has said it. */
let expected = null;

export const promote = (name, version) =>
  open({ name, route: "promote", fields: { version }, preview: previewPromotion }, "Promote");

export const rollBack = (name) =>
  open({ name, route: "rollback", fields: {}, preview: previewRollback }, "Roll back");

function open(chosen, verb) {
  action = chosen;
  const subject = [action.name, action.fields.version].filter(Boolean).join(":");
  byId("alias-title").textContent = `${verb} ${subject}`;
  move.textContent = verb;
  form.reset();
  preview();
  dialog.showModal();
}

async function preview(failure = null) {
  const signal = restart();
  announce("", null);
  report(failure);
  byId("alias-comparison").replaceChildren();
  askToCreate(false);
  try {
    const model = await get(`models/${action.name}`, signal);
    byId("aliases").replaceChildren(...Object.keys(model.aliases).map((name) => new Option(name)));
    if (alias.value.trim()) await action.preview(model, alias.value.trim(), signal);
  } catch (error) {
    if (signal.aborted) return;
    byId("alias-comparison").replaceChildren();
    report(failure ?? error);
  }
}

async function previewPromotion({ name, aliases, canaries }, target, signal) {
  const { version } = action.fields;
  if (!Object.hasOwn(aliases, target)) {
    announce(`${name} has no alias named ${target}.`, { expected_version: 0 });
    return askToCreate(true);
  }
  const current = aliases[target];
  const change = current === version ? "stays at" : `moves from version ${current} to`;
  const canary = Object.hasOwn(canaries, target) ? canaryEnds(canaries[target].version) : "";
  announce(`${target} ${change} version ${version}. ${canary}`, { expected_version: current });
  if (current === version) return;

  byId("alias-comparison").replaceChildren(element("p.muted", {}, "Comparing the two…"));
  const query = new URLSearchParams({ version, alias: target });
  const plan = await get(`admin/models/${name}/promote?${query}`, signal);
  byId("alias-comparison").replaceChildren(...comparisonNotes(plan));
  if (plan.objections) report({ message: plan.objections, code: "promotion_refused" });
}

async function previewRollback({ name }, target, signal) {
  const query = new URLSearchParams({ alias: target });
  const plan = await get(`admin/models/${name}/rollback?${query}`, signal);
  const { version, previous, canary } = plan;
  const effect = canary
    ? `${target} stays at version ${version}. ${canaryEnds(canary)}`
    : `${target} goes back from version ${previous} to version ${version}.`;
  announce(effect, { expected_version: previous, expected_target: version });
}

const canaryEnds = (version) => `Its canary ends: version ${version} gets no more requests.`;

function announce(effect, fields) {
  byId("alias-effect").textContent = effect;
  expected = fields;
  move.ariaDisabled = !fields; // `disabled` would drop the keyboard's focus
}

function askToCreate(isNew) {
  Object.assign(create, { checked: false, required: isNew });
  create.parentNode.hidden = !isNew;
}

function report(error) {
  byId("alias-problem").replaceChildren(error ? problemNote(error) : "");
  force.hidden = error?.code !== "promotion_refused";
}

/** A request that has been sent cannot be called back, so the dialog stays until it is answered. */
function setSending(sending) {
  form.ariaBusy = sending || null;
  cancel.disabled = alias.readOnly = sending;
  dialog.setAttribute("closedby", sending ? "none" : "closerequest");
}

form.onsubmit = async (submit) => {
  submit.preventDefault();
  if (form.ariaBusy || !expected) return;
  setSending(true);
  try {
    await post(`admin/models/${action.name}/${action.route}`, {
      ...action.fields,
      ...expected,
      ...(submit.submitter === force && { force: true }),
      alias: alias.value.trim(),
      reason: reason.value,
    });
    dialog.close();
  } catch (error) {
    if (error.code?.startsWith("unexpected_")) preview(error);
    else report(error);
  }
  setSending(false);
  dispatchEvent(new Event("registrychange"));
};

alias.oninput = () => preview();
dialog.oncancel = () => !form.ariaBusy; // for browsers that lack `closedby`
dialog.onclose = () => dialog.open || restart();
addEventListener("keychange", () => dialog.open && preview());
