// The charts of an ad's weekday and hour effects, by the id of their element.
function effects(fleet, { history, profile }) {
  const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], COLOURS = ["blue", "orange", "green", "purple", "red", "yellow", "grey"];
  const perDay = Data.DAY / fleet.step, change = (effect) => Data.changeOf(effect, history.trend_ctr.at(-1));
  const shared = { height: 150, y: { format: Format.changeTick, include: [-0.01, 0.01] } };
  const axis = (labels, every) => ({
    domain: [-0.5, labels.length - 0.5], step: 1,
    ticks: labels.map((label, value) => ({ label, value })).filter(({ value }) => value % every === 0),
  });

  const byDay = DAYS.map((_, day) => change(profile.weekday_effect[day * perDay]));
  const weekdays = {
    ...shared, label: "Weekday effect", x: axis(DAYS, 1),
    layers: [{ type: "bars", colour: "blue", x: [...DAYS.keys()], y: byDay }],
    hover: (day) => ({ title: DAYS[day], rows: [["Effect on CTR", Format.change(byDay[day])]] }),
  };
  if (!fleet.hourly) return { weekdays };

  // Days with the same cycle share a line.
  const cycles = DAYS.map((day, index) => ({ day, y: profile.hour_effect.slice(24 * index, 24 * index + 24).map(change) }));
  const clock = Array.from({ length: 24 }, (_, hour) => `${String(hour).padStart(2, "0")}:00`);
  const layers = [...Map.groupBy(cycles, ({ y }) => y.join()).values()].map((group, index) => ({
    type: "line", colour: COLOURS[index], x: [...clock.keys()], y: group[0].y,
    name: group.length === DAYS.length ? "Every day" : group.map(({ day }) => day).join(", "),
  }));
  const hover = (hour) => ({ title: clock[hour], rows: layers.map(({ name, y }) => [name, Format.change(y[hour])]) });
  return { weekdays, hours: { ...shared, label: "Hour effect", x: axis(clock, 4), layers, hover } };
}
