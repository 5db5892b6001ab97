// The page at /. Names and results come from users' files and images, so all text enters the document
// as text nodes, through `make`, and never as markup. Its paths are relative, for proxies.
"use strict";

const COLOURS = ["#0b6fa4", "#d9730d", "#2e8b57", "#a23b8f", "#b8a000", "#c0392b", "#5d5fc4"];
const OTHERS = "#a9b2ba";
const MOST_ROWS = 300;

let token = "";
let report = null;
let chosen = null; // The path of the model that is shown, as pathOf gives it.
let trials = 0; // Counts images, so that a late answer does not replace a newer one.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const make = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function sizeText(bytes) {
  const unit = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  const size = bytes / 1024 ** unit;
  return `${size.toFixed(unit && size < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

function timeText(seconds) {
  if (!seconds) return "";
  return seconds < 0.9995 ? `${Number((seconds * 1e3).toPrecision(3))} ms` : `${seconds.toFixed(2)} s`;
}

const pathOf = (model) => `${encodeURIComponent(model.name)}/versions/${model.version}`;

async function ask(path, options = {}) {
  const response = await fetch(path, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { code: response.status });
  return answer;
}

// ---- The pool

function drawHistory({ history, pool, models }) {
  const chart = byId("history");
  const { width, height } = chart.getBoundingClientRect();
  const [left, top, bottom] = [62, 8, height - 18];
  const count = history.held_bytes.length;
  const peak = Math.max(...history.held_bytes, 2 ** 20);
  const ceiling = Math.min(2 ** Math.ceil(Math.log2(peak)), Math.max(pool.budget_bytes, peak));
  const span = Math.min(Math.ceil(count / 60) * 60, history.seconds);
  const x = (sample) => width - ((count - 1 - sample) / span) * (width - left);
  const y = (bytes) => bottom - (Math.min(bytes, ceiling) / ceiling) * (bottom - top);
  const area = (bytes, colour) =>
    shape("polygon", { fill: colour, points: `${x(0)},${bottom} ${bytes.map((b, i) => `${x(i)},${y(b)}`).join(" ")} ${width},${bottom}` });

  // Each area is drawn over those that are stacked above it.
  let stacked = history.held_bytes.map(() => 0);
  const areas = history.holders.map((holder, i) => {
    stacked = stacked.map((bytes, sample) => bytes + holder.bytes[sample]);
    return area(stacked, COLOURS[i]);
  });
  const rules = [0, 0.5, 1].flatMap((share) => [
    shape("line", { x1: left, x2: width, y1: y(share * ceiling), y2: y(share * ceiling) }),
    shape("text", { class: "faint", x: left - 6, y: y(share * ceiling) + 4, "text-anchor": "end" }, sizeText(share * ceiling)),
  ]);
  chart.replaceChildren(
    ...rules,
    area(history.held_bytes, OTHERS),
    ...areas.reverse(),
    shape("text", { class: "faint", x: left, y: height - 3 }, `${span / 60} min ago`),
    shape("text", { class: "faint", x: width, y: height - 3, "text-anchor": "end" }, "now"),
  );

  const held = history.holders.map((holder) => models.find((model) => pathOf(model) === pathOf(holder)).held_bytes);
  const rest = Math.max(pool.held_bytes - held.reduce((sum, bytes) => sum + bytes, 0), 0);
  const key = (colour, name, bytes) => {
    const swatch = make("i");
    swatch.style.background = colour;
    return make("li", {}, swatch, name, " ", make("small", {}, sizeText(bytes)));
  };
  byId("holders").replaceChildren(
    ...history.holders.map((holder, i) => key(COLOURS[i], holder.name, held[i])),
    key(OTHERS, `the rest, with ${sizeText(pool.idle_bytes)} idle`, rest),
  );
  byId("pool-summary").textContent =
    `${sizeText(pool.held_bytes)} of ${sizeText(pool.budget_bytes)}; host cache ${sizeText(pool.host_bytes)}`;
}

// ---- The models

function cellsOf(model) {
  return [
    model.place ? `ready, ${model.place}` : "ready",
    model.held_bytes ? sizeText(model.held_bytes) : "",
    model.rate ? model.rate.toFixed(model.rate < 100 ? 1 : 0) : "",
    timeText(model.p50_seconds),
    timeText(model.p99_seconds),
    model.answered.toLocaleString("en"),
    model.failed ? model.failed.toLocaleString("en") : "",
  ];
}

function newRow(model) {
  if (model.reason) {
    return make("tr", {}, make("td", {}, model.name), make("td", { class: "failed", colspan: 7 }));
  }
  const name = make("button", {}, model.name);
  name.onclick = () => choose(pathOf(model));
  const figures = cellsOf(model).map((_, i) => make("td", i ? { class: "figure" } : {}));
  return make("tr", {}, make("td", {}, name, " ", make("small", {}, `v${model.version}`)), ...figures);
}

// Rows stay in place while the same models are listed, so that a click or a selection is not lost.
function drawModels() {
  const wanted = byId("search").value.toLowerCase();
  const found = report.models.filter((model) => model.name.toLowerCase().includes(wanted));
  const models = found.slice(0, MOST_ROWS);
  const body = byId("rows");
  const listing = `${found.length} ${models.map(pathOf)}`;
  if (body.dataset.listing !== listing) {
    body.dataset.listing = listing;
    const note = `${found.length - models.length} more; find them by name`;
    const more = found.length > MOST_ROWS ? [make("tr", {}, make("td", { colspan: 8 }, note))] : [];
    body.replaceChildren(...models.map(newRow), ...more);
  }
  models.forEach((model, i) => {
    const row = body.rows[i];
    row.className = pathOf(model) === chosen ? "chosen" : "";
    (model.reason ? [`unavailable: ${model.reason}`] : cellsOf(model)).forEach((text, k) => {
      if (row.cells[k + 1].textContent !== text) row.cells[k + 1].textContent = text;
    });
  });
}

// ---- A model's graph

// Inputs, steps and outputs, each after those that it reads. A lone model is one step.
function nodesOf(description) {
  const typeOf = (port) => (port.shape ? `${port.type} ${port.shape.map((size) => size ?? "?").join("×")}` : port.type);
  const lone = Object.keys(description.models)[0];
  const sources = new Map();
  const nodes = [];
  const add = (name, about, kind, reads) => {
    const depth = Math.max(-1, ...reads.map((source) => source.depth)) + 1;
    return nodes[nodes.push({ name, about, kind, reads, depth }) - 1];
  };
  const find = (names) => names.map((name) => sources.get(name)).filter(Boolean);
  for (const [name, input] of Object.entries(description.inputs)) sources.set(name, add(name, typeOf(input), "edge", []));
  const model = description.steps ? null : add(lone, description.models[lone].precision, "model", [...nodes]);
  // An object puts keys that are numbers first, so the steps' order is found again from what they read.
  const addStep = (name) => {
    if (sources.has(name)) return;
    const step = description.steps[name];
    step.reads.forEach(addStep);
    const about = (step.model ?? step.op) + (step.for_each ? `, for each of ${step.for_each}` : "");
    sources.set(name, add(name, about, step.model ? "model" : "", find(step.reads)));
  };
  Object.keys(description.steps ?? {}).forEach(addStep);
  for (const [name, output] of Object.entries(description.outputs)) {
    add(name, typeOf(output) ?? "output", "edge", model ? [model] : find(output.reads));
  }
  return nodes;
}

function drawGraph(description) {
  const [wide, high, gapAcross, gapDown, arch] = [84, 38, 16, 14, 26];
  const nodes = nodesOf(description);
  const filled = [];
  for (const node of nodes) {
    const row = filled[node.depth] ?? 0;
    filled[node.depth] = row + 1;
    Object.assign(node, { x: 1 + node.depth * (wide + gapAcross), y: arch + row * (high + gapDown) });
  }
  // A link that skips columns arches over them.
  const link = (from, to) => {
    const [x1, y1, x2, y2] = [from.x + wide, from.y + high / 2, to.x, to.y + high / 2];
    const d = to.depth === from.depth + 1
      ? `M${x1},${y1} C${x2},${y1} ${x1},${y2} ${x2},${y2}`
      : `M${x1 - 14},${from.y} C${x1},${from.y - arch * 1.2} ${x2},${to.y - arch * 1.2} ${x2 + 14},${to.y}`;
    return shape("path", { d });
  };
  const short = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
  const box = (node) =>
    shape("g", { class: node.kind, transform: `translate(${node.x},${node.y})` },
      shape("title", {}, `${node.name}: ${node.about}`),
      shape("rect", { width: wide, height: high, rx: node.kind === "edge" ? 14 : 4 }),
      shape("text", { x: wide / 2, y: 16, "text-anchor": "middle" }, short(node.name, 11)),
      shape("text", { class: "faint", x: wide / 2, y: 30, "text-anchor": "middle" }, short(node.about.split(",")[0], 13)));
  const [width, height] = [filled.length * (wide + gapAcross), arch + Math.max(...filled) * (high + gapDown)];
  // It shrinks a little to fit, and beyond that it scrolls.
  byId("graph").style.width = `clamp(${0.8 * width}px, 100%, ${width}px)`;
  fill(byId("graph"), { viewBox: `0 0 ${width} ${height}` }, []).replaceChildren(
    ...nodes.flatMap((node) => node.reads.map((source) => link(source, node))),
    ...nodes.map(box),
  );
}

async function choose(path) {
  const model = report.models.find((other) => pathOf(other) === path);
  chosen = path;
  trials++;
  byId("chosen").hidden = false;
  byId("trial").hidden = !model.takes_image;
  byId("outcome").hidden = true;
  byId("verdict").textContent = "";
  byId("chosen-name").replaceChildren(model.name, make("small", {}, `${model.kind}, with ${sizeText(model.weight_bytes)} of weights`));
  drawModels();
  const description = await ask(`status/${path}`).catch(() => null);
  if (chosen === path) description ? drawGraph(description) : byId("graph").replaceChildren();
}

// ---- Trying an image

const ruler = Object.assign(make("canvas").getContext("2d"), { font: "11px system-ui, sans-serif" });
const isPoint = (value) => Array.isArray(value) && value.length === 2 && value.every(Number.isFinite);
const arePoints = (value) => Array.isArray(value) && value.length > 0 && value.every(isPoint);

const isClosed = (points) => points.length > 3 && `${points[0]}` === `${points.at(-1)}`;

// Any four points, or more that end where they start, are an outline. Others are dots.
// A record's texts label its outline.
function marksOf(value, label = "", marks = []) {
  if (arePoints(value)) {
    marks.push({ points: value, label });
  } else if (Array.isArray(value)) {
    value.forEach((item) => marksOf(item, label, marks));
  } else if (value && typeof value === "object") {
    const texts = Object.values(value).filter((field) => typeof field === "string");
    const own = [...(Number.isInteger(value.id) ? [`#${value.id}`] : []), ...texts].join(" ");
    Object.values(value).forEach((field) => marksOf(field, arePoints(field) ? own : "", marks));
  }
  return marks;
}

// `unit` is a pixel of the screen, in the image's.
function drawMark({ points, label }, colour, unit) {
  const dot = ([cx, cy]) => shape("circle", { cx, cy, r: 3 * unit, fill: colour });
  if (points.length !== 4 && !isClosed(points)) return points.map(dot);
  const outline = shape("polygon", { points: points.join(" "), stroke: colour });
  if (!label || points.length !== 4) return [outline];
  const [x, top] = [0, 1].map((axis) => Math.min(...points.map((point) => point[axis])));
  const text = shape("text", { x: x + 2 * unit, y: Math.max(top - 3 * unit, 11 * unit) }, label.slice(0, 120));
  text.style.fontSize = `${11 * unit}px`;
  const width = (ruler.measureText(text.textContent).width + 4) * unit;
  return [outline, shape("rect", { x, y: Math.max(top - 14 * unit, 0), width, height: 14 * unit, fill: colour }), text];
}

// A browser cannot show every format that the server reads. Then only the marks are drawn.
async function drawOutcome(file, outputs) {
  const picture = byId("picture");
  const image = new Image();
  image.src = URL.createObjectURL(file);
  const shows = await image.decode().then(() => true, () => false);
  const groups = Object.values(outputs).map((output) => marksOf(output));
  const reach = (axis) => groups.flat().flatMap((mark) => mark.points).reduce((most, point) => Math.max(most, point[axis]), 1);
  const [width, height] = shows ? [image.naturalWidth, image.naturalHeight] : [reach(0), reach(1)];
  URL.revokeObjectURL(picture.querySelector("image")?.getAttribute("href") ?? "");
  byId("outcome").hidden = false;
  picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const room = picture.getBoundingClientRect();
  const unit = Math.max(width / room.width, height / room.height);
  picture.replaceChildren(shape("image", { href: image.src, width, height, opacity: shows ? 1 : 0 }));
  groups.forEach((marks, i) => marks.forEach((mark) => picture.append(...drawMark(mark, COLOURS[i % COLOURS.length], unit))));
  const lines = Object.entries(outputs).flatMap(([name, output]) => [
    `${name}:`,
    ...(Array.isArray(output) ? output : [output]).map((item) => `  ${JSON.stringify(item)}`),
  ]);
  byId("outputs").textContent = lines.join("\n").slice(0, 200000);
}

async function tryImage(file) {
  if (!file || byId("trial").hidden) return;
  const trial = ++trials;
  const started = performance.now();
  const say = (text, kind) => Object.assign(byId("verdict"), { textContent: `${file.name}: ${text}`, className: kind });
  say("running…", "");
  byId("outcome").hidden = true;
  try {
    const outputs = await ask(`run/${chosen}`, { method: "POST", body: file });
    const took = timeText((performance.now() - started) / 1e3);
    if (trial === trials) await drawOutcome(file, outputs);
    if (trial === trials) say(`answered in ${took}`, "");
  } catch (error) {
    if (trial === trials) say(error.message, "failed");
  }
}

// ---- The page

async function refresh() {
  try {
    report = await ask("status");
  } catch (error) {
    byId("sign-in").hidden = error.code !== 401;
    byId("trouble").textContent = error.code === 401 && !token ? "" : error.code ? error.message : "The server does not answer.";
    return;
  }
  byId("sign-in").hidden = true;
  byId("content").hidden = false;
  byId("trouble").textContent = "";
  byId("about").textContent = [report.version, report.device].filter(Boolean).join(" on ");
  drawHistory(report);
  drawModels();
  const ready = report.models.filter((model) => !model.reason);
  if (ready.some((model) => pathOf(model) === chosen)) return;
  byId("chosen").hidden = byId("trial").hidden = true;
  if (ready.length) await choose(pathOf(ready.find((model) => model.takes_image) ?? ready[0]));
}

async function keepRefreshing() {
  if (!document.hidden || !report) await refresh();
  setTimeout(keepRefreshing, 1000);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  refresh();
};
byId("search").oninput = drawModels;
byId("file").onchange = (event) => tryImage(event.target.files[0]);
document.ondragover = (event) => {
  event.preventDefault();
  byId("drop").className = "ready";
};
document.ondragleave = () => (byId("drop").className = "");
document.ondrop = (event) => {
  event.preventDefault();
  byId("drop").className = "";
  tryImage(event.dataTransfer.files[0]);
};
keepRefreshing();
