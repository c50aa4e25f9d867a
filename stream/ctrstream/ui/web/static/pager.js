// A card that shows one page of a long list.

import { newestOnly } from "./api.js";
import { $ } from "./dom.js";

const { html, patch } = Dom;
const { count } = Format;

export class Pager {
  #get = newestOnly();
  offset = 0;

  constructor(card, limit, onTurn) {
    Object.assign(this, { card, limit });
    $(".pager", card).addEventListener("click", ({ target }) => {
      if (!target.dataset.step) return;
      this.offset = Math.max(this.offset + limit * Number(target.dataset.step), 0);
      onTurn();
    });
  }

  /** The current page, or the last one if the list has shrunk. Null if a later request has overtaken this one. */
  async load(path, parameters) {
    const { offset, limit, card } = this;
    const page = await this.#get(path, { ...parameters, offset, limit });
    if (!page) return null;
    if (offset && offset >= page.total) {
      this.offset = Math.max(Math.ceil(page.total / limit) - 1, 0) * limit;
      return this.load(path, parameters);
    }
    const end = Math.min(offset + limit, page.total);
    const button = (step, name, sign, disabled) =>
      html("button", { "data-step": step, "aria-label": name, disabled }, sign);
    $(".nothing", card).hidden = page.total > 0;
    $(".pager", card).hidden = page.total <= limit;
    patch($(".pager", card), [
      html("span", {}, `${count(offset + 1)}–${count(end)} of ${count(page.total)}`),
      button(-1, "Previous page", "‹", offset === 0),
      button(1, "Next page", "›", end === page.total),
    ]);
    return page;
  }
}
