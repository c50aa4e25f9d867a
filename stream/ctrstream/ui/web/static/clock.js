// Buckets as text.

const DAY = { month: "short", day: "numeric" };
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

/** How a fleet's buckets are written. Days are dates already; hours are shown in the fleet's time zone. */
export function clockOf({ interval, timezone }) {
  const hourly = interval === "hour";
  const zone = hourly ? timezone : "UTC";
  const writer = (options) => {
    const { format } = new Intl.DateTimeFormat("en", { timeZone: zone, ...options });
    return (bucket) => format(new Date(bucket));
  };
  return {
    interval,
    zone,
    step: hourly ? 3_600_000 : 86_400_000,
    day: writer(DAY),
    short: writer(hourly ? { ...DAY, ...TIME } : DAY),
    long: writer({ weekday: "short", ...DAY, ...(hourly ? { ...TIME, timeZoneName: "short" } : { year: "numeric" }) }),
  };
}
