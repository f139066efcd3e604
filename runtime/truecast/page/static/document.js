// The document: its text or image, and the highlights of its quotes. Those are in a layer behind the text box.

import { byId, element, withCode } from "./dom.js";

const MAX_FILE_BYTES = 6 << 20; // as an image, this fills a request's body
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const UTF16_MARKS = { "255,254": "utf-16le", "254,255": "utf-16be" };

export class DocumentEditor {
  #box = byId("document");
  #image = null;
  #marks = [];

  /** `onChange` must call `highlight`, which also gives the box the height of its text. */
  constructor(onChange) {
    this.onChange = onChange;
    this.#box.addEventListener("input", () => this.#changed());
    byId("open").addEventListener("click", () => byId("file").click());
    byId("file").addEventListener("change", ({ target }) => this.#open(target.files).then(() => (target.value = "")));
    byId("remove-image").addEventListener("click", () => {
      this.set(this.#box.value);
      this.#box.focus();
    });
    this.#box.addEventListener("paste", (event) => {
      // A spreadsheet's cells are on the clipboard both as text and as a picture.
      if (!event.clipboardData.types.includes("text/plain")) this.#open(event.clipboardData.files);
    });
    for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, (event) => this.#drag(event));
    this.highlight({});
  }

  get value() {
    return { text: this.#box.value, image: this.#image };
  }

  set(text, image = null) {
    [this.#box.value, this.#image] = [text, image];
    byId("figure").hidden = !image;
    if (image) byId("image").src = image;
    byId("sheet").scrollTop = 0;
    this.#changed();
  }

  askForDocument() {
    showError("Give a document first.");
    this.#box.focus();
  }

  /** `quotes` has each field's span, in code points. Spans may overlap. */
  highlight(quotes) {
    const spans = Object.entries(quotes);
    const text = spans.length ? Array.from(this.#box.value) : [this.#box.value];
    const edges = [...new Set([0, text.length, ...spans.flatMap(([, span]) => [span.start, span.end])])];
    this.#marks = [];
    const pieces = edges.sort((a, b) => a - b).map((at, index) => {
      const piece = text.slice(at, edges[index + 1]).join("");
      const pointers = spans.filter(([, span]) => span.start <= at && at < span.end).map(([pointer]) => pointer);
      if (!pointers.length) return piece;
      this.#marks.push({ pointers, mark: element("mark", {}, piece) });
      return this.#marks.at(-1).mark;
    });
    byId("marks").replaceChildren(...pieces, "\n");
  }

  /** Set the quote of this field off from the others, and return its first mark. */
  pointAt(pointer) {
    for (const { pointers, mark } of this.#marks) mark.classList.toggle("current", pointers.includes(pointer));
    return this.#marks.find(({ pointers }) => pointers.includes(pointer))?.mark;
  }

  #changed() {
    byId("document-error").hidden = true;
    this.onChange();
  }

  #drag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("document-card").classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") this.#open(event.dataTransfer.files);
  }

  async #open([file, ...others]) {
    if (!file) return;
    try {
      if (others.length) throw new Error("the page takes one file at a time; `truecast batch` takes a folder");
      if (file.size > MAX_FILE_BYTES) throw new Error(`it is larger than ${MAX_FILE_BYTES >> 20} MiB`);
      if (IMAGE_TYPES.includes(file.type)) this.set("", await dataUrl(file));
      else this.set(await textOf(file));
    } catch (error) {
      showError(`Cannot open ${file.name}: `, ...withCode(error.message), ".");
    }
  }
}

function showError(...words) {
  byId("document-error").replaceChildren(...words);
  byId("document-error").hidden = false;
}

async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const text = new TextDecoder(UTF16_MARKS[bytes.subarray(0, 2)] ?? "utf-8").decode(bytes);
  if (text.startsWith("%PDF-")) throw new Error("the page reads no PDF. Paste its text, or give it to `truecast ask`");
  if (/[\0\ufffd]/.test(text)) throw new Error("it is neither text in UTF-8 nor a PNG, JPEG, WebP or GIF image");
  return text;
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    Object.assign(reader, { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
}
