import { element, table } from "./dom.js";
import { count, percent } from "./format.js";

/** How a candidate scored against the version that it replaces, or why they were not compared. */
export function comparisonNotes({ version, previous, comparison, objections = "", warnings }) {
  const scores =
    comparison.scores.length &&
    table(comparison.scores, {
      "Scored on": (score) => `${count(score.clips, "clip")} of version ${score.clips_of}`,
      [`Version ${previous}`]: (score) => percent(score.current, 1),
      [`Version ${version}`]: (score) => percent(score.candidate, 1),
    });
  return [
    !objections.includes(comparison.summary) && element("p.muted", {}, comparison.summary),
    scores,
    ...warnings.map((warning) => element("p.note", {}, warning)),
  ].filter(Boolean);
}
