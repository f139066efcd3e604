// JSON as it was written. JSON.parse cannot read the beginning of an answer, rounds long numbers, drops the 0 of 1.10,
// and moves a key such as "2" to the front.

const TOKEN = /"([^"\\]*(?:\\.[^"\\]*)*)("|\\?$)|[{}[\]]|[^\s{}[\],:"]+/g;
const HALF_AN_ESCAPE = /(?<!\\)((?:\\\\)*)\\u[0-9a-fA-F]{0,3}$/;

/** A number, true, false or null, in its own spelling. */
export class Literal {
  constructor(text) {
    this.text = text;
  }
}

/** Read valid JSON, or any beginning of it. An object becomes a Map. */
export function read(text) {
  const open = [[]];
  let key = null;
  for (const [token, characters, end] of text.matchAll(TOKEN)) {
    if (token === "}" || token === "]") {
      open.pop();
      continue;
    }
    const parent = open.at(-1);
    const value = valueOf(token, characters, end === '"');
    if (Array.isArray(parent)) parent.push(value);
    else if (key === null) key = value;
    else {
      parent.set(key, value);
      key = null;
    }
    if (token === "{" || token === "[") open.push(value);
  }
  return open[0][0];
}

function valueOf(token, characters, isClosed) {
  if (token === "{") return new Map();
  if (token === "[") return [];
  if (characters === undefined) return new Literal(token);
  return JSON.parse(`"${isClosed ? characters : characters.replace(HALF_AN_ESCAPE, "$1")}"`);
}

const LINE_LENGTH = 76;

/** Write a value as indented JSON. `words` has other spellings for true, false and null. `key` comes first on its line. */
export function write(value, words = {}, indent = "", key = "") {
  if (typeof value === "string") return JSON.stringify(value);
  if (value instanceof Literal || typeof value !== "object") {
    const text = value.text ?? String(value);
    return words[text] ?? text;
  }
  const inner = `${indent}  `;
  const [start, end] = Array.isArray(value) ? "[]" : "{}";
  const items = Array.isArray(value)
    ? value.map((each) => write(each, words, inner))
    : [...(value instanceof Map ? value : Object.entries(value))].map(
        ([name, each]) => `${JSON.stringify(name)}: ${write(each, words, inner, `"${name}": `)}`,
      );
  const line = start + items.join(", ") + end;
  if (indent.length + key.length + line.length <= LINE_LENGTH && !line.includes("\n")) return line;
  return items.length ? `${start}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${end}` : line;
}

export const childPointer = (pointer, key) => `${pointer}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;
