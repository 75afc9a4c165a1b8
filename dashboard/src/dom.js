// Builds elements. Strings only ever become text nodes, so that users' text cannot be markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(setAttributes(document.createElement(tag), attributes), children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(setAttributes(element, attributes), children);
}

/**
 * Null, undefined and false remove an attribute.
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
  return element;
}

/**
 * Leaves equal text alone, which keeps a selection and keeps a live region quiet.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Shows what a message has between backticks as code.
 * @param {string} text
 * @returns {Child[]}
 */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/**
 * Returns a function that redraws the element's children, but only when its arguments differ
 * from the last. So a live update disturbs no focus or selection in what has not changed.
 * @template {unknown[]} Data
 * @param {Element} element
 * @param {(...data: Data) => Child[]} draw
 * @returns {(...data: Data) => void}
 */
export function redrawer(element, draw) {
  let drawn = "";
  return (...data) => {
    const wanted = JSON.stringify(data);
    if (wanted !== drawn) fill(element, draw(...data));
    drawn = wanted;
  };
}

/**
 * @param {Attributes} attributes
 * @param {() => void} onClick
 * @param {Child[]} children
 */
export function button(attributes, onClick, ...children) {
  const element = h("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", onClick);
  return element;
}
