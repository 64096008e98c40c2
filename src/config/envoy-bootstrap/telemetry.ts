import { parseHostPort, type HostPort } from "../../base/address.ts";
import { sharedSettings } from "../areas/shared.ts";
import type { ConfigContext } from "../context.ts";
import type { ProxyConfigDocument, RemoteService } from "../proxy-config/document.ts";
import { HOST_IP_PLACEHOLDER } from "../proxy-config/validate.ts";

/** A server that Envoy sends spans, stats or access logs to. */
export interface Collector extends Omit<RemoteService, "address"> {
  readonly address: HostPort;
}

export interface TelemetryConfig {
  readonly zipkin: Collector | undefined;
  readonly datadog: Collector | undefined;
  readonly metricsService: Collector | undefined;
  readonly accessLogService: Collector | undefined;
  /** Its host may be a name, which Envoy cannot resolve for this sink. */
  readonly statsd: HostPort | undefined;
}

function readAddress(path: string, text: string | undefined, context: ConfigContext): HostPort | undefined {
  const address = parseHostPort(text ?? "");
  if (address?.host !== HOST_IP_PLACEHOLDER) return address;
  const host = context.env.get(sharedSettings.hostIp);
  if (host !== "") return { ...address, host };
  context.problems.warn({
    source: context.proxyConfig.sourceOf(path),
    message: `it uses ${HOST_IP_PLACEHOLDER} but HOST_IP is not set, so nothing will reach that collector`,
    remedy: "Set HOST_IP to the node's address.",
  });
  return address;
}

function warnOfRetiredTracers(config: ProxyConfigDocument, { problems, proxyConfig }: ConfigContext): void {
  for (const tracer of ["lightstep", "stackdriver", "openCensusAgent"] as const) {
    if (!config.tracing?.[tracer]) continue;
    problems.warn({
      source: proxyConfig.sourceOf(`tracing.${tracer}`),
      message: "Envoy no longer has this tracer, so the bootstrap sets none",
      remedy: "Send spans through an OpenTelemetry extension provider and the Telemetry API.",
    });
  }
}

export function readTelemetryConfig(context: ConfigContext): TelemetryConfig {
  const config: ProxyConfigDocument = context.proxyConfig.json;
  const collector = (path: string, service: RemoteService | undefined): Collector | undefined => {
    const address = readAddress(`${path}.address`, service?.address, context);
    return address && { ...service, address };
  };
  const tracer = (name: "zipkin" | "datadog"): Collector | undefined =>
    collector(`tracing.${name}`, {
      address: config.tracing?.[name]?.address,
      tlsSettings: config.tracing?.tlsSettings,
    });
  warnOfRetiredTracers(config, context);
  return {
    zipkin: tracer("zipkin"),
    datadog: tracer("datadog"),
    metricsService: collector("envoyMetricsService", {
      address: config.envoyMetricsServiceAddress,
      ...config.envoyMetricsService,
    }),
    accessLogService: collector("envoyAccessLogService", config.envoyAccessLogService),
    statsd: readAddress("statsdUdpAddress", config.statsdUdpAddress, context),
  };
}
