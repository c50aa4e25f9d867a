// From values to pixels, and round values for the axes. Needs format.js.
const Scales = (() => {
  const HOUR = 3_600_000, DAY = 24 * HOUR, MONTH = 30.44 * DAY, A_MONDAY = 4 * DAY;
  const FIXED_STEPS = [HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY];
  const MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600];

  function linear([low, high], [start, stop]) {
    const slope = (stop - start) / (high - low);
    const scale = (value) => start + (value - low) * slope;
    return Object.assign(scale, { low, high, invert: (pixel) => low + (pixel - start) / slope });
  }

  function multiples(step, low, high) {
    const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
    return Array.from({ length: count }, (_, index) => (first + index) * step);
  }

  /** The least of 1, 2 or 5 times a power of ten that is at least `rough`. */
  function roundStep(rough) {
    const power = 10 ** Math.floor(Math.log10(rough));
    return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  }

  /** Between two and about `most` multiples of a round step. */
  function numberTicks(low, high, most, leastStep = 0) {
    const rough = Math.max((high - low) / most, leastStep), ticks = multiples(roundStep(rough), low, high);
    return ticks.length < 2 && rough > leastStep ? numberTicks(low, high, most + 1, leastStep) : ticks;
  }

  /** Just past the first tick from `high` on, so that rounding cannot lose that tick. */
  function roundUp(low, high, most, leastStep) {
    const step = roundStep(Math.max((high - low) / (most - 1), leastStep));
    return (Math.ceil(high / step) + 1e-9) * step;
  }

  /** [{value, label}] at round readings of the zone's wall clock. `date` words a midnight's label. */
  function timeTicks(low, high, most, { zone = "UTC", step: leastStep = HOUR, date }) {
    const rough = Math.max((high - low) / most, leastStep), fixed = FIXED_STEPS.find((step) => step >= rough);
    const [from, to] = [low, high].map((time) => Format.wallClock(time, zone));
    const readings = fixed
      ? multiples(fixed, from - A_MONDAY, to - A_MONDAY).map((time) => time + A_MONDAY)
      : multiples(MONTH_STEPS.find((step) => step * MONTH >= rough) ?? 1200, from / MONTH - 1, to / MONTH + 1).map((month) => Date.UTC(1970, month));
    const offset = (time) => Format.wallClock(time, zone) - time;
    const ticks = readings.flatMap((reading) => {
      const value = reading - offset(reading - offset(reading));
      if (value + offset(value) !== reading) return []; // The clocks skipped it.
      const { day, month, year, clock } = Format.timeParts(value, zone);
      return { value, label: !fixed ? `${month} ${year}` : reading % DAY ? clock : date?.(value) ?? `${day} ${month}` };
    });
    return ticks.filter(({ value }) => value >= low && value <= high);
  }

  /** The first index of an ascending array whose value is at least `value`. */
  function bisect(values, value) {
    let low = 0, high = values.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (values[middle] < value) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  return { linear, numberTicks, roundUp, timeTicks, bisect };
})();
