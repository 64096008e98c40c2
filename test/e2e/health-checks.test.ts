import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { CDS, HEALTH } from "../../src/wire/type-urls.ts";
import { NOT_SERVING, SERVING, startHealthServer } from "../support/health-server.ts";
import { startApp } from "../support/http.ts";
import { claimPort } from "../support/ports.ts";
import { cluster } from "../support/resources.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { createSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";

/** A VM whose mesh file holds the probe. `untilReported` waits for the control plane's latest word on its health. */
async function startVm(t, probe, controlPlane = undefined) {
  controlPlane ??= await startControlPlane(t);
  const mesh = JSON.stringify({
    defaultConfig: { readinessProbe: { periodSeconds: 1, timeoutSeconds: 10, ...probe } },
  });
  const sidecar = await createSidecar(t, { controlPlane, files: { "etc/istio/config/mesh": mesh } });
  sidecar.start();
  const reports = () => {
    const requests = controlPlane.streams.at(-1).requests.filter(({ typeUrl }) => typeUrl === HEALTH);
    return requests.map(({ errorDetail }) => errorDetail?.message ?? "healthy");
  };
  return { sidecar, reports, untilReported: (pattern) => until(() => expect(reports().at(-1)).toMatch(pattern)) };
}

describe.concurrent("WorkloadEntry health checks", () => {
  test("an HTTP check waits for Envoy, and reports changes only", async (t) => {
    const checks = [];
    let status = 503;
    const port = await startApp(t, ({ socket, headers }, response) => {
      checks.push({ from: socket.remoteAddress, ...headers });
      response.writeHead(status).end();
    });
    const controlPlane = await startControlPlane(t);
    controlPlane.withheld.add(CDS);
    const httpGet = { port, path: "/up", httpHeaders: [{ name: "Host", value: "legacy.test" }] };
    const { sidecar, reports, untilReported } = await startVm(t, { httpGet }, controlPlane);
    await until(() => expect(sidecar.log()).toContain("the workload is unhealthy: Envoy"));
    await until(() => expect(controlPlane.syncz()).toHaveProperty("CDS"));
    expect(checks).toEqual([]);

    controlPlane.withheld.clear();
    controlPlane.put(cluster("any"));
    await untilReported(/\/up failed: it answered with status 503/);
    expect(checks[0]).toMatchObject({ from: "127.0.0.6", host: "legacy.test", "user-agent": "istio-probe/1.0" });
    status = 204;
    await untilReported(/^healthy$/);
    const [reportsBefore, checksBefore] = [reports(), checks.length];
    await until(() => expect(checks.length).toBeGreaterThan(checksBefore + 1));
    expect(reports()).toEqual(reportsBefore);
  });

  test("a TCP check fails on a closed port", async (t) => {
    const { untilReported } = await startVm(t, { tcpSocket: { port: await claimPort() } });
    await untilReported(/TCP probe of .* connection refused/);
  });

  test("a gRPC check follows the service's status", async (t) => {
    const statuses = { shop: NOT_SERVING };
    const { port } = await startHealthServer(t, statuses);
    const { untilReported } = await startVm(t, { grpc: { port, service: "shop" } });
    await untilReported(/NOT_SERVING/);
    statuses.shop = SERVING;
    await untilReported(/^healthy$/);
  });

  test("a command runs without a shell, and is killed when it takes too long", async (t) => {
    const command = ["sh", "-c", 'test -e hang && exec sleep 100; test -e "$0"', "$up; *"];
    const { sidecar, untilReported } = await startVm(t, { exec: { command }, timeoutSeconds: 2 });
    await untilReported(/the command sh failed: exit code 1/);
    writeFileSync(join(sidecar.directory, "$up; *"), "");
    await untilReported(/^healthy$/);
    writeFileSync(join(sidecar.directory, "hang"), "");
    await untilReported(/timed out after 2s/);
    rmSync(join(sidecar.directory, "hang"));
    await until(() => expect(sidecar.agent.children().map(({ name }) => name)).not.toContain("sleep"));
  });
});
