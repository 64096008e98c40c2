import { parseDurationMs } from "../../base/duration.ts";
import { describeValue, isObject, parseJson } from "../json.ts";
import type { Problems } from "../problems.ts";
import type { ProxyConfigDocument } from "../proxy-config/document.ts";

/** What the user asks of Envoy's stats, beyond those that are always kept. */
export interface StatsConfig {
  readonly prefixes: readonly string[];
  readonly suffixes: readonly string[];
  readonly expressions: readonly string[];
  readonly extraTags: readonly string[];
  readonly histogramBuckets: readonly { readonly prefix: string; readonly bounds: number[] }[];
  readonly flushIntervalMs: number | undefined;
  readonly evictionIntervalMs: number | undefined;
  readonly compress: boolean;
}

const ANNOTATION_PREFIX = "sidecar.istio.io/";
const DEFAULT_FLUSH_MS = 5000;
/** Envoy refuses a flush interval of this length or more. */
const FLUSH_LIMIT_MS = 300_000;

/** The Pod's annotations under `sidecar.istio.io/`. A bad one is dropped, since stats must not keep a Pod down. */
class StatsAnnotations {
  private readonly annotations: Readonly<Record<string, string>>;
  private readonly problems: Problems;

  constructor(annotations: Readonly<Record<string, string>>, problems: Problems) {
    this.annotations = annotations;
    this.problems = problems;
  }

  list(name: string): string[] | undefined {
    const text = this.annotations[ANNOTATION_PREFIX + name];
    return text ? text.split(",").map((item) => item.trim()) : undefined;
  }

  read<Value>(name: string, expected: string, parse: (text: string) => Value | undefined): Value | undefined {
    const text = this.annotations[ANNOTATION_PREFIX + name];
    if (text === undefined) return undefined;
    const value = parse(text);
    if (value === undefined) {
      this.problems.warn({
        source: `annotation ${ANNOTATION_PREFIX}${name}`,
        message: `expected ${expected}, found ${describeValue(text)}`,
        remedy: "Envoy's default applies until you correct it.",
      });
    }
    return value;
  }

  duration(name: string, expected: string, isValid: (durationMs: number) => boolean): number | undefined {
    return this.read(name, expected, (text) => {
      const durationMs = parseDurationMs(text);
      return durationMs !== undefined && isValid(durationMs) ? durationMs : undefined;
    });
  }
}

function areBounds(value: unknown): value is number[] {
  if (!Array.isArray(value) || value.length === 0 || new Set(value).size < value.length) return false;
  return value.every((bound) => typeof bound === "number" && bound > 0);
}

function parseHistogramBuckets(text: string): StatsConfig["histogramBuckets"] | undefined {
  const boundsByPrefix = parseJson(text);
  if (!isObject(boundsByPrefix)) return undefined;
  const buckets = [];
  for (const prefix of Object.keys(boundsByPrefix).sort()) {
    const bounds = boundsByPrefix[prefix];
    if (prefix === "" || !areBounds(bounds)) return undefined;
    buckets.push({ prefix, bounds });
  }
  return buckets;
}

function expandPodIp(patterns: readonly string[], ips: readonly string[]): string[] {
  return patterns
    .filter((pattern) => pattern !== "")
    .flatMap((pattern) =>
      pattern.includes("{pod_ip}") ? ips.map((ip) => pattern.replaceAll("{pod_ip}", ip)) : pattern,
    );
}

export function readStatsConfig(
  config: ProxyConfigDocument,
  pod: { readonly annotations: Readonly<Record<string, string>>; readonly ips: readonly string[] },
  problems: Problems,
): StatsConfig {
  const annotations = new StatsAnnotations(pod.annotations, problems);
  // An annotation takes the place of ProxyConfig's list of the same kind. Only tags add up.
  const patterns = (name: string, configured: readonly string[] = []): string[] =>
    expandPodIp(annotations.list(name) ?? configured, pod.ips);
  const tags = [...(config.extraStatTags ?? []), ...(annotations.list("extraStatTags") ?? [])];
  const flushIntervalMs = annotations.duration(
    "statsFlushInterval",
    "a duration from 1ms to under 5m",
    (intervalMs) => {
      return intervalMs >= 1 && intervalMs < FLUSH_LIMIT_MS;
    },
  );
  const evictionIntervalMs = annotations.duration(
    "statsEvictionInterval",
    "a multiple of the flush interval",
    (intervalMs) => {
      return intervalMs >= 0 && intervalMs % (flushIntervalMs ?? DEFAULT_FLUSH_MS) === 0;
    },
  );
  const expectedBuckets = 'a JSON object from prefix to distinct positive bounds, such as {"istiocustom":[1,5,50]}';
  return {
    prefixes: patterns("statsInclusionPrefixes", config.proxyStatsMatcher?.inclusionPrefixes),
    suffixes: patterns("statsInclusionSuffixes", config.proxyStatsMatcher?.inclusionSuffixes),
    expressions: patterns("statsInclusionRegexps", config.proxyStatsMatcher?.inclusionRegexps),
    extraTags: [...new Set(tags)].filter((tag) => tag !== ""),
    histogramBuckets: annotations.read("statsHistogramBuckets", expectedBuckets, parseHistogramBuckets) ?? [],
    flushIntervalMs,
    evictionIntervalMs,
    compress: config.statsCompression ?? true,
  };
}
