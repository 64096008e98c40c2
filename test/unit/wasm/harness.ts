import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { readWasmConfig } from "../../../src/config/areas/wasm.ts";
import { DEFAULT_FLAGS } from "../../../src/config/default-flags.ts";
import { loadContext } from "../../../src/config/load.ts";
import { startWasm } from "../../../src/wasm/index.ts";
import { findEnvoyType } from "../../../src/wire/envoy-schema.ts";
import { ECDS } from "../../../src/wire/type-urls.ts";
import { startApp } from "../../support/http.ts";
import { testRuntime } from "../../support/runtime.ts";
import { temporaryDirectory } from "../../support/temporary.ts";
import { wasmExtension } from "../../support/wasm.ts";

function decode(typeUrl, bytes) {
  const type = findEnvoyType(typeUrl);
  return type.toObject(type.decode(bytes));
}

/** The filter in an extension config, as Envoy's own schema reads it. */
export function filterIn(body) {
  const { type_url, value } = decode(ECDS, body).typed_config;
  return { type: type_url.replace(/.*filters\./, ""), ...decode(type_url, value) };
}

export async function startRewriter(t, { env = {}, directory = temporaryDirectory(t), ...runtimeOptions } = {}) {
  const variables = { INSTANCE_IP: "127.0.0.1", WASM_HTTP_REQUEST_MAX_RETRIES: "1", ...env };
  const config = {
    ...readWasmConfig(loadContext(DEFAULT_FLAGS, variables, {})),
    directories: [join(directory, "data"), join(directory, "spare")],
  };
  const [runtime, savedFiles] = [testRuntime(runtimeOptions), new Set()];
  const wasm = await startWasm(config, { filesInUse: () => savedFiles }, runtime);
  t.onTestFinished(() => wasm.stop());
  const rewrite = (url, { name = "plugin", ...options } = {}) => wasm.rewrite(wasmExtension(name, url, options).body);
  return {
    wasm,
    runtime,
    directory,
    savedFiles,
    rewrite,
    /** The module that Envoy would load. */
    async fetch(url, options = {}) {
      const { file } = await rewrite(url, options);
      expect(wasm.failures()).toEqual([]);
      return readFileSync(file);
    },
    /** What status says of a fetch that must fail. */
    async failure(url, options = {}) {
      expect(await rewrite(url, options)).toMatchObject({ failed: true });
      const [{ message }] = wasm.failures();
      wasm.retain(new Set());
      return message;
    },
  };
}

/** Serves `paths`, each a body or a handler, and keeps the `requests` that it gets. */
export async function startServer(t, paths = {}) {
  const requests = [];
  const port = await startApp(t, (request, response) => {
    requests.push(request);
    const found = paths[new URL(request.url, "http://any").pathname];
    if (typeof found === "function") found(request, response);
    else response.writeHead(found ? 200 : 404).end(found);
  });
  return { paths, requests, host: `127.0.0.1:${port}`, url: (path) => `http://127.0.0.1:${port}${path}` };
}
