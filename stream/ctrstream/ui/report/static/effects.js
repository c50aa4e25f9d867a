// The charts of an ad's weekday and hour effects, by the id of their element.
function effects(fleet, ad, { history, profile }) {
  const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], COLOURS = ["blue", "orange", "green", "purple", "red", "yellow", "grey"];
  const perDay = Data.DAY / fleet.step, change = (effect) => Data.changeOf(effect, history.trend_ctr.at(-1));
  const shared = { height: 150, y: { format: Format.changeTick, include: [-0.01, 0.01] } };
  const axis = (labels, every) => ({
    domain: [-0.5, labels.length - 0.5], step: 1,
    ticks: labels.map((label, value) => ({ label, value })).filter(({ value }) => value % every === 0),
  });

  // Effects drift, so only the last 12 weeks bear on them.
  const rows = [...history.time.keys()].slice(-84 * perDay).filter((row) => history.impressions[row] > 0).map((row) => {
    const reading = new Date(fleet.hourly ? Format.wallClock(history.time[row], ad.calendar.zone) : history.time[row]);
    const due = history.impressions[row] * history.smoothed_ctr[row];
    return { day: (reading.getUTCDay() + 6) % 7, hour: reading.getUTCHours(), due, miss: history.clicks[row] - due };
  });

  /** Effects against the average of those times that had impressions, and limits from their clicks and scatter. */
  function withLimits(values, rowsOf) {
    const sum = (list, term) => list.reduce((total, each) => total + term(each), 0), ran = [...values.keys()].filter((x) => rowsOf(x).length);
    const centre = sum(ran, (x) => values[x]) / ran.length;
    const reach = (own) => Math.min(1.96 * Math.sqrt(Math.max(sum(own, ({ due }) => due), sum(own, ({ miss }) => miss ** 2))) / sum(own, ({ due }) => due), 1);
    const side = (sign) => Array.from(values, (value, x) => (ran.includes(x) ? change(value - centre + sign * reach(rowsOf(x))) : NaN));
    return { x: [...values.keys()], y: side(0), low: side(-1), high: side(1) };
  }
  const words = (name, { y, low, high }, x) => (isNaN(y[x]) ? [name, "–", "no impressions"] : [name, Format.change(y[x]), `${Format.change(low[x])} to ${Format.change(high[x])}`]);

  const byDay = withLimits(DAYS.map((_, day) => profile.weekday_effect[day * perDay]), (day) => rows.filter((row) => row.day === day));
  const weekdays = {
    ...shared, label: "Weekday effect", x: axis(DAYS, 1),
    layers: [{ type: "bars", colour: "blue", x: byDay.x, y: byDay.y }, { type: "whiskers", ...byDay, y: undefined }],
    hover: (day) => ({ title: DAYS[day], rows: [words("Effect on CTR", byDay, day)] }),
  };
  if (!fleet.hourly) return { weekdays };

  // Days with the same cycle share a line.
  const cycleOf = (day) => profile.hour_effect.slice(24 * day, 24 * day + 24);
  const ranOn = [...DAYS.keys()].filter((day) => rows.some((row) => row.day === day));
  const cycles = [...Map.groupBy(ranOn, (day) => cycleOf(day).join()).values()].map((days, index) => {
    const byHour = Map.groupBy(rows.filter(({ day }) => days.includes(day)), ({ hour }) => hour);
    const name = days.length === DAYS.length ? "Every day" : days.map((day) => DAYS[day]).join(", ");
    return { name, colour: COLOURS[index], maxGap: 1, ...withLimits(cycleOf(days[0]), (hour) => byHour.get(hour) ?? []) };
  });
  const clock = Array.from({ length: 24 }, (_, hour) => `${String(hour).padStart(2, "0")}:00`);
  const layers = cycles.flatMap((cycle) => [{ ...cycle, type: "band", y: undefined, fit: 0.6 }, { ...cycle, type: "line" }]);
  const hover = (hour) => ({ title: clock[hour], rows: cycles.map((cycle) => words(cycle.name, cycle, hour)) });
  return { weekdays, hours: { ...shared, label: "Hour effect", x: axis(clock, 4), layers, hover } };
}
