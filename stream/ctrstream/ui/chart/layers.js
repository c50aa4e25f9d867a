// What a chart can draw. Each function takes a layer and a view, and gives SVG. Needs dom.js and scales.js.
// A view has the scales x and y, x's step, the plot's left, right, top and bottom, and the floor under any strip.
const Layers = (() => {
  const MOST_CIRCLES = 500, LETTER_WIDTH = 7.5, STRIP_GAP = 14;
  const pixel = (value) => Math.min(Math.max(value, -1e5), 1e5).toFixed(1);
  const look = (layer, type) => ({ class: `${type} ${layer.style ?? ""}`, "data-colour": layer.colour });
  const path = (layer, type, d) => Dom.svg("path", { ...look(layer, type), d });

  /** The indices in view that have a value, and `margin` more on each side. */
  function visible(layer, x, margin = 0) {
    const values = layer.y ?? layer.high, indices = [];
    const stop = Math.min(Scales.bisect(layer.x, x.high) + margin, layer.x.length);
    for (let index = Math.max(Scales.bisect(layer.x, x.low) - margin, 0); index < stop; index++) {
      if (Number.isFinite(values[index])) indices.push(index);
    }
    return indices;
  }

  /** Stretches without a gap over `maxGap`, as columns {at, low, high}. Values within a pixel share a column. */
  function runs(layer, { x, step }, lows, highs) {
    const found = [];
    let previous = null;
    for (const index of visible(layer, x, 1)) {
      if (previous === null || layer.x[index] - previous > (layer.maxGap ?? Infinity)) found.push([]);
      previous = layer.x[index];
      const run = found.at(-1), last = run.at(-1), at = x(previous);
      if (last && at - last.at < 1) Object.assign(last, { low: Math.min(last.low, lows[index]), high: Math.max(last.high, highs[index]) });
      else run.push({ at, low: lows[index], high: highs[index] });
    }
    const half = Math.max(0.3 * (x(step) - x(0)), 1); // A lone value would have no width.
    return found.map((run) => (run.length > 1 ? run : [-half, half].map((shift) => ({ ...run[0], at: run[0].at + shift }))));
  }

  function line(layer, view) {
    const column = ({ at, low, high }) => `${pixel(at)},${pixel(view.y(low))}${high > low ? `V${pixel(view.y(high))}` : ""}`;
    return path(layer, "line", runs(layer, view, layer.y, layer.y).map((run) => `M${run.map(column).join("L")}`).join(""));
  }

  function band(layer, view) {
    const edge = (run, side) => run.map((column) => `${pixel(column.at)},${pixel(view.y(column[side]))}`).join("L");
    const outline = (run) => `M${edge(run, "high")}L${edge(run.toReversed(), "low")}Z`;
    return path(layer, "band", runs(layer, view, layer.low, layer.high).map(outline).join(""));
  }

  /** A point beyond the scale becomes an arrowhead at the edge. Many dots share one path, which is quicker to draw. */
  function points(layer, { x, y, step }) {
    const dots = new Map(), outlines = new Set(), r = Math.min(Math.max((x(step) - x(0)) / 3, 1.4), 2.8).toFixed(1);
    for (const index of visible(layer, x)) {
      const value = layer.y[index], [cx, cy] = [x(layer.x[index]), y(value)].map(Math.round);
      if (value > y.high) outlines.add(`M${cx},${pixel(y(y.high))}l3.5,6.5h-7z`);
      else if (value < y.low) outlines.add(`M${cx},${pixel(y(y.low))}l3.5,-6.5h-7z`);
      else dots.set(`${cx},${cy}`, { cx, cy, r });
    }
    const many = dots.size > MOST_CIRCLES, circles = many ? [] : [...dots.values()].map((dot) => Dom.svg("circle", dot));
    if (many) for (const centre of dots.keys()) outlines.add(`M${centre}m-${r},0a${r},${r} 0 1 1 0,0.01z`);
    return Dom.svg("g", look(layer, "points"), circles, outlines.size > 0 && Dom.svg("path", { d: [...outlines].join("") }));
  }

  function bars(layer, { x, y, step }) {
    const width = Math.min(Math.max(0.72 * (x(step) - x(0)), 1), 40);
    const bar = (index) => `M${pixel(x(layer.x[index]) - width / 2)},${pixel(y(0))}V${pixel(y(layer.y[index]))}h${pixel(width)}V${pixel(y(0))}z`;
    return path(layer, "bars", visible(layer, x).map(bar).join(""));
  }

  function whiskers(layer, { x, y }) {
    const whisker = (index) => `M${pixel(x(layer.x[index]))},${pixel(y(layer.low[index]))}V${pixel(y(layer.high[index]))}`;
    return path(layer, "whiskers", visible(layer, x).map(whisker).join(""));
  }

  /** Bars under the plot, on a scale of their own. */
  function strip(layer, view) {
    const most = layer.y.reduce((a, b) => Math.max(a, b), 1), y = Scales.linear([0, most], [view.floor, view.bottom + STRIP_GAP]);
    return [bars(layer, { ...view, y }), Dom.svg("text", { x: view.left - 6, y: y(most) + 8, "text-anchor": "end" }, layer.format(most))];
  }

  /** Shaded stretches. If `labelled`, each has a line at its `rule` and a label above. Where labels collide, the later stays. */
  function episodes(layer, { x, left, right, top, bottom }) {
    let free = right;
    const inView = layer.episodes.filter(({ from, to }) => to > x.low && from < x.high);
    return inView.sort((a, b) => b.from - a.from).map(({ from, to, colour, rule, label }) => {
      const start = Math.max(x(from), left), width = Math.max(Math.min(x(to), right) - start, 1);
      const needed = LETTER_WIDTH * label.length, at = Math.min(start, right - needed), fits = at <= free - needed;
      if (fits) free = at - LETTER_WIDTH;
      return Dom.svg("g", { class: "episode", "data-colour": colour },
        Dom.svg("rect", { x: start, y: top, width, height: bottom - top }),
        layer.labelled && rule >= x.low && rule <= x.high && Dom.svg("line", { x1: x(rule), x2: x(rule), y1: top, y2: bottom }),
        layer.labelled && fits && Dom.svg("text", { x: at, y: top - 7 }, label),
      );
    });
  }

  /** Shades each of `spans`, [from, to], at full height. */
  function marks(layer, { x, y }) {
    const shade = ([from, to]) => `M${pixel(x(from))},${pixel(y(y.low))}V${pixel(y(y.high))}H${pixel(Math.max(x(to), x(from) + 1))}V${pixel(y(y.low))}z`;
    return path(layer, "marks", layer.spans.filter(([from, to]) => to > x.low && from < x.high).map(shade).join(""));
  }

  /** A y range that holds the middle share `fit` of each layer's values in view, and the others that lie near. */
  function extent(layers, x, include) {
    const core = [...include], all = [];
    for (const layer of layers.filter((each) => each.x && each.type !== "strip")) {
      const indices = visible(layer, x), spare = Math.floor((indices.length * (1 - (layer.fit ?? 1))) / 2);
      const [lows, highs] = [layer.y ?? layer.low, layer.y ?? layer.high].map((values) => Float64Array.from(indices, (index) => values[index]).sort());
      if (indices.length && layer.fit !== 0) core.push(lows[spare], highs.at(-1 - spare));
      all.push(lows, highs);
    }
    if (!core.length) return [0, 0];
    const low = Math.min(...core), high = Math.max(...core), reach = 0.4 * (high - low);
    const near = all.flatMap((values) => [values.find((value) => value >= low - reach), values.findLast((value) => value <= high + reach)]);
    const held = [low, high, ...near.filter((value) => value >= low - reach && value <= high + reach)];
    return [Math.min(...held), Math.max(...held)];
  }

  /** Draws nothing: its values only set the scale. */
  const room = () => [];

  return { clipped: { line, band, points, bars, whiskers, marks, room }, unclipped: { strip, episodes }, extent };
})();
