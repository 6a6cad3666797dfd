"use strict";
// Hosts' text goes in through textContent alone.
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll(".host")];
const texts = rows.map((row) => row.textContent.toLowerCase());
const bundles = new Map();

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const fits = (row, key) => ["", row.dataset[key]].includes(byId(key).value);
  rows.forEach((row, index) => {
    row.hidden = !(fits(row, "verdict") && fits(row, "group") && words.every((word) => texts[index].includes(word)));
  });
  byId("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} hosts`;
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
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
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
  part("Tests that covered it", "p", [host.tests.join(", ") || "None."]);
  part("Not run or skipped", "p", [
    ...pairs({ ...host.not_applicable, ...host.tests_not_run }, ": "),
    ...host.not_run.map((item) => `${item.probe}: ${item.reason}`),
    ...host.skipped_checks.map((check) => `${check}: skipped`),
  ]);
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

function openLinked() {
  const row = byId(location.hash.slice(1));
  if (!rows.includes(row)) return;
  Object.assign(row, { hidden: false, open: true });
  row.firstElementChild.focus();
}

rows.forEach((row, index) => row.addEventListener("toggle", () => describe(row, index), { once: true }));
document.querySelector(".filters").addEventListener("input", filter);
addEventListener("hashchange", openLinked);
filter();
openLinked();
