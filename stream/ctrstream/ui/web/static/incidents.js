// The lists of open and of ended incidents.

import { $, verbatim } from "./dom.js";
import { Pager } from "./pager.js";
import { linkTo, selected } from "./selection.js";

const { html, patch } = Dom;
const { compact, percent } = Format;
const { STATUS, change, clicksWord } = Incidents;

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
    ? `${percent(incident.ctr_before)} → ${percent(incident.ctr_now)} since ${clock.short(incident.onset)}`
    : `${change(incident)}, ${clock.short(incident.onset)} to ${clock.short(incident.bucket)}`;
  const link = html(
    "a",
    { href: linkTo(incident.ad_id), "aria-current": incident.ad_id === selected() && "true" },
    html(
      "span",
      { class: "name" },
      verbatim(incident.ad_id),
      html("span", { class: `tag ${incident.status}` }, open ? change(incident) : STATUS[incident.status]),
    ),
    html("b", {}, compact(Math.abs(incident.clicks_lost))),
    html("small", {}, story),
    html("small", {}, clicksWord(incident)),
    open && labels.length > 0 && html("span", { class: "labels" }, labels),
  );
  return html("li", {}, link);
}
