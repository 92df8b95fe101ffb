// A canvas that scrolls. It is only as tall as what can be seen, so a stack of any depth costs the same to draw.

import { el } from "./dom.js";
import { color } from "./palette.js";
import { hideTooltip } from "./tooltip.js";

const FONT = '12px system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif';
const NARROWEST_CAPTION = 22;

export class Surface {
  /** @param {string} name @param {() => void} paint */
  constructor(name, paint) {
    this.canvas = el("canvas", { role: "img", "aria-label": name, pointerleave: hideTooltip });
    this.sheet = el("div", {}, this.canvas);
    this.element = el("div", { class: "surface", scroll: () => this.draw() }, this.sheet);
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.paint = paint;
    this.width = this.height = this.top = 0;
    /** @type {Map<string, number>} */
    this.textWidths = new Map();
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.element);
  }

  /** `paint` draws in the coordinates of the whole sheet. */
  draw() {
    const { canvas, element, pen } = this;
    [this.width, this.height, this.top] = [element.clientWidth, element.clientHeight, element.scrollTop];
    if (!this.width || !this.height) return;
    const [width, height] = [this.width, this.height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width === width && canvas.height === height) pen.reset();
    else Object.assign(canvas, { width, height });
    canvas.style.cssText = `width: ${this.width}px; height: ${this.height}px`;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(0, -Math.round(this.top));
    pen.font = FONT;
    pen.textBaseline = "middle";
    this.paint();
  }

  /** @param {number} height */
  setSheetHeight(height) {
    this.sheet.style.height = `${height}px`;
  }

  /** @param {number} y @param {number} height */
  shows(y, height) {
    return y + height > this.top && y < this.top + this.height;
  }

  /** @param {MouseEvent} event */
  pointOf(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top + this.top };
  }

  /** @param {number} x @param {number} y @param {number} width @param {number} height @param {string} paint */
  rectangle(x, y, width, height, paint) {
    this.pen.fillStyle = paint;
    this.pen.fillRect(x, y, width, height);
  }

  /**
   * A box with as much of its caption as fits.
   * @param {{x: number, y: number, width: number, height: number}} box
   * @param {string} paint
   * @param {string} caption
   * @param {boolean} isFaded
   * @param {string} aside Put at the right end if there is room.
   */
  box({ x, y, width, height }, paint, caption, isFaded, aside = "") {
    this.pen.globalAlpha = isFaded ? 0.25 : 1;
    // Whole pixels are sharper, and quicker to fill.
    const left = Math.round(x);
    this.rectangle(left, y, Math.max(1, Math.round(x + width) - left - Number(width > 3)), height - 1, paint);
    if (width >= NARROWEST_CAPTION) {
      const [room, middle] = [width - 9, y + height / 2];
      this.pen.globalAlpha = isFaded ? 0.5 : 1;
      this.text(caption, x + 4, middle, room, color("ink"));
      if (aside && this.widthOf(caption) + this.widthOf(aside) + 16 < room) {
        this.pen.globalAlpha *= 0.7;
        this.pen.fillText(aside, x + 4 + room - this.widthOf(aside), middle);
      }
    }
    this.pen.globalAlpha = 1;
  }

  /**
   * Text that is too long loses its modules, then its class, then its end.
   * @param {string} text @param {number} x @param {number} y @param {number} room @param {string} paint
   */
  text(text, x, y, room, paint) {
    let shown = text;
    if (this.widthOf(shown) > room) shown = shown.replace(/^(\w+::)+(?=\w)/, "");
    if (this.widthOf(shown) > room * 1.25) shown = shown.replace(/^[A-Z]\w*(?=[#.]\S+$)/, "");
    if (this.widthOf(shown) > room) {
      shown = `${shown.slice(0, Math.max(1, Math.floor((shown.length * (room - 8)) / this.widthOf(shown))))}…`;
    }
    this.pen.fillStyle = paint;
    this.pen.fillText(shown, x, y, room);
  }

  /** @param {string} text */
  widthOf(text) {
    let width = this.textWidths.get(text);
    if (width === undefined) this.textWidths.set(text, (width = this.pen.measureText(text).width));
    return width;
  }
}
