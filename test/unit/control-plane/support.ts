import { expect } from "vitest";
import { DEFAULT_MESH_CONFIG } from "../../../src/control-plane/config/mesh-config.ts";
import { objectId } from "../../../src/control-plane/config/objects.ts";
import { parseObjects } from "../../../src/control-plane/config/parse-objects.ts";
import { Memo } from "../../../src/control-plane/generate/memo.ts";
import { ProxyResources } from "../../../src/control-plane/generate/proxy-resources.ts";
import { buildMesh } from "../../../src/control-plane/model/mesh.ts";
import { parseProxy } from "../../../src/control-plane/model/proxy.ts";
import { decodeMessage } from "../../../src/inspect/diff/decode.ts";
import { findEnvoyType } from "../../../src/wire/envoy-schema.ts";
import { nameTable } from "../../../src/wire/nds.ts";
import { jsonToStruct } from "../../../src/wire/standard.ts";
import { CDS, EDS, LDS, NDS, RDS } from "../../../src/wire/type-urls.ts";

export function configOf(objects, meshConfig = {}) {
  const { value, findings } = parseObjects("mesh.json", JSON.stringify(objects, null, 1));
  expect(findings).toEqual([]);
  return {
    objects: new Map(value.map((located) => [objectId(located.object), located])),
    meshConfig: { ...DEFAULT_MESH_CONFIG, ...meshConfig },
  };
}

export function nodeOf({ ip = "10.0.0.99", namespace = "default", ...more } = {}) {
  const id = `sidecar~${ip}~client.${namespace}~${namespace}.svc.cluster.local`;
  return { id, metadata: jsonToStruct({ NAMESPACE: namespace, DNS_CAPTURE: "true", ...more }) };
}

export const resourcesOf = (config, node = {}) =>
  new ProxyResources(buildMesh(config, "cluster.local"), parseProxy(nodeOf(node)), new Memo());

/** What one proxy is given, decoded, by name. */
export function generate(objects, { meshConfig = {}, node = {} } = {}) {
  const resources = resourcesOf(configOf(objects, meshConfig), node);
  const decoded = (typeUrl, names = []) => {
    const entries = [...resources.get(typeUrl, names)];
    return Object.fromEntries(entries.map(([name, body]) => [name, decodeMessage(findEnvoyType(typeUrl), body)]));
  };
  const lbEndpoints = (name) => (decoded(EDS, [name])[name].endpoints ?? []).flatMap((group) => group.lb_endpoints);
  return {
    clusters: () => decoded(CDS),
    listeners: () => decoded(LDS),
    virtualHosts: (name) => decoded(RDS, [name])[name].virtual_hosts,
    lbEndpoints,
    addresses: (name) =>
      lbEndpoints(name).map(({ endpoint }) => Object.values(endpoint.address.socket_address).join(":")),
    names: () => nameTable.decode(resources.get(NDS, []).get("")).table,
  };
}
