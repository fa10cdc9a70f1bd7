// A class's name and colour, wherever they appear outside the canvas.

import { UNKNOWN, nameOf } from "./analysis.js";
import { element } from "./dom.js";

/** Gives `node` the class's colour as `--colour`, and notes the class for when that changes. */
export function tint(node, label, player) {
  node.dataset.label = label;
  node.style.setProperty("--colour", player.colour(label));
  return node;
}

export const className = (label) =>
  element(label === UNKNOWN ? "i.muted" : "bdi", {}, nameOf(label));

/** A class's name behind a dot of its colour. */
export const labelTag = (label, player) =>
  tint(element("span.tag", {}, className(label)), label, player);
