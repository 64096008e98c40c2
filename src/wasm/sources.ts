import { AgentError } from "../base/errors.ts";
import { readOptionalText } from "../base/text.ts";
import type { WasmConfig } from "../config/areas/wasm.ts";
import { bodyOf, type Downloader } from "./download.ts";
import { parseImageReference } from "./image-reference.ts";
import { fetchManifest, fetchModuleOf } from "./image.ts";
import type { FetchResult } from "./metrics.ts";
import { sha256 } from "./module-files.ts";
import type { ModuleRequest } from "./module-request.ts";
import { findLogin, type Login } from "./registry-login.ts";
import { Registry } from "./registry.ts";
import { unpackModule } from "./unpack.ts";

/** What a server offers under a URL now. */
export interface Offer {
  /** Any of these identifies it. The first is the usual one. */
  readonly checksums: readonly [string, ...string[]];
  /** Not called if the module is on disk already. */
  module(): Promise<Buffer>;
}

/** Where a module comes from. */
export interface Source {
  /** The same for every version of the module. */
  readonly name: string;
  /** A checksum that is part of the URL. */
  readonly digest?: string;
  /** Whether the URL is expected to move on to other modules. */
  readonly isLatest: boolean;
  /** How a failure of `resolve` is counted. */
  readonly failure: FetchResult;
  resolve(downloader: Downloader): Promise<Offer>;
}

function httpSource(url: URL, { maxBytes }: WasmConfig): Source {
  return {
    name: url.href,
    isLatest: false,
    failure: "download_failure",
    async resolve(downloader) {
      const module = await unpackModule(bodyOf(await downloader.send({ url, maxBytes }), "the module"), maxBytes);
      return { checksums: [sha256(module)], module: () => Promise.resolve(module) };
    },
  };
}

function loginFor({ pullSecret }: ModuleRequest, registry: string, { dockerConfigPath }: WasmConfig): Login {
  if (pullSecret !== undefined) return findLogin(pullSecret, "the pull secret", registry);
  const own = dockerConfigPath && readOptionalText(dockerConfigPath);
  return own ? findLogin(own, dockerConfigPath, registry) : {};
}

function imageSource(request: ModuleRequest, config: WasmConfig): Source {
  const image = parseImageReference(request.url);
  return {
    name: `oci://${image.registry}/${image.repository}`,
    digest: image.digest,
    isLatest: image.version === "latest",
    failure: "manifest_failure",
    async resolve(downloader) {
      const registry = new Registry(image, loginFor(request, image.registry, config), downloader, config.insecureHosts);
      const manifest = await fetchManifest(registry, image.version);
      return { checksums: manifest.digests, module: () => fetchModuleOf(registry, manifest, config.maxBytes) };
    },
  };
}

/** Throws if no server could satisfy the request. */
export function sourceOf(request: ModuleRequest, config: WasmConfig): Source {
  const { url, checksum, pullSecret } = request;
  if (pullSecret === "") {
    throw new AgentError("WASM_BAD_SECRET", "the control plane could not find its pull secret", {
      remedy: "Create the imagePullSecret in the plugin's namespace, with type kubernetes.io/dockerconfigjson.",
    });
  }
  // It becomes a file name.
  if (checksum !== undefined && !/^[0-9a-f]{64}$/.test(checksum)) {
    throw new AgentError("WASM_BAD_URL", "its sha256 is not 64 hexadecimal digits", {
      remedy: "Correct or remove it.",
    });
  }
  if (url.startsWith("oci://")) return imageSource(request, config);
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return httpSource(new URL(url), config);
  throw new AgentError("WASM_BAD_URL", "it has no usable URL", { remedy: "Use http://, https:// or oci://." });
}
