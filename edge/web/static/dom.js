// DOM construction and basic controls. Strings always become text nodes, so user text is never parsed as markup.

import { VERDICT_LABELS } from "./format.js";

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "line", "polyline", "text"]);

/** Hyperscript: h("button.primary", { onclick }, "Teach"). The attributes are optional, and the default tag is div. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Replace the children of `element` and return it. Arrays are flattened; null, undefined and false are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const ICON_PATHS = {
  ok: "M4 13l5.500 5.500L20 6",
  nok: "M5 5l14 14M19 5L5 19",
  error: "M12 3L2 20.500h20zM12 10v5M12 17.500v.1",
  idle: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7v5l3 2",
  live: "M3 5h18v12H3zM8 21h8M7 11h2l2-3 2 6 2-3h2",
  history: "M3.500 12a8.500 8.500 0 103-6.500L3.500 8M3.500 3.500V8H8M12 7.500V12l3 2",
  review: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.500 3h5l1.500-3h5",
  gallery: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
  threshold: "M4 20v-6M8 20V8M12 21V3M16 20v-4M20 20v-9",
  recipes: "M12 3l9 5-9 5-9-5zM3 12l9 5 9-5M3 16l9 5 9-5",
  setup: "M4 7h9M17 7h3M4 17h3M11 17h9M15 4.500v5M9 14.500v5",
  camera: "M3 7h4l2-2.500h6L17 7h4v12H3zM12 9.500a3.500 3.500 0 100 7 3.500 3.500 0 000-7z",
  user: "M12 4a4 4 0 100 8 4 4 0 000-8zM4.500 20.500a7.500 6 0 0115 0",
  upload: "M12 16V4M7 9l5-5 5 5M4 15v5h16v-5",
  download: "M12 4v12M7 11l5 5 5-5M4 15v5h16v-5",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  undo: "M8 4L3 9l5 5M3 9h12a5.500 5.500 0 010 11h-4",
  print: "M7 8V3h10v5M7 17H3V8h18v9h-4M7 13h10v8H7z",
  arrow: "M4 12h16M14 6l6 6-6 6",
};

export const renderIcon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICON_PATHS[name] }));

/** Return a button that is inert while `handler` runs, so that a double tap triggers it once. */
export function renderButton(classes, handler, ...content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  const onclick = async () => {
    button.inert = true;
    try {
      await handler();
    } finally {
      button.inert = false;
    }
  };
  const button = h(`button${classes}`, { type: "button", onclick, ...attributes }, content);
  return button;
}

/** Return a row of buttons of which one is pressed. `options` is a list of [value, content]. */
export function renderToggleGroup(options, initialValue, onSelect) {
  const group = h(".toggle-group");
  const selectValue = (value) => {
    renderOptions(value);
    return onSelect(value);
  };
  const renderOptions = (selectedValue) =>
    setChildren(
      group,
      options.map(([value, content]) =>
        renderButton("", () => selectValue(value), { "aria-pressed": value === selectedValue }, content),
      ),
    );
  return renderOptions(initialValue);
}

export function renderSelect(options, selectedValue = "") {
  return h(
    "select",
    options.map(([value, text]) => h("option", { value, selected: value === selectedValue }, text)),
  );
}

export function renderFileButton(content, inputAttributes, onFiles) {
  const onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) return onFiles(files);
  };
  const input = h("input", { type: "file", hidden: true, onchange, ...inputAttributes });
  return [renderButton("", () => input.click(), renderIcon("upload"), content), input];
}

export const renderField = (label, input) => h("label.field", h("span", label), input);
export const renderCard = (title, ...content) => h("section.card", title && h("h2", title), content);
export const renderHeading = (title, ...actions) => h(".heading", h("h1", title), h(".row", actions));
export const renderEmptyState = (text) => h("p.empty", text);
export const renderBadge = (verdict) => h(`span.badge.${verdict}`, renderIcon(verdict), VERDICT_LABELS[verdict]);

/** Return a description list of [name, value] pairs. Falsy entries are skipped. */
export const renderProperties = (pairs) =>
  h(
    "dl.properties",
    pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
