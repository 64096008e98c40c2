import { expect, test } from "vitest";
import { istio, pod, REVIEWS, reviews, service, subsets } from "./objects.ts";
import { generate } from "./support.ts";

const outbound = (clusters) => Object.keys(clusters).filter((name) => name.startsWith("outbound"));
const rule = (spec, name = "reviews") => istio("DestinationRule", name, { host: REVIEWS, ...spec });
const entry = (spec) =>
  istio("ServiceEntry", "db", { hosts: ["db.test"], ports: [{ number: 80, name: "http", protocol: "HTTP" }], ...spec });
const cluster = (subset = "") => `outbound|9080|${subset}|${REVIEWS}`;

test("each subset is a cluster with the service's endpoints whose labels match", () => {
  const proxy = generate([...reviews, rule({ host: "reviews", subsets: subsets("v1", "v2", "v3") })]);
  expect(outbound(proxy.clusters())).toEqual([cluster(), cluster("v1"), cluster("v2"), cluster("v3")]);
  expect(["", "v1", "v2", "v3"].map((subset) => proxy.addresses(cluster(subset)))).toEqual([
    ["10.0.0.1:9080", "10.0.0.2:9080"],
    ["10.0.0.1:9080"],
    ["10.0.0.2:9080"],
    [],
  ]);
  expect(proxy.clusters()[cluster("v1")]).toMatchObject({
    type: "EDS",
    lb_policy: "LEAST_REQUEST",
    alt_stat_name: `${cluster("v1")};`,
  });
  expect(proxy.clusters()[cluster("v1")].metadata.filter_metadata.istio).toEqual({
    services: [{ host: REVIEWS, name: "reviews", namespace: "default" }],
    config: "/apis/networking.istio.io/v1/namespaces/default/destination-rule/reviews",
    subset: "v1",
  });
});

test("outboundClusterStatName renames stats and not clusters", () => {
  const meshConfig = { outboundClusterStatName: "%SERVICE%_%SUBSET_NAME%_%SERVICE_PORT%_%SERVICE_PORT_NAME%" };
  const clusters = generate([...reviews, rule({ subsets: subsets("v1") }), entry({})], { meshConfig }).clusters();
  expect(outbound(clusters).map((name) => clusters[name].alt_stat_name)).toEqual([
    "reviews.default__9080_http;",
    "reviews.default_v1_9080_http;",
    "db.test__80_http;",
  ]);
});

test("an EndpointSlice takes the place of the selector, and says what is ready", () => {
  const slice = {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { name: "reviews-x", labels: { "kubernetes.io/service-name": "reviews" } },
    ports: [{ name: "http", port: 8080 }],
    endpoints: [
      { addresses: ["10.0.0.1"], targetRef: { kind: "Pod", name: "reviews-v1" } },
      { addresses: ["10.0.0.7"], conditions: { ready: false } },
    ],
  };
  const proxy = generate([...reviews, slice, rule({ subsets: subsets("v1") })]);
  expect(proxy.addresses(cluster())).toEqual(["10.0.0.1:8080", "10.0.0.7:8080"]);
  expect(proxy.lbEndpoints(cluster()).map((one) => one.health_status)).toEqual(["HEALTHY", "UNHEALTHY"]);
  expect(proxy.addresses(cluster("v1"))).toEqual(["10.0.0.1:8080"]);
});

test("a ServiceEntry selects WorkloadEntries and Pods", () => {
  const vm = istio("WorkloadEntry", "vm", { address: "10.1.0.1", ports: { http: 81 }, labels: { app: "db" } });
  const selecting = entry({ resolution: "STATIC", workloadSelector: { labels: { app: "db" } } });
  const objects = [selecting, vm, pod("db", "10.1.0.2", { app: "db" }), pod("other/db", "10.1.0.3", { app: "db" })];
  expect(generate(objects).addresses("outbound|80||db.test")).toEqual(["10.1.0.2:80", "10.1.0.1:81"]);
});

test("resolution DNS looks the host up, and NONE keeps the caller's address", () => {
  const typeWith = (resolution) => generate([entry({ resolution })]).clusters()["outbound|80||db.test"];
  expect(typeWith("DNS").type).toBe("STRICT_DNS");
  expect(typeWith("DNS").load_assignment.endpoints[0].lb_endpoints[0].endpoint.address).toEqual({
    socket_address: { address: "db.test", port_value: 80 },
  });
  expect(typeWith("NONE")).toMatchObject({ type: "ORIGINAL_DST", lb_policy: "CLUSTER_PROVIDED" });
});

test("a subset's policy replaces the rule's by section, and a port's replaces it whole", () => {
  const trafficPolicy = {
    loadBalancer: { simple: "RANDOM" },
    connectionPool: { tcp: { maxConnections: 5, connectTimeout: "250ms" } },
    outlierDetection: { consecutive5xxErrors: 3, interval: "1m" },
  };
  const overrides = [
    { name: "v1", trafficPolicy: { loadBalancer: { consistentHash: { httpHeaderName: "x-user" } } } },
    { name: "v2", trafficPolicy: { portLevelSettings: [{ port: { number: 9080 } }] } },
  ];
  const clusters = generate([...reviews, rule({ trafficPolicy, subsets: overrides })]).clusters();
  const inherited = {
    connect_timeout: "0.25s",
    circuit_breakers: { thresholds: [{ max_connections: 5, max_requests: 2 ** 32 - 1 }] },
    outlier_detection: { consecutive_5xx: 3, enforcing_consecutive_5xx: 100, interval: "60s" },
  };
  expect(clusters[cluster()]).toMatchObject({ ...inherited, lb_policy: "RANDOM" });
  expect(clusters[cluster("v1")]).toMatchObject({ ...inherited, lb_policy: "RING_HASH" });
  expect(clusters[cluster("v2")]).toMatchObject({ lb_policy: "LEAST_REQUEST", connect_timeout: "10s" });
});

test("the caller's namespace outranks the service's, which outranks the root", () => {
  const rules = [
    rule({ subsets: subsets("caller") }, "web/reviews"),
    rule({ subsets: subsets("owner"), exportTo: [".", "api"] }),
    rule({ host: "*.local", subsets: subsets("root") }, "istio-system/all"),
  ];
  const subsetFor = (namespace) => outbound(generate([...reviews, ...rules], { node: { namespace } }).clusters())[1];
  expect(["web", "api", "batch"].map(subsetFor)).toEqual([cluster("caller"), cluster("owner"), cluster("root")]);
});

test("mutual TLS goes to endpoints with a sidecar, and checks their SPIFFE ids", () => {
  const bare = pod("reviews-v3", "10.0.0.3", { app: "reviews", "security.istio.io/tlsMode": "disabled" });
  const optOut = istio("PeerAuthentication", "v2", {
    selector: { matchLabels: { version: "v2" } },
    mtls: { mode: "DISABLE" },
  });
  const proxy = generate([...reviews, bare, optOut]);
  const [mesh, plain] = proxy.clusters()[cluster()].transport_socket_matches;
  expect(mesh.match).toEqual({ tlsMode: "istio" });
  expect(mesh.transport_socket.typed_config.sni).toBe(`outbound_.9080_._.${REVIEWS}`);
  expect(mesh.transport_socket.typed_config.common_tls_context.combined_validation_context).toMatchObject({
    default_validation_context: {
      match_subject_alt_names: [{ exact: "spiffe://cluster.local/ns/default/sa/reviews" }],
    },
    validation_context_sds_secret_config: { name: "ROOTCA" },
  });
  expect(plain.transport_socket.name).toBe("envoy.transport_sockets.raw_buffer");
  expect(proxy.lbEndpoints(cluster()).map(({ metadata }) => metadata !== undefined)).toEqual([true, false, false]);
});

test.for([
  [{ mode: "DISABLE" }, []],
  [{ mode: "ISTIO_MUTUAL" }, ["default", "ROOTCA"]],
  [{ mode: "SIMPLE" }, ["file-root:system"]],
  [
    { mode: "MUTUAL", clientCertificate: "/c", privateKey: "/k", caCertificates: "/r" },
    ["file-cert:/c~/k", "file-root:/r"],
  ],
])("TLS %j uses the secrets %j for every endpoint", ([tls, secrets]) => {
  const built = generate([...reviews, rule({ trafficPolicy: { tls } })]).clusters()[cluster()];
  const context = built.transport_socket?.typed_config.common_tls_context ?? {};
  const used = [
    context.tls_certificate_sds_secret_configs?.[0],
    context.combined_validation_context?.validation_context_sds_secret_config,
  ];
  expect(used.filter(Boolean).map(({ name }) => name)).toEqual(secrets);
  expect(built.transport_socket_matches).toBeUndefined();
});

test("an app's own TLS is not expected to show the SPIFFE id of its Pod", () => {
  const namesChecked = (objects, host, name) => {
    const originating = rule({ host, trafficPolicy: { tls: { mode: "SIMPLE", sni: "app.test" } } });
    const { common_tls_context } = generate([...objects, originating]).clusters()[name].transport_socket.typed_config;
    return common_tls_context.combined_validation_context.default_validation_context.match_subject_alt_names;
  };
  expect(namesChecked(reviews, REVIEWS, cluster())).toBeUndefined();
  const outside = entry({ resolution: "DNS", subjectAltNames: ["db.test"] });
  expect(namesChecked([outside], "db.test", "outbound|80||db.test")).toEqual([{ exact: "db.test" }]);
});

test("the name table has cluster IPs, a headless service's Pods, and an address for an entry without one", () => {
  const headless = service("all", { clusterIP: "None", selector: { app: "reviews" }, ports: [{ port: 9080 }] });
  const objects = [...reviews, headless, entry({ resolution: "DNS" })];
  expect(generate(objects).names()).toMatchObject({
    [REVIEWS]: { ips: ["10.96.0.10"], registry: "Kubernetes", shortname: "reviews", namespace: "default" },
    "all.default.svc.cluster.local": { ips: ["10.0.0.1", "10.0.0.2"] },
    "db.test": { ips: [expect.stringMatching(/^240\.240\./)], registry: "External" },
  });
  const older = istio("ServiceEntry", "a", { hosts: ["a.test"], resolution: "DNS" });
  expect(generate([older, ...objects]).names()["db.test"]).toEqual(generate(objects).names()["db.test"]);
});
