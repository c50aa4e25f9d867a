// The fleet table. Only one page of it is ever in the document. `onChoose` is told whether to go to the chart.
function fleetTable(fleet, onChoose) {
  const PAGE = 50, { html, svg } = Dom;
  const [head, body, search, filter, shown, previous, next] =
    ["#ads thead", "#ads tbody", "#search", "#filter", "#shown", "#previous", "#next"].map((selector) => document.querySelector(selector));

  const spark = ({ spark: letters, ctr }) => ctr !== null && svg("svg", { class: "spark", viewBox: `0 0 ${letters.length - 1} 30`, preserveAspectRatio: "none" },
    svg("polyline", { points: [...letters].map((letter, index) => `${index},${95 - letter.charCodeAt(0)}`).join(" "), "vector-effect": "non-scaling-stroke" }));
  const change = (ad) => html("span", { class: Math.abs(ad.change) < 0.1 ? null : ad.change > 0 ? "good" : "bad" }, Format.change(ad.change));
  const lost = (ad) => ad.incidents > 0 && html("span", ad.open ? { class: "tag open", title: "An incident is open" } : {},
    ad.open && "open · ", Format.compact(ad.clicks_lost));
  const lastSeen = (ad) => html("span", { class: "muted", title: ad.calendar.name(ad.last) }, ad.calendar.name(ad.last, { clock: false, year: fleet.last - ad.last > 300 * Data.DAY }));
  const columns = [
    { key: "ad_id", name: "Name", cell: (ad) => Dom.verbatim(ad.name) },
    { name: "Trend", about: "Over the ad's whole history, on a scale from zero", cell: spark },
    { key: "impressions", name: "Impr.", about: "Impressions in all", cell: (ad) => Format.compact(ad.impressions) },
    { key: "clicks", name: "Clicks", about: "Clicks in all", cell: (ad) => Format.compact(ad.clicks) },
    { key: "ctr", name: "CTR", about: "Filtered CTR in the ad's last bucket", cell: (ad) => Format.percent(ad.ctr) },
    { key: "change", name: "7 days", about: "Change of the trend over the ad's last 7 days", cell: change },
    { key: "clicks_lost", name: "Lost clicks", about: "In the ad's drops", cell: lost },
    { key: "last", name: "Last", about: "The ad's last bucket", cell: lastSeen },
  ];

  const collator = new Intl.Collator("en", { numeric: true });
  let sorted, matching, page = 0, chosen = null, order = {};

  function sortBy(key, sign = order.key === key ? -order.sign : key === "ad_id" ? 1 : -1) {
    order = { key, sign };
    const compare = key === "ad_id" ? collator.compare : (a, b) => a - b;
    sorted = [...fleet.groups, ...fleet.ads].toSorted((a, b) => (a[key] === null) - (b[key] === null) || order.sign * compare(a[key], b[key]));
    columns.forEach((column, index) => {
      head.rows[0].cells[index].ariaSort = column.key !== key ? null : order.sign > 0 ? "ascending" : "descending";
    });
    narrow();
  }

  function narrow() {
    const matches = Search.matcher(search.value), ofGroups = filter.value === "groups";
    matching = sorted.filter((ad) => ("group" in ad.subject) === ofGroups && (ofGroups || !filter.value || ad[filter.value]) && matches(ad));
    Memory.set({ order, search: search.value, filter: filter.value });
    turnTo(0);
  }

  function turnTo(number) {
    page = number;
    const start = page * PAGE, ads = matching.slice(start, start + PAGE), noun = filter.value === "groups" ? "group" : "ad";
    body.replaceChildren(...ads.map((ad, index) => html(
      "tr", { tabindex: index ? -1 : 0, "aria-current": String(ad === chosen), onclick: () => onChoose(ad, true), onkeydown: (event) => onKey(event, start + index) },
      columns.map(({ cell }) => html("td", {}, cell(ad))),
    )));
    body.closest(".scrolls").scrollTop = 0;
    shown.textContent = ads.length ? `${Format.count(start + 1)} to ${Format.count(start + ads.length)} of ${Format.counted(matching.length, noun)}` : `No ${noun} matches.`;
    previous.disabled = page === 0;
    next.disabled = start + PAGE >= matching.length;
  }

  function onKey(event, place) {
    const ad = matching[place + { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key]];
    if (!ad) return;
    event.preventDefault();
    mark(ad).focus();
    onChoose(ad, event.key === "Enter");
  }

  /** Highlights an ad, and gives its row if the search leaves it one. */
  function mark(ad) {
    chosen = ad;
    const place = matching.indexOf(ad);
    if (place >= 0 && Math.floor(place / PAGE) !== page) turnTo(Math.floor(place / PAGE));
    [...body.rows].forEach((row, index) => {
      row.ariaCurrent = String(index === place % PAGE);
      row.tabIndex = index === Math.max(place % PAGE, 0) ? 0 : -1; // The arrow keys reach the others.
    });
    const row = body.rows[place % PAGE], box = body.closest(".scrolls");
    if (row) box.scrollTop = Math.min(Math.max(box.scrollTop, row.offsetTop + row.offsetHeight - box.clientHeight), row.offsetTop - head.offsetHeight);
    return row;
  }

  head.append(html("tr", {}, columns.map(({ key, name, about }) => html("th", { title: about }, key ? html("button", { onclick: () => sortBy(key) }, name) : name))));
  search.oninput = filter.onchange = narrow;
  search.onkeydown = (event) => event.key === "Enter" && matching.length ? onChoose(matching[0], true) : undefined;
  previous.onclick = () => turnTo(page - 1);
  next.onclick = () => turnTo(page + 1);
  function find(text, kind = "") {
    [search.value, filter.value] = [text, kind];
    narrow();
    search.scrollIntoView({ block: "nearest" });
  }

  const { order: before = { key: "impressions", sign: -1 }, search: text = "", filter: kind = "" } = Memory.kept;
  [search.value, filter.value] = [text, kind];
  sortBy(before.key, before.sign);
  return { mark, find };
}
