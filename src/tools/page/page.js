// Draws the data that page.cpp wrote. Whatever comes from the model's file enters the page as a text node.
"use strict";

const ROW = 26;
const ROWS_PER_SHEET = 64;
const WIDEST_GUTTER = 260;
const LONGEST_LIST = 200;
const LOOPS = ["batch", "row", "column", "depth", "key"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
let method;
let marked = [];
let chosenNode = null;
let found = [];

// Text

/** Spells out the characters that would hide or reorder the text around them. */
const visible = (text) =>
  String(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

function scaled(amount, unit) {
  const power = Math.min(Math.floor(Math.log10(Math.max(amount, 1)) / 3), 4);
  return `${(amount / 1000 ** power).toFixed(power ? 1 : 0)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}
const inBytes = (amount) => scaled(amount, "B");
const inFlops = (amount) => scaled(amount, "FLOP");
const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);
const most = (items, key) => items.reduce((top, item) => Math.max(top, item[key]), 0);
const distinct = (items) => [...new Set(items)].filter(Boolean);
const typesOf = (node) => node.results.map((result) => result.type).join(", ");
const variableText = ({ name, type, bytes }) => `${name ? name + ": " : ""}${type}, ${inBytes(bytes)}`;
/** The first item, and how many more there are. */
const firstOf = (items, show = String) => [...items.slice(0, 1).map(show), items.length > 1 ? ` +${items.length - 1}` : ""];
const loopsOf = (kernel) => kernel.extents.filter((extent) => extent > 1).join(" × ") || "1";
/** Neighbours get hues far apart. */
const hueOf = (index) => (215 + index * 137.5) % 360;

// Elements

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) made.append(child instanceof Node ? child : visible(child));
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function styled(target, name, value) {
  target.style.setProperty(`--${name}`, value);
  return target;
}

function clickable(target, action) {
  target.onclick = (event) => {
    event.stopPropagation();
    action();
  };
  return target;
}

const headingRow = (...titles) => element("div", "row heading", titles.map((title) => element("span", "", title)));
const moduleCell = (name) => element("span", "module", element("bdi", "", name));
const kernelChip = (kernel) =>
  clickable(styled(element("button", "chip", `${kernel.index} ${kernel.kind}`), "hue", kernel.hue), () => chooseKernel(kernel));
const nodeLink = (node) =>
  clickable(element("button", "link", node.module ? `${node.label} (${node.module})` : node.label), () => revealNode(node));

function sheetsOf(rows) {
  const sheets = [];
  for (let first = 0; first < rows.length; first += ROWS_PER_SHEET) {
    const sheet = element("div", "sheet", rows.slice(first, first + ROWS_PER_SHEET));
    sheet.style.height = `${sheet.childElementCount * ROW}px`;
    sheets.push(sheet);
  }
  return sheets;
}

// The model: indices become references, once for each method.

function linkNodes(nodes) {
  nodes.forEach((node, index) => {
    Object.assign(node, { index, users: [], kernels: [] });
    node.operands = node.operands.map((operand) => nodes[operand]);
    for (const operand of node.operands) operand.users.push(node);
    const isState = node.kind === "buffer" || node.kind === "update";
    node.label = node.kind === "call" ? node.name.replace(/^\w+::/, "") : `${node.kind} ${node.position}`;
    node.module ??= (isState && node.results[0].name) || "";
    const weights = node.weights.map((weight) => weight.name ?? "");
    node.text = [node.name ?? node.label, node.overload, node.module, typesOf(node), ...weights].join("\n").toLowerCase();
  });
}

function linkPlan({ nodes, plan }) {
  const byOrigin = new Map(nodes.map((node) => [node.origin, node]));
  plan.kernels.forEach((kernel, index) => {
    Object.assign(kernel, { index, hue: hueOf(index), nodes: [] });
    const computed = distinct(kernel.origins.map((origin) => byOrigin.get(origin)));
    kernel.module = computed.find((node) => node.module)?.module ?? "";
    for (const node of computed) {
      node.kernels.push(kernel);
      node.computed = true;
    }
    kernel.reads = kernel.reads.map((id) => plan.buffers[id]);
    kernel.writes = kernel.writes.map((id) => plan.buffers[id]);
    for (const buffer of kernel.reads) (buffer.readers ??= []).push(kernel);
    for (const buffer of kernel.writes) (buffer.writers ??= []).push(kernel);
  });
  for (const node of [...nodes].reverse()) {
    const later = distinct(node.users.flatMap((user) => user.kernels)).slice(0, LONGEST_LIST);
    // Of several kernels, the one that its readers share gives it its colour.
    if (node.computed) node.kernels = distinct([later.find((kernel) => node.kernels.includes(kernel)), ...node.kernels]);
    // A view, or a part of a pattern such as attention, has no work of its own and lives in the kernels that read it.
    else if (node.kind === "call" && !node.fixed) node.kernels = later;
  }
  for (const node of nodes) node.kernels.forEach((kernel) => kernel.nodes.push(node));
}

/** Each value keeps a lane from the row that makes it to the last row that reads it. Returns how many there are. */
function assignLanes(nodes) {
  const busyUntil = [];
  for (const node of nodes) {
    node.lastUse = node.users.length ? node.users.at(-1).index : node.index;
    node.lane = busyUntil.findIndex((row) => row <= node.index);
    if (node.lane < 0) node.lane = busyUntil.length;
    busyUntil[node.lane] = node.lastUse;
  }
  return busyUntil.length;
}

function prepare(method) {
  linkNodes(method.nodes);
  if (method.plan) linkPlan(method);
  method.lanes = assignLanes(method.nodes);
}

// The graph

function kernelCell(node, opens) {
  if (node.kernels.length === 0) return element("span", "faint", method.plan && node.fixed ? "done at load" : "");
  return element("span", "faint", opens || node.kernels.length > 1 ? firstOf(node.kernels, kernelChip) : []);
}

function delegateCell(node, opens) {
  if (node.delegate === undefined) return element("span");
  const name = `${node.delegate} ${method.delegates[node.delegate].backend.replace(/Backend$/, "")}`;
  return styled(element("span", "delegate", opens ? name : ""), "hue", hueOf(node.delegate + 2));
}

function graphRows(nodes) {
  let kernel, delegate;
  return nodes.map((node) => {
    const isCall = node.kind === "call";
    const opensKernel = node.kernels.length > 0 && node.kernels[0] !== kernel;
    const opensDelegate = node.delegate !== delegate;
    const repeatsNames = node.index % 16 === 0;
    kernel = node.kernels[0];
    if (isCall) delegate = node.delegate;
    const operator = element("span", "operator", node.label);
    if (node.depth) styled(operator, "depth", node.depth);
    const row = element("div", "row", element("span", "number", node.origin ?? ""), element("span"), operator,
      moduleCell(node.module), element("span", "code", firstOf(node.results.map((result) => result.type))),
      kernelCell(node, opensKernel || repeatsNames), delegateCell(node, opensDelegate || repeatsNames));
    if (kernel) styled(row, "hue", kernel.hue).classList.add("fused");
    if (opensKernel) row.classList.add("opens");
    if (node.fixed) row.classList.add("fixed");
    if (!isCall) row.classList.add("boundary");
    node.row = clickable(row, () => chooseNode(node));
    return row;
  });
}

/** Gives each sheet the pieces of the edges that cross it. */
function drawEdges(nodes, sheets, pitch, width) {
  const x = (node) => 10 + node.lane * pitch;
  const y = (node) => (node.index + 0.5) * ROW;
  const sheetOf = (node) => Math.floor(node.index / ROWS_PER_SHEET);
  const canvases = sheets.map((sheet, index) => {
    const height = sheet.childElementCount * ROW;
    return sheet.appendChild(shape("svg", { width, height, viewBox: `0 ${index * ROWS_PER_SHEET * ROW} ${width} ${height}` }));
  });
  for (const node of nodes) {
    node.edges = [];
    const turn = (user) => `M${x(node)} ${y(user) - ROW / 2}Q${x(node)} ${y(user)} ${x(user)} ${y(user)}`;
    const trunk = `M${x(node)} ${y(node)}V${node.lastUse * ROW}`;
    for (let sheet = sheetOf(node), next = 0; next < node.users.length; ++sheet) {
      let d = trunk;
      while (next < node.users.length && sheetOf(node.users[next]) === sheet) d += turn(node.users[next++]);
      node.edges.push(canvases[sheet].appendChild(shape("path", { class: "edge", d })));
    }
  }
  for (const node of nodes) {
    const look = node.kind !== "call" ? "boundary" : node.computed ? "fused computed" : node.kernels.length ? "fused" : "";
    const dot = shape("circle", { class: `dot ${look}`, cx: x(node), cy: y(node), r: node.fixed ? 2.5 : 4 });
    canvases[sheetOf(node)].append(node.kernels.length ? styled(dot, "hue", node.kernels[0].hue) : dot);
  }
}

function drawGraph() {
  const pitch = Math.min(13, WIDEST_GUTTER / method.lanes);
  const width = Math.ceil(method.lanes * pitch) + 12;
  const sheets = sheetsOf(graphRows(method.nodes));
  drawEdges(method.nodes, sheets, pitch, width);
  const heading = headingRow("", "", "Operator", "Module", "Result", "Kernel", "Delegate");
  styled(byId("graph"), "delegates", method.delegates.length ? "76px" : "0px");
  styled(byId("graph"), "gutter", `${width}px`).replaceChildren(heading, ...sheets);
}

// Kernels and memory

function drawKernels({ kernels }) {
  const largest = { bytes: most(kernels, "bytes"), flops: most(kernels, "flops") };
  const rows = kernels.map((kernel) => {
    const operators = distinct(kernel.nodes.map((node) => node.computed && node.label)).join(", ");
    const amount = (key, format) =>
      styled(element("span", "number amount", format(kernel[key])), "share", `${(100 * kernel[key]) / (largest[key] || 1)}%`);
    const row = element("div", "row", element("span", "", kernelChip(kernel)), element("span", "operator", operators || "copy"),
      moduleCell(kernel.module), element("span", "code", loopsOf(kernel)), amount("bytes", inBytes), amount("flops", inFlops));
    kernel.row = clickable(styled(row, "hue", kernel.hue), () => chooseKernel(kernel));
    return row;
  });
  byId("kernels").replaceChildren(headingRow("Kernel", "Operators", "Module", "Loops", "Traffic", "Arithmetic"), ...sheetsOf(rows));
}

function drawMemory(plan) {
  const stages = most(plan.kernels, "stage") + 1;
  const canvas = shape("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none" });
  for (const buffer of plan.buffers) {
    if (buffer.kind !== "temporary" || !buffer.writers) continue;
    const first = buffer.writers[0].stage;
    const last = most([...buffer.writers, ...(buffer.readers ?? [])], "stage");
    const height = (1000 * buffer.bytes) / plan.arena_bytes;
    const block = shape("rect", { class: "block", x: (1000 * first) / stages, width: (1000 * (last - first + 1)) / stages,
      y: 1000 - (1000 * buffer.offset) / plan.arena_bytes - height, height });
    block.appendChild(shape("title", {})).append(`${variableText(buffer)}, from kernel ${buffer.writers[0].index}`);
    buffer.block = clickable(styled(block, "hue", buffer.writers[0].hue), () => chooseKernel(buffer.writers[0]));
    canvas.append(block);
  }
  const axis = (className, ...labels) => element("div", className, labels.map((label) => element("span", "", label)));
  byId("memory").replaceChildren(
    element("p", "faint", `The arena holds ${inBytes(plan.arena_bytes)}; no packing could need less than ${inBytes(plan.peak_live_bytes)}. ` +
      "Each block is a temporary, from the kernel that writes it to the last that reads it."),
    element("div", "chart", axis("axis upright", inBytes(plan.arena_bytes), inBytes(plan.arena_bytes / 2), "0"), canvas,
      axis("axis", "first kernel", "last kernel")));
}

// Details

function showDetails(title, subtitle, groups) {
  const parts = Object.entries(groups).flatMap(([heading, items]) => {
    const shown = items.slice(0, LONGEST_LIST).map((item) => (item instanceof Node ? item : element("p", "code", item)));
    if (items.length > shown.length) shown.push(element("p", "faint", `and ${items.length - shown.length} more`));
    return items.length ? [element("h3", "", heading), ...shown] : [];
  });
  byId("details").replaceChildren(element("h2", "", title), element("p", "faint", subtitle), ...parts);
  byId("details").scrollTop = 0;
}

function mark(targets) {
  for (const target of marked) target.classList.remove("chosen");
  marked = targets.filter(Boolean);
  for (const target of marked) target.classList.add("chosen");
}

const delegateText = (index) => `${index}: ${method.delegates[index].backend}, ${inBytes(method.delegates[index].bytes)}`;

function chooseMethod() {
  chosenNode = null;
  mark([]);
  const counts = new Map();
  for (const node of method.nodes) if (node.kind === "call") counts.set(node.label, (counts.get(node.label) ?? 0) + 1);
  const ofKind = (kind) => method.nodes.filter((node) => node.kind === kind).sort((a, b) => a.position - b.position);
  showDetails(method.name, "Rows of one colour are fused into one kernel, and a hollow dot is no work of its own. " +
    "Choose a row for its details. Keys: ↑ ↓ move, / searches, Enter finds the next.", {
    Inputs: ofKind("input").map(typesOf),
    Outputs: ofKind("output").map(typesOf),
    Delegates: method.delegates.map((_, index) => delegateText(index)),
    Operators: [...counts].sort((a, b) => b[1] - a[1]).map(([label, count]) => `${count} × ${label}`),
  });
}

function chooseNode(node) {
  chosenNode = node;
  mark([node.row, ...node.edges, ...node.operands.flatMap((operand) => operand.edges)]);
  const title = node.kind === "call" ? [node.name, node.overload].filter(Boolean).join(".") : node.label;
  showDetails(node.origin === undefined ? title : `#${node.origin} ${title}`, node.module, {
    Results: node.results.map(variableText),
    Arguments: node.arguments ?? [],
    Weights: node.weights.map(variableText),
    [node.computed ? "Computed in" : "Absorbed by"]: node.kernels.map(kernelChip),
    Delegate: node.delegate === undefined ? [] : [delegateText(node.delegate)],
    Reads: node.operands.map(nodeLink),
    "Read by": node.users.map(nodeLink),
  });
}

function chooseKernel(kernel) {
  mark([kernel.row, ...kernel.nodes.map((node) => node.row), ...kernel.writes.map((buffer) => buffer.block)]);
  const buffers = (list) => list.map((buffer) => variableText({ ...buffer, name: buffer.kind }));
  showDetails(`Kernel ${kernel.index}: ${kernel.kind}`, `${inBytes(kernel.bytes)}, ${inFlops(kernel.flops)}, in stage ${kernel.stage}`, {
    Loops: LOOPS.map((name, i) => `${name} ${kernel.extents[i]}`).filter((_, i) => kernel.extents[i] > 1),
    Operators: kernel.nodes.map(nodeLink),
    Reads: buffers(kernel.reads),
    Writes: buffers(kernel.writes),
  });
}

// Moving about

function showView(view) {
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab.dataset.view === view);
    tab.hidden = tab.dataset.view !== "graph" && !method.plan;
    byId(tab.dataset.view).hidden = tab.dataset.view !== view;
  }
}

function revealNode(node) {
  showView("graph");
  chooseNode(node);
  const graph = byId("graph");
  // The browser would draw the sheets there a frame late.
  for (const near of [-ROWS_PER_SHEET, 0, ROWS_PER_SHEET]) {
    method.nodes[node.index + near]?.row.parentElement.style.setProperty("content-visibility", "visible");
  }
  const below = node.index * ROW - graph.scrollTop;
  if (below < 0 || below > graph.clientHeight - 2 * ROW) graph.scrollTop += below - graph.clientHeight / 2;
}

function search() {
  for (const node of found) node.row.classList.remove("found");
  const query = byId("search").value.trim().toLowerCase();
  const fits = /^#\d+$/.test(query) ? (node) => node.origin === Number(query.slice(1)) : (node) => node.text.includes(query);
  found = query ? method.nodes.filter(fits) : [];
  for (const node of found) node.row.classList.add("found");
  byId("matches").textContent = query ? "no match" : "";
  if (found.length) showMatch(0);
}

function showMatch(place) {
  place = (place + found.length) % found.length;
  byId("matches").textContent = `${place + 1} of ${found.length}`;
  revealNode(found[place]);
}

function drawTotals({ nodes, delegates, plan }) {
  const totals = { Operators: nodes.filter((node) => node.kind === "call").length, Delegates: delegates.length };
  if (plan) {
    const held = (kind) => sum(plan.buffers.filter((buffer) => buffer.kind === kind && (buffer.readers || buffer.writers)), "bytes");
    Object.assign(totals, { Kernels: plan.kernels.length, Arithmetic: inFlops(sum(plan.kernels, "flops")),
      Weights: inBytes(held("weight")), Activations: inBytes(plan.arena_bytes) }, held("state") && { State: inBytes(held("state")) });
  }
  byId("totals").replaceChildren(...Object.entries(totals).map(([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", value.toLocaleString("en")))));
}

function showMethod(index) {
  method = data.methods[index];
  if (method.lanes === undefined) prepare(method);
  byId("method").selectedIndex = index;
  byId("problems").replaceChildren(...method.problems.map((problem) => element("li", "", `Ingot cannot plan this method: ${problem}`)));
  drawTotals(method);
  drawGraph();
  if (method.plan) {
    drawKernels(method.plan);
    drawMemory(method.plan);
  }
  showView("graph");
  chooseMethod();
  search();
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Enter" && event.target === byId("search") && found.length) {
    showMatch(found.indexOf(chosenNode) + (event.shiftKey ? -1 : 1));
  } else if (event.key === "/" && event.target !== byId("search")) {
    byId("search").select();
  } else if (step && event.target !== byId("method") && !byId("graph").hidden) {
    const next = method.nodes[chosenNode ? chosenNode.index + step : 0];
    if (next) revealNode(next);
  } else {
    if (event.key === "Escape") chooseMethod();
    return;
  }
  event.preventDefault();
}

document.title = byId("title").textContent = visible(data.title);
byId("device").textContent = `planned for ${data.device}`;
byId("method").append(...data.methods.map(({ name }) => element("option", "", name)));
byId("method").onchange = (event) => showMethod(event.target.selectedIndex);
byId("search").oninput = search;
for (const tab of document.querySelectorAll("[role=tab]")) tab.onclick = () => showView(tab.dataset.view);
document.onkeydown = onKey;
if (data.methods.length) showMethod(Math.max(data.methods.findIndex(({ name }) => name === "forward"), 0));
