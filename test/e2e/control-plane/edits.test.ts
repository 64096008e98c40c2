import { once } from "node:events";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { call } from "../../support/http.ts";
import { inBothVariants } from "../../support/mesh.ts";
import { claimPort } from "../../support/ports.ts";
import { until } from "../../support/until.ts";
import {
  callService,
  istio,
  REVIEWS,
  routeTo,
  serviceEntry,
  startEchoApp,
  startFolderMesh,
  subsets,
  tally,
  toYaml,
} from "./support.ts";

const allTo = (subset) =>
  toYaml([istio("VirtualService", "reviews", { hosts: ["reviews"], http: [{ route: [routeTo(subset)] }] })]);

async function startReviews(t, env = {}) {
  const port = await claimPort();
  const apps = [await startEchoApp(t, "v1", { version: "v1" }), await startEchoApp(t, "v2", { version: "v2" })];
  const endpoints = apps.map(({ endpoint }) => endpoint);
  const rule = istio("DestinationRule", "reviews", { host: "reviews", subsets: subsets("v1", "v2") });
  const files = { "service.yaml": [serviceEntry("reviews", port, endpoints), rule], "route.yaml": allTo("v1") };
  const mesh = await startFolderMesh(t, files);
  const client = await mesh.addSidecar(t, { env });
  return { mesh, client, port, outcomes: (times = 10) => tally(times, () => callService("reviews", port)) };
}

test("edits reach Envoy however they are saved, and a broken one changes nothing", async (t) => {
  const { mesh, outcomes } = await startReviews(t);
  const route = mesh.path("route.yaml");
  expect(await outcomes()).toEqual({ v1: 10 });

  await mesh.afterPush(() => writeFileSync(route, allTo("v2")));
  expect(await outcomes()).toEqual({ v2: 10 });

  // As Vim saves: the old file moves aside, and a new one takes its name.
  const saveAside = (content) => {
    renameSync(route, `${route}~`);
    writeFileSync(route, content);
  };
  await mesh.afterPush(() => saveAside(allTo("v1")));
  expect(await outcomes()).toEqual({ v1: 10 });

  mesh.write("route.yaml", allTo("v2").replace("subset: v2", "subset: [v2]"));
  await until(() => expect(mesh.log()).toContain("route.yaml is invalid, so its last valid content"));
  expect(mesh.log()).toMatch(/route.yaml:13: error: .*spec.http\[0\].route\[0\].destination.subset: expected a string/);
  // Another file's edit is still served, and does not shake the broken one loose.
  await mesh.apply("ratings.yaml", [serviceEntry("ratings", await claimPort(), [{ address: "127.0.0.3" }])]);
  expect(await outcomes()).toEqual({ v1: 10 });

  await mesh.apply("route.yaml", allTo("v2"));
  expect(await outcomes()).toEqual({ v2: 10 });

  await mesh.afterPush(() => rmSync(route));
  expect(Object.keys(await outcomes(40)).sort()).toEqual(["v1", "v2"]);
});

inBothVariants((env) => {
  test("a route is sent alone, stats are renamed, a TCP service comes and goes, and a restart loses nothing", async (t) => {
    const { mesh, client, port, outcomes } = await startReviews(t, env);
    const [before] = await mesh.syncz();
    const routePush = await mesh.apply("route.yaml", allTo("v2"));
    expect(routePush).toMatch(/^incremental push: VirtualService default\/reviews changed.* 1 of 1$/);
    expect(await outcomes()).toEqual({ v2: 10 });
    const [after] = await mesh.syncz();
    const typesSent = ["cluster", "endpoint", "listener", "route"].filter(
      (type) => after[`${type}_sent`] !== before[`${type}_sent`],
    );
    expect(typesSent).toEqual(["route"]);

    const push = await mesh.apply("mesh-config.yaml", 'outboundClusterStatName: "%SERVICE%_%SUBSET_NAME%"');
    expect(push).toMatch(/^full push: the mesh config changed/);
    const clusters = JSON.parse(await client.admin("/clusters?format=json")).cluster_statuses;
    expect(clusters.find(({ name }) => name === `outbound|${port}|v1|${REVIEWS}`).observability_name).toBe(
      `${REVIEWS}_v1;`,
    );

    // It speaks first, so it would hang behind a listener that waited for HTTP.
    const database = createServer((socket) => socket.on("error", () => undefined).end("greeting"));
    await once(database.listen(0, "127.0.0.1"), "listening");
    t.onTestFinished(() => database.close());
    const tcpPort = await claimPort();
    const ports = [{ number: tcpPort, name: "tcp", protocol: "TCP", targetPort: database.address().port }];
    await mesh.apply("db.yaml", [
      serviceEntry("db", 0, [{ address: "127.0.0.1" }], { ports, addresses: ["240.0.0.9"] }),
    ]);
    await until(async () => expect(await text(connect(tcpPort, "127.0.0.1"))).toBe("greeting"));
    expect(await client.resolve("db.default.svc.cluster.local")).toEqual(["240.0.0.9"]);

    expect(await mesh.process.kill("SIGTERM")).toBe(0);
    rmSync(mesh.path("db.yaml"));
    mesh.write("route.yaml", allTo("v1"));
    await mesh.start();
    await until(async () => expect(await outcomes()).toEqual({ v1: 10 }));
    await until(async () => expect(await client.admin("/clusters")).not.toContain("db.default"));
    await until(async () => expect((await call(tcpPort)).body).toContain("ECONNREFUSED"));
  });
});
