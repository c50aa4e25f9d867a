// The table of ads, and its search.

import { $, verbatim } from "./dom.js";
import { Pager } from "./pager.js";
import { linkTo, selected } from "./selection.js";

const { html, patch } = Dom;
const { count, percent, range } = Format;
const TYPING_MS = 120;

/** Returns a function that refreshes the table and gives its ads. */
export function fleetTable(limit, onChange) {
  const pager = new Pager($("#fleet"), limit, onChange);
  let typing;
  $("#search").addEventListener("input", () => {
    pager.offset = 0;
    clearTimeout(typing);
    typing = setTimeout(onChange, TYPING_MS);
  });
  return async (clock) => {
    const page = await pager.load("ads", { search: $("#search").value });
    if (page) patch($("#fleet tbody"), page.ads.map((ad) => line(ad, clock)));
    return page?.ads;
  };
}

function line({ ad_id: adId, row, incident }, clock) {
  const cell = (text, kind = "") => html("td", { class: kind }, text ?? "–");
  const tag = incident && html("span", { class: "tag open" }, Incidents.change(incident));
  return html(
    "tr",
    { "aria-current": adId === selected() && "true" },
    html("td", {}, html("a", { class: "name", href: linkTo(adId) }, verbatim(adId), tag)),
    cell(row && percent(row.ctr)),
    cell(row && range(row.ctr_low, row.ctr_high), "wide muted"),
    cell(row && count(row.impressions)),
    cell(row && count(row.clicks), "wide"),
    cell(row && clock.short(row.bucket), "wide muted"),
  );
}
