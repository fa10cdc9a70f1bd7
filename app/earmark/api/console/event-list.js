import { button, element } from "./dom.js";
import { clock, percent } from "./format.js";
import { labelTag } from "./tags.js";

const EVENTS_A_PAGE = 24;

/** A button for each event, which plays it. */
export class EventList {
  #limit = EVENTS_A_PAGE;
  #items = new Map();
  #list = element("ol.events", { ariaLabel: "Events" });
  #more = button("Show more events", () => {
    this.#limit *= 4;
    this.player.changed();
  });
  node = element("div.stack", {}, this.#list, this.#more);

  constructor(player) {
    this.player = player;
  }

  show(events) {
    this.#more.hidden = events.length <= this.#limit;
    const listed = this.player.live ? events.slice(-this.#limit) : events.slice(0, this.#limit);
    // Buttons that stay are left where they are, so that they keep the focus.
    const itemOf = (event) => this.#items.get(event) ?? this.#item(event);
    const items = new Map(listed.map((event) => [event, itemOf(event)]));
    for (const [event, item] of this.#items) if (!items.has(event)) item.remove();
    let next = this.#list.firstChild;
    for (const item of items.values()) {
      if (item === next) next = next.nextSibling;
      else this.#list.insertBefore(item, next);
    }
    this.#items = items;
  }

  #item(event) {
    const { label, start, end, probability, peak_dbfs: peak, snr_db: snr } = event;
    const title = end < Infinity ? `Peak ${peak} dBFS, ${snr} dB above its background` : "";
    const until = end < Infinity ? clock(end) : "now";
    const play = element("button", { onclick: () => this.player.playEvent(event), title }, [
      labelTag(label, this.player),
      element("span.muted", {}, percent(probability)),
      element("span.muted.times", {}, `${clock(start)} – ${until}`),
    ]);
    return element("li", {}, play);
  }
}
