// Makes a button's request, after those of its rivals.

const HEAD_START_MS = 150;

/** @param {HTMLButtonElement} button */
async function run(button) {
  const outcome = button.closest("tr")?.lastElementChild ?? button;
  outcome.textContent = "running…";
  /** @type {string[]} */
  const rivals = JSON.parse(button.dataset.rivals ?? "[]");
  // Without no-store, a browser sends equal requests one after another.
  rivals.forEach((action) => fetch(`/rivals/${action}`, { cache: "no-store" }));
  if (rivals.length > 0) await new Promise((resolve) => setTimeout(resolve, HEAD_START_MS));

  // In production, a proxy adds this header.
  const began = Date.now();
  const headers = { "X-Request-Start": `t=${began}` };
  const response = await fetch(`/causes/${button.dataset.action}`, { cache: "no-store", headers });
  await response.text();
  const link = Object.assign(document.createElement("a"), { href: "/profiler", target: "profiler" });
  link.textContent = response.ok ? `${Date.now() - began} ms: see why` : `failed with ${response.status}`;
  outcome.replaceChildren(link);
}

document.querySelectorAll("button").forEach((button) => button.addEventListener("click", () => run(button)));
