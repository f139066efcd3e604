// The server's public API. Its address is relative to the page's, so that both work under a gateway's prefix.

import { read, write } from "./json.js";

export const BASE_URL = new URL("v1", document.baseURI).href;

export class ApiError extends Error {
  constructor({ message, param }, status) {
    super(message);
    Object.assign(this, { param, status });
  }
}

export class Api {
  key = "";

  /** `askForKey` is called when the server refuses the key. It resolves to whether the user has given another. */
  constructor(askForKey) {
    this.askForKey = askForKey;
  }

  /** By name: each model's declared schemas, and whether it takes others too. */
  async models() {
    const models = new Map();
    const listed = (await (await this.#send("models")).json()).data;
    const ids = listed.filter((each) => !each.alias_of).map((each) => each.id);
    for (const id of ids) {
      const [name, schema] = await this.#divided(id, ids);
      if (!models.has(name)) models.set(name, { schemas: [], takesAnySchema: false });
      if (schema) models.get(name).schemas.push(schema);
      else models.get(name).takesAnySchema = true;
    }
    return models;
  }

  /** The model and the schema that a listed name selects. A model's own name may have a slash too, as on the hub. */
  async #divided(id, ids) {
    const [, model, name] = id.match(/^(.+)\/(.+)$/) ?? [];
    if (!model) return [id];
    if (ids.includes(model)) return [model, name];
    try {
      return (await this.declaredSchema(model, name)).has("schema_digest") ? [model, name] : [id];
    } catch (error) {
      if (error.status === 404) return [id]; // a folder such as ./model, which a URL cannot spell
      throw error;
    }
  }

  async declaredSchema(model, name) {
    const path = ["models", ...model.split("/"), name].map(encodeURIComponent).join("/");
    return read(await (await this.#send(path)).text());
  }

  async check(fields) {
    return (await this.#send("check", fields)).json();
  }

  /** Yield the events of a chat's stream. */
  async *stream(request, signal) {
    const streamed = { ...request, stream: true, stream_options: { include_usage: true } };
    const response = await this.#send("chat/completions", streamed, signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const lines = (unfinished + piece.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines.filter((each) => each.startsWith("data: {"))) {
        const event = JSON.parse(line.slice("data: ".length));
        if (event.error) throw new ApiError(event.error);
        yield event;
      }
    }
  }

  async #send(path, body, signal) {
    const headers = this.key ? { authorization: `Bearer ${this.key}` } : {};
    const post = body && { method: "POST", body: write(body), headers: { ...headers, "content-type": "application/json" } };
    const response = await fetch(`${BASE_URL}/${path}`, { headers, signal, ...post }).catch((error) => {
      throw signal?.aborted ? error : new ApiError({ message: "the server cannot be reached" });
    });
    if (response.ok) return response;
    if (response.status === 401 && (await this.askForKey())) return this.#send(path, body, signal);
    const refusal = await response.json().catch(() => null); // a gateway's error need not be JSON
    const error = refusal?.error?.message ? refusal.error : { message: `the reply has the status ${response.status}` };
    throw new ApiError(error, response.status);
  }
}
