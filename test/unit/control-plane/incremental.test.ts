import fc from "fast-check";
import { expect, test } from "vitest";
import { parseProxy } from "../../../src/control-plane/model/proxy.ts";
import { Publisher } from "../../../src/control-plane/push/publisher.ts";
import { CDS, EDS, LDS, NDS, RDS } from "../../../src/wire/type-urls.ts";
import { ManualClock } from "../../support/runtime.ts";
import { istio, pod, service, subsets } from "./objects.ts";
import { configOf, nodeOf, resourcesOf } from "./support.ts";

// The vocabulary is small, so that objects often meet.
const pick = fc.constantFrom;
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const name = pick("a", "b", "other/a", "istio-system/a");
const host = pick("a", "b", "a.default.svc.cluster.local", "db.test", "*.test");
const version = pick("v1", "v2");
const address = pick("10.0.0.1", "10.0.0.2", "10.0.0.3");
const labels = fc.record({ app: pick("a", "b"), version });
const exportTo = pick(["."], ["*"], ["other"]);
const mtls = fc.record({ mode: pick("STRICT", "DISABLE", "PERMISSIVE") });
const trafficPolicy = some({
  loadBalancer: pick({ simple: "RANDOM" }, { consistentHash: { useSourceIp: true } }),
  connectionPool: pick({ tcp: { idleTimeout: "1s" } }, { http: { maxRetries: 1 } }),
  tls: fc.record({ mode: pick("DISABLE", "ISTIO_MUTUAL", "SIMPLE") }),
});

function istioObject(kind, required, optional = {}) {
  const parts = fc.tuple(name, fc.record(required), some(optional));
  return parts.map(([id, spec, more]) => istio(kind, id, { ...spec, ...more }));
}

const ports = fc.subarray(
  [
    { name: "http", port: 80 },
    { name: "tcp", port: 81 },
    { name: "x", port: 82 },
  ],
  { minLength: 1 },
);
const serviceSpec = fc.record({
  selector: fc.record({ app: pick("a", "b") }),
  ports,
  clusterIP: pick("", "None", "10.96.0.1"),
});
const slice = fc.tuple(pick("a", "b"), address, fc.boolean()).map(([owner, ip, ready]) => ({
  apiVersion: "discovery.k8s.io/v1",
  kind: "EndpointSlice",
  metadata: { name: owner, namespace: "default", labels: { "kubernetes.io/service-name": owner } },
  ports: [{ name: "http", port: 8080 }],
  endpoints: [{ addresses: [ip], conditions: { ready }, targetRef: { kind: "Pod", name: owner } }],
}));
const httpRule = fc.record({
  match: pick([], [{ uri: { prefix: "/a" } }], [{ sourceLabels: { app: "a" } }]),
  route: fc.array(fc.record({ destination: fc.record({ host, subset: version }), weight: pick(1, 2) }), {
    minLength: 1,
    maxLength: 2,
  }),
});

const object = fc.oneof(
  fc.tuple(name, serviceSpec).map((parts) => service(...parts)),
  fc.tuple(name, address, labels).map((parts) => pod(...parts)),
  slice,
  istioObject("WorkloadEntry", { address, labels }, { serviceAccount: pick("x", "y") }),
  istioObject(
    "ServiceEntry",
    {
      hosts: pick(["db.test"], ["a.default.svc.cluster.local"]),
      ports: pick([{ number: 80, name: "http", protocol: "HTTP" }], [{ number: 81, name: "tls", protocol: "TLS" }]),
      resolution: pick("STATIC", "DNS"),
      workloadSelector: fc.record({ labels: some({ version }) }),
    },
    { location: pick("MESH_INTERNAL"), exportTo },
  ),
  istioObject("DestinationRule", { host }, { subsets: fc.subarray(subsets("v1", "v2")), trafficPolicy, exportTo }),
  istioObject("VirtualService", { hosts: fc.tuple(host), http: fc.array(httpRule, { maxLength: 2 }) }, { exportTo }),
  istioObject("PeerAuthentication", { mtls }, { selector: fc.record({ matchLabels: some({ version }) }) }),
  istioObject(
    "Sidecar",
    { egress: pick([{ hosts: ["./*"] }], [{ hosts: ["*/*.test"] }]) },
    { ingress: pick([{ port: { number: 80 } }]) },
  ),
);

const edit = fc.oneof(
  { weight: 8, arbitrary: fc.record({ apply: object }) },
  { weight: 2, arbitrary: fc.record({ remove: fc.nat() }) },
  {
    weight: 1,
    arbitrary: fc.record({
      meshConfig: some({ outboundClusterStatName: pick("%SERVICE%"), accessLogFile: pick("/log") }),
    }),
  },
);

const NODES = [
  ["delta", { ip: "10.0.0.1" }],
  ["sotw", { ip: "10.0.0.2", LABELS: { app: "a" } }],
  ["delta", { ip: "10.0.0.3", namespace: "other", INTERCEPTION_MODE: "NONE" }],
];
const ROUTE_NAMES = ["80", "82", "a.default.svc.cluster.local:82"];

/** Keeps what it is sent, as Envoy would, and subscribes to the endpoints of each cluster. */
function connectMirror(publisher, variant, node) {
  const held = new Map([CDS, EDS, LDS, RDS, NDS].map((typeUrl) => [typeUrl, new Map()]));
  const nonces = new Map();
  const client = publisher.connect(parseProxy(nodeOf(node)), variant, ({ typeUrl, nonce, resources, removedNames }) => {
    if (variant === "delta") for (const gone of removedNames) held.get(typeUrl).delete(gone);
    else if (typeUrl === CDS || typeUrl === LDS) held.get(typeUrl).clear();
    for (const [resourceName, body] of resources) held.get(typeUrl).set(resourceName, body);
    nonces.set(typeUrl, nonce);
  });
  const ask = (typeUrl, names = [], droppedNames = []) =>
    publisher.receive(client, { typeUrl, nonce: nonces.get(typeUrl) ?? "", names, droppedNames, heldNames: [] });
  const followClusters = () => {
    const [wanted, known] = [[...held.get(CDS).keys()], held.get(EDS)];
    const dropped = [...known.keys()].filter((cluster) => !wanted.includes(cluster));
    for (const cluster of dropped) known.delete(cluster);
    if (variant === "sotw") ask(EDS, wanted);
    else
      ask(
        EDS,
        wanted.filter((cluster) => !known.has(cluster)),
        dropped,
      );
  };
  for (const typeUrl of [CDS, LDS, NDS]) ask(typeUrl);
  ask(RDS, ROUTE_NAMES);
  followClusters();
  return { held, node, followClusters };
}

const asText = (resources) => Object.fromEntries([...resources].map(([key, body]) => [key, body.toString("latin1")]));

function expectSameAsRebuild({ held, node }, config) {
  const rebuilt = resourcesOf(config, node);
  for (const [typeUrl, resources] of held) {
    const names = typeUrl === RDS ? ROUTE_NAMES : [...held.get(CDS).keys()];
    expect(asText(resources)).toEqual(asText(rebuilt.get(typeUrl, names)));
  }
}

test("after any sequence of edits, what incremental pushes left with each proxy equals a full rebuild", () => {
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 30, size: "max" }), (edits) => {
    const objects = new Map();
    let meshConfig = {};
    const publisher = new Publisher(configOf([]), "cluster.local", new ManualClock());
    const mirrors = NODES.map(([variant, node]) => connectMirror(publisher, variant, node));
    for (const { apply, remove, ...rest } of edits) {
      if (apply) objects.set([apply.kind, apply.metadata.namespace, apply.metadata.name].join(), apply);
      if (remove !== undefined) objects.delete([...objects.keys()][remove % objects.size]);
      meshConfig = rest.meshConfig ?? meshConfig;
      const config = configOf([...objects.values()], meshConfig);
      publisher.update(config);
      for (const mirror of mirrors) {
        mirror.followClusters();
        expectSameAsRebuild(mirror, config);
      }
    }
  });
  // A failure prints its seed and the shortest sequence that shows it.
  fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 40) });
});
