// The way down: from the fleet to its groups, and from a group to its ads.
function members(fleet, { subject }, find) {
  const { html } = Dom, MOST = 12;
  const groups = fleet.groups.filter((each) => each.ad_id !== "all");
  if (subject.ad || (subject.group === "all" && !groups.length)) return [];
  if (subject.group !== "all") return [html("button", { onclick: () => find(subject.group) }, "List its ads")];
  const worst = groups.toSorted((a, b) => b.open - a.open || b.clicks_lost - a.clicks_lost || b.impressions - a.impressions).slice(0, MOST);
  const state = ({ open, incidents }) => incidents > 0 && html("span", { class: open ? "tag open" : "tag" }, open ? "open incident" : Format.counted(incidents, "incident"));
  return [
    html("h3", {}, "Groups", html("small", {}, "by clicks lost")),
    html("ul", {}, worst.map((group) => html("li", {}, Route.anchor(group.subject), ` ${Format.percent(group.ctr)} `, state(group)))),
    groups.length > MOST && html("button", { onclick: () => find("", "groups") }, `List all ${Format.count(groups.length)}`),
  ].filter(Boolean);
}
