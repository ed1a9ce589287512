"use strict";
// Whatever a model or a picture says reaches the page through textContent or setAttribute, never as markup.
const COLOURS = ["#0b57d0", "#b3261e", "#7b1fa2", "#146c2e", "#9a5b00", "#00696e", "#ad1457", "#444746"];
const PIPELINES = ["document", "ocr"];
const POLL_MILLISECONDS = 1000, MAX_ZOOM = 16, MAX_PNG_PIXELS = 4e6;
const $ = id => document.getElementById(id);

let tasks = new Map();  // of the models that are ready, by name; undefined for one that takes no pictures
let pickedModel = null;  // by the user
let file = null;  // {name, data}
let shown = null;  // {file, page, pictureUrl, reply, model, query, markdown}
const blockLabels = ["text"];
let view = "results", zoom = 1;
let listing = null, reading = null;  // the AbortControllers of what is under way

// Talking to the server

class Unreachable extends Error {}
class KeyRefused extends Error {}

async function ask(path, signal, body) {
  const key = $("key").value.trim();
  const headers = /^[ -~]+$/.test(key) ? {Authorization: `Bearer ${key}`} : {};
  const response = await fetch(path, {method: body ? "POST" : "GET", body, headers, signal}).catch(() => {
    throw new Unreachable("The server does not answer. Is it still running? This page goes on when it is back.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    $("key-field").hidden = false;
    $("key").focus();
    throw new KeyRefused(key ? "That API key is wrong." : "This server needs its API key. Enter it above.");
  }
  const reply = await response.json().catch(() => ({}));
  const Kind = !reply.error && response.status > 500 ? Unreachable : Error;  // A proxy answers for a stopped server.
  throw new Kind(reply.error ?? `The server answered ${response.status}.`);
}

function post({data}, model, route, query, signal) {
  const form = new FormData();  // As the bare body, a text file could be taken for a request in JSON.
  form.append("image", data, "picture");
  return ask(`v1/models/${encodeURIComponent(model)}/${route}?${new URLSearchParams(query)}`, signal, form);
}

function say(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
}

// Waits while the server starts or is away, and then reads the file, if there is one.
async function connect() {
  listing?.abort();
  const {signal} = listing = new AbortController();
  while (!signal.aborted) {
    try {
      if (await listModels(signal)) return read();
      say(`The server is loading its models${file ? `, and will then read ${file.name}` : ""}…`);
    } catch (error) {
      if (signal.aborted) return;
      say(error.message, true);
      if (!(error instanceof Unreachable)) return;
    }
    await new Promise(resolve => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

// True once no model is loading for the first time.
async function listModels(signal) {
  const json = async (path, body) => (await ask(path, signal, body)).json();
  const rows = await json("v2/repository/index", "{}");
  const names = [...new Set(rows.filter(row => row.state === "READY").map(row => row.name))];
  const taskOf = async name => (await json(`v2/models/${encodeURIComponent(name)}`)).properties?.task;
  tasks = new Map(await Promise.all(names.map(async name => [name, await taskOf(name)])));
  const usable = names.filter(name => tasks.get(name));
  const pipelines = PIPELINES.map(task => usable.find(name => tasks.get(name) === task));
  $("model").replaceChildren(...names.map(name => {
    const option = new Option(tasks.get(name) ? name : `${name} (takes no pictures)`, name);
    return Object.assign(option, {disabled: !tasks.get(name)});
  }));
  $("model").value = [pickedModel, ...pipelines, ...usable].find(name => usable.includes(name)) ?? "";
  return !rows.some(row => row.state === "LOADING" && !names.includes(row.name));
}

async function choose(chosen) {
  if (!chosen) return;
  reading?.abort();
  $("drop").classList.add("stale");
  say(`Reading ${chosen.name}…`);
  const mine = file = {name: chosen.name, data: chosen};
  $("page").value = 1;
  try {
    // A copy, since the browser refuses to send a file again once it has changed on the disk.
    mine.data = new Blob([await chosen.arrayBuffer()]);
    if (file === mine) connect();
  } catch {
    if (file !== mine) return;
    file = null;
    reveal(false);
    say(`${chosen.name} cannot be read. Is it a folder?`, true);
  }
}

async function read() {
  reading?.abort();
  const {signal} = reading = new AbortController(), model = $("model").value, mine = file;
  $("threshold").disabled = tasks.get(model) === "segmentation";
  if (!model) return say("No model on this server takes pictures. Try the API page.", true);
  if (!mine) return say("");
  const page = Math.min(Math.max(1, Math.trunc($("page").value)), shown?.file === mine ? shown.reply.pages ?? 1 : 1);
  const query = $("threshold").value && !$("threshold").disabled ? {threshold: $("threshold").value} : {};
  $("page").value = page;
  $("drop").classList.add("stale");
  say(`Reading ${mine.name}…`);
  try {
    const response = await post(mine, model, "image", {...query, page}, signal), reply = await response.json();
    let pictureUrl = shown?.pictureUrl;
    if (shown?.file !== mine || shown.page !== page) {
      const isLarge = reply.width * reply.height > MAX_PNG_PIXELS;
      const picture = await post(mine, model, "picture", {page, format: isLarge ? "jpeg" : "png"}, signal);
      pictureUrl = URL.createObjectURL(await picture.blob());
      URL.revokeObjectURL(shown?.pictureUrl);
    }
    if (shown?.file !== mine) zoom = 1;
    shown = {file: mine, page, pictureUrl, reply, model, query};
    show(response.headers.get("Server-Timing") ?? "");
  } catch (error) {
    if (signal.aborted) return;
    // One page of a file may fail, so paging stays, around the dimmed page before it.
    if (shown?.file !== mine) reveal(false);
    else showPaging(page);
    await fail(error, mine.name);
  }
}

async function fail(error, name) {
  if (error instanceof KeyRefused) return say(error.message, true);
  if (!(error instanceof Unreachable)) return say(`${name}: ${error.message}`, true);
  // If the server is there, it was this request that broke, and sending it again would never end.
  const isThere = await ask("v2/health/live").then(() => true, () => false);
  return isThere ? say(`${name}: the connection broke before the answer came.`, true) : connect();
}

// Showing the answer

function reveal(answered) {
  $("hint").hidden = answered;
  $("picture").hidden = $("answer").hidden = !answered;
  $("drop").classList.remove("stale");
}

function shape(parent, name, attributes) {
  const element = parent.appendChild(document.createElementNS($("view").namespaceURI, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function addRow(table, ...texts) {
  const row = table.insertRow();
  for (const text of texts) row.insertCell().textContent = text;
  return row;
}

function show(timing) {
  const {width, height, pages, results} = shown.reply;
  $("view").replaceChildren();
  $("view").setAttribute("viewBox", `0 0 ${width} ${height}`);
  shape($("view"), "image", {width, height, href: shown.pictureUrl});
  $("results").replaceChildren();
  results.forEach(showResult);
  $("stages").replaceChildren();
  for (const [, name, milliseconds] of timing.matchAll(/(\w+);dur=([\d.]+)/g)) {
    addRow($("stages"), name.replaceAll("_", " "), `${Number(milliseconds).toFixed(1)} ms`);
  }
  showPaging(shown.page);
  reveal(true);
  setZoom(zoom);
  const where = pages ? `page ${shown.page} of ${pages}, ` : "";
  say(`${shown.file.name}: ${where}${width} × ${height}, ${results.length} result${results.length === 1 ? "" : "s"}.`);
  showView();
}

function showResult(result, index) {
  const {width, height} = shown.reply, size = {width, height};
  const isClassMap = tasks.get(shown.model) === "segmentation";
  // Class 0 is the background by custom, unless the model gives it another name.
  const isBackground = isClassMap && /^(_*background_*|0)$/i.test(result.label ?? result.class_id);
  const colour = isBackground ? "transparent" : colourOf(result);
  const group = shape($("view"), "g", {fill: colour});
  if (result.mask && !isBackground) {
    shape(shape(group, "mask", {id: `mask${index}`}), "image", {...size, href: `data:image/png;base64,${result.mask}`});
    shape(group, "rect", {...size, mask: `url(#mask${index})`, opacity: 0.45, "pointer-events": "none"});
  }
  if (result.box && !isClassMap) {
    const [x1, y1, x2, y2] = result.box;
    const points = result.polygon ?? [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
    shape(shape(group, "polygon", {points: points.join(" "), stroke: colour}), "title", {}).textContent = result.text ?? "";
    // Writing would cover the text that was read, so such a block has its label in the list.
    if (result.label && !result.text) shape(group, "text", {x: x1, y: y1, dx: ".2em", dy: "1em"}).textContent = result.label;
  }
  const share = result.area === undefined ? "" : `${(100 * result.area / (width * height)).toFixed(1)}% of the area`;
  const row = addRow($("results"), nameOf(result, index), result.score?.toFixed(2) ?? share);
  if (result.label && result.text) {
    row.cells[0].prepend(Object.assign(document.createElement("span"), {className: "kind", textContent: result.label}));
  }
  if (result.label && result.box) {
    const swatch = Object.assign(document.createElement("span"), {className: "swatch"});
    swatch.style.background = colour;
    row.cells[0].prepend(swatch);
  }
  row.onmouseenter = row.onmouseleave = group.onmouseenter = group.onmouseleave = event => {
    for (const each of [group, row]) each.classList.toggle("pointed", event.type === "mouseenter");
  };
}

// A document's blocks have no class id, so each of their labels takes the next colour when it is first seen.
function colourOf({class_id: id, label}) {
  if (id === undefined && label && !blockLabels.includes(label)) blockLabels.push(label);
  return COLOURS[(id ?? Math.max(0, blockLabels.indexOf(label))) % COLOURS.length];
}

function nameOf(result, index) {
  return result.text || result.label || `line ${index + 1}`;
}

function showPaging(page) {
  const pages = shown.reply.pages ?? 1;
  $("paging").hidden = pages < 2;
  $("pages").textContent = `of ${pages}`;
  $("page").max = pages;
  $("previous").disabled = page <= 1;
  $("next").disabled = page >= pages;
}

// At 1 the whole picture fits the frame. What is at its middle stays there, and so does the top of a page.
function setZoom(wanted) {
  if (!shown || $("picture").hidden) return;
  const {width, height} = shown.reply, frame = $("frame");
  const fit = Math.min(frame.clientWidth / width, Math.floor(parseFloat(getComputedStyle(frame).maxHeight)) / height);
  const x = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  const y = frame.scrollTop && (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  const most = Math.max(MAX_ZOOM, 2 / fit);
  zoom = Math.min(Math.max(1, wanted), most);
  Object.assign($("view").style, {width: `${width * fit * zoom}px`, height: `${height * fit * zoom}px`});
  $("view").style.setProperty("--pixel", 1 / (fit * zoom));
  frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, y * frame.scrollHeight - frame.clientHeight / 2);
  $("zoom-out").disabled = $("fit").disabled = zoom === 1;
  $("zoom-in").disabled = zoom === most;
}

function hasText() {
  return shown.reply.results.some(result => "text" in result);
}

function plainText() {
  const {results} = shown.reply;
  return (hasText() ? results.map(result => result.text).filter(Boolean) : results.map(nameOf)).join("\n");
}

async function showView() {
  const mine = shown;
  const offered = {results: true, text: hasText(), markdown: PIPELINES.includes(tasks.get(mine.model))};
  const current = offered[view] ? view : "results";
  for (const button of $("views").children) {
    button.hidden = !offered[button.value];
    button.setAttribute("aria-pressed", button.value === current);
  }
  $("results").hidden = current !== "results";
  $("text").hidden = current === "results";
  $("text").textContent = current === "markdown" ? mine.markdown ?? "…" : plainText();
  $("copy").textContent = "Copy";
  $("copy").disabled = current === "markdown" && mine.markdown === undefined;
  if (!$("copy").disabled) return;
  try {
    const query = {...mine.query, pages: mine.page, format: "markdown"};
    mine.markdown = await (await post(mine.file, mine.model, "document", query, reading.signal)).text();
    if (shown === mine) showView();
  } catch (error) {
    if (shown === mine && !$("drop").matches(".stale")) fail(error, mine.file.name);
  }
}

// navigator.clipboard is missing on plain HTTP, except on localhost.
function copy() {
  document.addEventListener("copy", event => {
    event.clipboardData.setData("text/plain", $("text").textContent);
    event.preventDefault();
    $("copy").textContent = "Copied";
  }, {once: true});
  document.execCommand("copy");
}

function turnPage(step) {
  $("page").value = Number($("page").value) + step;
  read();
}

$("form").onsubmit = event => event.preventDefault();
$("key").onchange = connect;
$("model").onchange = () => {
  pickedModel = $("model").value;
  read();
};
$("threshold").onchange = $("page").onchange = read;
$("previous").onclick = () => turnPage(-1);
$("next").onclick = () => turnPage(1);
$("zoom-in").onclick = () => setZoom(zoom * 2);
$("zoom-out").onclick = () => setZoom(zoom / 2);
$("fit").onclick = () => setZoom(1);
window.onresize = () => setZoom(zoom);
$("copy").onclick = copy;
for (const button of $("views").children) {
  button.onclick = () => {
    view = button.value;
    showView();
  };
}
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  choose($("file").files[0]);
  $("file").value = "";  // Otherwise choosing the same file again would be no change.
};
document.onpaste = event => choose(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = event => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") choose(event.dataTransfer.files[0]);
};
connect();
