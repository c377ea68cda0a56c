// Turns a mouse, a trackpad or fingers into calls of orbit(dx, dy), pan(dx, dy), zoom(factor, place), grab(place) as
// a pan begins, point(place), where null means nowhere, and tap(place) for a click too.

const TAP_PIXELS = 6; // a finger that moves less has tapped
const ZOOM_A_PIXEL = { wheel: 0.002, trackpadPinch: 0.01 };
const PIXELS_A_LINE = 33;

function watchGestures(canvas, { orbit, pan, zoom, grab, point, tap }) {
  const held = new Map(); // each pressed pointer's last place
  let travelled = 0;

  function placeOf(event) {
    const box = canvas.getBoundingClientRect();
    return [event.clientX - box.left - box.width / 2, box.top + box.height / 2 - event.clientY];
  }
  const pans = (event) => event.shiftKey || event.buttons > 1;

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId); // so that a drag goes on, and ends, outside the canvas too
    held.set(event.pointerId, placeOf(event));
    travelled = held.size > 1 ? Infinity : 0;
    if (pans(event)) grab(placeOf(event));
  };

  canvas.onpointermove = (event) => {
    const [from, to] = [held.get(event.pointerId), placeOf(event)];
    if (!from) return point(to);
    held.set(event.pointerId, to);
    const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    travelled += Math.hypot(dx, dy);
    point(null);
    const other = [...held.values()].find((place) => place !== to);
    if (!other) return (pans(event) ? pan : orbit)(dx, dy);
    const spread = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
    pan(dx / 2, dy / 2);
    zoom(spread(to) / spread(from), [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2]);
  };

  canvas.onpointerup = canvas.onpointercancel = (event) => {
    held.delete(event.pointerId);
    if (event.type === "pointerup" && !event.button && travelled < TAP_PIXELS) tap(placeOf(event));
  };

  canvas.onpointerleave = () => point(null);

  canvas.oncontextmenu = (event) => event.preventDefault();

  function onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_A_LINE);
    const rate = event.ctrlKey ? ZOOM_A_PIXEL.trackpadPinch : ZOOM_A_PIXEL.wheel; // browsers send a pinch so
    zoom(Math.exp(clamp(-rate * pixels, -1, 1)), placeOf(event));
    point(placeOf(event));
  }
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
