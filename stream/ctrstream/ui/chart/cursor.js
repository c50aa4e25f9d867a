// What the pointer and the arrow keys do on a chart: a tip with the nearest values, and zooming. Needs dom.js and scales.js.
class Cursor {
  static #GAP = 12;
  #svg; #legend; #spec; #view; #stops = []; #dragStart = null;
  #pixel = null; // Not a value, so that the cursor stays under the pointer while a live chart moves on.
  #picked = null; // A value that the keys or a finger chose, which stays while a live chart moves on.
  #line = Dom.svg("rect", { class: "cursor" });
  #tip = Dom.html("div", { class: "chart-tip", role: "status", hidden: "" });

  constructor(svg, legend) {
    this.#svg = svg;
    this.#legend = legend;
    svg.append(this.#line);
    svg.after(this.#tip);
    const leave = () => this.#moveTo(null);
    const listeners = {
      pointerdown: (event) => this.#press(event),
      pointermove: (event) => this.#point(event),
      pointerup: (event) => this.#release(event),
      pointerleave: (event) => this.#picked !== null || leave(),
      pointercancel: leave,
      blur: leave,
      keydown: (event) => this.#step(event),
      dblclick: () => this.#spec.zoom?.(null),
    };
    for (const [type, listener] of Object.entries(listeners)) svg.addEventListener(type, (event) => this.#view && listener(event));
    document.addEventListener("pointerdown", ({ target }) => svg.contains(target) || leave());
  }

  /** Takes up a new drawing, from where the cursor is. */
  follow(spec, view) {
    this.#spec = spec;
    this.#view = view;
    const values = [...new Set(spec.layers.map(({ x }) => x ?? []))].flatMap((each) => [...each]);
    this.#stops = Float64Array.from(new Set(values.filter((value) => value >= view.x.low && value <= view.x.high))).sort();
    this.#line.setAttribute("y", view.top);
    this.#line.setAttribute("height", view.floor - view.top);
    if (this.#picked === null) this.#moveTo(this.#pixel);
    else this.#pick(this.#picked);
  }

  #pixelOf(event) {
    return Math.min(Math.max(event.clientX - this.#svg.getBoundingClientRect().left, this.#view.left), this.#view.right);
  }

  #point(event) {
    const pixel = this.#pixelOf(event);
    if (event.pointerType === "touch") this.#pick(this.#stops[this.#nearest(this.#view.x.invert(pixel))]);
    else this.#moveTo(pixel);
  }

  #pick(value) {
    const inView = this.#stops.includes(value);
    this.#moveTo(inView ? this.#view.x(value) : null);
    this.#picked = inView ? value : null;
  }

  #press(event) {
    this.#point(event);
    if (!this.#spec.zoom || event.button || event.pointerType === "touch") return;
    this.#dragStart = this.#pixel;
    this.#svg.setPointerCapture(event.pointerId);
  }

  #release(event) {
    if (this.#dragStart === null) return;
    const pixels = [this.#dragStart, this.#pixelOf(event)].sort((a, b) => a - b), [from, to] = pixels.map(this.#view.x.invert);
    this.#dragStart = null;
    if (pixels[1] - pixels[0] > 8 && to - from > 2 * this.#view.step) this.#spec.zoom([from, to]);
  }

  #step(event) {
    if (event.key === "Escape") this.#moveTo(null);
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key], { x } = this.#view;
    if (!direction) return;
    event.preventDefault();
    const index = this.#pixel === null ? this.#nearest(this.#spec.start ?? x.low) : this.#nearest(x.invert(this.#pixel)) + direction;
    if (index in this.#stops) this.#pick(this.#stops[index]);
  }

  #nearest(value) {
    const stops = this.#stops, after = Math.min(Scales.bisect(stops, value), stops.length - 1);
    return value - stops[after - 1] <= stops[after] - value ? after - 1 : after;
  }

  #moveTo(pixel) {
    this.#pixel = pixel;
    this.#picked = null;
    this.#tip.hidden = true;
    if (pixel === null || !this.#stops.length) return this.#shade(0, 0);
    if (this.#dragStart !== null) return this.#shade(Math.min(pixel, this.#dragStart), Math.abs(pixel - this.#dragStart));
    const { x } = this.#view, value = this.#stops[this.#nearest(x.invert(pixel))];
    this.#shade(x(value) - 0.5, 1);
    if (this.#spec.hover) this.#showTip(this.#spec.hover(value), x(value));
  }

  #shade(start, width) {
    this.#line.setAttribute("x", start);
    this.#line.setAttribute("width", width);
  }

  #showTip({ title, rows, avoid }, at) {
    const { html } = Dom, tip = this.#tip, { y, top, bottom, floor } = this.#view, gap = Cursor.#GAP;
    const cells = ([name, value, note, key = name]) => [html("span", {}, this.#legend.key(key), name), html("b", {}, value), html("small", {}, note)];
    Dom.patch(tip, [html("strong", {}, title), ...rows.flatMap(cells)]);
    tip.hidden = false;
    const fits = at + gap + tip.offsetWidth <= this.#svg.clientWidth, low = y(avoid) < (top + bottom) / 2;
    const svgTop = this.#svg.getBoundingClientRect().top - tip.parentElement.getBoundingClientRect().top;
    tip.style.left = `${fits ? at + gap : Math.max(at - gap - tip.offsetWidth, 0)}px`;
    tip.style.top = `${svgTop + (low ? floor - tip.offsetHeight : top + 4)}px`;
  }
}
