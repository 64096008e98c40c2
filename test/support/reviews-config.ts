import { CDS, EDS, LDS, RDS, SDS } from "../../src/wire/type-urls.ts";
import { OVER_ADS, resource, typed } from "./resources.ts";

// A small mesh as istiod describes it, with two mistakes: /nc goes to a subset that does not exist, and /uh to one
// with no endpoints. It can be served to a real Envoy, or wrapped as the dump that Envoy would give.

export const REVIEWS = "reviews.default.svc.cluster.local";
export const subsetName = (subset, host = REVIEWS, port = 9080) => `outbound|${port}|${subset}|${host}`;

const address = (host, port) => ({ socket_address: { address: host, port_value: port } });

export function madeFrom(kind, name = "reviews") {
  return { filter_metadata: { istio: { config: `/apis/networking.istio.io/v1/namespaces/default/${kind}/${name}` } } };
}

export function edsCluster(name, fields = {}) {
  const eds_cluster_config = { eds_config: OVER_ADS, service_name: name };
  return { name, type: "EDS", eds_cluster_config, connect_timeout: "5s", alt_stat_name: `${name};`, ...fields };
}

export function assignment(cluster_name, ports, health_status = "HEALTHY") {
  const lb_endpoints = ports.map((port) => ({ endpoint: { address: address("127.0.0.1", port) }, health_status }));
  return { cluster_name, endpoints: [{ lb_endpoints }] };
}

export function route(name, match, action) {
  return { name, match: { prefix: "/", ...match }, route: action, metadata: madeFrom("virtual-service") };
}

export function routeConfig(routes, name = "9080") {
  const domains = [REVIEWS, `${REVIEWS}.`, "reviews", "reviews:9080", "reviews.default.svc", "reviews.default", "*"];
  return { name, virtual_hosts: [{ name: `${REVIEWS}:9080`, domains, routes }], validate_clusters: false };
}

export function httpListener(port, routeName = "9080", httpFilters = []) {
  const router = { name: "router", typed_config: typed("envoy.extensions.filters.http.router.v3.Router") };
  const typed_config = typed("envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager", {
    stat_prefix: "outbound",
    rds: { config_source: OVER_ADS, route_config_name: routeName },
    http_filters: [...httpFilters, router],
  });
  const filter_chains = [{ filters: [{ name: "http", typed_config }] }];
  return { name: `127.0.0.1_${port}`, address: address("127.0.0.1", port), filter_chains };
}

export function tcpListener(port, proxy, filter_chain_match = undefined) {
  const typed_config = typed("envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy", {
    stat_prefix: "tcp",
    ...proxy,
  });
  const filter_chains = [{ filter_chain_match, filters: [{ name: "tcp", typed_config }] }];
  return { name: `10.0.0.1_${port}`, address: address("10.0.0.1", port), filter_chains };
}

const split = [
  { name: subsetName("v1"), weight: 80 },
  { name: subsetName("v2"), weight: 20 },
];

export const GOOD_ROUTES = [
  route("testers", { headers: [{ name: "x-canary", string_match: { exact: "yes" } }] }, { cluster: subsetName("v2") }),
  route("split", {}, { weighted_clusters: { clusters: split } }),
];

export const MISTAKES = [
  route("missing-subset", { prefix: "/nc" }, { cluster: subsetName("nope") }),
  route("empty-subset", { prefix: "/uh" }, { cluster: subsetName("v3") }),
];

export function reviewsConfig({ routes = [...MISTAKES, ...GOOD_ROUTES], port = 9080, v1 = 8001, v2 = 8002 } = {}) {
  const ports = { v3: [], v1: [v1], "": [v1, v2], v2: [v2] };
  const subsets = Object.keys(ports);
  return {
    clusters: subsets.map((subset) => edsCluster(subsetName(subset), { metadata: madeFrom("destination-rule") })),
    endpoints: subsets.map((subset) => assignment(subsetName(subset), ports[subset])),
    listeners: [httpListener(port)],
    routes: [routeConfig(routes)],
  };
}

/** For the scripted control plane. */
export function asResources({ clusters = [], endpoints = [], listeners = [], routes = [] }) {
  const byType = { [CDS]: clusters, [EDS]: endpoints, [LDS]: listeners, [RDS]: routes };
  return Object.entries(byType).flatMap(([type, list]) => list.map((json) => resource(type, json)));
}

export function certificateSecret(name, { chain, key }) {
  const inline = (pem) => ({ inline_bytes: Buffer.from(pem).toString("base64") });
  return { name, tls_certificate: { certificate_chain: inline(chain), private_key: inline(key) } };
}

/** Envoy's `/config_dump?include_eds`. `extra` adds to its parts, by their type's name. */
export function asDump({ clusters, endpoints, listeners, routes, secrets = [] }, extra = {}) {
  const last_updated = new Date().toISOString();
  const wrap = (list, field, type) =>
    list?.map((config) => ({ name: config.name, [field]: { "@type": type, ...config }, last_updated }));
  const node = {
    id: "sidecar~10.0.0.1~client.default~default.svc.cluster.local",
    metadata: { ISTIO_VERSION: "1.31.0" },
  };
  const states = wrap(listeners, "listener", LDS)?.map(({ name, ...active_state }) => ({ name, active_state }));
  const parts = {
    Bootstrap: { bootstrap: { node } },
    Clusters: clusters && { dynamic_active_clusters: wrap(clusters, "cluster", CDS) },
    Endpoints: endpoints && { dynamic_endpoint_configs: wrap(endpoints, "endpoint_config", EDS) },
    Listeners: listeners && { dynamic_listeners: states },
    Routes: routes && { dynamic_route_configs: wrap(routes, "route_config", RDS) },
    Secrets: { dynamic_active_secrets: wrap(secrets, "secret", SDS) },
    Ecds: extra.Ecds,
  };
  const present = Object.entries(parts).filter(([, content]) => content);
  const configs = present.map(([name, content]) =>
    typed(`envoy.admin.v3.${name}ConfigDump`, { ...content, ...extra[name] }),
  );
  return JSON.parse(JSON.stringify({ configs }));
}
