// A perspective camera on a turntable, so that the horizon stays level. Places on screen are [x, y] in CSS pixels
// from the middle of the canvas, with y up.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const moved = (from, direction, length) => from.map((value, axis) => value + length * direction[axis]);
const scaled = (vector, factor) => vector.map((value) => factor * value);
const unit = (axis) => [0, 1, 2].map((each) => Number(each === axis));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const FOCAL_LENGTH = 1.6; // in shorter sides of the canvas
const FILL = 0.9; // how much of the canvas a fitted cloud takes
const RADIANS_A_PIXEL = 0.007;
const MOST_ZOOM = 1e9;
const PICK_RADIUS = 12;

class Camera {
  constructor(canvas) {
    this.canvas = canvas;
  }

  get focal() {
    return FOCAL_LENGTH * Math.min(this.canvas.clientWidth, this.canvas.clientHeight);
  }

  // Right, up, and towards the viewer.
  get axes() {
    const right = moved(scaled(this.east, Math.cos(this.yaw)), cross(this.vertical, this.east), Math.sin(this.yaw));
    const level = cross(right, this.vertical);
    const towards = moved(scaled(level, Math.cos(this.pitch)), this.vertical, Math.sin(this.pitch));
    return [right, cross(towards, right), towards];
  }

  get eye() {
    return moved(this.target, this.axes[2], this.distance);
  }

  // Look from the side `towards`, with the unit axis `vertical` upright, from just far enough to see all of `xyz`.
  fit(xyz, vertical, towards) {
    this.vertical = vertical;
    this.east = unit(vertical[0] ? 1 : 0);
    this.pitch = Math.asin(dot(towards, vertical));
    const side = cross(vertical, towards);
    this.yaw = Math.atan2(dot(side, cross(vertical, this.east)), dot(side, this.east));

    // A point at `across` and `near` is in view if the eye lies between two lines through it, so the extreme lines
    // give the nearest eye that sees every point.
    const [right, up, back] = this.axes;
    const origin = Array.from(xyz.subarray(0, 3));
    const slopes = [this.canvas.clientWidth, this.canvas.clientHeight].map((size) => (FILL * size) / 2 / this.focal);
    const [highs, lows] = [[0, 0], [0, 0]];
    let meanNear = 0;
    for (let i = 0; i < xyz.length; i += 3) {
      const point = [xyz[i] - origin[0], xyz[i + 1] - origin[1], xyz[i + 2] - origin[2]];
      const near = dot(point, back);
      meanNear += (3 * near) / xyz.length;
      for (const way of [0, 1]) {
        const across = dot(point, way ? up : right);
        highs[way] = Math.max(highs[way], across + slopes[way] * near);
        lows[way] = Math.min(lows[way], across - slopes[way] * near);
      }
    }
    const [x, y] = [0, 1].map((way) => (highs[way] + lows[way]) / 2);
    const eyeNear = Math.max(...[0, 1].map((way) => (highs[way] - lows[way]) / 2 / slopes[way]));
    this.target = moved(moved(moved(origin, right, x), up, y), back, meanNear);
    this.distance = this.fitted = eyeNear > meanNear ? eyeNear - meanNear : 1;
  }

  orbit(dx, dy) {
    this.yaw -= RADIANS_A_PIXEL * dx;
    this.pitch = clamp(this.pitch - RADIANS_A_PIXEL * dy, -Math.PI / 2, Math.PI / 2);
  }

  pan(dx, dy) {
    const [right, up] = this.axes;
    const pixel = this.distance / this.focal;
    this.target = moved(moved(this.target, right, -dx * pixel), up, -dy * pixel);
  }

  // Come `factor` times nearer, along the line through the place [x, y], so that what lies there stays there.
  zoom(factor, [x, y]) {
    this.pan(-x, -y);
    this.distance = clamp(this.distance / factor, this.fitted / MOST_ZOOM, this.fitted * MOST_ZOOM);
    this.pan(x, y);
  }

  // Without moving the eye, make later orbits, pans and zooms act at the depth of `point`.
  focusOn(point) {
    const depth = this.project(point)[2];
    this.target = moved(this.eye, this.axes[2], -depth);
    this.distance = depth;
  }

  // The place on screen of `point`, and its depth.
  project(point) {
    const offset = moved(point, this.eye, -1);
    const [x, y, near] = this.axes.map((axis) => dot(offset, axis));
    return [(this.focal * x) / -near, (this.focal * y) / -near, -near];
  }

  // The row of the foremost point whose dot covers a place, or else of the closest beside it, or else -1.
  pick(xyz, [x, y], dotRadius) {
    const { eye, focal } = this;
    const [right, up, back] = this.axes;
    const offset = [0, 0, 0];
    let [row, leastGap, leastDepth] = [-1, PICK_RADIUS ** 2, Infinity];
    for (let i = 0; i < xyz.length; i += 3) {
      for (let axis = 0; axis < 3; axis++) offset[axis] = xyz[i + axis] - eye[axis];
      const depth = -dot(offset, back);
      const dx = (focal * dot(offset, right)) / depth - x;
      const dy = (focal * dot(offset, up)) / depth - y;
      const gap = Math.max(dx * dx + dy * dy, dotRadius * dotRadius);
      if (depth > 0 && (gap < leastGap || (gap === leastGap && depth < leastDepth))) {
        [row, leastGap, leastDepth] = [i / 3, gap, depth];
      }
    }
    return row;
  }
}
