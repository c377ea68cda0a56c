// The colour of each point under a choice of "Colour by".

const VIRIDIS = ["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725"];
const NO_VALUE = "#7d8694";
const CLAY = "#c9b79c"; // for a cloud that only its shading shows

const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

// A function from a value to its red, green and blue.
function paintFor({ legend, classes }, beyondColour) {
  if (!legend) {
    const palette = classes.map(({ colour }) => channels(colour));
    return (number) => palette[number];
  }
  const [stops, beyond, none] = [VIRIDIS.map(channels), channels(beyondColour), channels(NO_VALUE)];
  const ramp = Array.from({ length: 256 }, (_, step) => {
    const at = (step / 256) * (stops.length - 1);
    return moved(scaled(stops[Math.floor(at)], 1 - (at % 1)), stops[Math.floor(at) + 1], at % 1);
  });
  return (value) => {
    if (!Number.isFinite(value)) return none;
    if (value < legend.low || value > legend.high) return beyond;
    return ramp[Math.round(255 * ((value - legend.low) / (legend.high - legend.low) || 0))];
  };
}

// Bytes of red, green and blue, and how they are lit: a cloud's own colours hold their light already.
function coloursOf(shading, own, xyz, beyondColour) {
  if (shading.kind === "colour" && own) return { rgb: own, relief: false, fades: false };
  const axis = shading.kind === "axis" ? "xyz".indexOf(shading.name) : -1;
  const [isBare, clay, paint] = [axis < 0 && !own, channels(CLAY), paintFor(shading, beyondColour)];
  const rgb = new Uint8Array(xyz.length);
  for (let row = 0; 3 * row < rgb.length; row++) {
    rgb.set(isBare ? clay : paint(Number(own ? own[row] : xyz[3 * row + axis])), 3 * row);
  }
  return { rgb, relief: true, fades: isBare };
}
