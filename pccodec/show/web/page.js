// The page's state and controls. Users' names reach it only as text nodes.

const ARRAYS = {
  u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, u8: BigUint64Array,
  i4: Int32Array, i8: BigInt64Array, f4: Float32Array, f8: Float64Array,
};
const AXES = ["x", "y", "z"];
const SURROUNDINGS = 3000; // points that "Go to worst" keeps in view
const CLOSE_UP = 25; // times the worst error: how far from that point "Closer" stands
const LISTED_CLASSES = 40;

const element = (id) => document.getElementById(id);
const create = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

function unpacked(packed) {
  if (!packed) return null;
  const text = atob(packed.base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[packed.type](bytes.buffer);
}

// As the Python class Space does it.
function positionsOf(xyz, { origin, units }) {
  const isWide = typeof xyz[0] === "bigint";
  const from = isWide ? origin.map(BigInt) : origin;
  const positions = new Float64Array(xyz.length);
  for (let i = 0; i < xyz.length; i++) positions[i] = Number(xyz[i] - from[i % 3]) * units[i % 3];
  return positions;
}

const data = JSON.parse(element("data").textContent);
const coordinates = data.clouds.map((cloud) => unpacked(cloud.xyz)); // as the files have them
const clouds = coordinates.map((xyz) => positionsOf(xyz, data.space));
const shadings = data.shadings.map((shading) => ({ ...shading, values: shading.values.map(unpacked) }));
const canvas = element("canvas");
const gl = canvas.getContext("webgl2", { antialias: false });
const camera = new Camera(canvas); // the only one, so nothing that changes what is drawn can lose the view
let painter;
let current = 0;
let pointer = null; // the place pointed at
let pinned = null; // a point that stays marked wherever the pointer goes
let worstView = null; // where "Go to worst" stood, if that is too far away to see the error
let drawPending = false;
let pictureIsStale = true;

const shading = () => shadings[element("shading").selectedIndex];
const offersCloser = () => worstView?.target === camera.target && worstView.distance === camera.distance;
const dotSize = () => Number(element("size").value);
const positionOf = ({ cloud, row }) => Array.from(clouds[cloud].subarray(3 * row, 3 * row + 3));

function pointAt(place) {
  const row = camera.pick(clouds[current], place, dotSize() / 2);
  return row < 0 ? null : { cloud: current, row };
}

function recolour() {
  const { kind, name, values, legend, classes } = shading();
  coordinates.forEach((xyz, cloud) => painter.setColours(cloud, coloursOf(shading(), values[cloud], xyz, data.beyond)));
  element("legend").hidden = !legend && !classes.length;
  element("scale").hidden = !legend;
  element("worst").hidden = kind !== "error" || !legend.high;
  element("title").textContent = legend?.title ?? name;
  const unlisted = classes.length - LISTED_CLASSES;
  element("remark").textContent = legend?.remark ?? (unlisted > 0 ? `And ${unlisted} rarer ones.` : "");
  const commonest = new Set([...classes].sort((a, b) => b.count - a.count).slice(0, LISTED_CLASSES));
  element("classes").replaceChildren(...classes.filter((each) => commonest.has(each)).map(swatch));
  if (legend) {
    element("ramp").style.background = legend.high > legend.low ? `linear-gradient(to right, ${VIRIDIS})` : VIRIDIS[0];
    element("ticks").replaceChildren(...legend.ticks.map((tick) => create("span", tick)));
  }
  redraw();
}

function swatch({ label, colour, count }) {
  const span = Object.assign(create("span", label), { title: `${count.toLocaleString("en")} points` });
  span.style.borderColor = colour;
  return span;
}

// Without the noise in the last digits: a single gets the fewest that give it back, and a double gets 15.
function written(values, index) {
  const value = values[index];
  if (values instanceof Float64Array) return String(Number(value.toPrecision(15)));
  if (!(values instanceof Float32Array)) return String(value);
  const rounded = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return String(rounded.find((each) => Math.fround(each) === value) ?? value);
}

function describe({ cloud, row }) {
  const lines = [AXES.map((name, axis) => `${name}\u00a0${written(coordinates[cloud], 3 * row + axis)}`).join(", ")];
  const { kind, name, values, classes } = shading();
  const own = values[cloud];
  if (own && kind === "colour") lines.push(`${name} ${own.subarray(3 * row, 3 * row + 3).join(", ")}`);
  else if (own && kind === "classes") lines.push(`${name} ${classes[own[row]].label}`);
  else if (own) lines.push(`${name} ${kind === "error" ? Number(own[row].toPrecision(4)) : written(own, row)}`);
  if (cloud !== current) lines.push(`in ${data.clouds[cloud].shortName}`);
  return lines.join("\n");
}

function showReadout() {
  const point = pinned ?? (pointer && pointAt(pointer));
  element("mark").hidden = element("readout").hidden = !point;
  element("readout").classList.toggle("pinned", Boolean(pinned));
  element("worst").textContent = offersCloser() ? "Closer" : "Go to worst";
  if (!point) return;
  const [x, y, depth] = camera.project(positionOf(point));
  element("mark").hidden = depth <= 0;
  Object.assign(element("mark").style, { left: `calc(50% + ${x}px)`, top: `calc(50% + ${-y}px)` });
  element("readout").textContent = describe(point);
}

// Many events can come within one frame, and pointing alone needs no new picture.
function refresh() {
  if (drawPending || !camera.fitted) return;
  drawPending = true;
  requestAnimationFrame(() => {
    if (pictureIsStale) painter.draw(current, camera, dotSize());
    drawPending = pictureIsStale = false;
    showReadout();
  });
}

function redraw() {
  pictureIsStale = true;
  refresh();
}

function show(cloud) {
  current = cloud;
  [...element("clouds").children].forEach((button, index) => button.setAttribute("aria-pressed", index === cloud));
  redraw();
}

function resetView() {
  const { centre, reach, axes, vertical } = data.view;
  const [xyz, choice] = [clouds[0], element("up").selectedIndex];
  const isFramed = (start) => centre.every((middle, axis) => Math.abs(xyz[start + axis] - middle) <= reach[axis]);
  const up = scaled(unit(choice % 3), choice < 3 ? 1 : -1);
  // For another vertical, stand as high above its horizon as the first view stands above its own.
  const towards = [0, 1, 2].map((axis) => axes[2][(axis + vertical - (choice % 3) + 3) % 3] * (choice < 3 ? 1 : -1));
  const framed = xyz.filter((_, i) => isFramed(i - (i % 3)));
  camera.fit(framed.length ? framed : xyz, up, towards);
  pinned = null;
  redraw();
}

// First among its surroundings, and from there near enough for a flip to show the error, however small.
function goToWorst() {
  const { values } = shading();
  const worstRows = values.map((errors) => errors.reduce((worst, error, row) => (error > errors[worst] ? row : worst), 0));
  const errors = worstRows.map((row, cloud) => values[cloud][row]);
  const cloud = errors.indexOf(Math.max(...errors));
  const goesCloser = offersCloser();
  pinned = { cloud, row: worstRows[cloud] };
  camera.target = positionOf(pinned);
  const around = 2.5 * FOCAL_LENGTH * Math.max(reachOf(clouds[cloud], camera.target), errors[cloud]);
  camera.distance = goesCloser ? CLOSE_UP * errors[cloud] : around;
  worstView = around > 2 * CLOSE_UP * errors[cloud] ? { target: camera.target, distance: around } : null;
  show(cloud);
}

// The radius about `centre` that holds its surroundings.
function reachOf(xyz, [x, y, z]) {
  const distanceOf = (_, row) => Math.hypot(xyz[3 * row] - x, xyz[3 * row + 1] - y, xyz[3 * row + 2] - z);
  const distances = Float64Array.from({ length: xyz.length / 3 }, distanceOf).sort();
  return distances[Math.min(SURROUNDINGS, distances.length >> 1)];
}

function grab(place) {
  const point = pointAt(place);
  if (point) camera.focusOn(positionOf(point));
}

function pin(point) {
  pinned = point;
  refresh();
}

function onKey(event) {
  const action = { f: () => show((current + 1) % clouds.length), r: resetView, escape: () => pin(null) }[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault(); // or a focused list would jump to an entry that starts with that letter
  action();
}

function startPainter() {
  painter = new Painter(gl, clouds);
  recolour();
}

function start() {
  data.clouds.forEach(({ name, shortName, note }, cloud) => {
    const button = Object.assign(create("button", shortName), { title: name, onclick: () => show(cloud) });
    element("clouds").appendChild(button).append(create("small", note));
  });
  if (clouds.length > 1) element("by-mouse").append(" F flips between the clouds.");
  element("shading").append(...shadings.map(({ name }) => new Option(name)));
  element("shading").onchange = recolour;
  element("size").value = Math.min(5, 300 / Math.sqrt(clouds[0].length / 3) + 1.5);
  element("size").oninput = redraw;
  element("up").append(...[...AXES, ...AXES.map((name) => `−${name}`)].map((name) => new Option(name)));
  element("up").selectedIndex = data.view.vertical;
  element("up").onchange = element("reset").onclick = resetView;
  element("worst").onclick = goToWorst;
  document.addEventListener("keydown", onKey);

  const redrawing = (move) => (...given) => {
    move(...given);
    redraw();
  };
  watchGestures(canvas, {
    orbit: redrawing((dx, dy) => camera.orbit(dx, dy)),
    pan: redrawing((dx, dy) => camera.pan(dx, dy)),
    zoom: redrawing((factor, place) => {
      grab(place);
      camera.zoom(factor, place);
    }),
    grab,
    point(place) {
      pointer = place;
      refresh();
    },
    tap: (place) => pin(pointAt(place)),
  });
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault()); // asks for it to be restored
  canvas.addEventListener("webglcontextrestored", startPainter);

  startPainter();
  show(0);
  // A page can open in a frame or tab that has no size yet.
  new ResizeObserver(() => {
    if (camera.fitted) redraw();
    else if (camera.focal) resetView();
  }).observe(canvas);
}

document.title = data.clouds.map(({ name }) => name).join(" and ");
if (gl) start();
else document.body.replaceChildren(create("p", "This page needs WebGL 2, which this browser lacks or has turned off."));
