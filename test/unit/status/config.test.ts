import { expect, test } from "vitest";
import { readHealthCheckConfig } from "../../../src/config/areas/health-check.ts";
import { readStatusConfig } from "../../../src/config/areas/status.ts";
import { readArea } from "../../support/read-area.ts";

const ROUTE = "/app-health/app/readyz";
const withProbes = (probes, variables = {}) =>
  readArea(readStatusConfig, { ISTIO_KUBE_APP_PROBERS: JSON.stringify(probes), ...variables });
const withScrape = (annotations, flags = {}) =>
  readArea(readStatusConfig, { ISTIO_PROMETHEUS_ANNOTATIONS: JSON.stringify(annotations) }, flags);
const withHealthCheck = (readinessProbe) =>
  readArea(readHealthCheckConfig, { PROXY_CONFIG: JSON.stringify({ readinessProbe }) });

test("a probe goes to the Pod's address, and its path cannot break out of the request line", () => {
  const probes = { [ROUTE]: { httpGet: { port: 80, host: "elsewhere", path: "a b\r\nX: é?q=%20#top" } } };
  const probeOf = (variables) => withProbes(probes, variables).config.appProbes.probes.get(ROUTE).probe;
  expect(probeOf()).toMatchObject({ host: "10.0.0.5", path: "/a%20b%0D%0AX:%20%C3%A9?q=%20" });
  expect(probeOf({ REWRITE_PROBE_LEGACY_LOCALHOST_DESTINATION: "true" }).host).toBe("127.0.0.1");
});

test("every bad probe is named in one run", () => {
  const { errors } = withProbes({
    "/healthz": { tcpSocket: { port: 1 } },
    "/app-health/named/livez": { httpGet: { port: "http" } },
    "/app-health/two/livez": { httpGet: { port: 1 }, grpc: { port: 1 } },
    "/app-health/fine/livez": { grpc: { port: 1, service: null }, httpGet: null },
  });
  expect(errors.split("\n")).toEqual([
    expect.stringMatching(/ISTIO_KUBE_APP_PROBERS, \/healthz: expected the route to be/),
    expect.stringMatching(/named\/livez: expected httpGet.port to be a number .* found "http"/),
    expect.stringMatching(/two\/livez: .*exactly one of/),
  ]);
  expect(readArea(readStatusConfig, { ISTIO_KUBE_APP_PROBERS: "{oops" }).errors).toContain("expected JSON");
});

test.for([
  [{ scrape: "", port: "", path: "" }, {}, [{ port: 80, path: "/metrics" }]],
  [{ port: "1", targets: [{ port: "2", path: "m" }] }, {}, [{ port: 2, path: "/m" }]],
  [{ scrape: "false", port: "15020" }, {}, []],
  [{ port: "9102" }, { type: "router" }, []],
])("the annotations %j with flags %j give the scrape targets %j", ([annotations, flags, apps]) => {
  expect(withScrape(annotations, flags)).toMatchObject({ errors: "", config: { metrics: { apps } } });
});

test.for([
  ["15020", "reserved for Istio"],
  ["15000", "reserved for Istio"],
  ["metrics", "from 1 to 65535"],
])("scraping port %s stops the start", ([port, words]) => {
  expect(withScrape({ port }).errors).toContain(words);
});

test.for([
  ["", [undefined], "127.0.0.1"],
  ["0.0.0.0", ["0.0.0.0"], "127.0.0.1"],
  ["127.0.0.2", ["127.0.0.2"], "127.0.0.2"],
  ["10.0.0.5", ["10.0.0.5", "127.0.0.1"], "127.0.0.1"],
])("with the bind address %j, the local-only routes can still be reached", ([HOLDFAST_BIND_ADDRESS, hosts, host]) => {
  expect(readArea(readStatusConfig, { HOLDFAST_BIND_ADDRESS }).config).toMatchObject({ hosts, localAddress: { host } });
});

test("a health check has Istio's defaults, and may name its own host", () => {
  expect(withHealthCheck({ tcpSocket: { port: 22, host: "db.internal" } }).config).toEqual({
    probe: { kind: "tcp", host: "db.internal", port: 22 },
    headers: [],
    initialDelayMs: 0,
    periodMs: 10_000,
    timeoutMs: 1000,
    successThreshold: 1,
    failureThreshold: 1,
  });
});

test.for([
  [{ periodSeconds: 1 }, "one of httpGet, tcpSocket, grpc and exec"],
  [{ exec: {} }, "a program and its arguments"],
  [{ httpGet: { port: 80, scheme: "ftp" } }, "HTTP or HTTPS"],
  [{ httpGet: { port: 80, httpHeaders: [{ name: "A", value: "1\r\nB: 2" }] } }, "control character"],
])("the health check %j stops the start", ([probe, words]) => {
  expect(withHealthCheck(probe).errors).toContain(words);
});
