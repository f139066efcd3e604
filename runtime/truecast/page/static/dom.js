export const byId = (id) => document.getElementById(id);

/** An element with these properties. A child that is a string becomes text, and one that is false or null is left out. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

export const note = (tone, ...children) => element("p", { className: `note ${tone}` }, ...children);

/** The words of a message, with what it has in backticks as code. */
export const withCode = (message) =>
  message.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const pointerList = (pointers) =>
  pointers.flatMap((each, index) => [index > 0 && ", ", element("code", {}, each || "the whole")]);
