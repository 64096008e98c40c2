import { CDS, EDS, LDS, NDS, RDS } from "../../wire/type-urls.ts";
import { inboundPorts } from "../model/inbound.ts";
import type { Mesh } from "../model/mesh.ts";
import { wildcardOf, type Proxy } from "../model/proxy.ts";
import { viewOf, type View } from "../model/view.ts";
import { encodeLoadAssignment } from "./endpoints.ts";
import { accessLogSettings } from "./filters.ts";
import {
  encodeBoundInbound,
  encodeVirtualInbound,
  entranceOf,
  planCapturedEntrances,
  VIRTUAL_INBOUND,
} from "./inbound-listeners.ts";
import { encodeBuiltInClusters, encodeInboundCluster } from "./local-clusters.ts";
import type { Memo } from "./memo.ts";
import { encodeNameTable, planNameTable } from "./name-table.ts";
import { encodeOutboundCluster, planOutboundClusters, type PlannedCluster } from "./outbound-clusters.ts";
import {
  encodeOutboundListener,
  encodeVirtualOutbound,
  listenerName,
  planOutboundListeners,
  VIRTUAL_OUTBOUND,
} from "./outbound-listeners.ts";
import { inboundClusterName } from "./pieces.ts";
import { encodeRouteConfiguration } from "./routes.ts";

/** Encoded resources by name. */
export type Resources = ReadonlyMap<string, Buffer>;

/** In the order of a push: what a resource refers to arrives before it. */
export const SERVED_TYPES = [CDS, EDS, LDS, RDS, NDS];

export interface ResourceSource {
  /** `names` counts only for EDS and RDS, which answer for any name. The other types give all that they have. */
  get(typeUrl: string, names: Iterable<string>): Resources;
}

/** The third stage: what one proxy should have, given one mesh. Planning is cheap, and the memo spares the rest. */
export class ProxyResources implements ResourceSource {
  private readonly view: View;
  private readonly memo: Memo;
  private readonly planned: ReadonlyMap<string, PlannedCluster>;

  constructor(mesh: Mesh, proxy: Proxy, memo: Memo) {
    this.view = viewOf(mesh, proxy);
    this.memo = memo;
    this.planned = new Map(planOutboundClusters(this.view).map((planned) => [planned.cluster.name, planned]));
  }

  get(typeUrl: string, names: Iterable<string>): Resources {
    const { view, memo } = this;
    switch (typeUrl) {
      case CDS:
        return this.clusters();
      case EDS:
        return new Map(Array.from(names, (name) => [name, this.loadAssignment(name)]));
      case LDS:
        return view.proxy.type === "sidecar" ? this.listeners() : new Map();
      case RDS:
        return new Map(Array.from(names, (name) => [name, encodeRouteConfiguration(view, name, memo)]));
      case NDS:
        return new Map([["", memo.get("name table", encodeNameTable, planNameTable(view))]]);
      default:
        return new Map();
    }
  }

  private clusters(): Resources {
    const { view, memo } = this;
    const settings = { isIpv6: view.proxy.isIpv6, connectTimeout: view.mesh.meshConfig.connectTimeout };
    const clusters = new Map(memo.get("built-in clusters", encodeBuiltInClusters, settings));
    for (const [name, { cluster }] of this.planned) clusters.set(name, memo.get(name, encodeOutboundCluster, cluster));
    for (const port of inboundPorts(view)) {
      const name = inboundClusterName(port.number);
      clusters.set(name, memo.get(name, encodeInboundCluster, { port, ...settings }));
    }
    return clusters;
  }

  private loadAssignment(name: string): Buffer {
    return this.memo.get(name, encodeLoadAssignment, this.planned.get(name)?.assignment ?? { name, endpoints: [] });
  }

  private listeners(): Resources {
    const { view, memo } = this;
    const { meshConfig } = view.mesh;
    const shared = { wildcard: wildcardOf(view.proxy), log: accessLogSettings(meshConfig) };
    const outbound = { ...shared, allowsAny: view.allowsAny };
    const inbound = { ...shared, trustDomain: meshConfig.trustDomain };
    const listeners = new Map<string, Buffer>();
    const add = <Input>(name: string, encode: (input: Input) => Buffer, input: Input): void => {
      listeners.set(name, memo.get(name, encode, input));
    };

    for (const planned of planOutboundListeners(view))
      add(listenerName(planned), encodeOutboundListener, { ...planned, ...outbound });
    const ports = inboundPorts(view);
    for (const port of ports) {
      if (port.bind === undefined) continue;
      const name = listenerName({ address: port.bind, port: port.number });
      add(name, encodeBoundInbound, { entrance: entranceOf(port), address: port.bind, ...inbound });
    }
    if (view.proxy.isCaptured) {
      add(VIRTUAL_OUTBOUND, encodeVirtualOutbound, outbound);
      add(VIRTUAL_INBOUND, encodeVirtualInbound, { ...planCapturedEntrances(view, ports), ...inbound });
    }
    return listeners;
  }
}
