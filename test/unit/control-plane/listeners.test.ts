import { expect, test } from "vitest";
import { istio, REVIEWS, reviews, service } from "./objects.ts";
import { generate } from "./support.ts";

const AS_REVIEWS = { node: { ip: "10.0.0.1" } };
const peerAuthentication = (name, spec) => istio("PeerAuthentication", name, spec);

/** How the inbound listener treats each sort of connection to a port. */
function arrivals(objects, port) {
  const { filter_chains } = generate([...reviews, ...objects], AS_REVIEWS).listeners().virtualInbound;
  return filter_chains
    .filter((chain) => chain.filter_chain_match.destination_port === port)
    .map((chain) =>
      chain.transport_socket?.typed_config.require_client_certificate
        ? "mTLS"
        : chain.filter_chain_match.transport_protocol,
    );
}

test("HTTP shares a listener for its port, and TCP gets one for its address", () => {
  const db = service("db", { clusterIP: "10.96.0.20", ports: [{ name: "tcp", port: 5432 }, { port: 7000 }] });
  const listeners = generate([...reviews, db], { meshConfig: { outboundClusterStatName: "%SERVICE%" } }).listeners();
  const filtersOf = (name) => listeners[name].filter_chains.map(({ filters }) => filters[0].typed_config);
  expect(Object.keys(listeners).sort()).toEqual([
    "0.0.0.0_9080",
    "10.96.0.20_5432",
    "10.96.0.20_7000",
    "virtualInbound",
    "virtualOutbound",
  ]);
  expect(listeners.virtualOutbound).toMatchObject({
    use_original_dst: true,
    address: { socket_address: { port_value: 15001 } },
  });
  expect(listeners["0.0.0.0_9080"].bind_to_port).toBe(false);
  expect(filtersOf("0.0.0.0_9080")).toMatchObject([{ rds: { route_config_name: "9080" } }]);
  expect(filtersOf("10.96.0.20_5432")).toMatchObject([
    { cluster: "outbound|5432||db.default.svc.cluster.local", stat_prefix: "db.default" },
  ]);
  expect(filtersOf("10.96.0.20_7000")[1].rds.route_config_name).toBe("db.default.svc.cluster.local:7000");
});

test("TLS hosts with no address are told apart by server name", () => {
  const outside = istio("ServiceEntry", "a", {
    hosts: ["a.test", "*.b.test"],
    ports: [{ number: 443, name: "tls", protocol: "TLS" }],
  });
  const { filter_chains, default_filter_chain } = generate([outside]).listeners()["0.0.0.0_443"];
  expect(filter_chains.map((chain) => chain.filter_chain_match.server_names)).toEqual([["a.test"], ["*.b.test"]]);
  expect(default_filter_chain.filters[0].typed_config.cluster).toBe("PassthroughCluster");
});

test("only a service's own workloads get its inbound cluster", () => {
  expect(generate(reviews, AS_REVIEWS).clusters()["inbound|9080||"]).toMatchObject({
    type: "ORIGINAL_DST",
    upstream_bind_config: { source_address: { address: "127.0.0.6" } },
  });
  expect(generate(reviews).clusters()["inbound|9080||"]).toBeUndefined();
});

test("the narrowest PeerAuthentication decides what a port takes", () => {
  const meshWide = peerAuthentication("istio-system/all", { mtls: { mode: "STRICT" } });
  const ofNamespace = peerAuthentication("all", { mtls: { mode: "DISABLE" } });
  const ofPorts = (version) =>
    peerAuthentication("ports", {
      selector: { matchLabels: { version } },
      portLevelMtls: { 9080: { mode: "PERMISSIVE" }, 7: { mode: "STRICT" } },
    });
  expect(arrivals([], 9080)).toEqual(["mTLS", "raw_buffer"]);
  expect(arrivals([meshWide], 9080)).toEqual(["mTLS"]);
  expect(arrivals([meshWide], undefined)).toEqual(["mTLS", "mTLS"]);
  expect(arrivals([meshWide, ofNamespace], 9080)).toEqual(["raw_buffer"]);
  expect(arrivals([meshWide, ofPorts("v1")], 9080)).toEqual(["mTLS", "raw_buffer"]);
  expect(arrivals([meshWide, ofPorts("v2")], 9080)).toEqual(["mTLS"]);
  expect(arrivals([ofPorts("v1")], 7)).toEqual(["mTLS", "mTLS"]);
});

test("with no capture, listeners bind loopback, or what a Sidecar names", () => {
  const node = { ip: "127.0.0.2", INTERCEPTION_MODE: "NONE" };
  expect(generate(reviews, { node }).listeners()).toEqual({
    "127.0.0.1_9080": expect.objectContaining({ bind_to_port: true }),
  });

  const sidecar = istio("Sidecar", "all", {
    ingress: [{ port: { number: 81, protocol: "HTTP" }, defaultEndpoint: "127.0.0.1:8080" }],
    egress: [{ bind: "127.0.0.9", hosts: ["./*"] }],
  });
  const proxy = generate([...reviews, sidecar], { node });
  expect(Object.keys(proxy.listeners())).toEqual(["127.0.0.9_9080", "127.0.0.2_81"]);
  expect(proxy.clusters()["inbound|81||"].load_assignment.endpoints[0].lb_endpoints[0].endpoint.address).toEqual({
    socket_address: { address: "127.0.0.1", port_value: 8080 },
  });
});

test("a Sidecar's hosts narrow what a proxy knows, but for where its routes lead", () => {
  const [web, other] = ["web", "other"].map((name) => service(name, { ports: [{ name: "http", port: 9080 }] }));
  const routing = istio("VirtualService", "web", {
    hosts: ["web"],
    http: [{ route: [{ destination: { host: "reviews" } }] }],
  });
  const sidecar = istio("Sidecar", "istio-system/all", { egress: [{ hosts: ["./web.default.svc.cluster.local"] }] });
  const proxy = generate([...reviews, web, other, routing, sidecar]);
  expect(Object.keys(proxy.names())).toEqual(["web.default.svc.cluster.local"]);
  expect(Object.keys(proxy.clusters()).filter((name) => name.startsWith("outbound"))).toEqual([
    "outbound|9080||web.default.svc.cluster.local",
    `outbound|9080||${REVIEWS}`,
  ]);
});

test("an inbound cluster names every service of its port, and the DestinationRule of the oldest", () => {
  const alias = service("second", {
    selector: { app: "reviews" },
    ports: [{ name: "http", port: 9080 }],
  });
  const trafficPolicy = { connectionPool: { tcp: { maxConnections: 5 } } };
  const objects = [...reviews, alias, istio("DestinationRule", "limits", { host: "reviews", trafficPolicy })];
  const { metadata } = generate(objects, { node: { ip: "10.0.0.1" } }).clusters()["inbound|9080||"];
  expect(metadata.filter_metadata.istio).toMatchObject({
    services: [{ name: "reviews" }, { name: "second" }],
    config: "/apis/networking.istio.io/v1/namespaces/default/destination-rule/limits",
  });
});
