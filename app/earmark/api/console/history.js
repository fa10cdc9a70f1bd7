import { get, key } from "./api.js";
import { comparisonNotes } from "./comparison.js";
import { caution, element, problemNote, table } from "./dom.js";
import { date, exactPercent } from "./format.js";

/** A table of a model's changes, newest first, or a note that says why there is none. */
export async function historyOf(name, signal) {
  const locked = element("p.muted", {}, "An admin key shows who moved which alias, when and why.");
  if (!key.get()) return locked;
  try {
    const changes = await get(`admin/models/${name}/history`, signal);
    return table(changes.toReversed(), {
      When: (change) => date(change.at),
      What: (change) => [
        element("p", {}, describe(change), " ", change.forced && caution("forced")),
        change.comparison && comparison(change),
      ],
      Who: (change) => change.actor,
      Why: ({ reason, overridden }) => [reason, overridden && element("p.muted", {}, overridden)],
    });
  } catch (error) {
    return error.status === 403 ? locked : problemNote(error);
  }
}

const comparison = (change) =>
  element("details", {}, [
    element("summary.muted", {}, change.comparison.compared ? "Compared" : "Not compared"),
    element("div.stack", {}, comparisonNotes(change)),
  ]);

function describe(change) {
  const { action, version, alias, previous, canary, share } = change;
  if (action === "promote" && previous === version) return `Kept ${alias} at version ${version}`;
  const from = previous ? ` from version ${previous}` : "";
  return {
    publish: `Published version ${version}`,
    promote: `Moved ${alias}${from} to version ${version}`,
    rollback: `Rolled ${alias} back${from} to version ${version}`,
    canary: `Sent ${exactPercent(share)} of ${alias} to version ${version}`,
    end_canary: `Ended the canary of ${alias}, version ${canary}`,
    shadow: `Let version ${version} shadow ${exactPercent(share)} of ${alias}`,
    end_shadow: `Ended the shadow of ${alias}, version ${version}`,
    unalias: `Removed ${alias} from version ${version}`,
    delete: `Deleted version ${version}`,
  }[action];
}
