import { element, table } from "./console/dom.js";
import { count, exactPercent, percent } from "./console/format.js";

const withInterval = ({ precision, interval }) =>
  interval ? `${percent(precision)} (${percent(interval[0])} to ${percent(interval[1])})` : "–";

/** A heading, a sentence and a table for each class that has a verdict. */
export function precisionOf({ classes, wanted_precision: wanted, scored_by: scoredBy }) {
  const columns = {
    [scoredBy[0].toUpperCase() + scoredBy.slice(1)]: ({ low, high }) =>
      `${low.toFixed(2)} to ${high.toFixed(2)}`,
    Detections: ({ detections }) => detections.toLocaleString("en"),
    Right: ({ right, reviewed }) => `${right} of ${reviewed}`,
    "Precision (95% interval)": withInterval,
  };
  const advice = (threshold) =>
    threshold
      ? `A threshold of ${threshold.low} keeps ${count(threshold.detections, "detection")}, ` +
        `with a precision of ${withInterval(threshold)}.`
      : `No threshold is known to give a precision of ${exactPercent(wanted)}.`;
  return classes
    .filter(({ overall }) => overall.reviewed)
    .map(({ label, bands, threshold }) =>
      element(
        "div",
        {},
        element("h2", {}, label),
        element("p.muted", {}, advice(threshold)),
        table(bands.toReversed(), columns),
      ),
    );
}
