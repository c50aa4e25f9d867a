// Where a chart's times and rates go, and which of them get a label.

const LABEL_WIDTH = 64;
const STRIDES = { day: [1, 2, 7, 14, 28, 56, 112, 364, 728], hour: [1, 3, 6, 12, 24, 48, 168, 336, 672, 1344] };

export const linear = (low, high, from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);

/** Round rates from zero up. The odd spike, and a forecast's widening band, may leave the chart rather than flatten it. */
export function rateTicks(points) {
  const sorted = (name) => points.map((point) => point[name]).filter(Number.isFinite).sort((a, b) => a - b);
  const usual = (values, part) => values[Math.floor(part * (values.length - 1))] ?? 0;
  const [lines, highs, observed] = ["ctr", "ctr_high", "observed"].map(sorted);
  const needed = Math.max(lines.at(-1), usual(highs, 0.8), usual(observed, 0.9), 1e-6);
  const top = Math.min(Math.max(highs.at(-1), observed.at(-1) ?? 0), 1.3 * needed) * 1.05;
  const power = 10 ** Math.floor(Math.log10(top / 6));
  const step = [1, 2, 2.5, 5, 10].map((factor) => factor * power).find((each) => top / each <= 6);
  return Array.from({ length: Math.ceil(top / step) + 1 }, (_, index) => index * step);
}

/** Labels stay with their buckets as the window moves: Mondays, midnights and round hours. */
export function timeTicks(first, last, width, clock) {
  const buckets = Math.round((last - first) / clock.step) + 1;
  const strides = STRIDES[clock.interval];
  const stride = strides.find((each) => (each * width) / buckets >= LABEL_WIDTH) ?? strides.at(-1);
  const times = Array.from({ length: buckets }, (_, index) => first + index * clock.step);
  if (clock.interval === "day") {
    return times.filter((time) => (time / clock.step + 3) % stride === 0).map((time) => [time, clock.day(time)]);
  }
  const hour = (time) => Number.parseInt(clock.time(time), 10);
  const day = (time) => Math.floor(time / clock.step / 24);
  return times
    .filter((time) => hour(time) % Math.min(stride, 24) === 0 && day(time) % Math.ceil(stride / 24) === 0)
    .map((time) => [time, hour(time) ? clock.time(time) : clock.day(time)]);
}
