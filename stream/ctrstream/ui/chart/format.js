// Numbers and times as text. A missing number is a dash.
const Format = (() => {
  function numbers(options) {
    const format = new Intl.NumberFormat("en-US", options);
    return (value) => (Number.isFinite(value) ? format.format(value).replace("-", "−") : "–");
  }

  const clocks = new Map();
  /** The wall clock's reading in an IANA zone, as the epoch milliseconds at which UTC reads the same. */
  function wallClock(time, zone) {
    if (!clocks.has(zone)) {
      const fields = ["year", "month", "day", "hour", "minute"].map((name) => [name, "numeric"]);
      clocks.set(zone, new Intl.DateTimeFormat("en-US", { ...Object.fromEntries(fields), hourCycle: "h23", timeZone: zone }));
    }
    const parts = Object.fromEntries(clocks.get(zone).formatToParts(time).map(({ type, value }) => [type, +value]));
    return Date.UTC(parts.year, parts.month - 1, parts.day, parts.hour, parts.minute);
  }

  function timeParts(time, zone) {
    const [, weekday, day, month, year, clock] = new Date(wallClock(time, zone)).toUTCString().match(/(\w+), 0?(\d+) (\w+) (\d+) (\d+:\d+)/);
    return { weekday, day, month, year, clock };
  }

  function time(moment, { zone = "UTC", weekday = false, year = true, clock = false } = {}) {
    const parts = timeParts(moment, zone);
    const date = [weekday && parts.weekday, parts.day, parts.month, year && parts.year].filter(Boolean).join(" ");
    return clock ? `${date}, ${parts.clock}` : date;
  }

  const count = numbers({ maximumFractionDigits: 0 });
  const rate = numbers({ style: "percent", minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
  const percent = (value) => (value === 0 ? "0%" : value > 0 && value < 1e-6 ? "<0.0001%" : rate(value));

  /** A difference of rates in percentage points, to the decimals that `percent` gives `reference`. */
  function points(value, reference) {
    const digits = Math.min(Math.max(-Math.floor(Math.log10(reference)), 0), 6);
    return `${numbers({ minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "exceptZero" })(100 * value)} pp`;
  }

  return {
    count, percent, points, time, timeParts, wallClock,
    counted: (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`,
    compact: numbers({ notation: "compact", maximumSignificantDigits: 3 }),
    share: numbers({ style: "percent" }),
    change: numbers({ style: "percent", minimumFractionDigits: 1, signDisplay: "exceptZero" }),
    range: (low, high) => `${percent(low)} – ${percent(high)}`,
    percentTick: numbers({ style: "percent", maximumSignificantDigits: 6 }),
    changeTick: numbers({ style: "percent", maximumSignificantDigits: 6, signDisplay: "exceptZero" }),
    pointsTick: ((format) => (value) => format(100 * value))(numbers({ maximumSignificantDigits: 6, signDisplay: "exceptZero" })),
  };
})();
