import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { ECDS } from "../../src/wire/type-urls.ts";
import * as wire from "../../src/wire/wasm.ts";
import { OVER_ADS, resource, typed } from "./resources.ts";

export const HTTP_WASM = "envoy.extensions.filters.http.wasm.v3.Wasm";
export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

// Just enough of the WebAssembly binary format. Every count and constant here is below 64, and so one byte long.
const vector = (...items) => [items.length, ...items.flat()];
const name = (text) => vector(...Buffer.from(text));
const lengthOf = ({ length }) => (length < 128 ? [length] : [(length & 127) | 128, length >> 7]);
const section = (id, ...entries) => [id, ...lengthOf(vector(...entries)), ...vector(...entries)];
const [I32, FUNCTION, MEMORY, CALL, DROP, END] = [0x7f, 0, 2, 0x10, 0x1a, 0x0b];
const signature = (parameters, results) => [
  0x60,
  ...vector(...Array(parameters).fill(I32)),
  ...vector(...Array(results).fill(I32)),
];
const constant = (value) => [0x41, value];
const body = (...instructions) => vector(0, ...instructions.flat(), END);

/** A proxy-wasm module that adds the response header `x-wasm` with this short value. */
export function headerModule(value) {
  const [header, responseHeaders, keepGoing] = ["x-wasm", 2, 0];
  const callArguments = [responseHeaders, 0, header.length, header.length, value.length].flatMap(constant);
  return Buffer.from([
    ...Buffer.from("\0asm\x01\0\0\0"),
    ...section(1, signature(5, 1), signature(0, 0), signature(1, 1), signature(3, 1)),
    ...section(2, [...name("env"), ...name("proxy_add_header_map_value"), FUNCTION, 0]),
    ...section(3, 1, 2, 3),
    ...section(5, [0, 1]),
    ...section(
      7,
      [...name("memory"), MEMORY, 0],
      [...name("proxy_abi_version_0_2_1"), FUNCTION, 1],
      [...name("proxy_on_memory_allocate"), FUNCTION, 2],
      [...name("proxy_on_response_headers"), FUNCTION, 3],
    ),
    ...section(10, body(), body(constant(63)), body(callArguments, CALL, 0, DROP, constant(keepGoing))),
    ...section(11, [0, ...constant(0), END, ...name(header + value)]),
  ]);
}

/** A tar archive of `{ name: content }`. Its checksums are left blank. */
export function tar(files) {
  const blocks = Object.entries(files).flatMap(([path, content]) => {
    const header = Buffer.alloc(512);
    header.write(path);
    header.write(content.length.toString(8).padStart(11, "0"), 124);
    header.write("0", 156);
    header.write("ustar", 257);
    return [header, Buffer.from(content), Buffer.alloc(-content.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

const IMAGE_KINDS = {
  oci: [
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.oci.image.layer.v1.tar+gzip",
  ],
  docker: [
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.container.image.v1+json",
    "application/vnd.docker.image.rootfs.diff.tar.gzip",
  ],
  artifact: [
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.module.wasm.config.v1+json",
    "application/vnd.module.wasm.content.layer.v1+wasm",
  ],
};

export const descriptorOf = (mediaType, content) => ({
  mediaType,
  digest: `sha256:${sha256(content)}`,
  size: content.length,
});

/** An image that holds the module, in one of the three layouts: its `manifest` and its `blobs`. */
export function moduleImage(module, kind = "oci") {
  const [mediaType, configType, layerType] = IMAGE_KINDS[kind];
  const config = Buffer.from("{}");
  const layer = kind === "artifact" ? module : gzipSync(tar({ "README.md": "Not this.", "./plugin.wasm": module }));
  const contents = { config: descriptorOf(configType, config), layers: [descriptorOf(layerType, layer)] };
  const manifest = Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType, ...contents }));
  return { mediaType, manifest, blobs: [config, layer] };
}

export function pullSecret(registry, username, password) {
  return JSON.stringify({ auths: { [registry]: { username, password } } });
}

/** A Wasm filter's config with remote code, as istiod writes it for a WasmPlugin. */
export function remoteFilter(uri, { checksum = "nil", timeout = "30s", variables = {}, ...pluginFields } = {}) {
  const vm_config = {
    runtime: "envoy.wasm.runtime.v8",
    code: { remote: { http_uri: { uri, cluster: "_", timeout }, sha256: checksum } },
    environment_variables: { key_values: variables },
  };
  return { config: { name: "plugin", vm_config, ...pluginFields } };
}

export function wasmExtension(extensionName, uri, options = {}) {
  return resource(ECDS, { name: extensionName, typed_config: typed(HTTP_WASM, remoteFilter(uri, options)) });
}

/** The entry of a listener's filter list that takes its config from the extension of that name. */
export function discoveredFilter(extensionName) {
  const type_urls = [HTTP_WASM, "envoy.extensions.filters.http.rbac.v3.RBAC"].map((type) => typed(type)["@type"]);
  return { name: extensionName, config_discovery: { config_source: OVER_ADS, type_urls } };
}

/** Adds a field that the schema in our tests is too old to have. */
export function withFailurePolicy(extension, failurePolicy) {
  const decoded = wire.typedExtensionConfig.decode(extension.body);
  const { config } = wire.wasmFilter.decode(decoded.typedConfig.value);
  const value = wire.wasmFilter.encode({
    config: Buffer.concat([config, wire.pluginConfig.encode({ failurePolicy })]),
  });
  return {
    ...extension,
    body: wire.typedExtensionConfig.encode({ ...decoded, typedConfig: { ...decoded.typedConfig, value } }),
  };
}
