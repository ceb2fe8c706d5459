"use strict";
const player = document.getElementById("player");
const { mesh: [rows, cols], arrays, colors, frames } = JSON.parse(player.dataset.run);
const [button, slider, label, legend, picture] = ["button", "input", "output", ".legend", "svg"].map((name) => player.querySelector(name));
const pitch = Math.min(130, 780 / Math.max(rows, cols)), side = 0.66 * pitch, margin = 0.25 * pitch + 4;
const MOST_ANIMATED = 300;

function add(parent, name, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, name);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
  element.textContent = text ?? "";
  return parent.appendChild(element);
}

const center = (cluster) => [margin + ((cluster % cols) + 0.5) * pitch, margin + (rows - Math.floor(cluster / cols) - 0.5) * pitch];

function drawClusters(frame) {
  const working = new Set(frame.kernels.flatMap(([, clusters]) => clusters));
  for (let cluster = 0; cluster < rows * cols; cluster++) {
    const [x, y] = center(cluster), isWorking = working.has(cluster);
    const look = { class: isWorking ? "working" : "idle", fill: isWorking ? "#dbeafe" : "#f1f5f9", stroke: isWorking ? "#60a5fa" : "none" };
    add(picture, "rect", { x: x - side / 2, y: y - side / 2, width: side, height: side, rx: side / 8, ...look });
  }
}

function drawTiles(frame) {
  const look = { "text-anchor": "middle", "dominant-baseline": "central", fill: "#1e293b", stroke: "#dbeafe", "stroke-width": 4, "paint-order": "stroke" };
  for (const [cluster, all] of Object.entries(frame.tiles)) {
    const [x, y] = center(Number(cluster)), tiles = all.slice(0, 3);
    tiles.forEach((tile, line) => {
      const size = Math.min(12, (1.6 * side) / tile.length), place = { x, y: y + (line - (tiles.length - 1) / 2) * 14 };
      add(picture, "text", { ...place, "font-size": size, ...look }, tile);
    });
  }
}

// Loads sit on a cluster's upper edge, and stores on its lower one.
function drawTransfers(entries, edge) {
  const size = Math.min(6, side / 4), taken = new Map();
  for (const [array, clusters] of entries)
    for (const cluster of clusters) {
      const place = taken.get(cluster) ?? 0, [middle, y] = center(cluster), top = y + (edge * side) / 2;
      const x = middle - side / 2 + size * (1.6 + 2.2 * (place % 6));
      taken.set(cluster, place + 1);
      add(picture, "polygon", { class: "transfer", points: [x - size, top + edge * size, x + size, top + edge * size, x, top - edge * size], fill: colors[array] });
    }
}

// An arrow bends to its right, so that long ones pass between the clusters and opposite ones stay apart.
function drawSend(sender, receiver, color, lane, isAnimated) {
  const [x1, y1] = center(sender), [x2, y2] = center(receiver), length = Math.hypot(x2 - x1, y2 - y1);
  if (!length) return;
  const dx = (x2 - x1) / length, dy = (y2 - y1) / length, isLong = length > 1.01 * pitch;
  const aside = isLong ? side / 2 : side * (0.1 + 0.12 * lane), bend = isLong ? (0.55 + 0.12 * lane) * pitch : aside, reach = isLong ? side / 4 : side / 2;
  const start = [x1 + dx * reach - dy * aside, y1 + dy * reach + dx * aside], end = [x2 - dx * reach - dy * aside, y2 - dy * reach + dx * aside];
  const middle = [(x1 + x2) / 2 - dy * bend, (y1 + y2) / 2 + dx * bend], path = `M${start}Q${middle} ${end}`, size = Math.min(8, pitch / 5);
  const angle = (Math.atan2(end[1] - middle[1], end[0] - middle[0]) * 180) / Math.PI;
  add(picture, "path", { class: "send", d: path, fill: "none", stroke: color, "stroke-width": Math.min(1.6, pitch / 40) });
  add(picture, "polygon", { points: [0, 0, -size, size / 2, -size, -size / 2], fill: color, transform: `translate(${end}) rotate(${angle})` });
  if (isAnimated) {
    const tile = add(picture, "rect", { x: -size / 2, y: -size / 2, width: size, height: size, fill: color });
    add(tile, "animateMotion", { path, dur: "1.2s", repeatCount: "indefinite" });
  }
}

function show() {
  const frame = frames[slider.value], sends = frame.sends.flatMap(([array, pairs], at) => pairs.map((pair) => [...pair, colors[array], at % 3]));
  const isAnimated = sends.length <= MOST_ANIMATED && !matchMedia("(prefers-reduced-motion: reduce)").matches;
  picture.replaceChildren();
  legend.replaceChildren();
  drawClusters(frame);
  drawTransfers(frame.loads, -1);
  drawTransfers(frame.stores, 1);
  sends.forEach((send) => drawSend(...send, isAnimated));
  drawTiles(frame);
  label.textContent = `${Number(slider.value) + 1} of ${frames.length}: ${frame.label}`;
  add(legend, "span", {}, frame.kernels.map(([name]) => name).join(", ") || "Nothing is computed.");
  for (const array of new Set([...frame.loads, ...frame.sends, ...frame.stores].map(([number]) => number))) {
    const entry = add(legend, "span", {});
    add(entry, "i", { style: `background:${colors[array]}` });
    entry.append(arrays[array]);
  }
}

let timer = null;
button.onclick = () => {
  const advance = () => ((slider.value = (Number(slider.value) + 1) % frames.length), show());
  timer = timer === null ? setInterval(advance, 1200) : (clearInterval(timer), null);
  button.textContent = timer === null ? "Play" : "Pause";
};
if (frames.length) {
  picture.setAttribute("viewBox", [0, 0, cols * pitch + 2 * margin, rows * pitch + 2 * margin]);
  picture.setAttribute("width", cols * pitch + 2 * margin);
  const busiest = (frame) => Math.max(0, ...frame.kernels.map(([, clusters]) => clusters.length));
  slider.value = frames.map(busiest).indexOf(Math.max(...frames.map(busiest)));
  slider.oninput = show;
  show();
} else player.textContent = "The program moves no data.";
