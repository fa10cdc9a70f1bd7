import { get } from "./api.js";
import { element, problemNote, table } from "./dom.js";
import { count, percent } from "./format.js";

const PAIRS_SHOWN = 10;

/** How each of a model's shadows has done on this server. */
export async function shadowsOf({ name, shadows }, signal) {
  if (!Object.keys(shadows).length) return [];
  return get(`models/${name}/shadows`, signal).then(
    (reports) => reports.map(describe),
    (error) => [problemNote(error)],
  );
}

function describe(report) {
  const { alias, version, against, compared, agreement, skipped, failed, disagreements } = report;
  const agrees = `It agrees with version ${against} on ${percent(agreement, 1)} of`;
  return element("div.stack", {}, [
    element("h2", {}, `Version ${version} shadows ${alias}`),
    element("p", {}, [
      compared ? `${agrees} ${count(compared, "clip")}.` : "No clip has been compared yet.",
      skipped && ` The server was too busy for ${count(skipped, "clip")}.`,
      failed && ` The comparison failed on ${count(failed, "clip")}: see the server's log.`,
    ]),
    disagreements.length &&
      table(disagreements.slice(0, PAIRS_SHOWN), {
        [`Version ${against} says`]: (pair) => pair.label,
        [`Version ${version} says`]: (pair) => pair.shadow_label,
        Clips: (pair) => String(pair.clips),
      }),
  ]);
}
