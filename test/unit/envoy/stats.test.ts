import { expect, test } from "vitest";
import { countActiveConnections, describeProgress } from "../../../src/admin/envoy-stats.ts";

const CLUSTERS = "cluster_manager.cds.update_success: 1\n";
const LISTENERS = `${CLUSTERS}listener_manager.lds.update_success: 2\n`;

test.for([
  ["server.state: 2\n", /no clusters/],
  ["cluster_manager.cds.update_rejected: 1\n", /rejected its clusters/],
  [CLUSTERS, /no listeners/],
  [`${CLUSTERS}listener_manager.lds.update_rejected: 1\n`, /rejected its listeners/],
  [`${LISTENERS}listener_manager.workers_started: 0\nserver.state: 3\n`, /routes or certificates/],
  [`${LISTENERS}listener_manager.workers_started: 1\nserver.state: 1\n`, /LIVE/],
])("Envoy is not ready with %j", ([stats, reason]) => {
  expect(describeProgress(stats)).toMatch(reason);
});

test("a rejection that was followed by a success does not hold readiness back", () => {
  const stats = `${LISTENERS}cluster_manager.cds.update_rejected: 1\nlistener_manager.workers_started: 1\nserver.state: 0\n`;
  expect(describeProgress(stats)).toBeUndefined();
});

test("a drain counts each client's connection once, and none of the sidecar's own", () => {
  const counted = ["0.0.0.0_15006", "[__]_8443", "worker_pool", "shop_15021"];
  const ignored = [
    ...["0.0.0.0_15006.worker_0", "admin", "admin.main_thread", "envoy_internal_connect_originate"],
    ...["0.0.0.0_15021", "[__]_15021", "127.0.0.2_15090"],
  ];
  const lines = (listeners, value) => listeners.map((name) => `listener.${name}.downstream_cx_active: ${value}\n`);
  const stats = [...lines(counted, 1), ...lines(ignored, 100), "http.inbound.downstream_cx_active: 100\n"].join("");
  expect(countActiveConnections(stats, [15021, 15090])).toBe(counted.length);
});
