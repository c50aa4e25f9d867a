// The fleet, and one ad's or group's series on demand. Times become epoch milliseconds.
const Data = (() => {
  const MINUTE = 60_000, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
  const mapColumns = (table, change) => Object.fromEntries(Object.entries(table).map(([name, values]) => [name, change(values)]));

  let watched = []; // Volume incidents of ads, which are found with the groups'.

  async function fleet() {
    const facts = await unpack("fleet"), hourly = facts.interval === "hour", labels = new Map(facts.labels);
    const calendars = facts.calendars.map(({ timezone, holidays }) => {
      const zone = hourly ? timezone : "UTC"; // A date is already local.
      return {
        timezone, zone,
        holidays: holidays.map((span) => span.map((minute) => minute * MINUTE)),
        name: (time, options) => Format.time(time, { zone, clock: hourly, ...options }),
      };
    });
    const subjects = (table, kind) => table.ad_id.map((id, index) => {
      const ad = { subject: { [kind]: id } };
      for (const name in table) ad[name] = table[name][index];
      ad.name = Route.name(ad.subject);
      ad.first *= MINUTE;
      ad.last *= MINUTE;
      ad.calendar = calendars[ad.calendar];
      ad.labels = kind === "group" ? [id] : Object.entries(labels.get(id) ?? {}).map((pair) => pair.join("="));
      return ad;
    });
    const ads = subjects(facts.ads, "ad"), groups = subjects(facts.groups, "group");
    watched = facts.watched;
    return { ...facts, ads, groups, calendars, hourly, first: facts.first * MINUTE, last: facts.last * MINUTE, step: hourly ? HOUR : DAY };
  }

  function rowsOf(ad, table) {
    const [start, stop] = [ad.ad, ad.ad + 1].map((number) => Scales.bisect(table.ad, number));
    const rows = mapColumns(table, (values) => values.slice(start, stop));
    return rows.minute ? { ...rows, time: rows.minute.map((minute) => minute * MINUTE) } : rows;
  }

  async function series(ad) {
    const block = await unpack(`block-${ad.block}`);
    const [history, forecast, profile] = [block.history, block.forecast, block.profile].map((table) => rowsOf(ad, table));
    history.observed = history.clicks.map((clicks, row) => (history.impressions[row] ? clicks / history.impressions[row] : NaN));
    history.residual = history.observed.map((observed, row) => observed - history.ctr[row]);
    const incidents = [...block.incidents, ...watched]
      .filter((incident) => Route.same(Route.of(incident), ad.subject))
      .map((incident) => ({ ...incident, ...Object.fromEntries(["onset", "opened", "bucket"].map((name) => [name, Date.parse(incident[name])])) }));
    return { history, forecast, profile, incidents };
  }

  /** By what share an effect on the logit changes a CTR. */
  const changeOf = (effect, ctr) => 1 / (ctr + (1 - ctr) * Math.exp(-effect)) - 1;

  return { fleet, series, changeOf, DAY };
})();
