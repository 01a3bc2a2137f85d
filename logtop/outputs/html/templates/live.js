"use strict";
// Keeps the page up to date. The server renders each view in full, and only what differs is changed here, so that the
// focus, a selection, half-typed text and the scroll all stay as they are.
const PAUSE_MS = 1000, HIDDEN_PAUSE_MS = 5000, PATIENCE_MS = 15000;
let version = "", heardAt = Date.now(), asking = new AbortController(), timer, isPressed = false;
const byId = id => document.getElementById(id);

// Changing the page

function keyOf(node) {
  return `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
}

// `data-keep` marks what belongs to this script. `data-hold` is left alone while something in it is open.
function patch(node, wanted, isAsked) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  const isHeld = "hold" in node.dataset && !isAsked && node.querySelector("[open]");
  if (isHeld || ("keep" in node.dataset && !(isAsked && node.nodeName === "INPUT")) || node.isEqualNode(wanted)) return;
  for (const {name} of [...node.attributes]) {
    if (!wanted.hasAttribute(name) && (name !== "open" || isAsked)) node.removeAttribute(name);
  }
  for (const {name, value} of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const spare = new Map();
  for (const child of node.childNodes) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const children = [...wanted.childNodes].map(child => {
    const old = spare.get(keyOf(child))?.shift();
    if (old) patch(old, child, isAsked);
    return old ?? child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  arrange(node, children);
}

// A node that is moved loses its focus and its selection, so the others are moved around one that has either.
function arrange(parent, children) {
  if (children.every((child, index) => child === parent.childNodes[index])) return;
  const selected = getSelection().isCollapsed ? null : getSelection().anchorNode;
  const fixed = children.find(child => child.contains(selected)) ?? children.find(child => child.contains(document.activeElement));
  let place = parent.firstChild;
  for (const child of children) {
    if (child === place || child === fixed) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

function show(page, isAsked) {
  const around = [];
  for (let node = document.activeElement; node; node = node.parentElement) around.push(node);
  patch(document.body, page.body, isAsked);
  if (!around[0]?.isConnected) around.find(node => node.isConnected && node.hasAttribute("tabindex"))?.focus({preventScroll: true});
  document.title = page.title;
}

// Asking the server

// With `isAsked` the user has chosen this address, and it goes into the history unless it proves to be wrong.
// A `box` that was typed in is where to say so.
async function load(address, isAsked, box) {
  asking.abort();
  clearTimeout(timer);
  const own = asking = new AbortController(), giveUp = setTimeout(() => own.abort(), PATIENCE_MS);
  document.documentElement.classList.toggle("waiting", isAsked);
  let trouble = "", pause = document.hidden ? HIDDEN_PAUSE_MS : PAUSE_MS;
  try {
    // On a large log, the answer to a click has only the quickest figures, and the rest are asked for at once.
    const headers = isAsked ? {Prefer: "return=minimal"} : {"If-None-Match": version};
    const reply = await fetch(address, {headers, signal: own.signal});
    if (reply.status === 401) return location.reload();
    const isWhole = reply.status === 200 || reply.status === 400;
    const page = isWhole && new DOMParser().parseFromString(await reply.text(), "text/html");
    const isWrong = isAsked && reply.status >= 400 && reply.status < 500;
    if (isAsked && !isWrong && reply.url !== location.href.split("#")[0]) history.pushState(null, "", reply.url);
    if (isWrong) {
      const problem = page && (page.getElementById("problem") ?? page.querySelector(".note"));
      tell(problem ? problem.textContent : `A proxy has refused that view (${reply.status}). Its address may be too long.`, box);
    } else if (page && (isAsked || !isPressed)) {
      if (isAsked) settle();
      show(page, isAsked);
      version = reply.headers.get("ETag") ?? "";
      if (document.querySelector("[aria-busy]")) pause = 0;
    } else if (!page && reply.status !== 304) {
      trouble = reply.status === 503 ? "logtop is still counting this view" : "logtop has refused";
    }
  } catch {
    if (own !== asking) return;
    trouble = "logtop does not answer";
  } finally {
    clearTimeout(giveUp);
  }
  if (!trouble) heardAt = Date.now();
  const age = Math.round((Date.now() - heardAt) / 1000);
  byId("stale").textContent = trouble && `Not live: ${trouble}. These figures are ${age < 120 ? `${age} s` : `${Math.round(age / 60)} min`} old.`;
  if (trouble && !document.title.startsWith("Not live")) document.title = `Not live · ${document.title}`;
  if (trouble) version = "";
  document.documentElement.classList.remove("waiting");
  timer = setTimeout(() => load(location.href, false), pause);
}

function tell(problem, box) {
  const place = box?.form.querySelector(".problem") ?? byId("problem");
  for (const each of document.querySelectorAll(".problem")) each.textContent = each === place ? problem : "";
  if (problem) place?.scrollIntoView({block: "nearest"});
}

// Clears what was typed for the view that has now come.
function settle() {
  tell("");
  document.activeElement?.closest(".menu")?.querySelector("summary").focus();
  for (const form of document.forms) form.reset();
}

let completing = new AbortController();
async function complete(box) {
  completing.abort();
  completing = new AbortController();
  try {
    const reply = await fetch(`completions.json?text=${encodeURIComponent(box.value)}`, {signal: completing.signal});
    byId("completions").replaceChildren(...(await reply.json()).completions.map(text => new Option("", text)));
  } catch {
    // The next key asks again.
  }
}

// The pointer and the keys

function onClick(event) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
  const isInRow = !event.target.closest("a") && getSelection().isCollapsed;
  const link = isInRow ? event.target.closest("tr")?.querySelector(".only") : event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || link.hasAttribute("download")) return;
  event.preventDefault();
  if (link.hash) byId("news").firstElementChild.focus();
  else load(link.href, true);
}

function onSubmit(event) {
  event.preventDefault();
  const form = event.target, pairs = [...new URL(form.action).searchParams, ...new FormData(form, event.submitter)];
  load(`?${new URLSearchParams(pairs)}`, true, form.querySelector("input"));
}

function onKey(event) {
  const row = event.target.closest("tr"), menu = event.target.closest(".menu[open]");
  const below = event.target.matches("main section") ? event.target.querySelector("tbody tr") : row?.nextElementSibling;
  const next = {ArrowDown: below, ArrowUp: row?.previousElementSibling}[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  } else if (event.target.matches("input, select")) return;
  else if (event.key === "/") byId("filter")?.focus();
  else if (event.key === "x" && row) row.querySelector(".exclude")?.click();
  else if (next) next.querySelector("a")?.focus();
  else return;
  event.preventDefault();
}

// Dragging across the chart chooses a range of time, and a click chooses one bar.
function onPress(event) {
  isPressed = true;
  const chart = event.target.closest(".bars"), pressing = new AbortController(), until = {signal: pressing.signal};
  const count = chart?.viewBox.baseVal.width, brush = chart?.querySelector(".brush");
  const barAt = ({clientX}) => {
    const box = chart.getBoundingClientRect();
    return Math.max(0, Math.min(count - 1, Math.floor((clientX - box.left) / box.width * count)));
  };
  const rangeTo = other => [Math.min(barAt(event), barAt(other)), Math.max(barAt(event), barAt(other)) + 1];
  const isDrag = brush && !event.button;
  if (isDrag) addEventListener("pointermove", move => {
    const [first, end] = rangeTo(move);
    brush.setAttribute("x", first);
    brush.setAttribute("width", end - first);
  }, until);
  for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(name, end => {
    pressing.abort();
    setTimeout(() => { isPressed = false; }, 100);
    brush?.setAttribute("width", 0);
    if (!isDrag || name !== "pointerup") return;
    const query = new URLSearchParams(location.search);
    rangeTo(end).forEach((bar, index) => {
      const time = new Date(1000 * (Number(chart.dataset.start) + bar * chart.dataset.step));
      query.set(["since", "until"][index], time.toISOString().replace(".000", ""));
    });
    load(`?${query}`, true);
  }, until);
}

addEventListener("DOMContentLoaded", () => {
  // The server has left out whatever was wrong in the address, such as a token.
  history.replaceState(null, "", document.body.dataset.address);
  if (!byId("stale")) return;
  if (byId("filter")?.value) {  // it has a filter to be mended, which no update may take away
    const typed = byId("filter").value;
    byId("filter").value = "";
    byId("filter").value = typed;
  }
  addEventListener("click", onClick);
  addEventListener("submit", onSubmit);
  addEventListener("keydown", onKey);
  addEventListener("pointerdown", onPress);
  addEventListener("popstate", () => load(location.href, true));
  addEventListener("focusin", ({target}) => target.list && complete(target));
  addEventListener("input", ({target}) => target.list && (tell(""), complete(target)));
  timer = setTimeout(() => load(location.href, false), PAUSE_MS);
});
