// The ports on which a sidecar takes calls for its workload.
import { parseHostPort, type HostPort } from "../../base/address.ts";
import type { ObjectName } from "../config/objects.ts";
import type { PortPolicy } from "../config/schema/destination-rule.ts";
import type { IngressSpec } from "../config/schema/workload-policy.ts";
import { policyFor } from "./destination-rules.ts";
import { groupBy, selects } from "./names.ts";
import type { MtlsMode } from "./peer-authentications.ts";
import { loopbackOf, type Proxy } from "./proxy.ts";
import { protocolNamed, type Protocol, type Service, type ServicePort } from "./service.ts";
import type { View } from "./view.ts";

export interface InboundPort {
  readonly number: number;
  readonly protocol: Protocol;
  readonly mtls: MtlsMode;
  /** Where Envoy listens for it. Absent for a port that arrives by capture. */
  readonly bind?: string;
  /** Where the app is: an address or a socket's path. Absent for the address that the caller used. */
  readonly app?: HostPort | string;
  /** The oldest that leads to it, which decides the rest, and then any others with the same `servicePort`. */
  readonly services: readonly Pick<Service, "host" | "name" | "namespace">[];
  readonly servicePort?: number;
  /** The DestinationRule whose traffic policy applies. */
  readonly source?: ObjectName;
  readonly connectionPool?: PortPolicy["connectionPool"];
}

/** Envoy's own listeners have these. */
const RESERVED_PORTS = new Set([15001, 15006, 15021, 15090]);

export function canListenOn({ isUnprivileged }: Proxy, port: number, bindsPort: boolean): boolean {
  return !RESERVED_PORTS.has(port) && !(bindsPort && isUnprivileged && port < 1024);
}

function ownPortNumber({ address, namespace, labels }: Proxy, service: Service, port: ServicePort): number | undefined {
  if (service.namespace !== namespace) return undefined;
  const listed = port.endpoints.find(({ workload }) => workload.address === address)?.port;
  // A workload is served before its address is listed, so that it can become ready.
  const isSelected = service.registry === "Kubernetes" && service.selector && selects(service.selector, labels);
  return listed ?? (isSelected ? port.targetPort : undefined);
}

function portsOfServices({ mesh, proxy }: View): InboundPort[] {
  return mesh.services.flatMap((service) =>
    service.ports.flatMap((port) => {
      const number = ownPortNumber(proxy, service, port);
      if (number === undefined) return [];
      const rule = mesh.destinationRules.find(proxy, service);
      return {
        number,
        protocol: port.protocol,
        mtls: mesh.peerAuthentications.mode(proxy, number),
        services: [{ host: service.host, name: service.name, namespace: service.namespace }],
        servicePort: port.number,
        source: rule?.trafficPolicy && rule.sources[0],
        connectionPool: policyFor(rule, port.number).connectionPool,
      };
    }),
  );
}

function appAddress(proxy: Proxy, defaultEndpoint: string | undefined): InboundPort["app"] {
  if (defaultEndpoint?.startsWith("unix://")) return defaultEndpoint.slice("unix://".length);
  const written = parseHostPort(defaultEndpoint ?? "");
  if (!written) return undefined;
  return { host: ["127.0.0.1", "::1"].includes(written.host) ? loopbackOf(proxy) : proxy.address, port: written.port };
}

function portOfIngress({ mesh, proxy }: View, { port, bind, captureMode, defaultEndpoint }: IngressSpec): InboundPort {
  return {
    number: port.number,
    protocol: protocolNamed(port.protocol),
    mtls: mesh.peerAuthentications.mode(proxy, port.number),
    bind: captureMode === "NONE" || !proxy.isCaptured ? (bind ?? proxy.address) : undefined,
    app: appAddress(proxy, defaultEndpoint),
    services: [],
  };
}

function mergePorts(sameNumber: readonly InboundPort[]): InboundPort[] {
  const [oldest] = sameNumber;
  const alike = sameNumber.filter(({ servicePort }) => servicePort === oldest?.servicePort);
  return oldest ? [{ ...oldest, services: alike.flatMap(({ services }) => services) }] : [];
}

/** A Sidecar's `ingress` replaces the ports of the workload's services. Without capture there is no other way. */
export function inboundPorts(view: View): InboundPort[] {
  const { proxy, sidecar } = view;
  if (proxy.type !== "sidecar") return [];
  const declared = sidecar?.ingress?.map((ingress) => portOfIngress(view, ingress)) ?? [];
  const ports = declared.length > 0 || !proxy.isCaptured ? declared : portsOfServices(view);
  return [...groupBy(ports, ({ number }) => number).values()]
    .flatMap(mergePorts)
    .filter(({ number, bind }) => canListenOn(proxy, number, bind !== undefined))
    .sort((left, right) => left.number - right.number);
}
