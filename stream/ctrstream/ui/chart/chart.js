// A chart with axes, a legend, hover values and drag to zoom. Needs every other script here before it.
//
// new Chart(element).draw({
//   label, height (or the svg's in CSS), legend: [names in order],
//   x: {domain, step, zone, date(time)} for epoch milliseconds, or {domain, step, ticks: [{value, label}]},
//   y: {format, include: [values], floor, leastStep, mostTicks (also ends the axis on a tick, so that it holds still)},
//   layers: [
//     {type: "line" | "points" | "bars" | "room", x, y} | {type: "band" | "whiskers", x, low, high} | {type: "strip", x, y, format} |
//     {type: "marks", spans} | {type: "episodes", labelled, episodes: [{from, to, colour, rule, label}]},
//   ],
//   hover(x): {title, rows: [[name, value, note, name in the legend]], avoid: y}, for an x that some layer has,
//   start: the x at which the arrow keys begin,
//   zoom([from, to] or null),
// })
// A layer's x ascends. It may have a colour, a style, a maxGap, a fit, and a name that puts it in the legend.
// Drawing again keeps the tip, the focus and what the legend has hidden.
class Chart {
  static #MARGIN = { left: 56, right: 6, top: 8, bottom: 22, labels: 14, strip: 48 };
  #spec; #cursor;
  #legend = new Legend(() => this.#render());
  #drawing = Dom.svg("g", { "pointer-events": "none" });
  #svg = Dom.svg("svg", { role: "img", tabindex: 0, preserveAspectRatio: "none" }, this.#drawing);

  constructor(element) {
    element.classList.add("chart");
    element.append(this.#legend.element, this.#svg);
    this.#cursor = new Cursor(this.#svg, this.#legend);
    new ResizeObserver(() => this.#spec && this.#render()).observe(element);
  }

  draw(spec) {
    this.#spec = spec;
    this.#legend.list(spec.layers, spec.legend);
    this.#svg.setAttribute("aria-label", `${spec.label}. The arrow keys step through its values.`);
    if (spec.height) this.#svg.setAttribute("height", spec.height);
    this.#render();
  }

  focus() {
    this.#svg.focus({ preventScroll: true });
  }

  #render() {
    const spec = this.#spec, margin = Chart.#MARGIN, { clientWidth, clientHeight } = this.#svg;
    const left = margin.left, right = clientWidth - margin.right, floor = clientHeight - margin.bottom;
    if (right <= left) return;
    this.#svg.setAttribute("viewBox", `0 0 ${clientWidth} ${clientHeight}`); // Paper gets no new drawing, so it scales this one.
    const layers = spec.layers.filter(({ name }) => this.#legend.shows(name));
    const top = margin.top + (spec.layers.some(({ labelled }) => labelled) ? margin.labels : 0);
    const bottom = floor - (layers.some(({ type }) => type === "strip") ? margin.strip : 0);
    const x = Scales.linear(spec.x.domain, [left, right]), y = Scales.linear(this.#yDomain(layers, x), [bottom, top]);
    const view = { x, y, step: spec.x.step, left, right, top, bottom, floor };

    const shapes = (kinds) => layers.flatMap((layer) => kinds[layer.type]?.(layer, view) ?? []);
    // An inner svg clips what it holds. It leaves room for a point on the edge.
    const box = { x: left, y: top - 3, width: right - left, height: bottom - top + 6 };
    Dom.patch(this.#drawing, [
      Dom.svg("g", { class: "x-axis" }, this.#xAxis(view)),
      Dom.svg("g", { class: "y-axis" }, this.#yAxis(view)),
      Dom.svg("g", {}, shapes(Layers.unclipped)),
      Dom.svg("svg", { ...box, viewBox: Object.values(box).join(" ") }, shapes(Layers.clipped)),
    ]);
    this.#cursor.follow(spec, view);
  }

  #xAxis({ x, left, right, top, floor }) {
    const ticks = this.#spec.x.ticks ?? Scales.timeTicks(x.low, x.high, (right - left) / 64, this.#spec.x);
    return ticks.flatMap(({ value, label }) => [
      Dom.svg("line", { class: "grid", x1: x(value), x2: x(value), y1: top, y2: floor + 4 }),
      Dom.svg("text", { x: Math.min(x(value), right + Chart.#MARGIN.right - 3.2 * label.length), y: floor + 17, "text-anchor": "middle" }, label),
    ]);
  }

  #yAxis({ y, left, right, top, bottom }) {
    const { format, leastStep, mostTicks = Math.max((bottom - top) / 24, 3) } = this.#spec.y;
    return Scales.numberTicks(y.low, y.high, mostTicks, leastStep).flatMap((value) => [
      Dom.svg("line", { class: value ? "grid" : "zero", x1: left, x2: right, y1: y(value), y2: y(value) }),
      Dom.svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]);
  }

  #yDomain(layers, x) {
    const { include = [], floor = -Infinity, leastStep = 0, mostTicks } = this.#spec.y;
    const [low, high] = Layers.extent(layers, x, include);
    const room = Math.max(0.05 * (high - low || Math.abs(high)), 1.5 * leastStep - (high - low)) || 0.01;
    const [from, to] = [Math.max(low - room, floor), high + room];
    return [from, mostTicks ? Scales.roundUp(from, to, mostTicks, leastStep) : to];
  }
}
