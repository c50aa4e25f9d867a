// A button for each name among a chart's layers, which hides them. Needs dom.js and terms.js.
class Legend {
  element = Dom.html("div", { class: "chart-legend" });
  #named = new Map();
  #hidden = new Set();

  constructor(onToggle) {
    // Not on the buttons, since a redraw may give one of them another name.
    this.element.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (!button) return;
      if (!this.#hidden.delete(button.value)) this.#hidden.add(button.value);
      button.ariaPressed = String(this.shows(button.value));
      onToggle();
    });
  }

  list(layers, order) {
    this.#named = Map.groupBy(layers.filter(({ name }) => name), ({ name }) => name);
    const entry = (name) => Dom.html("button", { value: name, title: Terms.meaning(name), "aria-pressed": String(this.shows(name)) }, this.key(name), name);
    Dom.patch(this.element, (order ?? [...this.#named.keys()]).map(entry));
  }

  shows(name) {
    return !this.#hidden.has(name);
  }

  /** A small picture of the layers with this name, or an empty space. */
  key(name) {
    const layers = this.#named.get(name) ?? [], types = layers.map(({ type }) => type).join(" ");
    return Dom.html("span", { class: "chart-key", "data-types": types, "data-colour": layers.at(-1)?.colour });
  }
}
