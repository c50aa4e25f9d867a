// The tables of groups and of ads, and their search.

import { $, showRows } from "./dom.js";
import { Pager } from "./pager.js";

const { html, patch, verbatim } = Dom;
const { count, percent, range } = Format;
const TYPING_MS = 120;
const COLUMNS = [["CTR"], ["95% band", "wide"], ["Impressions"], ["Clicks", "wide"], ["As of", "wide"]];

/** Returns a function that refreshes them. Under a group, the table of ads has only its own. */
export function fleetTables(onChange) {
  const pagers = { ads: new Pager($("#fleet"), 10, onChange), groups: new Pager($("#groups"), 6, onChange) };
  let typing, label = null;
  for (const [id, first] of [["fleet", "Ad"], ["groups", "Group"]]) {
    $(`#${id} thead`).append(html("tr", {}, [[first], ...COLUMNS].map(([name, kind]) => html("th", { class: kind }, name))));
  }
  const text = () => $("#search").value.trim();
  const adsAsked = () => ({ search: text(), ...(label && !text() && { label }), ...($("#only-silent").checked && { silent: true }) });
  $("#only-silent").addEventListener("change", onChange);
  $("#search").addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(onChange, TYPING_MS);
  });
  $("#search").addEventListener("keydown", async ({ key }) => {
    if (key !== "Enter" || !text()) return;
    await onChange();
    ($("#fleet tbody a") ?? $("#groups:not([hidden]) tbody a"))?.click();
  });

  async function fill(path, parameters, clock) {
    const page = await pagers[path].load(path, parameters), body = $("tbody", pagers[path].card);
    if (page) showRows(body, page[path].map((each) => line(each, clock)), body, page.isSameQuestion);
  }

  return async (clock, summary) => {
    const { group } = Route.current();
    if (group) label = group === "all" ? null : group; // On one of its ads, the group's list stays.
    patch($("#fleet-title"), adsAsked().label ? [html("span", {}, "Ads of "), verbatim(Route.name({ group: label }))] : [html("span", {}, "Ads")]);
    $("#groups").hidden = summary.groups < 2;
    await Promise.all([fill("ads", adsAsked(), clock), summary.groups > 1 && fill("groups", { search: text() }, clock)]);
  };
}

function line(found, clock) {
  const { row, incident, silent } = found, subject = Route.of(found);
  const cell = (text, kind = "") => html("td", { class: kind }, text ?? "–");
  const tags = [incident && Incidents.tag(incident, Incidents.brief(incident)), silent && html("span", { class: "tag" }, "Silent")];
  return html(
    "tr",
    { "data-key": Route.link(subject), "aria-current": Route.same(subject, Route.current()) && "true" },
    html("td", {}, html("a", { class: "name", href: Route.link(subject) }, verbatim(Route.name(subject)), tags)),
    cell(row && percent(row.ctr), silent ? "muted" : ""),
    cell(row && range(row.ctr_low, row.ctr_high), "wide muted"),
    cell(row && count(row.impressions), silent ? "muted" : ""),
    cell(row && count(row.clicks), "wide"),
    cell(row && clock.short(row.bucket), "wide muted"),
  );
}
