// What this page needs beyond the shared `Dom`.

export const $ = (selector, root = document) => root.querySelector(selector);

/** Show `text` in an element, or hide the element if there is none. */
export function tell(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text ?? "")) element.textContent = text;
}

/**
 * Rows for a list that may be in use. While a pointer or the focus is in `area`, they keep their places, so that a click
 * or Enter gets what was aimed at. One that has left the list is dimmed.
 */
export function showRows(list, rows, area, isSameQuestion) {
  const isPointedAt = matchMedia("(hover: hover)").matches && area.matches(":hover");
  if (!isSameQuestion || !list.children.length || !(isPointedAt || list.matches(":focus-within"))) return Dom.patch(list, rows);
  const fresh = new Map(rows.map((row) => [row.dataset.key, row]));
  const gone = (row) => Object.assign(row.cloneNode(true), { className: "gone", title: "No longer in this place" });
  Dom.patch(list, [...list.children].map((row) => fresh.get(row.dataset.key) ?? gone(row)));
}
