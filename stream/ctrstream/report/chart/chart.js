// A chart with axes, a legend, hover values and drag to zoom. Needs dom.js, format.js, scales.js and layers.js.
//
// new Chart(element).draw({
//   label, height,
//   x: {domain, step, zone} for epoch milliseconds, or {domain, step, ticks: [{value, label}]},
//   y: {format, include: [values], floor, leastStep},
//   layers: [{type: "line" | "points" | "bars" | "room", x, y} | {type: "band", x, low, high} | {type: "marks", spans}],
//   hover(x): {title, rows: [[name, text]]}, for an x that some layer has,
//   zoom([from, to] or null),
// })
// A layer's x ascends. It may have a colour, a style, a maxGap, a fit, and a name that puts it in the legend.
class Chart {
  static #MARGIN = { left: 56, right: 6, top: 8, bottom: 22 };
  #element; #spec; #x; #dragStart = null; #hidden = new Set();
  #legend = Dom.html("div", { class: "chart-legend" });
  #tip = Dom.html("div", { class: "chart-tip", hidden: "" });
  #cursor = Dom.svg("rect", { class: "cursor", y: Chart.#MARGIN.top });
  #drawing = Dom.svg("g", { "pointer-events": "none" });
  #svg = Dom.svg("svg", {
    role: "img",
    onpointerdown: (event) => this.#press(event),
    onpointermove: (event) => this.#move(event),
    onpointerup: (event) => this.#release(event),
    onpointerleave: () => this.#leave(),
    ondblclick: () => this.#spec.zoom?.(null),
  }, this.#drawing, this.#cursor);

  constructor(element) {
    this.#element = element;
    element.classList.add("chart");
    element.append(this.#legend, this.#svg, this.#tip);
    new ResizeObserver(() => this.#spec && this.#render()).observe(element);
  }

  draw(spec) {
    this.#spec = spec;
    const named = new Map(spec.layers.filter((layer) => layer.name).map((layer) => [layer.name, layer]));
    this.#legend.replaceChildren(...[...named.values()].map((layer) => this.#legendEntry(layer)));
    this.#svg.setAttribute("aria-label", spec.label);
    this.#svg.setAttribute("height", spec.height);
    this.#render();
  }

  #legendEntry({ name, type, colour }) {
    const onclick = ({ currentTarget }) => {
      if (!this.#hidden.delete(name)) this.#hidden.add(name);
      currentTarget.setAttribute("aria-pressed", !this.#hidden.has(name));
      this.#render();
    };
    const key = Dom.html("span", { class: "chart-key", "data-type": type, "data-colour": colour });
    return Dom.html("button", { "aria-pressed": String(!this.#hidden.has(name)), onclick }, key, name);
  }

  #render() {
    const spec = this.#spec, { left, right, top, bottom } = Chart.#MARGIN;
    const width = this.#element.clientWidth - left - right, height = spec.height - top - bottom;
    if (width <= 0) return;
    const layers = spec.layers.filter((layer) => !this.#hidden.has(layer.name));
    const x = (this.#x = Scales.linear(spec.x.domain, [left, left + width]));
    const y = Scales.linear(this.#yDomain(layers), [top + height, top]);

    const yAxis = Scales.numberTicks(y.low, y.high, Math.max(height / 24, 3), spec.y.leastStep).flatMap((value) => [
      Dom.svg("line", { class: value ? "grid" : "zero", x1: left, x2: left + width, y1: y(value), y2: y(value) }),
      Dom.svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, spec.y.format(value)),
    ]);
    const xAxis = (spec.x.ticks ?? Scales.timeTicks(x.low, x.high, width / 64, spec.x.zone, spec.x.step)).flatMap(({ value, label }) => [
      Dom.svg("line", { class: "grid", x1: x(value), x2: x(value), y1: top, y2: top + height + 4 }),
      Dom.svg("text", { x: Math.min(x(value), left + width + right - 3.2 * label.length), y: spec.height - 5, "text-anchor": "middle" }, label),
    ]);
    // An inner svg clips what it holds. It leaves room for a point on the edge.
    const box = { x: left, y: top - 3, width, height: height + 6 };
    const shapes = layers.flatMap((layer) => Layers[layer.type](layer, { x, y, step: spec.x.step }));
    this.#drawing.replaceChildren(...xAxis, ...yAxis, Dom.svg("svg", { ...box, viewBox: Object.values(box).join(" ") }, shapes));
    this.#cursor.setAttribute("height", height);
    this.#leave();
  }

  #yDomain(layers) {
    const { include = [], floor = -Infinity, leastStep = 0 } = this.#spec.y;
    const [low, high] = Layers.extent(layers, this.#x, include);
    const room = Math.max(0.05 * (high - low || Math.abs(high)), 1.5 * leastStep - (high - low)) || 0.01;
    return [Math.max(low - room, floor), high + room];
  }

  #pixelOf(event) {
    const pixel = event.clientX - this.#svg.getBoundingClientRect().left;
    return Math.min(Math.max(pixel, this.#x(this.#x.low)), this.#x(this.#x.high));
  }

  #press(event) {
    this.#move(event);
    if (!this.#spec.zoom || event.button || event.pointerType === "touch") return;
    this.#dragStart = this.#pixelOf(event);
    this.#svg.setPointerCapture(event.pointerId);
  }

  #release(event) {
    if (this.#dragStart === null) return;
    const pixels = [this.#dragStart, this.#pixelOf(event)].sort((a, b) => a - b), [from, to] = pixels.map(this.#x.invert);
    this.#dragStart = null;
    if (pixels[1] - pixels[0] > 8 && to - from > 2 * this.#spec.x.step) this.#spec.zoom([from, to]);
  }

  #move(event) {
    const pixel = this.#pixelOf(event);
    if (this.#dragStart !== null) {
      this.#tip.hidden = true;
      return this.#showCursor(Math.min(pixel, this.#dragStart), Math.abs(pixel - this.#dragStart));
    }
    const nearest = this.#nearest(this.#x.invert(pixel));
    if (nearest === undefined || !this.#spec.hover) return this.#leave();
    const { title, rows } = this.#spec.hover(nearest), at = this.#x(nearest);
    const lines = rows.map((cells) => Dom.html("div", {}, cells.map((cell) => Dom.html("span", {}, cell))));
    this.#tip.replaceChildren(Dom.html("strong", {}, title), ...lines);
    this.#tip.hidden = false;
    const width = this.#tip.offsetWidth, fits = at + 12 + width < this.#element.clientWidth;
    this.#tip.style.left = `${fits ? at + 12 : Math.max(at - 12 - width, 0)}px`;
    this.#showCursor(at - 0.5, 1);
  }

  #nearest(value) {
    const neighbours = this.#spec.layers.flatMap(({ x = [] }) => {
      const index = Scales.bisect(x, value);
      return [x[index - 1], x[index]];
    });
    return neighbours.filter((each) => each >= this.#x.low && each <= this.#x.high).sort((a, b) => Math.abs(a - value) - Math.abs(b - value))[0];
  }

  #showCursor(start, width) {
    this.#cursor.setAttribute("x", start);
    this.#cursor.setAttribute("width", width);
  }

  #leave() {
    this.#tip.hidden = true;
    this.#showCursor(0, 0);
  }
}
