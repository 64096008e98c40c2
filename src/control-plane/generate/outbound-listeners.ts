import { encodeResource, type ProtoJson } from "../../wire/envoy-schema.ts";
import { LDS } from "../../wire/type-urls.ts";
import { policyFor } from "../model/destination-rules.ts";
import { canListenOn } from "../model/inbound.ts";
import { loopbackOf, wildcardOf } from "../model/proxy.ts";
import {
  isHttp,
  mayBeHttp,
  outboundClusterName,
  protocolNamed,
  type Service,
  type ServicePort,
} from "../model/service.ts";
import { addressesFor, type Egress, type View } from "../model/view.ts";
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
import { BLACK_HOLE, FROM_ADS, PASSTHROUGH, socketAddress } from "./pieces.ts";
import { expandStatName } from "./stat-names.ts";

export const VIRTUAL_OUTBOUND = "virtualOutbound";
const CAPTURE_PORT = 15001;

interface TcpChain {
  readonly cluster: string;
  readonly statPrefix: string;
  readonly idleTimeout: string | undefined;
  /** With neither of these two, it takes every connection that no other chain does. */
  readonly range: string | undefined;
  readonly serverName: string | undefined;
}

export interface OutboundListener {
  readonly address: string;
  readonly port: number;
  /** If not, it gets its connections from the capture port. */
  readonly bindsPort: boolean;
  routeName: string | undefined;
  readonly tcpChains: TcpChain[];
}

export interface OutboundSettings {
  readonly wildcard: string;
  readonly allowsAny: boolean;
  readonly log: AccessLogSettings;
}

export const listenerName = ({ address, port }: Pick<OutboundListener, "address" | "port">): string =>
  `${address}_${port}`;

/** HTTP is told apart by its Host header, so one listener serves a port. Anything else needs its service's address. */
function listenAddresses({ proxy }: View, service: Service, port: ServicePort): string[] {
  if (isHttp(port.protocol)) return [wildcardOf(proxy)];
  const addresses = addressesFor(proxy, service);
  if (addresses.length > 0) return addresses;
  const isHeadless = service.resolution === "NONE" && (service.registry === "Kubernetes" || service.selector);
  if (!isHeadless) return [wildcardOf(proxy)];
  return port.endpoints.map(({ workload }) => workload.address).filter((address) => address !== proxy.address);
}

/** Where two services would take the same connections, the older one gets them. */
function addService(view: View, listener: OutboundListener, service: Service, port: ServicePort, range?: string): void {
  const isShared = listener.address === wildcardOf(view.proxy);
  if (mayBeHttp(port.protocol)) {
    const isOwn = port.protocol === "auto" && !isShared;
    listener.routeName = isOwn ? (listener.routeName ?? `${service.host}:${port.number}`) : String(port.number);
  }
  if (isHttp(port.protocol)) return;
  const isNamed = port.protocol === "tls" && isShared && /^(\*\.)?[^*]+$/.test(service.host);
  const serverName = isNamed ? service.host : undefined;
  if (listener.tcpChains.some((chain) => chain.range === range && chain.serverName === serverName)) return;
  const { connectionPool } = policyFor(view.destinations.get(service.host)?.rule, port.number);
  const cluster = outboundClusterName(service.host, port.number);
  const pattern = view.mesh.meshConfig.outboundClusterStatName;
  // istiod leaves the port's name out here, though not for the cluster.
  const statPrefix = pattern ? expandStatName(pattern, service, { number: port.number, name: "" }) : cluster;
  listener.tcpChains.push({ cluster, statPrefix, idleTimeout: connectionPool?.tcp?.idleTimeout, range, serverName });
}

function planEgress(view: View, { spec, services }: Egress): OutboundListener[] {
  const { proxy } = view;
  const bindsPort = !proxy.isCaptured || spec.captureMode === "NONE";
  const bind = spec.bind ?? (bindsPort ? loopbackOf(proxy) : undefined);
  const listeners = new Map<string, OutboundListener>();
  for (const service of services) {
    for (const declared of service.ports.filter(({ number }) => canListenOn(proxy, number, bindsPort))) {
      const port = spec.port ? { ...declared, protocol: protocolNamed(spec.port.protocol) } : declared;
      for (const target of bind ? [bind] : listenAddresses(view, service, port)) {
        const range = target.includes("/") ? target : undefined;
        const place = { address: range ? wildcardOf(proxy) : target, port: port.number };
        const listener = listeners.get(listenerName(place)) ?? {
          ...place,
          bindsPort,
          routeName: undefined,
          tcpChains: [],
        };
        listeners.set(listenerName(place), listener);
        addService(view, listener, service, port, range);
      }
    }
  }
  return [...listeners.values()];
}

/** An earlier entry of a Sidecar's `egress` keeps an address from the later ones. */
export function planOutboundListeners(view: View): OutboundListener[] {
  const byName = new Map<string, OutboundListener>();
  for (const listener of view.egress.flatMap((egress) => planEgress(view, egress))) {
    if (!byName.has(listenerName(listener))) byName.set(listenerName(listener), listener);
  }
  return [...byName.values()];
}

function fallback(name: string, { allowsAny, log }: OutboundSettings): ProtoJson {
  return { name, filters: [tcpProxy(allowsAny ? PASSTHROUGH : BLACK_HOLE, log)] };
}

function tcpChain(
  { cluster, statPrefix, idleTimeout, range, serverName }: TcpChain,
  log: AccessLogSettings,
): ProtoJson {
  const [address_prefix, length] = range?.split("/") ?? [];
  const filter_chain_match = {
    prefix_ranges: range ? [{ address_prefix, prefix_len: Number(length) }] : [],
    server_names: serverName ? [serverName] : [],
  };
  return {
    filter_chain_match,
    filters: [tcpProxy(cluster, log, { stat_prefix: statPrefix, idle_timeout: idleTimeout })],
  };
}

export function encodeOutboundListener(input: OutboundListener & OutboundSettings): Buffer {
  const { address, port, routeName, tcpChains, log } = input;
  const name = listenerName(input);
  // On the wildcard address, connections that are not HTTP are for hosts outside the mesh.
  const sniffsHttp = routeName !== undefined && (tcpChains.length > 0 || address === input.wildcard);
  const httpChain = {
    filter_chain_match: sniffsHttp
      ? { transport_protocol: "raw_buffer", application_protocols: PLAIN_HTTP_PROTOCOLS }
      : undefined,
    filters: [httpProxy(`outbound_${name}`, log, { rds: { config_source: FROM_ADS, route_config_name: routeName } })],
  };
  const takesAll = tcpChains.length === 0 ? !sniffsHttp : tcpChains.some((chain) => !chain.range && !chain.serverName);
  return encodeResource(LDS, {
    name,
    address: socketAddress(address, port),
    bind_to_port: input.bindsPort,
    traffic_direction: "OUTBOUND",
    listener_filters: [
      ...(tcpChains.some(({ serverName }) => serverName) ? [listenerFilter("tls_inspector")] : []),
      ...(sniffsHttp ? [listenerFilter("http_inspector")] : []),
    ],
    ...PATIENT_INSPECTION,
    filter_chains: [...tcpChains.map((chain) => tcpChain(chain, log)), ...(routeName ? [httpChain] : [])],
    default_filter_chain: takesAll ? undefined : fallback("PassthroughFilterChain", input),
  });
}

/** Where iptables sends the app's connections. It hands each to the listener for the address that was dialled. */
export function encodeVirtualOutbound(settings: OutboundSettings): Buffer {
  return encodeResource(LDS, {
    name: VIRTUAL_OUTBOUND,
    address: socketAddress(settings.wildcard, CAPTURE_PORT),
    use_original_dst: true,
    traffic_direction: "OUTBOUND",
    filter_chains: [loopGuard(VIRTUAL_OUTBOUND, CAPTURE_PORT), fallback(`${VIRTUAL_OUTBOUND}-catchall-tcp`, settings)],
    access_log: unmatchedConnectionLog(settings.log),
  });
}
