// Choosing and editing the schema, and showing what `truecast check` says of it.

import { byId, counted, element, note, pointerList, withCode } from "./dom.js";
import { write } from "./json.js";
import { KINDS, schemaFields } from "./request.js";
import { SAMPLE_CONSTRAINTS, SAMPLE_INSTRUCTIONS } from "./samples.js";

const TYPING_PAUSE_MS = 400;
const OWN = "/"; // no declared schema has it in its name

export class SchemaEditor {
  #models = new Map();
  #chosen = null;
  #edits = new Map();
  #timer;
  #checks = 0;

  /** It is settled once the schema that was chosen last is in the editor. */
  loading = Promise.resolve();

  constructor(api, onChange) {
    Object.assign(this, { api, onChange });
    byId("model").addEventListener("change", () => this.#listSchemas());
    byId("schema").addEventListener("change", () => this.#choose());
    byId("revert").addEventListener("click", () => this.#revert().then(() => byId("constraint").focus()));
    for (const id of ["constraint", "instructions"]) byId(id).addEventListener("input", () => this.#edited());
  }

  /** The schema, or null if none could be loaded. It has a `name` only while it is as the model declares it. */
  get value() {
    if (!this.#chosen) return null;
    const name = this.#edits.has(this.#chosen.id) ? null : this.#chosen.name;
    return { ...this.#chosen, name, text: byId("constraint").value, instructions: byId("instructions").value.trim() };
  }

  setModels(models) {
    this.#models = models;
    fill(byId("model"), [...models.keys()].map((name) => new Option(name, name)));
    this.#listSchemas();
  }

  useSample() {
    byId("schema").value = `${OWN}schema`;
    this.#choose();
  }

  #listSchemas() {
    const { schemas = [], takesAnySchema = false } = this.#models.get(byId("model").value) ?? {};
    const own = takesAnySchema ? Object.entries(KINDS) : [];
    const groups = [
      element("optgroup", { label: "Declared" }, schemas.map((name) => new Option(name, name))),
      element("optgroup", { label: "Your own" }, own.map(([kind, { label }]) => new Option(label, OWN + kind))),
    ];
    fill(byId("schema"), groups.filter((each) => each.children.length));
    byId("constraint").readOnly = byId("instructions").readOnly = byId("sample").hidden = !takesAnySchema;
    this.#choose();
  }

  #choose() {
    const loading = this.#fetch(byId("model").value, byId("schema").value).then(
      (chosen) => this.loading === loading && this.#show(chosen),
      (error) => this.loading === loading && this.#show(null, error),
    );
    return (this.loading = loading);
  }

  async #fetch(model, option) {
    if (!option) throw new Error("the server lists no model with a schema that you may use");
    if (option.startsWith(OWN)) {
      const kind = option.slice(OWN.length);
      const instructions = kind === "schema" ? SAMPLE_INSTRUCTIONS : "";
      return { id: option, model, kind, text: SAMPLE_CONSTRAINTS[kind], instructions, examples: [] };
    }
    const declared = await this.api.declaredSchema(model, option);
    const kind = Object.keys(KINDS).find((each) => declared.has(each));
    if (!kind) throw new Error(`the server does not have the schema ${option} yet`);
    const text = KINDS[kind].isJson ? write(declared.get(kind)) : declared.get(kind);
    const prompt = { instructions: declared.get("instructions") ?? "", examples: declared.get("examples") ?? [] };
    return { id: `${model}/${option}`, model, name: option, kind, text, ...prompt };
  }

  #show(chosen, error) {
    this.#chosen = chosen;
    const { text = "", instructions = "" } = { ...chosen, ...this.#edits.get(chosen?.id) };
    [byId("constraint").value, byId("instructions").value] = [text, instructions];
    byId("kind").textContent = KINDS[chosen?.kind ?? "schema"].label;
    byId("examples").textContent = chosen?.examples.length ? `and ${counted(chosen.examples.length, "example")}` : "";
    this.#changed(0);
    if (error) byId("verdict").replaceChildren(note("error", `No schema: ${error.message}.`));
  }

  #edited() {
    if (!this.#chosen) return;
    const edit = { text: byId("constraint").value, instructions: byId("instructions").value };
    if (Object.keys(edit).every((key) => edit[key] === this.#chosen[key])) this.#edits.delete(this.#chosen.id);
    else this.#edits.set(this.#chosen.id, edit);
    this.#changed(TYPING_PAUSE_MS);
  }

  #revert() {
    this.#edits.delete(this.#chosen.id);
    return this.#choose();
  }

  #changed(pause) {
    const number = ++this.#checks;
    byId("revert").hidden = !this.#edits.has(this.#chosen?.id);
    byId("verdict").ariaBusy = Boolean(this.#chosen);
    clearTimeout(this.#timer);
    if (this.#chosen) this.#timer = setTimeout(() => this.#check(number), pause);
    this.onChange();
  }

  async #check(number) {
    let shown;
    try {
      shown = verdict(await this.api.check(schemaFields(this.value)));
    } catch (error) {
      if (error instanceof SyntaxError) shown = [stated("Invalid", `The schema is not JSON: ${error.message}`)];
      else if (error.status === 400) shown = [stated("Invalid", withCode(error.message))];
      else shown = [note("warning", `It was not checked: ${error.message}.`)];
    }
    if (number !== this.#checks) return;
    byId("verdict").replaceChildren(...shown);
    byId("verdict").ariaBusy = false;
  }
}

/** Give a menu new options, and keep its choice if that is among them. */
function fill(select, options) {
  const before = select.value;
  select.replaceChildren(...options);
  if ([...select.options].some((each) => each.value === before)) select.value = before;
}

const TONES = { Exact: "good", Checked: "warning", Invalid: "error" };

const stated = (state, ...words) =>
  element("p", {}, element("span", { className: `badge ${TONES[state]}` }, state), " ", ...words);

function verdict({ state, error, checked, advice }) {
  if (error) {
    const place = error.pointer && [" at ", ...pointerList([error.pointer])];
    return [stated(state, withCode(error.message), place, ". ", withCode(error.hint ?? ""))];
  }
  const summary = checked.length
    ? stated(state, "Only the finished answer is tested for ", pointerList(checked), ".")
    : stated(state, "The grammar enforces all of it, token by token.");
  const items = [...Map.groupBy(advice, (each) => each.message)].map(([message, group]) =>
    element("li", {}, withCode(message), " ", pointerList(group.map((each) => each.pointer).filter(Boolean))),
  );
  return items.length ? [summary, element("ul", { className: "advice" }, items)] : [summary];
}
