// The request that the page sends, and the same request as curl and as Python.

import { read, write } from "./json.js";

/** The kinds of constraint, by their field in /v1/models/NAME/SCHEMA. */
export const KINDS = {
  schema: { label: "JSON Schema", field: "json", isJson: true },
  choices: { label: "Choices", field: "choice", isJson: true },
  regex: { label: "Regular expression", field: "regex", isJson: false },
  grammar: { label: "Grammar", field: "grammar", isJson: false },
};

/** The fields that select a schema. One that is declared and not edited needs only its name. Throws SyntaxError. */
export function schemaFields({ model, name, kind, text }) {
  if (name) return { model: `${model}/${name}`, structured_outputs: {} };
  const { field, isJson } = KINDS[kind];
  if (isJson) JSON.parse(text);
  return { model, structured_outputs: { [field]: isJson ? read(text) : text } };
}

export function chatRequest(schema, { text, image }, wantsConfidence) {
  const { model, structured_outputs } = schemaFields(schema);
  const parts = [{ type: "image_url", image_url: { url: image } }, ...(text ? [{ type: "text", text }] : [])];
  const messages = [...(schema.name ? [] : opening(schema)), { role: "user", content: image ? parts : text }];
  if (wantsConfidence) structured_outputs.confidence = true;
  if (!schema.name && schema.examples.length && schema.kind === "schema" && schema.text.includes('"x-quote"')) {
    structured_outputs.quote_from = -1;
  }
  return { model, messages, temperature: 0, structured_outputs };
}

/** The messages that the server puts before the document if the schema is declared. */
function opening({ instructions, examples }) {
  const turns = examples.flatMap((each) => [
    { role: "user", content: each.get("input") },
    { role: "assistant", content: each.get("output") },
  ]);
  return instructions ? [{ role: "system", content: instructions }, ...turns] : turns;
}

export function asCurl(baseUrl, request, needsKey) {
  return [
    `curl '${baseUrl.replaceAll("'", "%27")}/chat/completions' \\`,
    ...(needsKey ? ['  -H "Authorization: Bearer $TRUECAST_API_KEY" \\'] : []),
    "  -H 'Content-Type: application/json' --data-binary @- <<'END'",
    write(request),
    "END",
  ].join("\n");
}

export function asPython(baseUrl, { structured_outputs, ...standard }, needsKey) {
  const words = { true: "True", false: "False", null: "None" };
  const fields = Object.entries({ ...standard, extra_body: { structured_outputs } });
  return [
    ...(needsKey ? ["import os", ""] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${write(baseUrl)}, api_key=${needsKey ? 'os.environ["TRUECAST_API_KEY"]' : '"unused"'})`,
    "reply = client.chat.completions.create(",
    ...fields.map(([name, value]) => `  ${name}=${write(value, words, "  ")},`),
    ")",
    "choice = reply.choices[0]",
    "print(choice.message.content)",
    "print(choice.model_extra)  # confidence, quotes and overrides",
  ].join("\n");
}
