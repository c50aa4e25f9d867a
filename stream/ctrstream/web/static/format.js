// Numbers and buckets as text.

const numbers = (options) => new Intl.NumberFormat("en", options).format;

export const count = numbers({});
export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const rate = numbers({ style: "percent", minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
export const roundRate = numbers({ style: "percent", maximumSignificantDigits: 3 });
export const share = numbers({ style: "percent" });
export const band = (low, high) => `${rate(low)} – ${rate(high)}`;
export const fall = (incident) => `−${share(incident.drop)}`;

export const STATUS = {
  open: "Open",
  recovered: "Recovered",
  new_normal: "New normal",
  silent: "Fell silent",
  withdrawn: "Withdrawn",
};

const DAY = { month: "short", day: "numeric" };
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

/** How a fleet's buckets are written. Days are dates already; hours are shown in the fleet's time zone. */
export function clockOf({ interval, timezone }) {
  const hourly = interval === "hour";
  const writer = (options) => {
    const { format } = new Intl.DateTimeFormat("en", { timeZone: hourly ? timezone : "UTC", ...options });
    return (bucket) => format(new Date(bucket));
  };
  return {
    interval,
    step: hourly ? 3_600_000 : 86_400_000,
    day: writer(DAY),
    time: writer(TIME),
    short: writer(hourly ? { ...DAY, ...TIME } : DAY),
    long: writer({ weekday: "short", ...DAY, ...(hourly ? { ...TIME, timeZoneName: "short" } : { year: "numeric" }) }),
  };
}
