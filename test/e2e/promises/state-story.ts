// What each directory in test/fixtures/state went through. Its config names Unix sockets by relative path, and no
// port, so that it works on any host.
import { join } from "node:path";
import { expect } from "vitest";
import { EDS, LDS } from "../../../src/wire/type-urls.ts";
import { untilSaved } from "../../support/mesh.ts";
import { badCluster, cluster, nameTable, OVER_ADS, resource, routes, typed } from "../../support/resources.ts";
import { startControlPlane } from "../../support/scripted-control-plane.ts";
import { startSidecar } from "../../support/sidecar.ts";

export const STATE_DIRECTORY = "var/lib/istio/data/holdfast";

function appOnSocket(name) {
  const lb_endpoints = [{ endpoint: { address: { pipe: { path: `${name}.sock` } } } }];
  return [cluster(name), resource(EDS, { cluster_name: name, endpoints: [{ lb_endpoints }] })];
}

function listenerOnSocket(name) {
  const manager = typed("envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager", {
    stat_prefix: name,
    rds: { config_source: OVER_ADS, route_config_name: name },
    http_filters: [{ name: "router", typed_config: typed("envoy.extensions.filters.http.router.v3.Router") }],
  });
  const filter_chains = [{ filters: [{ name: "http", typed_config: manager }] }];
  return resource(LDS, { name, address: { pipe: { path: `${name}.sock` } }, filter_chains });
}

/** Revision 1 routes to v1, revision 2 to v2, and Envoy rejects revision 3. Then 1 is pinned. Gives the directory. */
export async function recordState(t) {
  const controlPlane = await startControlPlane(t);
  const names = nameTable({ "reviews.default.svc.cluster.local": ["127.96.0.10"] });
  controlPlane.put(appOnSocket("v1"), appOnSocket("v2"), listenerOnSocket("reviews"), names);
  controlPlane.put(routes("reviews", { "/": "v1" }));
  const sidecar = await startSidecar(t, { controlPlane });
  await sidecar.untilStatus({ saved: { revision: 1, overlay: false } });
  await untilSaved(sidecar, () => controlPlane.put(routes("reviews", { "/": "v2" })), { revision: 2 });
  await untilSaved(sidecar, () => controlPlane.put(badCluster("broken")), { overlay: true });
  expect(await sidecar.cli("pin", "1")).toMatchObject({ code: 0 });
  expect(await sidecar.stop("SIGTERM")).toBe(0);
  return join(sidecar.directory, STATE_DIRECTORY);
}
