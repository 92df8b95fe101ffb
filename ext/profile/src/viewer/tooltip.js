// The one tooltip, which follows the pointer over the canvases.

import { el, fill, swatch } from "./dom.js";
import { place } from "./profile.js";

const ORIGIN_NAMES = {
  app: "app",
  gem: "gem",
  core: "Ruby core",
  native: "native",
  synthetic: "profiler",
  unknown: "",
};

export const tooltip = el("div", { class: "tooltip", role: "tooltip", hidden: "" });

export function hideTooltip() {
  tooltip.hidden = true;
}

/** @param {MouseEvent} event @param {import("./dom.js").Child[] | null} content */
export function showTooltip(event, content) {
  tooltip.hidden = !content;
  if (!content) return;
  fill(tooltip, content);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const top = event.clientY + 18 + height > innerHeight ? event.clientY - 10 - height : event.clientY + 18;
  tooltip.style.translate = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - width - 8))}px ${Math.max(4, top)}px`;
}

/** Whose code it is, and where. @param {import("./profile.js").Func} func */
export function whereabouts(func) {
  const parts = [func.isFold ? "gem, folded" : ORIGIN_NAMES[func.origin], place(func)].filter(Boolean);
  return (
    parts.length > 0 && el("div", { class: "muted", title: func.file?.path }, swatch(func.origin), parts.join(" · "))
  );
}
