import { randomInt } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { describe, expect, test } from "vitest";
import { isProcessAlive } from "../../src/demo/child.ts";
import { encodeResource } from "../../src/wire/envoy-schema.ts";
import { LDS } from "../../src/wire/type-urls.ts";
import { call, startNamedApp } from "../support/http.ts";
import { createService, untilAnswers } from "../support/mesh.ts";
import { nameTable } from "../support/resources.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { createSidecar, startSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";

/** Longer than any test, so that an agent which waits for it fails the test. */
const FOR_EVER = { terminationDrainDuration: "600s" };

/** A control plane that serves one inbound and one outbound listener. */
async function startBothWays(t) {
  const controlPlane = await startControlPlane(t);
  const [inbound, outbound] = [await createService(t, "inbound"), await createService(t, "outbound")];
  const listener = inbound.resources.find(({ type }) => type === LDS);
  // Encoded messages merge when they are joined.
  listener.body = Buffer.concat([listener.body, encodeResource(LDS, { traffic_direction: "INBOUND" })]);
  controlPlane.put(inbound.resources, outbound.resources, nameTable({ "db.test": ["192.0.2.7"] }));
  return { controlPlane, inbound, outbound };
}

/** A draining listener still answers, but tells its caller to go away. */
async function isDraining({ port }) {
  const { status, headers } = await call(port, "/", { headers: { connection: "keep-alive" } });
  expect(status).toBe(200);
  return headers.connection === "close";
}

const untilDraining = (service) => until(async () => expect(await isDraining(service)).toBe(true));

describe.concurrent("shutdown", () => {
  test("after SIGTERM a sidecar drains inbound traffic, and all that the app needs goes on until Envoy is gone", async (t) => {
    const { controlPlane, inbound, outbound } = await startBothWays(t);
    const hook = { "/app-lifecycle/app/prestopz": { httpGet: { port: await startNamedApp(t, "bye") } } };
    const env = { ISTIO_KUBE_APP_PROBERS: JSON.stringify(hook) };
    const sidecar = await startSidecar(t, { controlPlane, env, proxyConfig: FOR_EVER });
    const envoy = sidecar.envoyPid();
    expect(await isDraining(inbound)).toBe(false);

    void sidecar.agent.kill("SIGTERM");
    await untilDraining(inbound);
    void sidecar.agent.kill("SIGINT");
    expect(await isDraining(outbound)).toBe(false);
    const unready = { status: 503, body: "the sidecar is shutting down\n" };
    expect(await call(sidecar.ports.envoyStatus, "/healthz/ready")).toMatchObject(unready);
    expect(await call(sidecar.ports.status, "/app-lifecycle/app/prestopz")).toMatchObject({ status: 200, body: "bye" });
    expect(await sidecar.metric("envoy_server_live{}")).toBe(1);
    expect(await sidecar.resolve("db.test")).toEqual(["192.0.2.7"]);
    const late = await createService(t, "late");
    controlPlane.put(late.resources);
    await untilAnswers(late.port, "late");

    expect(await call(sidecar.ports.status, "/quitquitquit", { method: "POST" })).toMatchObject({ body: "OK" });
    expect(await sidecar.agent.exited).toBe(0);
    expect(isProcessAlive(envoy)).toBe(false);
  });

  test("a gateway drains every listener, and with EXIT_ON_ZERO_ACTIVE_CONNECTIONS waits for its last caller", async (t) => {
    const { controlPlane, outbound } = await startBothWays(t);
    const env = { EXIT_ON_ZERO_ACTIVE_CONNECTIONS: "true", MINIMUM_DRAIN_DURATION: "100ms" };
    const gateway = await startSidecar(t, { controlPlane, env, args: ["router"] });
    // A scraper's open connection must not count.
    const [caller, scraper] = [outbound.port, gateway.ports.envoyPrometheus].map((port) => connect(port, "127.0.0.1"));
    for (const socket of [caller, scraper]) socket.on("error", () => undefined).resume();
    await Promise.all([once(caller, "connect"), once(scraper, "connect")]);
    await untilAnswers(outbound.port, "outbound");

    void gateway.agent.kill("SIGTERM");
    await untilDraining(outbound);
    // Three counts take longer than terminationDrainDuration, which does not apply.
    await until(() => expect(gateway.log().split("waiting for active connections: 1\n").length).toBeGreaterThan(3));
    caller.destroy();
    expect(await gateway.agent.exited).toBe(0);
    expect(gateway.log()).toContain("no active connection left");
  });

  test("a native sidecar's hooks wait for it and drain it, and SIGTERM then ends it at once", async (t) => {
    const { controlPlane, inbound } = await startBothWays(t);
    // The hooks name the standard ports, so this sidecar needs an address of its own.
    const host = `127.${randomInt(1, 255)}.${randomInt(255)}.${randomInt(7, 255)}`;
    const env = { HOLDFAST_BIND_ADDRESS: host, ENVOY_STATUS_PORT: undefined };
    const sidecar = await createSidecar(t, { controlPlane, env, proxyConfig: { ...FOR_EVER, statusPort: 15020 } });
    sidecar.start();
    await until(async () => expect((await call(15020, "/holdfast/status", { host })).status).toBe(200));
    expect(await sidecar.cli("wait")).toMatchObject({ code: 0, stdout: expect.stringContaining("ready") });

    const request = (...args) => sidecar.cli("request", "--debug-port=15020", ...args);
    expect(await request("GET", "drain")).toMatchObject({
      code: 255,
      stdout: "",
      stderr: expect.stringContaining("405"),
    });
    expect(await request("GET", "/nope")).toMatchObject({ code: 0, stdout: "404 page not found\n\n" });
    expect(await request("POST", "drain")).toEqual({ code: 0, stdout: "OK\n", stderr: "" });
    await untilDraining(inbound);
    expect((await call(15021, "/healthz/ready", { host })).status).toBe(200);
    expect(await sidecar.agent.kill("SIGTERM")).toBe(0);
  });

  test("SIGTERM ends the agent with 0 once terminationDrainDuration has passed", async (t) => {
    const sidecar = await startSidecar(t, { controlPlane: await startControlPlane(t) });
    const startMs = performance.now();
    expect(await sidecar.agent.kill("SIGTERM")).toBe(0);
    expect(performance.now() - startMs).toBeGreaterThan(950);
  });

  test.for([
    ["before the first config", {}],
    ["without Envoy", { DISABLE_ENVOY: "true" }],
  ])("/drain and /quitquitquit work %s", async ([, env], t) => {
    const controlPlane = await startControlPlane(t);
    await controlPlane.goDown();
    const sidecar = await createSidecar(t, { controlPlane, env, proxyConfig: FOR_EVER });
    sidecar.start();
    await sidecar.untilStatus(
      env.DISABLE_ENVOY ? {} : { blockers: expect.arrayContaining([expect.stringContaining("CDS")]) },
    );
    for (const path of ["/drain", "/quitquitquit"]) {
      expect(await call(sidecar.ports.status, path, { method: "POST" })).toMatchObject({ status: 200, body: "OK" });
    }
    expect(await sidecar.agent.exited).toBe(0);
    expect(sidecar.log()).not.toContain("restarting");
  });
});
