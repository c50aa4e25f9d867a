// An ad's incidents as a table, newest first.
function incidentTable(ad, incidents, onZoom) {
  const { html } = Dom, { name } = ad.calendar;
  const columns = {
    "Onset": (each) => html("button", { title: "Zoom to this incident", onclick: () => onZoom(each) }, name(each.onset)),
    "Opened": (each) => name(each.opened, { year: false }),
    "Status": (each) => html("span", { class: `tag ${each.status}`, title: `As of ${name(each.bucket)}` }, Incidents.STATUS[each.status]),
    "Kind": (each) => (Incidents.isSpike(each) ? "spike" : `${each.kind} drop`),
    "Change (95% limits)": (each) => html(
      "span", { title: `${Format.percent(each.ctr_now)} instead of ${Format.percent(each.ctr_before)}, as of ${name(each.bucket)}` },
      `${Incidents.change(each)} (${Incidents.signed(each.drop_high)} to ${Incidents.signed(each.drop_low)})`,
    ),
    "Clicks": (each) => `${Format.count(Math.abs(each.clicks_lost))} ${Incidents.isSpike(each) ? "extra" : "lost"}`,
  };
  const row = (each) => html("tr", {}, Object.values(columns).map((cell) => html("td", {}, cell(each))));
  return html("div", {},
    html("h3", {}, "Incidents", html("small", {}, incidents.length ? "unusual, lasting falls and rises of CTR" : "none")),
    incidents.length > 0 && html("div", { class: "scrolls" }, html("table", {},
      html("thead", {}, html("tr", {}, Object.keys(columns).map((title) => html("th", {}, title)))),
      html("tbody", {}, incidents.toSorted((a, b) => b.onset - a.onset).map(row)),
    )),
  );
}
