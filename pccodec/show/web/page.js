// The page's state and controls. Users' names reach it only as text nodes.

const ARRAYS = {
  u1: Uint8Array, u2: Uint16Array, u8: BigUint64Array, i8: BigInt64Array, f4: Float32Array, f8: Float64Array,
};
const VIRIDIS = ["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725"];
const NO_VALUE = "#7d8694";
const AXES = ["x", "y", "z"];
const WORST_FROM = 25; // times the worst error: how far from that point "Go to worst" stands

const element = (id) => document.getElementById(id);
const create = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

function unpacked(packed) {
  if (!packed) return null;
  const text = atob(packed.base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[packed.type](bytes.buffer);
}

const data = JSON.parse(element("data").textContent);
const clouds = data.clouds.map((cloud) => unpacked(cloud.xyz));
const shadings = data.shadings.map((shading) => ({ ...shading, values: shading.values?.map(unpacked) }));
const canvas = element("canvas");
const gl = canvas.getContext("webgl2", { antialias: false });
const camera = new Camera(canvas); // the only one, so nothing that changes what is drawn can lose the view
let painter;
let current = 0;
let pointer = null; // the place pointed at
let pinned = null; // a point that is marked until the pointer is next used
let drawPending = false;
let pictureIsStale = true;

const shading = () => shadings[element("shading").selectedIndex];
const dotSize = () => Number(element("size").value);
const positionOf = ({ cloud, row }) => Array.from(clouds[cloud].subarray(3 * row, 3 * row + 3));

function pointAt(place) {
  const row = camera.pick(clouds[current], place, dotSize() / 2);
  return row < 0 ? null : { cloud: current, row };
}

function coloursOf(cloud) {
  const { kind, axis, values, legend } = shading();
  if (kind === "colour" && values[cloud]) return values[cloud];
  const [stops, beyond, none] = [VIRIDIS.map(channels), channels(data.beyond), channels(NO_VALUE)];
  const ramp = Array.from({ length: 256 }, (_, step) => {
    const at = (step / 256) * (stops.length - 1);
    return moved(scaled(stops[Math.floor(at)], 1 - (at % 1)), stops[Math.floor(at) + 1], at % 1);
  });
  const rgb = new Uint8Array(clouds[cloud].length);
  for (let row = 0; 3 * row < rgb.length; row++) {
    const value = Number(kind === "axis" ? clouds[cloud][3 * row + axis] : values[cloud]?.[row]);
    if (!Number.isFinite(value)) rgb.set(none, 3 * row);
    else if (value < legend.low || value > legend.high) rgb.set(beyond, 3 * row);
    else rgb.set(ramp[Math.round(255 * ((value - legend.low) / (legend.high - legend.low) || 0))], 3 * row);
  }
  return rgb;
}

function recolour() {
  clouds.forEach((_, cloud) => painter.setColours(cloud, coloursOf(cloud)));
  const { kind, legend } = shading();
  element("legend").hidden = !legend;
  if (legend) {
    element("title").textContent = legend.title;
    element("ramp").style.background = legend.high > legend.low ? `linear-gradient(to right, ${VIRIDIS})` : VIRIDIS[0];
    element("ticks").replaceChildren(...legend.ticks.map((tick) => create("span", tick)));
    element("remark").textContent = legend.remark;
    element("worst").hidden = kind !== "error" || !legend.high;
  }
  redraw();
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
  const lines = [AXES.map((name, axis) => `${name}\u00a0${written(clouds[cloud], 3 * row + axis)}`).join(", ")];
  const { kind, name, values } = shading();
  const own = values?.[cloud];
  if (own && kind === "colour") lines.push(`${name} ${own.subarray(3 * row, 3 * row + 3).join(", ")}`);
  else if (own) lines.push(`${name} ${kind === "error" ? Number(own[row].toPrecision(4)) : written(own, row)}`);
  if (cloud !== current) lines.push(`in ${data.clouds[cloud].shortName}`);
  return lines.join("\n");
}

function showReadout() {
  const point = pinned ?? (pointer && pointAt(pointer));
  element("mark").hidden = element("readout").hidden = !point;
  if (!point) return;
  const [x, y] = camera.project(positionOf(point));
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

function goToWorst() {
  const { values } = shading();
  const worstRows = values.map((errors) => errors.reduce((worst, error, row) => (error > errors[worst] ? row : worst), 0));
  const errors = worstRows.map((row, cloud) => values[cloud][row]);
  const cloud = errors.indexOf(Math.max(...errors));
  pinned = { cloud, row: worstRows[cloud] };
  camera.target = positionOf(pinned);
  camera.distance = Math.min(WORST_FROM * errors[cloud], Math.max(camera.fitted, 4 * errors[cloud]));
  show(cloud);
}

function grab(place) {
  const point = pointAt(place);
  if (point) camera.focusOn(positionOf(point));
}

function onKey(event) {
  const action = { f: () => show((current + 1) % clouds.length), r: resetView }[event.key.toLowerCase()];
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
      [pointer, pinned] = [place, null];
      refresh();
    },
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
