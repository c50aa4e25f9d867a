// What this page needs beyond the shared `Dom`.

export const $ = (selector, root = document) => root.querySelector(selector);

/** Users' text, kept from reordering what stands around it. */
export const verbatim = (text) => Dom.html("bdi", { title: text }, text);

/** Show `text` in an element, or hide the element if there is none. */
export function tell(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text ?? "")) element.textContent = text;
}
