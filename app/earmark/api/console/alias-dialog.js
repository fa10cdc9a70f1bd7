// The dialog that promotes and rolls back.

import { post } from "./api.js";
import { byId, problemNote } from "./dom.js";

const dialog = byId("alias-dialog");
const form = dialog.querySelector("form");
const { alias, reason, move, force } = form.elements;

export const promote = (model, version) =>
  ask(model, "promote", { version }, "Promote", `${model.name}:${version}`);

export const rollBack = (model) => ask(model, "rollback", {}, "Roll back", model.name);

function ask({ name, aliases }, route, fields, verb, subject) {
  form.reset();
  byId("alias-title").textContent = `${verb} ${subject}`;
  byId("aliases").replaceChildren(...Object.keys(aliases).map((name) => new Option(name)));
  move.textContent = verb;
  report(null);
  alias.oninput = () => report(null); // force answers one refusal, not another alias's

  form.onsubmit = async (submit) => {
    submit.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true"; // disabling the buttons instead would drop the keyboard's focus
    const target = alias.value.trim();
    try {
      await post(`admin/models/${name}/${route}`, {
        ...fields,
        ...(submit.submitter === force && { force: true }),
        alias: target,
        reason: reason.value,
        // The server refuses if someone else has moved the alias since this page showed it.
        expected_version: Object.hasOwn(aliases, target) ? aliases[target] : 0,
      });
      dialog.close();
    } catch (error) {
      report(error);
    }
    form.ariaBusy = null;
    dispatchEvent(new Event("registrychange"));
  };
  dialog.showModal();
}

function report(error) {
  byId("alias-problem").replaceChildren(error ? problemNote(error) : "");
  force.hidden = error?.code !== "promotion_refused";
}
