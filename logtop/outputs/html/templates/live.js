"use strict";
// Keeps the page up to date by fetching its own address again.
const PAUSE_MS = 1000, PATIENCE_MS = 15000;
let version = "", heard = new Date(), isPressed = false;

function isInUse() {
  return isPressed || !getSelection().isCollapsed;
}

function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const typed = document.querySelector("nav:focus-within");
  if (typed) {
    // Moving the form would close a phone's keyboard, so all else is replaced around it.
    const parts = [...page.body.children], place = parts.findIndex(part => part.tagName === "NAV");
    [...document.body.children].filter(part => part !== typed).forEach(part => part.remove());
    typed.before(...parts.slice(0, Math.max(place, 0)));
    typed.after(...parts.slice(place + 1));
  } else {
    document.body.replaceChildren(...page.body.children);
  }
  document.title = page.title;
}

async function refresh() {
  const reply = await fetch(location.href, {headers: {"If-None-Match": version}, signal: AbortSignal.timeout(PATIENCE_MS)});
  if (reply.status === 401) return location.reload();
  if (!reply.ok && reply.status !== 304) throw new Error(reply.status === 503 ? "logtop is still counting" : "logtop refused");
  if (reply.ok && !isInUse()) {
    show(await reply.text());
    version = reply.headers.get("ETag");
  }
  heard = new Date();
  document.body.classList.remove("stale");
}

async function keepLive() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    const why = error.message.startsWith("logtop") ? error.message : "logtop does not answer";
    document.body.dataset.why = `Not live: ${why}. This is from ${heard.toLocaleTimeString()}.`;
    document.body.classList.add("stale");
  }
  setTimeout(keepLive, PAUSE_MS);
}

addEventListener("pointerdown", () => { isPressed = true; });
for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(name, () => setTimeout(() => { isPressed = false; }, 100));
}
addEventListener("click", event => {
  if (!event.target.closest("a") && getSelection().isCollapsed) event.target.closest("tr")?.querySelector("a")?.click();
});
addEventListener("DOMContentLoaded", () => {
  if (!document.querySelector(".still")) setTimeout(keepLive, PAUSE_MS);
});
