// A route configuration for each HTTP port, with a virtual host for each service on it.
import { encodeResource } from "../../wire/envoy-schema.ts";
import { RDS } from "../../wire/type-urls.ts";
import type { HttpRule, WeightedDestination } from "../config/schema/virtual-service.ts";
import { policyFor } from "../model/destination-rules.ts";
import { hostMatches } from "../model/names.ts";
import type { Proxy } from "../model/proxy.ts";
import { mayBeHttp, outboundClusterName, type Service } from "../model/service.ts";
import { addressesFor, type Egress, type View } from "../model/view.ts";
import {
  DEFAULT_HTTP_PORT,
  destinationsInUse,
  ruleEntries,
  type RuleEntry,
  type VirtualService,
} from "../model/virtual-services.ts";
import type { Memo } from "./memo.ts";
import { PASSTHROUGH } from "./pieces.ts";
import { buildRoute, type PlannedRoute, type Target } from "./route-actions.ts";

interface VirtualHost {
  readonly name: string;
  readonly domains: readonly string[];
  readonly routes: readonly PlannedRoute[];
}

const asDomain = (address: string): string => (address.includes(":") ? `[${address}]` : address);

/** The shorter names that the proxy's DNS search path would complete to this host. */
function shortNames(host: string, { dnsDomain }: Proxy): string[] {
  const [, ownNamespace, suffix] = /^([^.]+)(\.svc\..+)$/.exec(dnsDomain) ?? [];
  if (!suffix || !host.endsWith(suffix) || host.startsWith("*")) return [];
  const [name = "", ...namespace] = host.slice(0, -suffix.length).split(".");
  if (namespace.length === 0) return [];
  const qualified = [name, ...namespace].join(".");
  return namespace.join(".") === ownNamespace ? [name, `${qualified}.svc`, qualified] : [qualified, `${qualified}.svc`];
}

function domainsOf(service: Service, proxy: Proxy, isOtherService: (name: string) => boolean): string[] {
  const { host, resolution, registry } = service;
  const names = [host, `${host}.`, ...shortNames(host, proxy).filter((name) => !isOtherService(name))];
  const ofPods = resolution === "NONE" && registry === "Kubernetes" ? names.map((name) => `*.${name}`) : [];
  return [
    ...names,
    ...ofPods,
    ...addressesFor(proxy, service)
      .filter((one) => !one.includes("/"))
      .map(asDomain),
  ];
}

function planTarget(view: View, { destination, weight, headers }: WeightedDestination, calledPort: number): Target {
  const port = destination.port?.number ?? calledPort;
  const rule = view.destinations.get(destination.host)?.rule;
  const subset = rule?.subsets.find(({ name }) => name === destination.subset);
  const hash = policyFor(rule, port, subset).loadBalancer?.consistentHash;
  // Whether that cluster exists is not asked. istiod does not ask either, and the request fails with NC.
  const cluster = outboundClusterName(destination.host, port, destination.subset);
  return { cluster, service: `${destination.host}:${port}`, weight, headers, hash };
}

function planRoutes(view: View, entries: readonly RuleEntry[], port: number, from?: VirtualService): PlannedRoute[] {
  return entries.map(({ rule, match }) => {
    const targets = destinationsInUse(rule).map((weighted) => planTarget(view, weighted, port));
    return { rule, match, port, source: from?.source, targets };
  });
}

function defaultRoutes(view: View, host: string, port: number): PlannedRoute[] {
  const rule: HttpRule = { name: "default", match: [], route: [{ destination: { host }, weight: 0 }] };
  return planRoutes(view, [{ rule, match: undefined }], port);
}

/** The first VirtualService for the host that has a rule for this caller and port. They are never merged. */
function routingOf(
  view: View,
  egress: Egress,
  host: string,
  port: number,
): [VirtualService, PlannedRoute[]] | undefined {
  for (const virtualService of egress.virtualServices.find(host)) {
    const entries = ruleEntries(virtualService, view.proxy, port);
    if (entries.length > 0) return [virtualService, planRoutes(view, entries, port, virtualService)];
  }
  return undefined;
}

/** A VirtualService's hosts that are not services become further names, on the ports where it is in use. */
function planAliases(
  view: View,
  egress: Egress,
  port: number,
  inUse: Iterable<VirtualService>,
  served: ReadonlySet<string>,
): VirtualHost[] {
  const hosts = port === DEFAULT_HTTP_PORT ? egress.virtualServices.hosts() : [...inUse].flatMap((one) => one.hosts);
  const isServed = (host: string): boolean =>
    host.startsWith("*") ? [...served].some((one) => hostMatches(host, one)) : served.has(host);
  return [...new Set(hosts)].flatMap((host) => {
    const routes = isServed(host) ? undefined : routingOf(view, egress, host, port)?.[1];
    return routes ? { name: `${host}:${port}`, domains: [asDomain(host)], routes } : [];
  });
}

function planVirtualHosts(view: View, egress: Egress, port: number, services: readonly Service[]): VirtualHost[] {
  const served = new Set(services.map(({ host }) => host));
  const inUse = new Set<VirtualService>();
  const ofServices = services.map((service) => {
    const [virtualService, routes = defaultRoutes(view, service.host, port)] =
      routingOf(view, egress, service.host, port) ?? [];
    if (virtualService) inUse.add(virtualService);
    return {
      name: `${service.host}:${port}`,
      domains: domainsOf(service, view.proxy, (name) => served.has(name)),
      routes,
    };
  });
  return withDistinctDomains([...ofServices, ...planAliases(view, egress, port, inUse, served)]);
}

/** Envoy refuses the whole configuration if a domain comes twice, so the first virtual host to name one keeps it. */
function withDistinctDomains(virtualHosts: readonly VirtualHost[]): VirtualHost[] {
  const taken = new Set<string>();
  return virtualHosts.flatMap((virtualHost) => {
    const domains = [...new Set(virtualHost.domains)].filter((domain) => !taken.has(domain));
    for (const domain of domains) taken.add(domain);
    return domains.length > 0 ? { ...virtualHost, domains } : [];
  });
}

function encodeVirtualHost({ name, domains, routes }: VirtualHost): Buffer {
  const virtualHost = { name, domains, routes: routes.map(buildRoute), include_request_attempt_count: true };
  return encodeResource(RDS, { virtual_hosts: [virtualHost] });
}

function encodeCatchAll(allowsAny: boolean): Buffer {
  const name = allowsAny ? "allow_any" : "block_all";
  const action = allowsAny
    ? { route: { cluster: PASSTHROUGH, timeout: "0s", max_grpc_timeout: "0s" } }
    : { direct_response: { status: 502 } };
  const routes = [{ name, match: { prefix: "/" }, ...action }];
  return encodeResource(RDS, {
    virtual_hosts: [{ name, domains: ["*"], routes, include_request_attempt_count: true }],
  });
}

/** Encoded messages merge when joined, so an edit to one virtual host does not encode its thousand neighbours again. */
function joinRouteConfiguration({ name, parts }: { name: string; parts: readonly Buffer[] }): Buffer {
  const head = encodeResource(RDS, {
    name,
    validate_clusters: false,
    max_direct_response_body_size_bytes: 1024 * 1024,
    ignore_port_in_host_matching: true,
  });
  return Buffer.concat([head, ...parts]);
}

/** `name` is a port, or `host:port` for a listener that belongs to one service. An unknown one gets no services. */
export function encodeRouteConfiguration(view: View, name: string, memo: Memo): Buffer {
  const [, onlyHost, digits] = /^(?:(.+):)?(\d+)$/.exec(name) ?? [];
  const port = Number(digits);
  const egress =
    view.egress.find(({ spec }) => spec.port?.number === port) ?? view.egress.find(({ spec }) => !spec.port);
  const candidates =
    onlyHost === undefined ? (egress?.services ?? []) : [view.destinations.get(onlyHost)?.service ?? []].flat();
  const services = candidates.filter(({ ports }) =>
    ports.some((one) => one.number === port && mayBeHttp(one.protocol)),
  );
  let virtualHosts = egress ? planVirtualHosts(view, egress, port, services) : [];
  if (onlyHost !== undefined)
    virtualHosts = virtualHosts.slice(0, services.length).map((one) => ({ ...one, domains: ["*"] }));

  const parts = virtualHosts.map((virtualHost) => memo.get(virtualHost.name, encodeVirtualHost, virtualHost));
  const needsCatchAll = onlyHost === undefined && !virtualHosts.some(({ domains }) => domains.includes("*"));
  if (needsCatchAll) parts.push(memo.get("catch-all", encodeCatchAll, view.allowsAny));
  return memo.get(name, joinRouteConfiguration, { name, parts });
}
