import type { Json, JsonObject } from "../../wire/standard.ts";
import { isObject } from "../json.ts";
import { DEFAULT_CONFIG_PATH } from "../paths.ts";
import { describePlace, inside, readFields, withoutZeroValues, type Place } from "./canonical.ts";
import { proxyConfigType } from "./schema.ts";

export const PROXY_CONFIG_DEFAULTS: JsonObject = {
  configPath: DEFAULT_CONFIG_PATH,
  binaryPath: "/usr/local/bin/envoy",
  serviceCluster: "istio-proxy",
  drainDuration: "45s",
  terminationDrainDuration: "5s",
  discoveryAddress: "istiod.istio-system.svc:15012",
  controlPlaneAuthPolicy: "MUTUAL_TLS",
  proxyAdminPort: 15000,
  statusPort: 15020,
  statNameLength: 189,
};

const INHERITED_HEADERS = ["forwardedClientCert", "requestId", "attemptCount", "server", "envoyDebugHeaders"];

/** A later value replaces the whole earlier one, with two exceptions. */
function combine(name: string, earlier: Json | undefined, later: Json): Json {
  if (!isObject(earlier) || !isObject(later)) return later;
  if (name === "proxyMetadata") return { ...earlier, ...later };
  if (name !== "proxyHeaders") return later;
  const inherited = Object.entries(earlier).filter(([header]) => INHERITED_HEADERS.includes(header));
  return { ...Object.fromEntries(inherited), ...later };
}

/** Istio's defaults with each layer applied over them. It remembers which layer set each field. */
export class LayeredConfig {
  private readonly type = proxyConfigType();
  private readonly fields = new Map<string, Json>(Object.entries(PROXY_CONFIG_DEFAULTS));
  private readonly sources = new Map<string, string>();

  apply(layer: Json, place: Place): void {
    for (const [name, value] of readFields(this.type, layer, place)) {
      if (this.type.oneOf.includes(name)) for (const alternative of this.type.oneOf) this.fields.delete(alternative);
      this.set(name, combine(name, this.fields.get(name), value), describePlace(inside(place, name)));
    }
  }

  get(name: string): Json | undefined {
    return this.fields.get(name);
  }

  set(name: string, value: Json, source: string): void {
    this.fields.set(name, value);
    this.sources.set(name, source);
  }

  /** Says where a field such as `tracing.zipkin.address` came from. */
  sourceOf(path: string): string {
    const [name = "", ...rest] = path.split(".");
    return [this.sources.get(name) ?? `ProxyConfig field ${name}`, ...rest].join(".");
  }

  toJson(): JsonObject {
    return withoutZeroValues(this.type, this.fields);
  }
}
