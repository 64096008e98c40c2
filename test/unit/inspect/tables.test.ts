import { expect, test } from "vitest";
import { describeConditions } from "../../../src/inspect/dump/route-match.ts";
import { VIEWS } from "../../../src/inspect/tables/index.ts";
import { createAuthority } from "../../support/authority.ts";
import { assignment, certificateSecret, edsCluster, REVIEWS, reviewsConfig } from "../../support/reviews-config.ts";
import { route, routeConfig, subsetName, tcpListener } from "../../support/reviews-config.ts";
import { dumpOf, fileOf } from "./support.ts";

const rowsOf = (name, dump, filter = {}, nowMs = Date.now()) => VIEWS[name].table(dump, filter, nowMs).rows;

test("a cluster's name is four columns, followed by its endpoints and its stat name", () => {
  const config = reviewsConfig();
  config.clusters.push(
    { name: "inbound|9080||", type: "ORIGINAL_DST" },
    { name: "agent", alt_stat_name: "a:b" },
    edsCluster(subsetName("", "db.test", 5432)),
  );
  config.endpoints.push(assignment(subsetName("", "db.test", 5432), [1, 2], "UNHEALTHY"));
  expect(rowsOf("clusters", dumpOf(config))).toEqual([
    ["", 9080, "-", "inbound", "ORIGINAL_DST", "", "-", "inbound|9080||"],
    ["agent", "-", "-", "-", "STATIC", "", "?", "a_b"],
    ["db.test", 5432, "-", "outbound", "EDS", "", "0/2", "outbound|5432||db.test"],
    [REVIEWS, 9080, "-", "outbound", "EDS", "reviews.default", "2/2", subsetName("")],
    [REVIEWS, 9080, "v1", "outbound", "EDS", "reviews.default", "1/1", subsetName("v1")],
    [REVIEWS, 9080, "v2", "outbound", "EDS", "reviews.default", "1/1", subsetName("v2")],
    [REVIEWS, 9080, "v3", "outbound", "EDS", "reviews.default", "0/0", subsetName("v3")],
  ]);
});

test.for([
  ["clusters", { fqdn: "reviews.def", port: 9080, direction: "outbound" }, 4],
  ["clusters", { fqdn: "ratings" }, 0],
  ["clusters", { port: 908 }, 0],
  ["clusters", { direction: "inbound" }, 0],
  ["clusters", { subset: "v" }, 3],
  ["routes", { name: "9080" }, 4],
  ["routes", { name: "908" }, 0],
  ["listeners", { port: 9080, address: "127.0.0.1", type: "http" }, 1],
  ["listeners", { type: "TCP" }, 0],
  ["listeners", { address: "0.0.0.0" }, 0],
  ["endpoints", { cluster: subsetName("") }, 2],
  ["endpoints", { port: 8001, address: "127.0.0.1", status: "healthy" }, 2],
  ["endpoints", { status: "unhealthy" }, 0],
])("%s with the filter %j has %i rows", ([name, filter, count]) => {
  expect(rowsOf(name, dumpOf(reviewsConfig()), filter)).toHaveLength(count);
});

test("a route shows its conditions, and each destination with its weight", () => {
  const start = ["9080", `${REVIEWS}:9080`, `${REVIEWS}., reviews + 2 more...`];
  const from = "reviews.default";
  expect(rowsOf("routes", dumpOf(reviewsConfig()))).toEqual([
    [...start, "/nc*", from, "missing-subset", "-", `${subsetName("nope")} [no such cluster]`],
    [...start, "/uh*", from, "empty-subset", "-", subsetName("v3")],
    [...start, "/*", from, "testers", "header x-canary = yes", subsetName("v2")],
    [...start, "/*", from, "split", "-", `${subsetName("v1")} (80%), ${subsetName("v2")} (20%)`],
  ]);
});

test("istiod's copy of a service's routes onto port 80 is not marked as a mistake", () => {
  const routes = [route("r", {}, { cluster: subsetName("v1", REVIEWS, 80) })];
  const copy = { name: "80", virtual_hosts: [{ name: `${REVIEWS}:80`, routes }] };
  const [row] = rowsOf("routes", dumpOf({ ...reviewsConfig(), routes: [copy] }));
  expect(row.at(-1)).toBe(`${subsetName("v1", REVIEWS, 80)} [service has no port 80]`);
});

test("routes that redirect, answer or mirror say so, and ports come first", () => {
  const clusters = [
    { name: "a", weight: 3 },
    { name: "b", weight: 1 },
  ];
  const routes = [
    { match: { path: "/old" }, redirect: { https_redirect: true, host_redirect: "new.test", path_redirect: "/new" } },
    { match: { safe_regex: { regex: "/x.*" } }, direct_response: { status: 418 } },
    route("", {}, { weighted_clusters: { clusters }, request_mirror_policies: [{ cluster: "c" }] }),
    route("allow_any", {}, { cluster: "PassthroughCluster" }),
  ];
  const dump = dumpOf({ routes: [routeConfig([], "named"), routeConfig(routes, "443"), routeConfig([], "80")] });
  expect(rowsOf("routes", dump).map((row) => [row[0], row[3], row[7]])).toEqual([
    ["80", "/*", "respond 404"],
    ["443", "/old", "redirect https://new.test/new"],
    ["443", "regex /x.*", "respond 418"],
    ["443", "/*", "a (3/4), b (1/4), mirror c"],
    ["named", "/*", "respond 404"],
  ]);
});

test("a gateway's httpsRedirect is shown ahead of the routes that it overrides", () => {
  const routes = [{ match: { path: "/old" }, redirect: { port_redirect: 8443, path_redirect: "/new" } }];
  const virtual_hosts = [
    { name: "a.test:80", require_tls: "ALL" },
    { name: "b.test:80", require_tls: "ALL", routes },
  ];
  const rows = rowsOf("routes", dumpOf({ routes: [{ name: "http.80", virtual_hosts }] }));
  expect(rows.map((row) => [row[1], row[3], row[6], row[7]])).toEqual([
    ["a.test:80", "/*", "not HTTPS", "redirect https://"],
    ["a.test:80", "/*", "-", "respond 404"],
    ["b.test:80", "/*", "not HTTPS", "redirect https://"],
    ["b.test:80", "/old", "-", "redirect :8443/new"],
  ]);
});

test("a route configuration that is not there is answered with the names that are", () => {
  const dump = dumpOf({ routes: [routeConfig([], "http.8080"), routeConfig([], "")] });
  expect(VIEWS.routes.table(dump, { name: "8080" }, 0).notes).toEqual(["The route configurations are http.8080."]);
  expect(VIEWS.routes.table(dump, { name: "http.8080" }, 0).notes).toEqual([]);
});

test("no condition of a route is left out", () => {
  const claim = { list_match: { one_of: { string_match: { exact: "admins" } } } };
  const conditions = describeConditions({
    prefix: "/",
    caseSensitive: false,
    headers: [
      { name: ":method", exactMatch: "GET" },
      { name: "x-user", stringMatch: { prefix: "a", ignoreCase: true }, invertMatch: true },
      { name: "x-debug", presentMatch: false },
      { name: "authorization", stringMatch: { exact: "hunter2" } },
    ],
    queryParameters: [{ name: "v", stringMatch: { safeRegex: { regex: "\\d" } } }],
    dynamicMetadata: [
      { path: [{ key: "payload" }, { key: "groups" }], value: { or_match: { value_matchers: [claim] } } },
    ],
    runtimeFraction: { defaultValue: { numerator: 250, denominator: "TEN_THOUSAND" } },
    tlsContext: { presented: true },
  });
  expect(conditions).toEqual([
    "path in any case",
    "metadata payload.groups = admins",
    "header :method = GET",
    "not (header x-user starts with a (any case))",
    "header x-debug is absent",
    "header authorization = [redacted]",
    "query v matches \\d",
    "2.5% of requests",
    "tls_context (see -o json)",
  ]);
});

test("a listener has a row for each filter chain, in order of port", () => {
  const match = {
    server_names: ["db.test"],
    application_protocols: ["istio-peer-exchange", "istio"],
    destination_port: 1,
  };
  const config = reviewsConfig();
  config.listeners.push(
    tcpListener(443, { cluster: "db" }, match),
    tcpListener(15001, { cluster: "BlackHoleCluster" }),
  );
  expect(rowsOf("listeners", dumpOf(config))).toEqual([
    ["10.0.0.1", 443, "SNI: db.test; App: TCP TLS; Addr: *:1", "Cluster: db"],
    ["127.0.0.1", 9080, "ALL", "Route: 9080"],
    ["10.0.0.1", 15001, "ALL", "Non-HTTP/Non-TCP"],
  ]);
});

test("endpoints from /clusters show what outlier detection has ejected", () => {
  const host = (address, failed_outlier_check) => ({
    address,
    health_status: { eds_health_status: "HEALTHY", failed_outlier_check },
  });
  const host_statuses = [
    host({ pipe: { path: "./XDS" } }),
    host({ socket_address: { address: "::1", port_value: 80 } }, true),
  ];
  expect(rowsOf("endpoints", fileOf({ cluster_statuses: [{ name: "a", host_statuses }] }))).toEqual([
    ["[::1]:80", "HEALTHY", "FAILED", "a"],
    ["unix://./XDS", "HEALTHY", "OK", "a"],
  ]);
});

test("a secret shows whether its certificate is valid now", () => {
  const secret = certificateSecret("default", createAuthority().issue(["spiffe://td/ns/a/sa/b"], 60_000));
  const dump = dumpOf({ secrets: [secret] }, { Secrets: { dynamic_warming_secrets: [{ secret: { name: "tls" } }] } });
  const [serial, time] = [expect.stringMatching(/^[0-9a-f]{32,}$/), expect.stringMatching(/^[\d-]+T[\d:]+Z$/)];
  expect(rowsOf("secrets", dump)).toEqual([
    ["tls", "", "WARMING", "false"],
    ["default", "Cert Chain", "ACTIVE", "true", serial, time, time, "spiffe://td/ns/a/sa/b"],
  ]);
  expect(rowsOf("secrets", dump, {}, Date.now() + 61_000)[1][3]).toBe("false");
});

test("a table says what it leaves out", () => {
  const warming = { Clusters: { dynamic_warming_clusters: [{ cluster: edsCluster("new") }] } };
  const { notes } = VIEWS.clusters.table(dumpOf({ ...reviewsConfig(), endpoints: undefined }, warming), {}, 0);
  expect(notes).toEqual([
    expect.stringContaining("1 cluster still warming (new)"),
    expect.stringContaining("include_eds"),
  ]);
  const notesFor = (cluster) => VIEWS.endpoints.table(dumpOf(reviewsConfig()), { cluster }, 0).notes.join();
  expect(notesFor(subsetName("v3"))).toContain("exists, and has no endpoints");
  expect(notesFor("reviews")).toContain("There is no cluster reviews");
});

test.for(["clusters", "listeners", "routes", "endpoints", "secrets"])("a dump with no %s is an error", (name) => {
  expect(() => VIEWS[name].table(dumpOf({}), {}, 0)).toThrow(`dump.json has no ${name}`);
  expect(() => VIEWS[name].details(dumpOf({}), {})).toThrow(`dump.json has no ${name}`);
});
