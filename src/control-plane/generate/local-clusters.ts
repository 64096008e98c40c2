// The clusters that lead to a sidecar's own app, and those that every sidecar has.
import { encodeResource, type ProtoJson } from "../../wire/envoy-schema.ts";
import { CDS } from "../../wire/type-urls.ts";
import type { InboundPort } from "../model/inbound.ts";
import {
  BLACK_HOLE,
  INBOUND_PASSTHROUGH,
  inboundClusterName,
  istioMetadata,
  PASSTHROUGH,
  socketAddress,
  sourcePath,
  statName,
} from "./pieces.ts";
import { connectionLimits, httpOptions } from "./traffic-policy.ts";

export interface LocalSettings {
  readonly isIpv6: boolean;
  readonly connectTimeout: string;
}

const ORIGINAL_DESTINATION = { type: "ORIGINAL_DST", lb_policy: "CLUSTER_PROVIDED" };
/** The workload's address never changes, so Envoy need not forget it, and its connections, when it is idle. */
const OWN_ADDRESS = { ...ORIGINAL_DESTINATION, cleanup_interval: "9223372035s" };

/** The capture rules let traffic from this address through to the app. */
function fromInboundAddress(isIpv6: boolean): ProtoJson {
  return { upstream_bind_config: { source_address: { address: isIpv6 ? "::6" : "127.0.0.6", port_value: 0 } } };
}

export function encodeBuiltInClusters({ isIpv6, connectTimeout }: LocalSettings): [string, Buffer][] {
  const passthrough = {
    ...ORIGINAL_DESTINATION,
    ...connectionLimits(undefined, connectTimeout),
    alt_stat_name: statName(PASSTHROUGH),
    typed_extension_protocol_options: httpOptions("auto", { connectionPool: { http: { idleTimeout: "300s" } } }),
  };
  const clusters = [
    { name: BLACK_HOLE, type: "STATIC", connect_timeout: connectTimeout, alt_stat_name: statName(BLACK_HOLE) },
    { name: PASSTHROUGH, ...passthrough },
    { name: INBOUND_PASSTHROUGH, ...passthrough, ...fromInboundAddress(isIpv6) },
  ];
  return clusters.map((cluster) => [cluster.name, encodeResource(CDS, cluster)]);
}

function fixedDestination(name: string, app: NonNullable<InboundPort["app"]>): ProtoJson {
  const address = typeof app === "string" ? { pipe: { path: app } } : socketAddress(app.host, app.port);
  const endpoints = [{ lb_endpoints: [{ endpoint: { address } }] }];
  return { type: "STATIC", load_assignment: { cluster_name: name, endpoints } };
}

export function encodeInboundCluster({ port, isIpv6, connectTimeout }: LocalSettings & { port: InboundPort }): Buffer {
  const { number, protocol, app, services, source, connectionPool } = port;
  const name = inboundClusterName(number);
  return encodeResource(CDS, {
    name,
    alt_stat_name: statName(name),
    ...(app ? fixedDestination(name, app) : { ...OWN_ADDRESS, ...fromInboundAddress(isIpv6) }),
    ...connectionLimits(connectionPool, connectTimeout),
    typed_extension_protocol_options: httpOptions(protocol, {
      // An upgrade is for the hop between sidecars. The app gets the protocol that its port declares.
      connectionPool: { ...connectionPool, http: { ...connectionPool?.http, h2UpgradePolicy: undefined } },
    }),
    metadata: services.length > 0 ? istioMetadata({ services, config: source && sourcePath(source) }) : undefined,
  });
}
