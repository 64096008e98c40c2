import { encodeResource, type ProtoJson } from "../../wire/envoy-schema.ts";
import { LDS } from "../../wire/type-urls.ts";
import type { InboundPort } from "../model/inbound.ts";
import type { MtlsMode } from "../model/peer-authentications.ts";
import { isHttp, type Protocol } from "../model/service.ts";
import type { View } from "../model/view.ts";
import {
  httpProxy,
  listenerFilter,
  loopGuard,
  PATIENT_INSPECTION,
  PLAIN_HTTP_PROTOCOLS,
  tcpProxy,
  unmatchedConnectionLog,
  type AccessLogSettings,
} from "./filters.ts";
import { INBOUND_PASSTHROUGH, inboundClusterName, socketAddress } from "./pieces.ts";
import { meshServerSocket } from "./tls.ts";

export const VIRTUAL_INBOUND = "virtualInbound";
const CAPTURE_PORT = 15006;

/** What another sidecar offers in its TLS handshake. */
const MESH_HTTP_PROTOCOLS = ["istio-http/1.0", "istio-http/1.1", "istio-h2"];
const MESH_TCP_PROTOCOLS = ["istio-peer-exchange", "istio"];

export interface InboundSettings {
  readonly wildcard: string;
  readonly trustDomain: string;
  readonly log: AccessLogSettings;
}

/** One port, or with no number all the others. */
export interface Entrance {
  readonly number: number | undefined;
  readonly protocol: Protocol;
  readonly mtls: MtlsMode;
  readonly cluster: string;
  /** The `host:port` that callers know it by, which names its spans. */
  readonly calledAs?: string;
}

/** One sort of connection that an entrance takes. */
interface Arrival {
  /** `app-tls` is the app's own, and passes through unopened. */
  readonly transport: "mesh-tls" | "app-tls" | "plain";
  readonly protocols: readonly string[];
  readonly isHttp: boolean;
}

function arrivalsAt({ protocol, mtls }: Entrance): Arrival[] {
  const arrivals: Arrival[] = [];
  const add = (transport: Arrival["transport"], protocols: readonly string[], http = isHttp(protocol)): void => {
    arrivals.push({ transport, protocols, isHttp: http });
  };
  if (mtls !== "DISABLE") {
    const offered = protocol === "auto" ? MESH_TCP_PROTOCOLS : [...MESH_TCP_PROTOCOLS, ...MESH_HTTP_PROTOCOLS];
    if (protocol === "auto") add("mesh-tls", MESH_HTTP_PROTOCOLS, true);
    add("mesh-tls", mtls === "STRICT" ? [] : offered);
  }
  if (mtls !== "STRICT") {
    if (protocol === "auto") add("plain", PLAIN_HTTP_PROTOCOLS, true);
    add("plain", []);
  }
  if (mtls === "PERMISSIVE" && !isHttp(protocol)) add("app-tls", []);
  return arrivals;
}

function httpToApp(
  { number = 0, cluster, calledAs = `:${number}` }: Entrance,
  statPrefix: string,
  log: AccessLogSettings,
): ProtoJson {
  const route = {
    cluster,
    timeout: "0s",
    retry_policy: { retry_on: "reset-before-request", num_retries: 2 },
    max_stream_duration: { max_stream_duration: "0s", grpc_timeout_header_max: "0s" },
  };
  const routes = [{ name: "default", match: { prefix: "/" }, route, decorator: { operation: `${calledAs}/*` } }];
  const virtual_hosts = [{ name: `inbound|http|${number}`, domains: ["*"], routes }];
  return httpProxy(statPrefix, log, {
    route_config: { name: cluster, virtual_hosts, validate_clusters: false },
    server_name: "istio-envoy",
    // This is how the app learns who called it.
    forward_client_cert_details: "APPEND_FORWARD",
    set_current_client_cert_details: { subject: true, dns: true, uri: true },
  });
}

function filterChains(entrance: Entrance, address: string, { trustDomain, log }: InboundSettings): ProtoJson[] {
  const { number, cluster } = entrance;
  const name = number === undefined ? VIRTUAL_INBOUND : `${address}_${number}`;
  const statPrefix = cluster === INBOUND_PASSTHROUGH ? cluster : `inbound_${name}`;
  return arrivalsAt(entrance).map((arrival) => ({
    name: number === undefined && arrival.isHttp ? `${name}-catchall-http` : name,
    filter_chain_match: {
      destination_port: number,
      transport_protocol: arrival.transport === "plain" ? "raw_buffer" : "tls",
      application_protocols: arrival.protocols,
    },
    filters: [arrival.isHttp ? httpToApp(entrance, statPrefix, log) : tcpProxy(cluster, log)],
    transport_socket: arrival.transport === "mesh-tls" ? meshServerSocket(trustDomain, arrival.isHttp) : undefined,
  }));
}

const INSPECTORS = [
  ["tls_inspector", ({ mtls }: Entrance) => mtls !== "DISABLE"],
  ["http_inspector", ({ mtls, protocol }: Entrance) => mtls !== "STRICT" && protocol === "auto"],
] as const;

function onPorts(entrances: readonly Entrance[]): ProtoJson | undefined {
  const rules = entrances.map(({ number = 0 }) => ({ destination_port_range: { start: number, end: number + 1 } }));
  return rules.length > 1 ? { or_match: { rules } } : rules[0];
}

/** An inspector waits for the client to speak, which hangs a server-first protocol. So each runs only where needed. */
function inspectors(general: Entrance, ports: readonly Entrance[]): ProtoJson[] {
  return INSPECTORS.flatMap(([name, isNeeded]): ProtoJson[] => {
    const exceptions = onPorts(ports.filter((port) => isNeeded(port) !== isNeeded(general)));
    if (isNeeded(general)) return [listenerFilter(name, exceptions)];
    return exceptions ? [listenerFilter(name, { not_match: exceptions })] : [];
  });
}

export function entranceOf({ number, protocol, mtls, services: [service], servicePort }: InboundPort): Entrance {
  const calledAs = service && `${service.host}:${servicePort}`;
  return { number, protocol, mtls, calledAs, cluster: inboundClusterName(number) };
}

export interface CapturedEntrances {
  readonly general: Entrance;
  readonly ports: readonly Entrance[];
}

/** A port that no service declares still gets the mode that a PeerAuthentication names for it. */
export function planCapturedEntrances({ mesh, proxy }: View, ports: readonly InboundPort[]): CapturedEntrances {
  const policies = mesh.peerAuthentications;
  const passthrough = (number?: number): Entrance => {
    return { number, protocol: "auto", mtls: policies.mode(proxy, number), cluster: INBOUND_PASSTHROUGH };
  };
  const declared = ports.filter(({ bind }) => bind === undefined).map(entranceOf);
  const isFree = (port: number): boolean => port !== CAPTURE_PORT && !declared.some(({ number }) => number === port);
  return {
    general: passthrough(),
    ports: [...declared, ...policies.namedPorts(proxy).filter(isFree).map(passthrough)],
  };
}

function encodeInbound(fields: ProtoJson, { log }: InboundSettings): Buffer {
  const shared = { traffic_direction: "INBOUND", access_log: unmatchedConnectionLog(log), ...PATIENT_INSPECTION };
  return encodeResource(LDS, { ...fields, ...shared });
}

/** Where iptables sends every connection from outside the Pod. */
export function encodeVirtualInbound(input: CapturedEntrances & InboundSettings): Buffer {
  const { general, ports, wildcard } = input;
  const chains = [general, ...ports].flatMap((entrance) => filterChains(entrance, wildcard, input));
  const listener = {
    name: VIRTUAL_INBOUND,
    address: socketAddress(wildcard, CAPTURE_PORT),
    listener_filters: [listenerFilter("original_dst"), ...inspectors(general, ports)],
    filter_chains: [loopGuard(VIRTUAL_INBOUND, CAPTURE_PORT), ...chains],
  };
  return encodeInbound(listener, input);
}

/** For a port with no capture, on which Envoy listens in the app's place. */
export function encodeBoundInbound(input: { entrance: Entrance; address: string } & InboundSettings): Buffer {
  const { entrance, address } = input;
  const listener = {
    name: `${address}_${entrance.number}`,
    address: socketAddress(address, entrance.number ?? 0),
    listener_filters: inspectors(entrance, []),
    filter_chains: filterChains(entrance, address, input),
  };
  return encodeInbound(listener, input);
}
