// The lists of open and of ended incidents.

import { $, showRows } from "./dom.js";
import { Pager } from "./pager.js";

const { html, verbatim } = Dom;
const { compact, percent } = Format;
const { STATUS, brief, clicksWord, isVolume } = Incidents;

/** Returns a function that refreshes the list. */
export function incidentList(status, limit, onTurn) {
  const card = $(`#${status}`);
  const pager = new Pager(card, limit, onTurn);
  return async (clock) => {
    const page = await pager.load("incidents", { status, scope: "all" });
    // One list's height moves the other, so both hold still.
    if (page) showRows($("ol", card), page.incidents.map((incident) => item(incident, clock)), $(".side"), page.isSameQuestion);
  };
}

function item(incident, clock) {
  const open = incident.status === "open", subject = Route.of(incident);
  const labels = Object.entries(incident.group ? {} : incident.labels).map(([name, value]) => html("span", { class: "tag" }, `${name}: `, verbatim(value)));
  const rates = isVolume(incident) ? Incidents.title(incident) : `${percent(incident.ctr_before)} → ${percent(incident.ctr_now)}`;
  const story = open ? `${rates} since ${clock.short(incident.onset)}` : `${brief(incident)}, ${clock.short(incident.onset)} to ${clock.short(incident.bucket)}`;
  const link = html(
    "a",
    { href: Route.link({ ...subject, incident: incident.incident_id }), "aria-current": Route.same(subject, Route.current()) && "true" },
    html("span", { class: "name" }, verbatim(Route.name(subject)), Incidents.tag(incident, open ? brief(incident) : STATUS[incident.status])),
    html("b", {}, compact(Math.abs(incident.clicks_lost))),
    html("small", {}, story),
    html("small", {}, clicksWord(incident)),
    open && labels.length > 0 && html("span", { class: "labels" }, labels),
  );
  return html("li", { "data-key": incident.incident_id }, link);
}
