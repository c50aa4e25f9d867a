// A card that shows one page of a long list.

import { newestOnly } from "./api.js";
import { $ } from "./dom.js";

const { html, patch } = Dom;
const { count } = Format;

export class Pager {
  #get = newestOnly();
  #question;
  #shown;
  offset = 0;

  constructor(card, limit, onTurn) {
    Object.assign(this, { card, limit });
    $(".pager", card).addEventListener("click", ({ target }) => {
      if (!target.dataset.step || target.ariaDisabled === "true") return;
      this.offset = Math.max(this.offset + limit * Number(target.dataset.step), 0);
      onTurn();
    });
  }

  /** The current page, or the last one if the list has shrunk. Null if a later request has overtaken this one. */
  async load(path, parameters) {
    const question = JSON.stringify(parameters);
    if (question !== this.#question) [this.#question, this.offset] = [question, 0];
    const { offset, limit, card } = this;
    const page = await this.#get(path, { ...parameters, offset, limit });
    if (!page) return null;
    if (offset && offset >= page.total) {
      this.offset = Math.max(Math.ceil(page.total / limit) - 1, 0) * limit;
      return this.load(path, parameters);
    }
    const end = Math.min(offset + limit, page.total);
    const button = (step, name, sign, disabled) =>
      html("button", { "data-step": step, "aria-label": name, "aria-disabled": String(disabled) }, sign); // A disabled one would lose the focus.
    $(".nothing", card).hidden = page.total > 0;
    $(".pager", card).hidden = page.total <= limit && !$(".pager", card).matches(":focus-within");
    patch($(".pager", card), [
      html("span", {}, `${count(Math.min(offset + 1, end))}–${count(end)} of ${count(page.total)}`),
      button(-1, "Previous page", "‹", offset === 0),
      button(1, "Next page", "›", end === page.total),
    ]);
    const isSameQuestion = this.#shown === question + offset;
    this.#shown = question + offset;
    return { ...page, isSameQuestion };
  }
}
