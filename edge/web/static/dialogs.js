// Modal dialogs and toasts.

import { h, renderButton, renderField, renderIcon } from "./dom.js";

const TOAST_DURATION_MS = 8000;
const ACTION_TOAST_DURATION_MS = 30_000;

/** Show a dialog. `dialog.closed` resolves with the value given to `dialog.finish`, or undefined if dismissed. */
export function openDialog(classes, title, ...content) {
  const closeButton = renderButton(".ghost.square", () => dialog.close(), { "aria-label": "Close" }, renderIcon("nok"));
  const dialog = h(`dialog${classes}`, { "aria-label": title }, h("header", h("h1", title), closeButton), content);
  let returnValue;
  dialog.finish = (value) => {
    returnValue = value;
    dialog.close();
  };
  dialog.closed = new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(returnValue);
    }),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const renderCancelButton = () =>
  h("button", { type: "button", onclick: (event) => event.target.closest("dialog").close() }, "Cancel");

/** Resolve with true if the user taps `actionLabel`, and with undefined otherwise. */
export function confirmAction(title, text, actionLabel) {
  const confirmButton = renderButton(".primary", () => dialog.finish(true), actionLabel);
  const dialog = openDialog("", title, h("p", text), h("footer", renderCancelButton(), confirmButton));
  return dialog.closed;
}

/** Resolve with the trimmed text, or with undefined if the dialog was cancelled. */
export function promptText(title, fieldLabel, value = "") {
  const input = h("input", { value, required: true, maxlength: 64, autofocus: true });
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.finish(input.value.trim());
  };
  const footer = h("footer", renderCancelButton(), h("button.primary", "Continue"));
  const dialog = openDialog("", title, h("form", { onsubmit }, renderField(fieldLabel, input), footer));
  return dialog.closed;
}

export const dismissToast = () => document.querySelector(".toast")?.remove();

/** Show a message at the bottom of the screen. It is a popover, so that it also appears above a modal dialog. */
export function showToast(text, { isError = false, action = null } = {}) {
  dismissToast();
  const toast = h(
    isError ? ".toast.failed" : ".toast",
    { popover: "manual", role: "alert" },
    renderIcon(isError ? "error" : "ok"),
    h("span", text),
    action,
    renderButton(".ghost.square", () => toast.remove(), { "aria-label": "Dismiss" }, renderIcon("nok")),
  );
  document.body.append(toast);
  toast.showPopover();
  setTimeout(() => toast.remove(), action ? ACTION_TOAST_DURATION_MS : TOAST_DURATION_MS);
}
