// What DestinationRules and VirtualServices do to requests. The tests take turns with one sidecar.
// Both variants of xDS carry the same resources, and edits.test.ts shows that each delivers them.
import { beforeAll, describe, expect, test } from "vitest";
import { claimPort } from "../../support/ports.ts";
import { until } from "../../support/until.ts";
import {
  accessLogLine,
  callService,
  istio,
  REVIEWS,
  routeTo,
  serviceEntry,
  startEchoApp,
  startFolderMesh,
  subsets,
  tally,
} from "./support.ts";

let mesh, client, port, v1, v2;

beforeAll(async () => {
  const cleanUps = [];
  const suite = { onTestFinished: (cleanUp) => cleanUps.unshift(cleanUp) };
  port = await claimPort();
  v1 = await startEchoApp(suite, "v1", { version: "v1" });
  v2 = await startEchoApp(suite, "v2", { version: "v2" });
  const services = [serviceEntry("reviews", port, [v1.endpoint, v2.endpoint])];
  mesh = await startFolderMesh(
    suite,
    { "services.yaml": services },
    { outboundTrafficPolicy: { mode: "REGISTRY_ONLY" } },
  );
  client = await mesh.addSidecar(suite);
  return async () => {
    for (const cleanUp of cleanUps) await cleanUp({ task: {} });
  };
});

const get = (path = "/", options = {}) => callService("reviews", port, path, options);
const appOf = async (...request) => (await get(...request)).headers["x-app"];
const seenByApp = async (...request) => JSON.parse((await get(...request)).body);
const rule = (trafficPolicy = {}) =>
  istio("DestinationRule", "reviews", { host: "reviews", subsets: subsets("v1", "v2", "v3"), trafficPolicy });
const applyPolicy = (trafficPolicy) => mesh.apply("rules.yaml", [rule(trafficPolicy)]);
const applyRoutes = (...http) =>
  mesh.apply("rules.yaml", [rule(), istio("VirtualService", "reviews", { hosts: ["reviews"], http })]);

describe("a DestinationRule", { concurrent: false }, () => {
  test("makes a cluster of each subset, from the service's own endpoints", async () => {
    await applyPolicy({});
    const page = JSON.parse(await client.admin("/clusters?format=json"));
    const portsOf = (subset) => {
      const cluster = page.cluster_statuses.find(({ name }) => name === `outbound|${port}|${subset}|${REVIEWS}`);
      return (cluster.host_statuses ?? []).map(({ address }) => address.socket_address.port_value);
    };
    expect(["", "v1", "v2", "v3"].map(portsOf)).toEqual([[v1.port, v2.port], [v1.port], [v2.port], []]);
  });

  test("ROUND_ROBIN takes turns", async () => {
    await applyPolicy({ loadBalancer: { simple: "ROUND_ROBIN" } });
    expect(await tally(20, () => get())).toEqual({ v1: 10, v2: 10 });
  });

  test("a consistent hash keeps each user on one endpoint, and spreads the users", async () => {
    await applyPolicy({ loadBalancer: { consistentHash: { httpHeaderName: "x-user" } } });
    const callAs = (user) => get("/", { headers: { "x-user": `user-${user}` } });
    expect(Object.values(await tally(20, () => callAs(0)))).toEqual([20]);
    expect(Object.keys(await tally(40, callAs)).sort()).toEqual(["v1", "v2"]);
  });

  test("a full connection pool refuses with 503 UO", async () => {
    await applyPolicy({ connectionPool: { http: { http2MaxRequests: 1 } } });
    const hangUp = new AbortController();
    const hanging = get("/hang", { signal: hangUp.signal });
    await until(() => expect([...v1.requests, ...v2.requests]).toContain("/hang"));
    expect((await get("/overflow")).status).toBe(503);
    expect(await accessLogLine(client, "/overflow")).toContain(" 503 UO ");
    hangUp.abort();
    await hanging;
  });

  test("outlier detection ejects an endpoint that keeps failing", async () => {
    const outlierDetection = { consecutive5xxErrors: 2, baseEjectionTime: "5m", maxEjectionPercent: 50 };
    await applyPolicy({ loadBalancer: { simple: "ROUND_ROBIN" }, outlierDetection });
    const failAtV2 = () => get("/", { headers: { "x-fail": "v2" } });
    await until(async () => expect(await tally(10, failAtV2)).toEqual({ v1: 10 }));
    expect(await client.admin("/clusters")).toContain(`${v2.port}::health_flags::/failed_outlier_check`);
  });
});

describe("a VirtualService", { concurrent: false }, () => {
  test("takes the first rule whose conditions all hold", async () => {
    const match = [
      { uri: { exact: "/exact" } },
      { uri: { prefix: "/any-case" }, ignoreUriCase: true },
      { uri: { regex: "/item/[0-9]+" } },
      { headers: { "x-user": { prefix: "tester-" } }, withoutHeaders: { "x-stable": {} } },
      { queryParams: { beta: { exact: "1" } } },
      { method: { exact: "POST" }, uri: { prefix: "/orders" } },
    ];
    await applyRoutes({ match, route: [routeTo("v2")] }, { route: [routeTo("v1")] });
    const tester = { "x-user": "tester-7" };
    const matchesAndNearMisses = [
      [["/exact"], ["/exact/more"]],
      [["/ANY-case/more"], ["/EXACT"]],
      [["/item/12"], ["/item/12a"]],
      [
        ["/", { headers: tester }],
        ["/", { headers: { ...tester, "x-stable": "yes" } }],
      ],
      [["/?a=b&beta=1"], ["/?beta=10"]],
      [["/orders", { method: "POST" }], ["/orders"]],
    ];
    for (const [matching, missing] of matchesAndNearMisses) {
      expect(await appOf(...matching), JSON.stringify(matching)).toBe("v2");
      expect(await appOf(...missing), JSON.stringify(missing)).toBe("v1");
    }
  });

  test("splits by weight", async () => {
    await applyRoutes({ route: [routeTo("v1", { weight: 85 }), routeTo("v2", { weight: 15 }), routeTo("v3")] });
    const counts = await tally(200, () => get());
    expect(Object.keys(counts).sort()).toEqual(["v1", "v2"]);
    // About 30 are expected. Chance gives 65 less than once in a billion runs, and an even split nearly always.
    expect(counts.v2).toBeLessThan(65);
  });

  test("rewrites a prefix, a pattern and the authority", async () => {
    const uriRegexRewrite = { match: "^/user/([0-9]+)$", rewrite: "/users/\\1/profile" };
    await applyRoutes(
      {
        match: [{ uri: { prefix: "/old/" } }],
        rewrite: { uri: "/new/", authority: "new.test" },
        route: [routeTo("v1")],
      },
      { rewrite: { uriRegexRewrite }, route: [routeTo("v1")] },
    );
    expect(await seenByApp("/old/page?a=1")).toMatchObject({ url: "/new/page?a=1", headers: { host: "new.test" } });
    expect(await seenByApp("/user/7")).toMatchObject({ url: "/users/7/profile", headers: { host: "reviews" } });
  });

  test("redirects, answers by itself, and gives 404 NR when no rule matches", async () => {
    await applyRoutes(
      { match: [{ uri: { exact: "/moved" } }], redirect: { uri: "/here", authority: "new.test", redirectCode: 308 } },
      { match: [{ uri: { exact: "/tea" } }], directResponse: { status: 418, body: { string: "no coffee" } } },
    );
    expect(await get("/moved")).toMatchObject({ status: 308, headers: { location: "http://new.test/here" } });
    expect(await get("/tea")).toMatchObject({ status: 418, body: "no coffee" });
    expect((await get("/no-rule")).status).toBe(404);
    expect(await accessLogLine(client, "/no-rule")).toContain(" 404 NR ");
  });

  test("times out with 504", async () => {
    await applyRoutes({ timeout: "50ms", route: [routeTo("v1")] });
    expect(await get("/hang")).toMatchObject({ status: 504, body: "upstream request timeout" });
  });

  test("retries as many times as it says", async () => {
    await applyRoutes({ retries: { attempts: 3, retryOn: "503", backoff: "1ms" }, route: [routeTo("v1")] });
    expect((await get("/retried", { headers: { "x-fail": "v1" } })).status).toBe(503);
    expect(v1.requests.filter((url) => url === "/retried")).toHaveLength(4);
  });

  test("injects an abort and a delay", async () => {
    const [percentage, route] = [{ value: 100 }, [routeTo("v1")]];
    await applyRoutes(
      { match: [{ uri: { exact: "/aborted" } }], fault: { abort: { httpStatus: 429, percentage } }, route },
      { fault: { delay: { fixedDelay: "10ms", percentage } }, route },
    );
    expect((await get("/aborted")).status).toBe(429);
    expect(v1.requests).not.toContain("/aborted");
    expect(await appOf("/delayed")).toBe("v1");
    expect(await accessLogLine(client, "/delayed")).toContain(" 200 DI ");
  });

  test("changes headers on the way there and back", async () => {
    const request = { set: { "x-set": "new" }, add: { "x-added": "second" }, remove: ["x-removed"] };
    const ofDestination = { response: { set: { "x-subset": "v1" } } };
    await applyRoutes({
      headers: { request, response: { remove: ["x-internal"] } },
      route: [routeTo("v1", { headers: ofDestination })],
    });
    const reply = await get("/", { headers: { "x-set": "old", "x-added": "first", "x-removed": "secret" } });
    const { headers } = JSON.parse(reply.body);
    expect([headers["x-set"], headers["x-added"], headers["x-removed"]]).toEqual(["new", "first, second", undefined]);
    expect(headers["x-envoy-decorator-operation"]).toBe(`${REVIEWS}:${port}/*`);
    expect([reply.headers["x-subset"], reply.headers["x-internal"]]).toEqual(["v1", undefined]);
  });

  test("gives 503 NC for a missing subset and 503 UH for an empty one, and the control plane warns of each", async () => {
    await applyRoutes({ match: [{ uri: { exact: "/missing" } }], route: [routeTo("v4")] }, { route: [routeTo("v3")] });
    expect(await get("/missing")).toMatchObject({ status: 503, body: "" });
    expect(await get("/empty")).toMatchObject({ status: 503, body: "no healthy upstream" });
    expect(await accessLogLine(client, "/missing")).toContain(" 503 NC cluster_not_found ");
    expect(await accessLogLine(client, "/empty")).toMatch(/ 503 UH no_healthy_upstream .* outbound\|\d+\|v3\|reviews/);
    expect(mesh.log()).toMatch(/warn.*rules.yaml:\d+: 503 NC: .*subset "v4"/);
    expect(mesh.log()).toMatch(/warn.*rules.yaml:\d+: 503 UH: .*subset "v3"/);
  });
});

test("REGISTRY_ONLY answers 502 for a host that the mesh does not know", async () => {
  expect((await callService("unknown.test", port)).status).toBe(502);
});
