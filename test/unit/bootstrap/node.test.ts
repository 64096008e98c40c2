import { expect, test } from "vitest";
import { grpcBootstrap } from "../../../src/bootstrap/index.ts";
import { generate } from "./support.ts";

test("each metadata key has the JSON type that istiod demands", (t) => {
  const { node } = generate(t, {
    flags: { stsPort: 15463 },
    interfaces: { eth0: ["10.0.0.7", "fd00::7"] },
    env: {
      ISTIO_META_DNS_CAPTURE: "1",
      ISTIO_META_HTTP10: "1",
      ISTIO_META_POD_PORTS: '[\n {"name":"http","containerPort":80,"hostPort":8,"protocol":"TCP"}\n]',
      EXIT_ON_ZERO_ACTIVE_CONNECTIONS: "true",
    },
  });
  expect(node.metadata).toMatchObject({
    ISTIO_VERSION: "1.31.0",
    HOLDFAST_VERSION: expect.stringMatching(/^\d+\.\d+\.\d+/),
    INSTANCE_IPS: "10.0.0.7,fd00::7",
    PILOT_SAN: ["istiod.istio-system.svc"],
    ENVOY_STATUS_PORT: 15021,
    STS_PORT: "15463",
    DNS_CAPTURE: "true",
    HTTP10: "1",
    METADATA_DISCOVERY: "false",
    EXIT_ON_ZERO_ACTIVE_CONNECTIONS: "true",
    POD_PORTS: '[{"name":"http","containerPort":80,"protocol":"TCP"}]',
    PROXY_CONFIG: { drainDuration: "45s", statNameLength: 189 },
  });
  expect(node.metadata).not.toHaveProperty("ENVOY_SECURE_METRICS_PORT");
  expect(node.metadata).not.toHaveProperty("LABELS");
});

test("JSON variables beat plain ones, which beat proxyMetadata, and computed keys beat them all", (t) => {
  const { node, warnings } = generate(t, {
    proxyConfig: { proxyMetadata: { ISTIO_META_A: "config", ISTIO_META_B: "config", OTHER: "x" } },
    env: {
      ISTIO_META_B: "plain",
      ISTIO_META_C: "plain",
      ISTIO_META_NAME: "other",
      ISTIO_META_NETWORK: "",
      ISTIO_METAJSON_ANY: '{"C":{"n":1}}',
      ISTIO_METAJSON_BROKEN: "{",
    },
  });
  expect(node.metadata).toMatchObject({ A: "config", B: "plain", C: { n: 1 }, NAME: "web-1", NETWORK: "" });
  expect(node.metadata).not.toHaveProperty("OTHER");
  expect(warnings).toEqual([expect.stringMatching(/^variable ISTIO_METAJSON_BROKEN: expected a JSON object/)]);
});

test.for([
  ["ISTIO_META_DNS_CAPTURE", "yes"],
  ["ISTIO_META_enable_hbone", ""],
  ["ISTIO_META_ENVOY_STATUS_PORT", "15021"],
  ["ISTIO_META_POD_PORTS", '[{"containerPort":"80"}]'],
  ["ISTIO_METAJSON_X", '{"DNS_CAPTURE":true}'],
  ["ISTIO_METAJSON_X", '{"LABELS":{"version":2}}'],
  ["ISTIO_METAJSON_LABELS", '{"version":2}'],
])("%s=%s is refused by name", ([name, value], t) => {
  expect(generate(t, { env: { [name]: value } }).errors).toEqual([expect.stringContaining(`variable ${name}`)]);
});

test("the Pod's labels overlay the static ones, and a dotted locality is split", (t) => {
  const { node } = generate(t, {
    env: { ISTIO_METAJSON_LABELS: '{"app":"static","tier":"web"}' },
    labels: { app: "cart", "pod-template-hash": "abc", "topology.istio.io/locality": "eu.eu-a.rack1" },
  });
  expect(node.locality).toEqual({ region: "eu", zone: "eu-a", sub_zone: "rack1" });
  expect(node.metadata.STATIC_LABELS).toEqual({ app: "static", tier: "web" });
  expect(node.metadata.LABELS).toEqual({
    app: "cart",
    tier: "web",
    "topology.istio.io/locality": "eu.eu-a.rack1",
    "istio-locality": "eu/eu-a/rack1",
  });
});

const NAMED = { app: "app", "service.istio.io/canonical-name": "canonical" };
test.for([
  ["app.shop", { labels: NAMED }],
  ["workload.shop", { env: { ISTIO_META_WORKLOAD_NAME: "workload" } }],
  ["istio-proxy.shop", {}],
  ["rawvm", { labels: NAMED, proxyConfig: { serviceCluster: "rawvm" } }],
  ["flag", { flags: { serviceCluster: "flag" }, proxyConfig: { serviceCluster: "" } }],
  ["canonical", { labels: NAMED, proxyConfig: { tracingServiceName: "CANONICAL_NAME_ONLY" } }],
  ["canonical.shop", { labels: NAMED, proxyConfig: { tracingServiceName: "CANONICAL_NAME_AND_NAMESPACE" } }],
])("the node's cluster is %s", ([expected, pod], t) => {
  expect(generate(t, pod).node.cluster).toBe(expected);
});

test("quotes and placeholders in labels stay text", (t) => {
  const labels = { app: '", "id": "x', other: "${adminPort}", "istio-locality": 'a"b/${node}' };
  const { node } = JSON.parse(JSON.stringify(generate(t, { labels }).bootstrap));
  expect(node.metadata.LABELS).toEqual(labels);
  expect(node).toMatchObject({ cluster: '", "id": "x.shop', locality: { region: 'a"b', zone: "${node}" } });
});

test("the gRPC bootstrap has absolute paths, and only the metadata that istiod reads", (t) => {
  const { facts } = generate(t, { env: { OUTPUT_CERTS: "./certs", ISTIO_META_TEAM: "blue", ISTIO_META_MESH_ID: "m" } });
  const { xds_servers, node, certificate_providers } = grpcBootstrap(facts);
  expect(xds_servers[0].server_uri).toBe(`unix://${process.cwd()}/etc/istio/proxy/XDS`);
  expect(certificate_providers.default.config.private_key_file).toBe(`${process.cwd()}/certs/key.pem`);
  expect(node.metadata).toMatchObject({ GENERATOR: "grpc", MESH_ID: "m" });
  expect(node.metadata).not.toHaveProperty("TEAM");
  expect(grpcBootstrap(generate(t).facts)).not.toHaveProperty("certificate_providers");
});
