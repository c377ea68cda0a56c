// Names reach the page only as text nodes, and never reach plotly, which reads markup in its labels.
"use strict";

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const ARRAYS = { u1: Uint8Array, f4: Float32Array, f8: Float64Array };
const COLOUR_BAR = { len: 0.7, thickness: 14, x: 0.99, xanchor: "right" }; // inside, so that the view does not shift
const AXES = ["x", "y", "z"];

function unpacked(packed) {
  return packed && new ARRAYS[packed.type](Uint8Array.from(atob(packed.base64), (c) => c.charCodeAt(0)).buffer);
}

function range(arrays) {
  let [low, high] = [Infinity, -Infinity];
  for (const values of arrays) {
    for (const value of values) {
      if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  return low <= high ? [low, high] : [0, 1];
}

const clouds = data.clouds.map((cloud) => {
  const xyz = unpacked(cloud.xyz);
  const rgb = unpacked(cloud.colours);
  const length = xyz.length / 3;
  const axes = AXES.map((_, axis) => xyz.filter((_, i) => i % 3 === axis));
  return {
    ...cloud,
    axes,
    // WebGL has only single precision, which would round survey coordinates to half a metre.
    centred: axes.map((values, axis) => Float64Array.from(values, (value) => value - data.centre[axis])),
    colours: rgb && Array.from({ length }, (_, i) => `rgb(${rgb.subarray(3 * i, 3 * i + 3).join()})`),
    errors: unpacked(cloud.errors),
    fields: new Map(cloud.fields.map(([name, values]) => [name, unpacked(values)])),
  };
});

function shading(label, valuesOf, limits = range(clouds.map(valuesOf).filter(Boolean))) {
  return { label, valuesOf, limits };
}

const fieldNames = new Set(clouds.flatMap((cloud) => [...cloud.fields.keys()]));
const shadings = [
  ...(clouds.some((cloud) => cloud.colours) ? [shading("colour", (cloud) => cloud.colours, null)] : []),
  ...[2, 1, 0].map((axis) => shading(AXES[axis], (cloud) => cloud.axes[axis])),
  ...(data.errorCeiling ? [shading("distance to the other cloud", (c) => c.errors, [0, data.errorCeiling])] : []),
  ...[...fieldNames].map((name) => shading(name, (cloud) => cloud.fields.get(name))),
];
const chosenShading = () => shadings[element("shading").selectedIndex];

// One cube around both clouds, so that flipping moves nothing and no axis is stretched.
const ranges = AXES.map((_, axis) => range(clouds.map((cloud) => cloud.centred[axis])));
const half = 0.51 * Math.max(...ranges.map(([low, high]) => high - low)) || 1;
const vector = (values, scale) => Object.fromEntries(AXES.map((name, axis) => [name, scale * values[axis]]));
const layout = {
  margin: { l: 0, r: 0, t: 0, b: 0 },
  scene: {
    dragmode: "orbit",
    aspectmode: "cube",
    camera: { eye: vector(data.axes[2], 1.7), up: vector(data.axes[1], 1) },
  },
};
ranges.forEach(([low, high], axis) => {
  const middle = (low + high) / 2;
  layout.scene[`${AXES[axis]}axis`] = { range: [middle - half, middle + half], visible: false, showspikes: false };
});

let current = 0;

function marker(cloud) {
  const { valuesOf, limits } = chosenShading();
  const values = valuesOf(cloud);
  const plain = { size: Number(element("size").value), color: values ?? "#8a94a3", line: { width: 0 } };
  if (!values || !limits) return plain;
  return { ...plain, cmin: limits[0], cmax: limits[1], colorscale: "Viridis", colorbar: COLOUR_BAR };
}

// Each cloud has a plot of its own, kept drawn, because a flip shows small differences only if it is instant.
async function show(index) {
  const camera = structuredClone(clouds[current].plot.layout?.scene.camera ?? layout.scene.camera);
  const cloud = clouds[index];
  const style = `${element("shading").selectedIndex} ${element("size").value}`;
  current = index;
  if (cloud.style === style) {
    await Plotly.relayout(cloud.plot, { "scene.camera": camera });
  } else {
    const [x, y, z] = cloud.centred;
    const trace = { type: "scatter3d", mode: "markers", x, y, z, marker: marker(cloud), hoverinfo: "none" };
    const own = structuredClone({ ...layout, scene: { ...layout.scene, camera } });
    await Plotly.react(cloud.plot, [trace], own, { displayModeBar: false, responsive: true });
    if (!cloud.style) cloud.plot.on("plotly_hover", (event) => readOut(cloud, event.points[0].pointNumber));
    cloud.style = style;
  }
  for (const other of clouds) {
    other.plot.style.visibility = other === cloud ? "visible" : "hidden";
    other.button.setAttribute("aria-pressed", other === cloud);
  }
  element("note").textContent = cloud.note;
  element("readout").textContent = "";
  document.body.dataset.showing = index;
}

function readOut(cloud, point) {
  const text = (values) => Number(values[point].toPrecision(values instanceof Float32Array ? 8 : 15));
  const parts = cloud.axes.map((values, axis) => `${AXES[axis]} ${text(values)}`);
  const { label, valuesOf, limits } = chosenShading();
  const values = valuesOf(cloud);
  if (values && !cloud.axes.includes(values)) parts.push(limits ? `${label} ${text(values)}` : values[point]);
  element("readout").textContent = parts.join(", ");
}

document.title = clouds.map((cloud) => cloud.name).join(" and ");
clouds.forEach((cloud, index) => {
  cloud.button = Object.assign(document.createElement("button"), { textContent: cloud.name, title: cloud.name });
  cloud.button.onclick = () => show(index);
  element("clouds").append(cloud.button);
  cloud.plot = element("plots").appendChild(document.createElement("div"));
});
element("shading").append(...shadings.map(({ label }) => new Option(label)));
element("size").value = Math.min(5, 300 / Math.sqrt(clouds[0].axes[0].length) + 1);
element("shading").onchange = element("size").onchange = () => show(current);
if (clouds.length > 1) {
  element("help").append(" Press F to flip.");
  document.addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() !== "f" || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault(); // or a focused list would jump to an entry that starts with F
    show(1 - current);
  });
}
show(0);
