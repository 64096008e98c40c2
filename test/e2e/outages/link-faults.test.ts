import { expect, test } from "vitest";
import { expectConverged, untilHasCluster } from "../../support/envoy-config.ts";
import { call, startTraffic } from "../../support/http.ts";
import { inBothVariantsAtOnce, startMesh, untilSynced } from "../../support/mesh.ts";
import { cluster } from "../../support/resources.ts";
import { until } from "../../support/until.ts";

async function expectUndisturbed(sidecar, traffic) {
  expect(Object.keys(await traffic.stop())).toEqual(["200 reviews"]);
  expect(await sidecar.envoyStat("listener_manager.listener_modified")).toBe(0);
  // Envoy counts here each time that it loses its own stream.
  expect(await sidecar.envoyStat("cluster_manager.cds.update_failure")).toBe(0);
}

inBothVariantsAtOnce((env) => {
  test("reconnects, cuts and a slow link fail no request and drain no listener", async (t) => {
    const { controlPlane, sidecar, reviews } = await startMesh(t, { env });
    const traffic = startTraffic(t, reviews.port);
    const faults = [
      { kind: "reset" },
      { kind: "cut", afterBytes: 60 },
      { kind: "delay", delayMs: 50 },
      { kind: "throttle", bytesPerSecond: 20_000 },
      { kind: "refuse" },
    ];
    for (const fault of faults) {
      const isSlow = fault.kind === "delay" || fault.kind === "throttle";
      await controlPlane.link.inject(fault);
      controlPlane.put(cluster(fault.kind));
      if (!isSlow) await sidecar.untilStatus({ upstream: { connected: false } });
      if (!isSlow) await controlPlane.comeBack();
      await untilHasCluster(sidecar, fault.kind);
      await untilSynced(controlPlane);
    }
    await expectUndisturbed(sidecar, traffic);
    await expectConverged(t, sidecar, controlPlane);
  });

  test("a control plane that retires each connection by age fails no request and drains no listener", async (t) => {
    const serverOptions = { "grpc.max_connection_age_ms": 3000, "grpc.max_connection_age_grace_ms": 500 };
    const { controlPlane, sidecar, reviews } = await startMesh(t, { env, serverOptions });
    const traffic = startTraffic(t, reviews.port);
    const streamsBefore = controlPlane.streams.length;
    await until(() => expect(controlPlane.streams.length).toBeGreaterThanOrEqual(streamsBefore + 2));
    controlPlane.put(cluster("afterwards"));
    await untilHasCluster(sidecar, "afterwards");
    await expectUndisturbed(sidecar, traffic);
  });

  test("a partition is noticed by keepalive, and a restart during it does not wait for ever", async (t) => {
    const keepalive = { GRPC_KEEPALIVE_INTERVAL: "15s", GRPC_KEEPALIVE_TIMEOUT: "2s" };
    const { controlPlane, sidecar, reviews } = await startMesh(t, { env: { ...env, ...keepalive } });
    await controlPlane.link.inject({ kind: "black-hole" });
    await sidecar.untilStatus({ ready: true, config: { source: "stale" }, upstream: { connected: false } });

    await sidecar.restart();
    await sidecar.untilReady();
    expect(await call(reviews.port)).toMatchObject({ status: 200 });
    await sidecar.untilStatus({ upstream: { cause: expect.stringMatching(/^(silent|timeout)$/) } });

    controlPlane.put(cluster("afterwards"));
    await controlPlane.comeBack();
    await untilHasCluster(sidecar, "afterwards");
  });
});
