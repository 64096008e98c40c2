// A DestinationRule's traffic policy, as fields of a cluster.
import type { ProtoJson } from "../../wire/envoy-schema.ts";
import type { ConsistentHash, PortPolicy } from "../config/schema/destination-rule.ts";
import type { Protocol } from "../model/service.ts";
import { extension } from "./pieces.ts";

/** Istio lifts Envoy's default limits. To it, a limit of 0 means none too. */
const UNLIMITED = 0xffffffff;
const DEFAULT_RING_SIZE = 1024;

export function connectionLimits(pool: PortPolicy["connectionPool"], defaultConnectTimeout: string): ProtoJson {
  const threshold = {
    max_connections: pool?.tcp?.maxConnections || UNLIMITED,
    max_pending_requests: pool?.http?.http1MaxPendingRequests || UNLIMITED,
    max_requests: pool?.http?.http2MaxRequests || UNLIMITED,
    max_retries: pool?.http?.maxRetries || UNLIMITED,
  };
  return {
    connect_timeout: pool?.tcp?.connectTimeout ?? defaultConnectTimeout,
    circuit_breakers: { thresholds: [threshold] },
  };
}

export function speaksHttp2(protocol: Protocol, pool: PortPolicy["connectionPool"]): boolean {
  return protocol === "http2" || (protocol === "http" && pool?.http?.h2UpgradePolicy === "UPGRADE");
}

function upstreamProtocol(protocol: Protocol, pool: PortPolicy["connectionPool"]): ProtoJson | undefined {
  const http2_protocol_options = { max_concurrent_streams: pool?.http?.maxConcurrentStreams || undefined };
  if (protocol === "auto" || pool?.http?.useClientProtocol) {
    return { use_downstream_protocol_config: { http_protocol_options: {}, http2_protocol_options } };
  }
  return speaksHttp2(protocol, pool) ? { explicit_http_config: { http2_protocol_options } } : undefined;
}

/** With no name of its own, TLS to an outside host takes the request's, both to send and to check. */
function namesFromRequest(tls: PortPolicy["tls"]): ProtoJson | undefined {
  if ((tls?.mode !== "SIMPLE" && tls?.mode !== "MUTUAL") || tls.sni) return undefined;
  return { auto_sni: true, auto_san_validation: !tls.subjectAltNames?.length && !tls.insecureSkipVerify };
}

export function httpOptions(protocol: Protocol, { connectionPool: pool, tls }: PortPolicy): ProtoJson | undefined {
  const common = {
    idle_timeout: pool?.http?.idleTimeout ?? pool?.tcp?.idleTimeout,
    max_requests_per_connection: pool?.http?.maxRequestsPerConnection || undefined,
    max_connection_duration: pool?.tcp?.maxConnectionDuration,
  };
  const hasCommon = Object.values(common).some((value) => value !== undefined);
  const [version, names] = [upstreamProtocol(protocol, pool), namesFromRequest(tls)];
  if (!hasCommon && !version && !names) return undefined;
  const options = extension("upstreams.http.v3.HttpProtocolOptions", {
    common_http_protocol_options: hasCommon ? common : undefined,
    upstream_http_protocol_options: names,
    ...(version ?? { explicit_http_config: { http_protocol_options: {} } }),
  });
  return { "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": options };
}

export function loadBalancing({ loadBalancer }: PortPolicy): ProtoJson {
  const { simple, consistentHash } = loadBalancer ?? {};
  if (consistentHash?.maglev) return { lb_policy: "MAGLEV" };
  if (consistentHash) {
    const minimum_ring_size = consistentHash.ringHash?.minimumRingSize || DEFAULT_RING_SIZE;
    return { lb_policy: "RING_HASH", ring_hash_lb_config: { minimum_ring_size } };
  }
  return { lb_policy: simple === "ROUND_ROBIN" || simple === "RANDOM" ? simple : "LEAST_REQUEST" };
}

/** The route's half of consistent hashing: what to hash. */
export function hashPolicy({
  httpHeaderName,
  httpCookie,
  useSourceIp,
  httpQueryParameterName,
}: ConsistentHash): ProtoJson[] {
  if (httpHeaderName) return [{ header: { header_name: httpHeaderName } }];
  if (httpCookie) return [{ cookie: httpCookie }];
  if (httpQueryParameterName) return [{ query_parameter: { name: httpQueryParameterName } }];
  return useSourceIp ? [{ connection_properties: { source_ip: true } }] : [];
}

/** A threshold of 0 turns that kind of ejection off. */
const enforcing = (threshold: number | undefined): number | undefined => threshold && 100;

export function outlierDetection({ outlierDetection: outlier }: PortPolicy): ProtoJson | undefined {
  if (!outlier) return undefined;
  const localOrigin = {
    split_external_local_origin_errors: true,
    consecutive_local_origin_failure: outlier.consecutiveLocalOriginFailures || undefined,
    enforcing_consecutive_local_origin_failure: outlier.consecutiveLocalOriginFailures ? 100 : undefined,
    enforcing_local_origin_success_rate: 0,
  };
  return {
    enforcing_success_rate: 0,
    consecutive_5xx: outlier.consecutive5xxErrors,
    enforcing_consecutive_5xx: enforcing(outlier.consecutive5xxErrors),
    consecutive_gateway_failure: outlier.consecutiveGatewayErrors,
    enforcing_consecutive_gateway_failure: enforcing(outlier.consecutiveGatewayErrors),
    interval: outlier.interval,
    base_ejection_time: outlier.baseEjectionTime,
    max_ejection_percent: outlier.maxEjectionPercent || undefined,
    ...(outlier.splitExternalLocalOriginErrors && localOrigin),
  };
}
