// Elements are built, never parsed: a name from a profile can only ever be text.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} attributes
 *   A function listens for the event of that name.
 * @param {...(Child | Child[])} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Replaces the content. If that held the focus, the new element with the same `data-key` gets it.
 * @param {HTMLElement} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  parent.replaceChildren();
  for (const child of children.flat()) if (child) parent.append(child);
  const heir = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {string} label @param {() => void} click @param {Parameters<typeof el>[1]} attributes */
export function button(label, click, attributes = {}) {
  return el("button", { type: "button", "data-key": label, click, ...attributes }, label);
}

/**
 * The attributes that make a row act as a button. Arrows move between rows.
 * @param {string} key
 * @param {() => void} click
 */
export function actsAsButton(key, click) {
  /** @param {KeyboardEvent & {currentTarget: HTMLElement}} event */
  const keydown = (event) => {
    const { previousElementSibling: ArrowUp, nextElementSibling: ArrowDown } = event.currentTarget;
    const next = event.key === "ArrowUp" ? ArrowUp : event.key === "ArrowDown" && ArrowDown;
    if (event.key === "Enter" || event.key === " ") click();
    else if (next instanceof HTMLElement) next.focus();
    else return;
    event.preventDefault();
  };
  return { tabindex: 0, "data-key": key, click, keydown };
}

/**
 * Text that loses the end of its first part when it does not fit: a name keeps its method, and a path its file.
 * @param {string} text
 * @param {RegExp} last Matches the part to keep.
 */
export function squeezable(text, last) {
  const at = Math.max(0, text.search(last));
  return el("span", { class: "squeezable" }, el("span", {}, text.slice(0, at)), el("span", {}, text.slice(at)));
}

/** @param {string} kind An origin, or a state. */
export function swatch(kind) {
  return el("i", { class: "swatch", style: `background: var(--${kind})` });
}

/** @param {string} name @param {(value: string) => void} pick @param {...HTMLElement[]} options */
export function menu(name, pick, ...options) {
  const select = el(
    "select",
    { "aria-label": name, autocomplete: "off", change: () => pick(select.value) },
    ...options,
  );
  return select;
}

/** @param {string | number} value @param {string} text */
export function option(value, text) {
  return el("option", { value }, text);
}
