import datadogTemplate from "../../bootstrap-templates/telemetry/datadog.json?raw";
import metricsServiceTemplate from "../../bootstrap-templates/telemetry/metrics-service.json?raw";
import statsTemplate from "../../bootstrap-templates/telemetry/stats.json?raw";
import statsdTemplate from "../../bootstrap-templates/telemetry/statsd.json?raw";
import zipkinTemplate from "../../bootstrap-templates/telemetry/zipkin.json?raw";
import type { JsonObject } from "../wire/standard.ts";
import type { Facts } from "./facts.ts";
import { serviceClusterOf } from "./node.ts";
import { render, unlessEmpty } from "./template.ts";

/** Istio's stats filter writes a tag into a stat's name as `name=.=value;.;`. */
function extraTag(name: string): JsonObject {
  // A dot matches itself too, and is left as pilot-agent leaves it.
  const literal = name.replace(/[\\^$*+?()[\]{}|]/g, "\\$&");
  return { tag_name: name, regex: `(${literal}=\\.=(.*?);\\.;)` };
}

export function statsConfig({ stats, workloadDiscovery, exitOnZeroActiveConnections }: Facts): JsonObject {
  const prefixes = workloadDiscovery ? ["workload_discovery", ...stats.prefixes] : stats.prefixes;
  return render(statsTemplate, {
    extraTags: stats.extraTags.map(extraTag),
    histogramBuckets: unlessEmpty(
      stats.histogramBuckets.map(({ prefix, bounds }) => ({ match: { prefix }, buckets: bounds })),
    ),
    extraPrefixes: prefixes.map((prefix) => ({ prefix })),
    extraSuffixes: stats.suffixes.map((suffix) => ({ suffix })),
    extraExpressions: stats.expressions.map((regex) => ({ safe_regex: { regex } })),
    // The drain counts connections through this stat.
    activeConnections: exitOnZeroActiveConnections ? { suffix: "downstream_cx_active" } : undefined,
  });
}

export function statsSinks({ telemetry, statsd }: Facts): JsonObject[] {
  return [
    ...(telemetry.metricsService ? [render(metricsServiceTemplate)] : []),
    ...(statsd ? [render(statsdTemplate, { ip: statsd.host, port: statsd.port })] : []),
  ];
}

export function tracing(facts: Facts): JsonObject | undefined {
  if (facts.telemetry.zipkin) return render(zipkinTemplate);
  return facts.telemetry.datadog && render(datadogTemplate, { serviceName: serviceClusterOf(facts) });
}
