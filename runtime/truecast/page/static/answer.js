// Showing an answer, from its first token to how it ended.

import { byId, counted, element, note, pointerList, withCode } from "./dom.js";
import { childPointer, Literal, read } from "./json.js";

const DOUBTFUL = 0.9; // `truecast batch` asks for a review below this, unless it is given thresholds

/** What has arrived of one answer. */
export class Answer {
  content = "";
  reasoning = "";
  usage = null;
  /** The last choice of the stream, which has the confidences, quotes and overrides. */
  ending = null;

  constructor(isJson) {
    this.isJson = isJson;
  }

  add({ choices: [choice], usage }) {
    this.content += choice?.delta.content ?? "";
    this.reasoning += choice?.delta.reasoning ?? "";
    this.ending = choice?.finish_reason ? choice : this.ending;
    this.usage = usage ?? this.usage;
  }
}

/** `pointAt` takes a field's pointer, or null, and returns the mark of its quote. */
export function showAnswer(answer, pointAt) {
  byId("thinking").hidden = !answer.reasoning;
  byId("thoughts").textContent = answer.reasoning;
  byId("text").textContent = answer.content;
  const value = answer.isJson ? read(answer.content) : answer.content;
  const { field_confidence = {}, quotes = {}, overridden_fields = [] } = answer.ending ?? {};
  const overridden = new Set(overridden_fields);

  function field(name, value, pointer) {
    const members = membersOf(value);
    const row = element(
      "div",
      { className: "row" },
      element("span", { className: "name" }, name),
      element(
        "span",
        { className: "value" },
        members.length === 0 && shown(value),
        pointer in quotes && quoteButton(name, pointer, pointAt),
        overridden.has(pointer) && element("span", { className: "badge warning" }, "overridden"),
      ),
      pointer in field_confidence && confidence(field_confidence[pointer]),
    );
    return element("li", {}, row, members.length > 0 && list(members, pointer));
  }
  const list = (members, pointer) =>
    element("ul", {}, members.map(([key, name, each]) => field(name, each, childPointer(pointer, key))));

  const top = membersOf(value);
  if (top.length) byId("fields").replaceChildren(list(top, ""));
  else if (answer.ending && value !== undefined) byId("fields").replaceChildren(element("ul", {}, field("answer", value, "")));
  else byId("fields").replaceChildren(element("p", {}, typeof value === "string" && value));
}

/** The key, the name and the value of each member. */
function membersOf(value) {
  if (value instanceof Map) return [...value].map(([key, each]) => [key, key, each]);
  return Array.isArray(value) ? value.map((each, index) => [index, `item ${index + 1}`, each]) : [];
}

function shown(value) {
  if (typeof value === "string" && value) return element("bdi", {}, value);
  const text = value instanceof Literal ? value.text : value instanceof Map ? "{}" : JSON.stringify(value);
  return element("span", { className: "literal" }, text);
}

function quoteButton(name, pointer, pointAt) {
  const [point, leave] = [() => pointAt(pointer), () => pointAt(null)];
  const events = { onmouseenter: point, onfocus: point, onmouseleave: leave, onblur: leave };
  const onclick = () => point()?.scrollIntoView({ block: "center" });
  const ariaLabel = `Show the quote of ${name} in the document`;
  return element("button", { className: "badge quote", ariaLabel, onclick, ...events }, "quote");
}

function confidence(probability) {
  const bar = element("span", { className: "meter" });
  bar.style.setProperty("--share", probability);
  const className = probability < DOUBTFUL ? "confidence doubtful" : "confidence";
  const percent = `${Math.floor(probability * 100 + 1e-9)}%`; // so that 100% is never a doubt that was rounded away
  return element("span", { className, title: "The model's confidence" }, bar, percent);
}

/** Say whether the answer can be used. `failure` is why it ended early, if it did. */
export function showEnding({ ending, usage }, failure, seconds) {
  const { finish_reason, force_closed, overridden_fields = [], dropped_keys = [] } = ending ?? {};
  const isWhole = !failure && finish_reason === "stop";
  const cause = failure ?? (ending ? "it was cut short at the token limit" : "the connection ended early");
  const notes = [
    isWhole
      ? note("good", "The answer matches its schema.")
      : note("error", "There is no valid answer: ", withCode(cause), "."),
    force_closed && note("warning", "It reached the token limit, so the server made up its ending."),
    overridden_fields.length > 0 &&
      note("warning", "The schema overruled the model at ", pointerList(overridden_fields), ". Check what it wrote there."),
    dropped_keys.length > 0 && note("warning", "Keys that the schema lacks were dropped: ", pointerList(dropped_keys), "."),
  ];
  byId("outcome").replaceChildren(...notes.filter(Boolean));
  byId("fields").classList.toggle("unusable", !isWhole);
  byId("usage").textContent = usage
    ? `${counted(usage.completion_tokens, "token")} in ${seconds.toFixed(1)} s, after a prompt of ` +
      `${usage.prompt_tokens.toLocaleString("en")} (${usage.prompt_tokens_details.cached_tokens.toLocaleString("en")} cached)`
    : "";
}

export function showWaiting() {
  byId("outcome").replaceChildren(note("waiting", "The model is answering…"));
  byId("fields").classList.remove("unusable");
  byId("usage").textContent = "";
}
