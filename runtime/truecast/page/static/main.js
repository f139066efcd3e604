// Joins the page's parts, and runs a request.

import { Answer, showAnswer, showEnding, showWaiting } from "./answer.js";
import { Api, BASE_URL } from "./api.js";
import { DocumentEditor } from "./document.js";
import { byId } from "./dom.js";
import { asCurl, asPython, chatRequest } from "./request.js";
import { SAMPLE_DOCUMENT } from "./samples.js";
import { SchemaEditor } from "./schema.js";
import { connectTabs } from "./tabs.js";

const SNIPPETS = { curl: asCurl, python: asPython };

const api = new Api(() => askForKey(api.key ? "The server refused that key." : "This server needs one."));
const source = new DocumentEditor(showChange);
const schema = new SchemaEditor(api, showChange);
const withoutConfidence = new Set(); // the models whose engine cannot give it
let panel = byId("fields-panel");
let running = null;
let answered = null; // the inputs and the quotes of the answer that is shown

function askForKey(cause) {
  const dialog = byId("key-dialog");
  byId("key-cause").textContent = cause;
  dialog.returnValue = "";
  if (!dialog.open) dialog.showModal();
  byId("key").select();
  return new Promise((resolve) => {
    const closed = () => {
      if (dialog.returnValue) api.key = byId("key").value.trim();
      resolve(Boolean(dialog.returnValue));
    };
    dialog.addEventListener("close", closed, { once: true });
  });
}

async function connect() {
  byId("offline").hidden = true;
  try {
    schema.setModels(await api.models());
  } catch (error) {
    byId("offline").hidden = false;
    byId("offline-cause").textContent = `Cannot list the models: ${error.message}.`;
  }
}

function currentRequest() {
  const chosen = schema.value;
  if (!chosen) throw new Error("no schema is chosen");
  return chatRequest(chosen, source.value, !withoutConfidence.has(chosen.model));
}

const causeOf = (error) =>
  (error instanceof SyntaxError ? `the schema is not JSON: ${error.message}` : error.message).replace(/\.$/, "");

function showSnippet() {
  byId("copy").textContent = "Copy";
  if (!(panel.id in SNIPPETS)) return;
  try {
    panel.textContent = SNIPPETS[panel.id](BASE_URL, currentRequest(), Boolean(api.key));
  } catch (error) {
    panel.textContent = `# There is no request, because ${causeOf(error)}.`;
  }
}

function inputs() {
  const { model, text, instructions } = schema.value ?? {};
  return [source.value.text, source.value.image, model, text, instructions];
}

/** Keep an answer from passing for that of another document or schema. */
function showChange() {
  const isOutdated = Boolean(answered) && inputs().some((each, index) => each !== answered.inputs[index]);
  byId("outdated").hidden = !isOutdated;
  source.highlight(answered && !isOutdated ? answered.quotes : {});
  showSnippet();
}

async function run() {
  if (!source.value.text.trim() && !source.value.image) return source.askForDocument();
  const { signal } = (running = new AbortController());
  byId("run").textContent = "Stop";
  await schema.loading;
  const [answer, started] = [new Answer(schema.value?.kind === "schema"), performance.now()];
  const sent = inputs();
  let frame = null;
  const draw = () => {
    cancelAnimationFrame(frame);
    frame = null;
    showAnswer(answer, (pointer) => source.pointAt(pointer));
  };
  answered = null;
  showChange();
  showWaiting();
  draw();
  byId("answer-card").scrollIntoView({ block: "nearest" });
  let failure = null;
  try {
    for await (const event of events(signal)) {
      answer.add(event);
      frame ??= requestAnimationFrame(draw);
    }
  } catch (error) {
    failure = signal.aborted ? "you stopped it" : causeOf(error);
  }
  running = null;
  byId("run").textContent = "Run";
  draw();
  showEnding(answer, failure, (performance.now() - started) / 1000);
  answered = { inputs: sent, quotes: answer.ending?.quotes ?? {} };
  showChange();
}

async function* events(signal) {
  const model = schema.value?.model;
  try {
    yield* api.stream(currentRequest(), signal);
  } catch (error) {
    if (error.param !== "structured_outputs.confidence" || withoutConfidence.has(model)) throw error;
    withoutConfidence.add(model);
    yield* events(signal);
  }
}

async function copy() {
  getSelection().selectAllChildren(panel);
  try {
    await navigator.clipboard.writeText(panel.textContent);
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Press Ctrl + C"; // a browser gives the clipboard only to HTTPS and localhost
  }
}

connectTabs(byId("tabs"), (shown) => {
  panel = shown;
  byId("copy").hidden = panel.tagName !== "PRE";
  showSnippet();
});
byId("run").addEventListener("click", () => (running ? running.abort() : run()));
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || byId("key-dialog").open) return;
  event.preventDefault();
  if (!running) run();
});
byId("sample").addEventListener("click", () => {
  source.set(SAMPLE_DOCUMENT);
  schema.useSample();
});
byId("copy").addEventListener("click", copy);
byId("reconnect").addEventListener("click", connect);
byId("change-key").addEventListener("click", async () => (await askForKey("")) && connect());
connect();
