// What a chart can draw. Each function takes a layer and a view {x, y, step}, and gives SVG. Needs dom.js and scales.js.
const Layers = (() => {
  const pixel = (value) => Math.min(Math.max(value, -1e5), 1e5).toFixed(1);
  const path = (layer, type, d, more) => Dom.svg("path", { class: `${type} ${layer.style ?? ""}`, "data-colour": layer.colour, d, ...more });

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

  /** A point beyond the scale becomes an arrowhead at the edge. */
  function points(layer, { x, y, step }) {
    const dots = new Set(), arrows = new Set();
    for (const index of visible(layer, x)) {
      const at = Math.round(x(layer.x[index])), value = layer.y[index];
      if (value > y.high) arrows.add(`M${at},${pixel(y(y.high))}l3,6h-6z`);
      else if (value < y.low) arrows.add(`M${at},${pixel(y(y.low))}l3,-6h-6z`);
      else dots.add(`M${at},${Math.round(y(value))}h0`);
    }
    const size = Math.min(Math.max(x(step) - x(0), 2.5), 4.5);
    return [path(layer, "points", [...dots].join(""), { "stroke-width": size }), path(layer, "beyond", [...arrows].join(""))];
  }

  function bars(layer, { x, y, step }) {
    const width = Math.min(Math.max(0.72 * (x(step) - x(0)), 1), 40);
    const bar = (index) => `M${pixel(x(layer.x[index]) - width / 2)},${pixel(y(0))}V${pixel(y(layer.y[index]))}h${pixel(width)}V${pixel(y(0))}z`;
    return path(layer, "bars", visible(layer, x).map(bar).join(""));
  }

  /** Shades each of `spans`, [from, to], at full height. */
  function marks(layer, { x, y }) {
    const shade = ([from, to]) => `M${pixel(x(from))},${pixel(y(y.low))}V${pixel(y(y.high))}H${pixel(Math.max(x(to), x(from) + 1))}V${pixel(y(y.low))}z`;
    return path(layer, "marks", layer.spans.filter(([from, to]) => to > x.low && from < x.high).map(shade).join(""));
  }

  /** A y range that holds the middle share `fit` of each layer's values in view, and the others that lie near. */
  function extent(layers, x, include) {
    const core = [...include], all = [];
    for (const layer of layers.filter(({ type }) => type !== "marks")) {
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

  return { line, band, points, bars, marks, room, extent };
})();
