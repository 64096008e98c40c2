// What a VirtualService's rule does with a request, as one of Envoy's routes.
import type { ProtoJson } from "../../wire/envoy-schema.ts";
import type { ObjectName } from "../config/objects.ts";
import type { ConsistentHash } from "../config/schema/destination-rule.ts";
import type { HeaderChanges, HttpRule } from "../config/schema/virtual-service.ts";
import type { RuleEntry } from "../model/virtual-services.ts";
import { extension, istioMetadata, sourcePath } from "./pieces.ts";
import { routeMatch } from "./route-match.ts";
import { hashPolicy } from "./traffic-policy.ts";

export interface Target {
  readonly cluster: string;
  /** `host:port`. */
  readonly service: string;
  readonly weight: number;
  readonly headers: HeaderChanges | undefined;
  readonly hash: ConsistentHash | undefined;
}

export interface PlannedRoute extends RuleEntry {
  readonly port: number;
  readonly source: ObjectName | undefined;
  readonly targets: readonly Target[];
}

const DEFAULT_RETRY_ON = "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes";
const REDIRECT_CODES = {
  301: "MOVED_PERMANENTLY",
  302: "FOUND",
  303: "SEE_OTHER",
  307: "TEMPORARY_REDIRECT",
  308: "PERMANENT_REDIRECT",
};

const isAuthority = (name: string): boolean => /^(host|:authority)$/i.test(name);
/** Envoy refuses a route that changes any of the others as if it were a header. */
const isOrdinary = (name: string): boolean => !name.startsWith(":") && !isAuthority(name);

function additions({ set = {}, add = {} }: HeaderChanges["request"] = {}): ProtoJson[] {
  const options = (headers: Record<string, string>, append_action: string): ProtoJson[] =>
    Object.entries(headers)
      .filter(([key]) => isOrdinary(key))
      .map(([key, value]) => ({ header: { key, value }, append_action }));
  return [...options(set, "OVERWRITE_IF_EXISTS_OR_ADD"), ...options(add, "APPEND_IF_EXISTS_OR_ADD")];
}

function headerFields(...changes: (HeaderChanges | undefined)[]): ProtoJson {
  return {
    request_headers_to_add: changes.flatMap((change) => additions(change?.request)),
    request_headers_to_remove: changes.flatMap((change) => change?.request?.remove ?? []).filter(isOrdinary),
    response_headers_to_add: changes.flatMap((change) => additions(change?.response)),
    response_headers_to_remove: changes.flatMap((change) => change?.response?.remove ?? []).filter(isOrdinary),
  };
}

function authorityOf(changes: HeaderChanges | undefined): string | undefined {
  const { set = {}, add = {} } = changes?.request ?? {};
  return [...Object.entries(set), ...Object.entries(add)].find(([name]) => isAuthority(name))?.[1];
}

/** `retryOn` mixes Envoy's conditions with status codes, which Envoy takes apart. */
function retryConditions(retryOn: string): ProtoJson {
  const parts = retryOn
    .split(",")
    .map((part) => part.trim())
    .filter(Boolean);
  const isCode = (part: string): boolean => /^\d{3}$/.test(part);
  const conditions = new Set(parts.filter((part) => !isCode(part)));
  if (parts.some(isCode)) conditions.add("retriable-status-codes");
  return { retry_on: [...conditions].join(), retriable_status_codes: parts.filter(isCode).map(Number) };
}

function retryPolicy(retries: HttpRule["retries"] = { attempts: 2 }, isSticky: boolean): ProtoJson | undefined {
  if (retries.attempts === 0) return undefined;
  const otherHosts = {
    name: "envoy.retry_host_predicates.previous_hosts",
    typed_config: extension("retry.host.previous_hosts.v3.PreviousHostsPredicate"),
  };
  return {
    ...retryConditions(retries.retryOn || DEFAULT_RETRY_ON),
    num_retries: retries.attempts,
    per_try_timeout: retries.perTryTimeout,
    retry_back_off: retries.backoff && { base_interval: retries.backoff },
    retry_host_predicate: (retries.retryIgnorePreviousHosts ?? !isSticky) ? [otherHosts] : [],
    host_selection_retry_max_attempts: 5,
  };
}

function weightedCluster({ cluster: name, weight, headers }: Target): ProtoJson {
  return { name, weight, ...headerFields(headers), host_rewrite_literal: authorityOf(headers) };
}

const onlyTarget = ({ rule, targets }: PlannedRoute): Target | undefined =>
  rule.route?.length === 1 ? targets[0] : undefined;

function forwarding(planned: PlannedRoute): ProtoJson {
  const { rule, targets, source } = planned;
  const { rewrite, timeout = "0s" } = rule;
  const only = onlyTarget(planned);
  // istiod retries on the same endpoint only for a route that a VirtualService wrote.
  const isSticky = source !== undefined && only?.hash !== undefined;
  const byRegex = rewrite?.uriRegexRewrite;
  const route = {
    cluster: only?.cluster,
    weighted_clusters: only ? undefined : { clusters: targets.map(weightedCluster) },
    timeout,
    max_grpc_timeout: timeout,
    retry_policy: retryPolicy(rule.retries, isSticky),
    prefix_rewrite: rewrite?.uri,
    regex_rewrite: byRegex && { pattern: { regex: byRegex.match }, substitution: byRegex.rewrite },
    host_rewrite_literal: authorityOf(only?.headers) ?? (rewrite?.authority || authorityOf(rule.headers)),
    hash_policy: targets.flatMap(({ hash }) => (hash ? hashPolicy(hash) : [])),
  };
  return { route, ...headerFields(rule.headers, only?.headers) };
}

function redirection(redirect: NonNullable<HttpRule["redirect"]>, calledPort: number): ProtoJson {
  const port = redirect.derivePort === "FROM_REQUEST_PORT" ? calledPort : redirect.port;
  const isImplied = port === (redirect.scheme === "https" ? 443 : 80);
  return {
    host_redirect: redirect.authority,
    path_redirect: redirect.uri ?? "",
    scheme_redirect: redirect.scheme || undefined,
    port_redirect: isImplied ? undefined : port,
    response_code: REDIRECT_CODES[redirect.redirectCode],
  };
}

function action(planned: PlannedRoute): ProtoJson {
  const { redirect, directResponse, headers } = planned.rule;
  if (redirect) return { redirect: redirection(redirect, planned.port), ...headerFields(headers) };
  if (!directResponse) return forwarding(planned);
  const { status, body: { string: inline_string, bytes: inline_bytes } = {} } = directResponse;
  const body = (inline_string ?? inline_bytes) === undefined ? undefined : { inline_string, inline_bytes };
  return { direct_response: { status, body }, ...headerFields(headers) };
}

/** A fault with no percentage never happens, as in istiod. */
function faultFilter({ delay, abort }: NonNullable<HttpRule["fault"]>): ProtoJson {
  const share = (percent = 0): ProtoJson => ({ numerator: Math.round(percent * 10_000), denominator: "MILLION" });
  const config = extension("filters.http.fault.v3.HTTPFault", {
    delay: delay && { fixed_delay: delay.fixedDelay, percentage: share(delay.percentage?.value) },
    abort: abort && { http_status: abort.httpStatus, percentage: share(abort.percentage?.value) },
  });
  return { "envoy.filters.http.fault": config };
}

/** The name of the route's spans, which Envoy also sends on in `x-envoy-decorator-operation`. */
function operationName(planned: PlannedRoute): string {
  const { exact, regex, prefix = "/" } = planned.match?.uri ?? {};
  const target = onlyTarget(planned)?.service ?? `${planned.source?.name}:${planned.port}`;
  return target + (exact ?? regex ?? `${prefix}*`);
}

export function buildRoute(planned: PlannedRoute): ProtoJson {
  const { rule, match, source } = planned;
  return {
    name: match?.name ? `${rule.name}.${match.name}` : rule.name,
    match: routeMatch(match),
    ...action(planned),
    decorator: { operation: operationName(planned) },
    typed_per_filter_config: rule.fault && faultFilter(rule.fault),
    metadata: source && istioMetadata({ config: sourcePath(source) }),
  };
}
