"use strict";
// Hosts' text goes in through textContent alone.
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll(".host")];
const names = rows.map((row) => row.querySelector("b").textContent.toLowerCase());
const known = new Set(names);
const kinds = JSON.parse(byId("hosts").dataset.kinds);
// What a row says of its host, and then that together with all of the host's parts.
const ownTexts = rows.map((row) => `${row.textContent} ${row.dataset.named ?? ""}`.toLowerCase());
const allTexts = rows.map((row, index) => `${ownTexts[index]} ${kinds[row.dataset.kind].toLowerCase()}`);
const filters = document.querySelector(".filters");
const bundles = new Map();
const MOST_IN_A_RANGE = 20000;
const COPIED_MS = 2000;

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

// A host's whole name, a range, or a word between commas is in a list of hosts. Every other word must be in the row.
function searchTerms() {
  const text = byId("search").value.toLowerCase();
  const typed = text.match(/(?:[^\s,[]|\[[^\]]*\]?)+/g) ?? [];
  const isList = /[,[]/.test(text) || typed.some((word) => known.has(word));
  if (!isList) return { hosts: null, words: typed, unknown: [] };
  const isWord = (word) => !known.has(word) && !text.includes(",") && allTexts.some((own) => own.includes(word));
  const listed = typed.filter((word) => !isWord(word)).flatMap(expand);
  return { hosts: new Set(listed), words: typed.filter(isWord), unknown: listed.filter((name) => !known.has(name)) };
}

// Every host has a part at the same address, so those with a finding on it are shown alone, if there are any.
function filter() {
  const { hosts, words, unknown } = searchTerms();
  const fits = (row, key) => ["", row.dataset[key]].includes(byId(key).value);
  const matching = (texts) => new Set(rows.filter((row, index) => fits(row, "verdict") && fits(row, "group")
    && (!hosts || hosts.has(names[index])) && words.every((word) => texts[index].includes(word))));
  const [named, having] = [matching(ownTexts), matching(allTexts)];
  const shown = named.size ? named : having;
  rows.forEach((row) => (row.hidden = !shown.has(row)));

  const chosen = ["search", "verdict", "group"].filter((key) => byId(key).value);
  const remarks = [];
  if (unknown.length) remarks.push(`Not in this run: ${unknown.join(", ")}.`);
  if (having.size > shown.size) remarks.push(`${having.size - shown.size} more have such a part, with no finding on it.`);
  byId("shown").textContent = `${shown.size} of ${rows.length} hosts`;
  byId("filtered").textContent = chosen.map((key, at) => `${at ? " and" : ", filtered by"} ${key} ${byId(key).value}`).join("");
  byId("remark").textContent = remarks.join(" ");
  document.body.classList.toggle("filtered", chosen.length > 0);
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

function addCopyable(body, id, title, lines) {
  if (!lines.length) return null;
  const heading = add(body, "h3", `${title} `);
  Object.assign(add(heading, "button", "Copy"), { type: "button" }).dataset.copy = id;
  add(body, "pre", lines.join("\n")).id = id;
  return heading;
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
  const heading = addCopyable(body, `ticket-${index}`, "For the ticket", host.ticket);
  // The file's name holds percent signs of its own.
  if (host.ticket_file) add(heading, "a", host.ticket_file).href = host.ticket_file.replaceAll("%", "%25");
  part("Tests that ran on it", "p", [host.ran]);
  part("What was not checked", "p", host.notes);
  part("Soak", "pre", host.soak);
  part("Best results", "pre", pairs(host.speeds, ": "));
  const source = `Environment, from profile ${host.profile}${host.env_file ? `, in ${host.env_file}` : ""}`;
  addCopyable(body, `environment-${index}`, source, pairs(host.env, "="));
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

function copy(button) {
  const source = byId(button.dataset.copy);
  if (source.select) source.select();
  else getSelection().selectAllChildren(source);
  const reset = () => document.querySelectorAll("[data-copy]").forEach((each) => (each.textContent = "Copy"));
  reset();
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  clearTimeout(copy.timer);
  copy.timer = setTimeout(reset, COPIED_MS);
}

function onClick({ target }) {
  if (target.dataset.copy) copy(target);
  if (!target.hash) return;
  // Back returns to this place, and not to the host that the address may still name.
  history.replaceState({ wasLeft: true }, "");
  if (target.hash === location.hash) {
    history.pushState(null, "");
    openLinked(target.hash);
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
addEventListener("hashchange", () => history.state?.wasLeft || openLinked(location.hash));
filter();
openLinked(location.hash);
