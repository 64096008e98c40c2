import { expect, test } from "vitest";
import { istio, REVIEWS, reviews, service } from "./objects.ts";
import { generate } from "./support.ts";

const to = (subset, more = {}) => ({ destination: { host: "reviews", subset }, ...more });
const routing = (http, hosts = ["reviews"]) => istio("VirtualService", "reviews", { hosts, http });
const routesFor = (http, options = {}) => generate([...reviews, routing(http)], options).virtualHosts("9080")[0].routes;

test("a service answers to the names that the caller's search path completes", () => {
  const domainsFor = (namespace) => generate(reviews, { node: { namespace } }).virtualHosts("9080")[0].domains;
  expect(domainsFor("default")).toEqual([
    REVIEWS,
    `${REVIEWS}.`,
    "reviews",
    "reviews.default.svc",
    "reviews.default",
    "10.96.0.10",
  ]);
  expect(domainsFor("other")).not.toContain("reviews");
});

test("an unknown host is passed through, or with REGISTRY_ONLY gets a 502", () => {
  const last = (mode) =>
    generate(reviews, { meshConfig: { outboundTrafficPolicy: { mode } } })
      .virtualHosts("9080")
      .at(-1);
  expect(last("ALLOW_ANY")).toMatchObject({ domains: ["*"], routes: [{ route: { cluster: "PassthroughCluster" } }] });
  expect(last("REGISTRY_ONLY")).toMatchObject({ domains: ["*"], routes: [{ direct_response: { status: 502 } }] });
});

test("weights split traffic, a missing subset is sent as it is, and rules after a catch-all are left out", () => {
  const routes = routesFor([
    { name: "split", route: [to("v1", { weight: 80 }), to("nope", { weight: 20 }), to("v3", { weight: 0 })] },
    { name: "unreachable", route: [to("v2")] },
  ]);
  expect(routes).toHaveLength(1);
  expect(routes[0].route.weighted_clusters.clusters).toEqual([
    { name: `outbound|9080|v1|${REVIEWS}`, weight: 80 },
    { name: `outbound|9080|nope|${REVIEWS}`, weight: 20 },
  ]);
  expect(routes[0].metadata.filter_metadata.istio.config).toBe(
    "/apis/networking.istio.io/v1/namespaces/default/virtual-service/reviews",
  );
});

test("each match is a route, with all its conditions", () => {
  const match = [
    { name: "a", uri: { exact: "/a" }, ignoreUriCase: true, method: { exact: "GET" }, headers: { "x-on": {} } },
    { uri: { regex: "/b.*" }, queryParams: { v: { prefix: "2" } }, withoutHeaders: { "x-off": { exact: "1" } } },
    { sourceLabels: { app: "someone-else" } },
    { port: 80 },
  ];
  expect(routesFor([{ name: "rule", match, route: [to()] }])).toMatchObject([
    {
      name: "rule.a",
      match: {
        path: "/a",
        case_sensitive: false,
        headers: [
          { name: "x-on", present_match: true },
          { name: ":method", string_match: { exact: "GET" } },
        ],
      },
    },
    {
      name: "rule",
      match: {
        safe_regex: { regex: "/b.*" },
        headers: [{ name: "x-off", invert_match: true, treat_missing_header_as_empty: true }],
        query_parameters: [{ name: "v", string_match: { prefix: "2" } }],
      },
    },
  ]);
});

test("a match that names gateways is decided by them alone, as in istiod", () => {
  const match = [
    { name: "mesh", gateways: ["mesh"], sourceLabels: { app: "someone-else" } },
    { name: "edge", gateways: ["edge"] },
  ];
  expect(routesFor([{ name: "rule", match, route: [to()] }])).toMatchObject([{ name: "rule.mesh" }]);
});

test.for([
  [
    "rewrite",
    { rewrite: { uri: "/new", authority: "b.test" } },
    { route: { prefix_rewrite: "/new", host_rewrite_literal: "b.test" } },
  ],
  ["timeout", { timeout: "1m30s" }, { route: { timeout: "90s" } }],
  [
    "retries",
    { retries: { attempts: 3, perTryTimeout: "2s", retryOn: "503, reset" } },
    {
      route: {
        retry_policy: {
          num_retries: 3,
          per_try_timeout: "2s",
          retry_on: "reset,retriable-status-codes",
          retriable_status_codes: [503],
        },
      },
    },
  ],
  [
    "fault",
    { fault: { abort: { httpStatus: 555, percentage: { value: 0.1 } }, delay: { fixedDelay: "7s" } } },
    {
      typed_per_filter_config: {
        "envoy.filters.http.fault": {
          abort: { http_status: 555, percentage: { numerator: 1000, denominator: "MILLION" } },
          delay: { fixed_delay: "7s" },
        },
      },
    },
  ],
  [
    "headers",
    { headers: { request: { set: { a: "1", Host: "c.test" } }, response: { remove: ["b"] } } },
    {
      request_headers_to_add: [{ header: { key: "a", value: "1" }, append_action: "OVERWRITE_IF_EXISTS_OR_ADD" }],
      response_headers_to_remove: ["b"],
      route: { host_rewrite_literal: "c.test" },
    },
  ],
  [
    "redirect",
    { route: undefined, redirect: { uri: "/b", authority: "b.test", redirectCode: 307 } },
    { redirect: { path_redirect: "/b", host_redirect: "b.test", response_code: "TEMPORARY_REDIRECT" } },
  ],
  [
    "directResponse",
    { route: undefined, directResponse: { status: 418, body: { string: "tea" } } },
    { direct_response: { status: 418, body: { inline_string: "tea" } } },
  ],
])("%s", ([, rule, expected]) => {
  expect(routesFor([{ route: [to()], ...rule }])).toMatchObject([expected]);
});

test("a route retries twice unless attempts is 0", () => {
  expect(routesFor([{ route: [to()] }])[0].route.retry_policy.num_retries).toBe(2);
  expect(routesFor([{ route: [to()], retries: { attempts: 0 } }])[0].route.retry_policy).toBeUndefined();
});

test("a host that is no service is one more name, and no domain comes twice", () => {
  const twin = service("twin", { clusterIP: "10.96.0.10", ports: [{ name: "http", port: 9080 }] });
  const virtualHosts = generate([
    ...reviews,
    twin,
    routing([{ route: [to("v1")] }], ["reviews", "alias.test"]),
  ]).virtualHosts("9080");
  const domains = virtualHosts.flatMap((virtualHost) => virtualHost.domains);
  expect(domains).toEqual([...new Set(domains)]);
  expect(virtualHosts.find(({ name }) => name === "alias.test:9080").routes).toEqual(virtualHosts[0].routes);
});

test("a route's spans are named after its one destination, or else after its VirtualService", () => {
  const split = [to("v1", { weight: 50 }), to("v2", { weight: 50 })];
  const http = [{ match: [{ uri: { exact: "/one" } }], route: [to("v1")] }, { route: split }];
  const proxy = generate([...reviews, istio("VirtualService", "split", { hosts: ["reviews"], http })]);
  const [{ routes }] = proxy.virtualHosts("9080");
  expect(routes.map(({ decorator }) => decorator.operation)).toEqual([`${REVIEWS}:9080/one`, "split:9080/*"]);
});
