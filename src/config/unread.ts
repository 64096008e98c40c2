// Finds what was set in a place, or under a name, that nothing reads.
import { readFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import { nearestName } from "../base/nearest-name.ts";
import type { Json } from "../wire/standard.ts";
import { AGENT_TOPICS, allSettings } from "./catalog.ts";
import type { ConfigContext } from "./context.ts";
import { isObject } from "./json.ts";
import { UNUSED_FIELDS } from "./proxy-config/field-uses.ts";
import { PROXY_CONFIG_DEFAULTS } from "./proxy-config/layers.ts";

type Inputs = Pick<ConfigContext, "env" | "problems" | "proxyConfig" | "workload">;

const OWN_PREFIX = "HOLDFAST_";

/** kubelet describes each Service of the namespace in variables, and a Service's name may start with `holdfast`. */
const SERVICE_LINK = /_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$/;

const UNUSED_ANNOTATIONS = {
  "sidecar.istio.io/statsCompression": "Set statsCompression in the annotation proxy.istio.io/config.",
  "sidecar.istio.io/statsHistogramBins": "Remove it, or use sidecar.istio.io/statsHistogramBuckets.",
};

/** Istio's VM package installs it as a config file, which operators may edit. */
const STOCK_TEMPLATE = "./var/lib/istio/envoy/envoy_bootstrap_tmpl.json";
const STOCK_TEMPLATE_CRC32 = [
  0xa5f3974c, // 1.29 and 1.30
  0xc42cf657, // 1.31
];

/** Only a warning, so that a Pod spec made for a later release still starts. */
function warnOfUnknownVariables({ env, problems }: Inputs): void {
  const known = allSettings().map(({ name }) => name);
  const ours = known.filter((name) => name.startsWith(OWN_PREFIX));
  for (const name of Object.keys(env.variables)) {
    if (known.includes(name) || SERVICE_LINK.test(name)) continue;
    const hasPrefix = name.toUpperCase().startsWith(OWN_PREFIX);
    // Without the prefix it may well be another program's, unless the typo is in the prefix itself.
    const nearest = hasPrefix ? suggest(name, known) : nearestName(name, ours, 2);
    if (!hasPrefix && !nearest) continue;
    problems.warn({
      source: `variable ${name}`,
      message: "Holdfast has no such setting, so it has no effect",
      remedy: nearest ? `Did you mean ${nearest}?` : "Remove it, or look up the name in docs/settings.md.",
    });
  }
}

/** The user may have mistyped a name, cut it short, or put our prefix on one of Istio's. */
function suggest(name: string, known: readonly string[]): string | undefined {
  const rest = name.slice(OWN_PREFIX.length);
  return (
    known.find((candidate) => candidate === rest) ??
    nearestName(name, known) ??
    known.find((candidate) => rest !== "" && candidate.startsWith(name))
  );
}

/** The injector and a VM's `cluster.env` turn `proxyMetadata` into variables. The agent does not. */
function warnOfUnexportedVariables({ env, problems, proxyConfig }: Inputs): void {
  for (const { name } of AGENT_TOPICS.flatMap(({ settings }) => settings)) {
    const isMetadata = name.startsWith("ISTIO_META_");
    if (isMetadata || !proxyConfig.proxyMetadata[name] || env.variables[name] !== undefined) continue;
    problems.warn({
      source: `ProxyConfig field proxyMetadata.${name}`,
      message: "the agent reads this setting from its environment, where it is not set",
      remedy: "Set it on the container too, or in a VM's cluster.env.",
    });
  }
}

function fieldAt(document: Json, path: string): Json | undefined {
  let value: Json | undefined = document;
  for (const name of path.split(".")) value = isObject(value) ? value[name] : undefined;
  return value;
}

function warnOfUnusedFields({ problems, proxyConfig, workload }: Inputs): void {
  const message = "it has no effect, since neither the agent nor Istio 1.31 reads it";
  for (const [path, remedy] of Object.entries(UNUSED_FIELDS)) {
    const value = fieldAt(proxyConfig.json, path);
    if (value === undefined || value === PROXY_CONFIG_DEFAULTS[path]) continue;
    problems.warn({ source: proxyConfig.sourceOf(path), message, remedy });
  }
  for (const [name, remedy] of Object.entries(UNUSED_ANNOTATIONS)) {
    if (workload.annotations[name] !== undefined) problems.warn({ source: `annotation ${name}`, message, remedy });
  }
}

function checksumOf(path: string): number | undefined {
  try {
    return crc32(readFileSync(path));
  } catch {
    // pilot-agent could not have used a file that cannot be read either.
    return undefined;
  }
}

/** It cannot be refused, since the untouched template of another release differs too. */
function warnOfEditedTemplate({ problems, proxyConfig }: Inputs): void {
  const checksum = proxyConfig.customConfigFile ? undefined : checksumOf(STOCK_TEMPLATE);
  if (checksum === undefined || STOCK_TEMPLATE_CRC32.includes(checksum)) return;
  problems.warn({
    source: `file ${STOCK_TEMPLATE}`,
    message: "it differs from those of Istio 1.29 to 1.31, and Holdfast does not read it",
    remedy: "If you edited it, put your changes in a file named by ISTIO_BOOTSTRAP_OVERRIDE. Then remove it.",
  });
}

export function reportUnread(inputs: Inputs): void {
  warnOfUnknownVariables(inputs);
  warnOfUnexportedVariables(inputs);
  warnOfUnusedFields(inputs);
  warnOfEditedTemplate(inputs);
}
