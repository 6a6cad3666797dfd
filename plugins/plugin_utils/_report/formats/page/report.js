"use strict";
// Hosts' text goes in through textContent alone.
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll(".host")];
const names = rows.map((row) => row.querySelector("b").textContent.toLowerCase());
const known = new Set(names);
const addresses = JSON.parse(byId("hosts").dataset.addresses);
const texts = rows.map((row) => `${row.textContent} ${addresses[row.dataset.addresses]}`.toLowerCase());
const filters = document.querySelector(".filters");
const bundles = new Map();
const MOST_IN_A_RANGE = 20000;

// gpu[01-03,07] stands for gpu01, gpu02, gpu03 and gpu07.
function expand(word) {
  const [, before, ranges, after] = word.match(/^([^[]*)\[([\d,-]+)\](.*)$/) ?? [];
  if (!ranges) return [word];
  return ranges.split(",").flatMap((range) => {
    const [first, last = first] = range.split("-");
    const length = Math.min(MOST_IN_A_RANGE, Math.max(0, last - first + 1));
    return Array.from({ length }, (_, step) => before + String(Number(first) + step).padStart(first.length, "0") + after);
  });
}

// Several hosts' names are a list, of which a row must be one. Every other word must be in the row.
function searchTerms() {
  const typed = byId("search").value.toLowerCase().match(/(?:[^\s,[]|\[[^\]]*\]?)+/g) ?? [];
  const listed = typed.flatMap(expand).filter((name) => known.has(name));
  const isList = listed.length > 1 || (listed.length === 1 && /[,[]/.test(byId("search").value));
  if (!isList) return { hosts: null, words: typed };
  const others = typed.filter((word) => expand(word).every((name) => !known.has(name)));
  return { hosts: new Set(listed), words: others.filter((word) => texts.some((text) => text.includes(word))) };
}

function filter() {
  const { hosts, words } = searchTerms();
  const fits = (row, key) => ["", row.dataset[key]].includes(byId(key).value);
  rows.forEach((row, index) => {
    const isFound = (!hosts || hosts.has(names[index])) && words.every((word) => texts[index].includes(word));
    row.hidden = !(isFound && fits(row, "verdict") && fits(row, "group"));
  });
  const chosen = ["search", "verdict", "group"].filter((key) => byId(key).value);
  byId("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} hosts`;
  byId("filtered").textContent = chosen.map((key, at) => `${at ? " and" : ", filtered by"} ${key} ${byId(key).value}`).join("");
}

async function hostAt(index) {
  const size = Number(byId("hosts").dataset.bundle);
  const number = Math.floor(index / size);
  if (!bundles.has(number)) {
    const packed = atob(document.querySelectorAll('script[type="application/gzip"]')[number].textContent);
    const stream = new Blob([Uint8Array.from(packed, (character) => character.charCodeAt(0))]).stream();
    bundles.set(number, new Response(stream.pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return (await bundles.get(number))[index % size];
}

function add(parent, tag, text = "") {
  // A control character would be copied into a ticket or a terminal, or turn the text around.
  const textContent = String(text).replace(/(?!\n)\p{C}/gu, " ");
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent }));
}

async function describe(row, index) {
  const body = add(row, "div");
  const host = await hostAt(index);
  const part = (title, tag, lines) => {
    if (lines.length) add(body, "h3", title);
    (tag === "pre" && lines.length ? [lines.join("\n")] : lines).forEach((line) => add(body, tag, line));
  };
  const pairs = (object, sign) => Object.entries(object).map((entry) => entry.join(sign));
  part("Findings", "p", host.findings.map((item) =>
    `${item.check} (${item.waived ? `waived: ${item.waived}` : item.severity}): ${item.message} ${item.remedy}`));
  part("For the ticket", "pre", host.ticket);
  part("Tests that covered it", "p", [host.tests.join(", ") || "None."]);
  part("Not run or skipped", "p", host.notes);
  part("Soak", "pre", host.soak);
  part("Best figures", "pre", pairs(host.speeds, ": "));
  part(`Environment, from profile ${host.profile}${host.env_file ? `, in ${host.env_file}` : ""}`, "pre", pairs(host.env, "="));
  add(body, "h3", "Facts");
  const facts = { ...host.facts, rails: host.rails, torch: host.torch, settings: host.settings, "after the traffic": host.after };
  for (const [name, value] of Object.entries(facts).filter(([, value]) => value && Object.keys(value).length)) {
    const details = add(body, "details");
    add(details, "summary", name);
    add(details, "pre", JSON.stringify(value, null, 2));
  }
}

function openLinked(hash) {
  const row = byId(hash.slice(1));
  if (!rows.includes(row)) return;
  if (row.hidden) {
    filters.reset();
    filter();
  }
  row.open = true;
  row.scrollIntoView();
  row.firstElementChild.focus({ preventScroll: true });
}

function onClick({ target }) {
  if (target.hash) openLinked(target.hash);
  if (target.dataset.copy) {
    byId(target.dataset.copy).select();
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
}

function showMatches() {
  filter();
  byId("hosts").scrollIntoView();
}

rows.forEach((row, index) => row.addEventListener("toggle", () => describe(row, index), { once: true }));
filters.addEventListener("input", showMatches);
filters.addEventListener("submit", (event) => event.preventDefault());
byId("search").addEventListener("keydown", ({ key }) => {
  // After the key's own effects, or the row would take it as a click.
  if (key === "Enter") setTimeout(() => rows.find((row) => !row.hidden)?.firstElementChild.focus());
});
addEventListener("click", onClick);
// A browser may put the filters' values back by itself, without an event.
for (const name of ["pageshow", "popstate"]) addEventListener(name, () => setTimeout(filter));
addEventListener("hashchange", () => openLinked(location.hash));
filter();
openLinked(location.hash);
