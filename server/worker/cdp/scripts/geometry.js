// Rectangles, as {left, top, right, bottom}, and the matrices that take them to the screen.

export function rectOf(left, top, width, height) {
  return { left, top, right: left + width, bottom: top + height };
}

export function intersect(a, b) {
  return {
    left: Math.max(a.left, b.left),
    top: Math.max(a.top, b.top),
    right: Math.min(a.right, b.right),
    bottom: Math.min(a.bottom, b.bottom),
  };
}

export function unite(a, b) {
  return {
    left: Math.min(a.left, b.left),
    top: Math.min(a.top, b.top),
    right: Math.max(a.right, b.right),
    bottom: Math.max(a.bottom, b.bottom),
  };
}

export function area({ left, top, right, bottom }) {
  return right > left && bottom > top ? (right - left) * (bottom - top) : 0;
}

export function overlap(a, b) {
  return area(intersect(a, b)) > 0;
}

export function holds(rect, { x, y }) {
  return x >= rect.left && x < rect.right && y >= rect.top && y < rect.bottom;
}

export function rounded({ left, top, right, bottom }) {
  const { round } = Math;
  return { left: round(left), top: round(top), right: round(right), bottom: round(bottom) };
}

/** The pixel that a client clicks. */
export function centre({ left, top, right, bottom }) {
  return { x: Math.floor((left + right) / 2), y: Math.floor((top + bottom) / 2) };
}

/** What `rect` has on each side of `hole`. The four overlap, and some may be empty. */
export function around(rect, hole) {
  return [
    { ...rect, bottom: Math.floor(hole.top) },
    { ...rect, top: Math.ceil(hole.bottom) },
    { ...rect, right: Math.floor(hole.left) },
    { ...rect, left: Math.ceil(hole.right) },
  ];
}

export function mapPoint(m, { x, y }) {
  const w = m.m14 * x + m.m24 * y + m.m44;
  return { x: (m.m11 * x + m.m21 * y + m.m41) / w, y: (m.m12 * x + m.m22 * y + m.m42) / w };
}

/** The bounding box of the mapped rectangle. */
export function mapRect(matrix, { left, top, right, bottom }) {
  const corners = [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
  return corners
    .map(([x, y]) => mapPoint(matrix, { x, y }))
    .map(({ x, y }) => rectOf(x, y, 0, 0))
    .reduce(unite);
}

/** The projection of a `width` by `height` rectangle onto a quadrilateral, given clockwise. */
export function projection(width, height, [x0, y0, x1, y1, x2, y2, x3, y3]) {
  const skewX = x0 - x1 + x2 - x3;
  const skewY = y0 - y1 + y2 - y3;
  const determinant = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
  const g = (skewX * (y3 - y2) - skewY * (x3 - x2)) / determinant;
  const h = (skewY * (x1 - x2) - skewX * (y1 - y2)) / determinant;
  return new DOMMatrix([
    ...[x1 - x0 + g * x1, y1 - y0 + g * y1, 0, g],
    ...[x3 - x0 + h * x3, y3 - y0 + h * y3, 0, h],
    ...[0, 0, 1, 0],
    ...[x0, y0, 0, 1],
  ]).scale(1 / width, 1 / height);
}

/** As the API gives it. */
export function listed({ left, top, right, bottom }) {
  return [left, top, right - left, bottom - top];
}
