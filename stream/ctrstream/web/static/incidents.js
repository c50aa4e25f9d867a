// The lists of open and of ended incidents.

import { $, html, patch, verbatim } from "./dom.js";
import { STATUS, compact, fall, rate } from "./format.js";
import { Pager } from "./pager.js";
import { linkTo, selected } from "./selection.js";

/** Returns a function that refreshes the list and gives its incidents. */
export function incidentList(status, limit, onTurn) {
  const card = $(`#${status}`);
  const pager = new Pager(card, limit, onTurn);
  return async (clock) => {
    const page = await pager.load("incidents", { status });
    if (page) patch($("ol", card), page.incidents.map((incident) => item(incident, clock)));
    return page?.incidents;
  };
}

function item(incident, clock) {
  const open = incident.status === "open";
  const labels = Object.entries(incident.labels).map(([name, value]) => html("span", { class: "tag" }, `${name}: `, verbatim(value)));
  const story = open
    ? `${rate(incident.ctr_before)} → ${rate(incident.ctr_now)} since ${clock.short(incident.onset)}`
    : `${fall(incident)}, ${clock.short(incident.onset)} to ${clock.short(incident.bucket)}`;
  const link = html(
    "a",
    { href: linkTo(incident.ad_id), "aria-current": incident.ad_id === selected() && "true" },
    html(
      "span",
      { class: "name" },
      verbatim(incident.ad_id),
      html("span", { class: `tag ${incident.status}` }, open ? fall(incident) : STATUS[incident.status]),
    ),
    html("b", {}, compact(incident.clicks_lost)),
    html("small", {}, story),
    html("small", {}, "clicks lost"),
    open && labels.length > 0 && html("span", { class: "labels" }, labels),
  );
  return html("li", {}, link);
}
