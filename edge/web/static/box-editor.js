// An image with boxes that are drawn, moved and resized by touch. A box is [x, y, width, height] in image pixels.

import { h, setChildren } from "./dom.js";

const HANDLE_HIT_RADIUS_PX = 30; // in screen pixels, sized for a gloved finger
const MIN_BOX_SIZE_PX = 10; // in screen pixels; a shorter drag is ignored

const getCorners = ([x, y, width, height]) => [
  [x, y],
  [x + width, y],
  [x + width, y + height],
  [x, y + height],
];
const clamp = (value, max) => Math.max(0, Math.min(max, Math.round(value)));
const spanBox = ([ax, ay], [bx, by]) => [Math.min(ax, bx), Math.min(ay, by), Math.abs(ax - bx), Math.abs(ay - by)];

/**
 * Return an element whose `shapes` property is a list of { kind, box }. A drag outside all boxes draws a box of
 * `editor.kind`, which replaces the others if `single` is set. Only boxes of that kind can be dragged, so that one
 * kind can be drawn inside another. Without a `kind`, the editor is read-only.
 */
export function createBoxEditor(image, [imageWidth, imageHeight], shapes, options) {
  const { kind, single = false, onChange = () => {} } = options;
  const layer = h(kind ? "svg.boxes" : "svg.boxes.read-only", {
    viewBox: `0 0 ${imageWidth} ${imageHeight}`,
    "aria-label": "Drag to draw a box",
  });
  const editor = Object.assign(h(".viewport", image, layer), { shapes, kind, drawShapes });
  const getScale = () => layer.getScreenCTM()?.a || 1; // screen pixels per image pixel

  function drawShapes() {
    const renderHandle = ([cx, cy]) => h("circle", { cx, cy, r: 9 / getScale() });
    const renderShape = ({ kind, box }) =>
      h(
        `g.${kind}`,
        h("rect", { x: box[0], y: box[1], width: box[2], height: box[3] }),
        kind === editor.kind && getCorners(box).map(renderHandle),
      );
    setChildren(layer, editor.shapes.map(renderShape));
  }

  function getImagePoint(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(layer.getScreenCTM().inverse());
    return [clamp(x, imageWidth), clamp(y, imageHeight)];
  }

  /** Return the shape under `start` (null for a new box), and a function from the pointer position to its new box. */
  function startDrag(start) {
    const [startX, startY] = start;
    for (const shape of editor.shapes.filter((shape) => shape.kind === editor.kind).reverse()) {
      const [x, y, width, height] = shape.box;
      const corners = getCorners(shape.box);
      const distances = corners.map(([cornerX, cornerY]) => Math.hypot(cornerX - startX, cornerY - startY));
      const minDistance = Math.min(...distances);
      const isInside = startX >= x && startX <= x + width && startY >= y && startY <= y + height;
      const isNearerCenter = Math.hypot(x + width / 2 - startX, y + height / 2 - startY) < minDistance;
      const resizeBox = (point) => spanBox(corners[(distances.indexOf(minDistance) + 2) % 4], point);
      const moveBox = ([pointX, pointY]) => [
        clamp(x + pointX - startX, imageWidth - width),
        clamp(y + pointY - startY, imageHeight - height),
        width,
        height,
      ];
      if (minDistance * getScale() < HANDLE_HIT_RADIUS_PX && !(isInside && isNearerCenter)) return [shape, resizeBox];
      if (isInside) return [shape, moveBox];
    }
    return [null, (point) => spanBox(start, point)];
  }

  // Chromium treats a fast drag as a fling, even where nothing scrolls, and consumes the next tap to stop it.
  layer.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  layer.onpointerdown = (downEvent) => {
    if (!downEvent.isPrimary) return;
    layer.setPointerCapture(downEvent.pointerId);
    const initialShapes = editor.shapes;
    const [draggedShape, computeBox] = startDrag(getImagePoint(downEvent));
    const otherShapes = single ? [] : initialShapes.filter((shape) => shape !== draggedShape);
    layer.onpointermove = (moveEvent) => {
      if (!moveEvent.isPrimary) return;
      const box = computeBox(getImagePoint(moveEvent));
      const isTooSmall = Math.min(box[2], box[3]) < Math.max(1, MIN_BOX_SIZE_PX / getScale());
      editor.shapes = isTooSmall ? initialShapes : [...otherShapes, { kind: editor.kind, box }];
      drawShapes();
    };
    layer.onlostpointercapture = () => {
      layer.onpointermove = null;
      if (editor.shapes !== initialShapes) onChange();
    };
  };
  new ResizeObserver(drawShapes).observe(editor);
  return editor;
}
