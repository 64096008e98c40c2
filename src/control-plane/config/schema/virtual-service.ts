import { isIP } from "node:net";
import * as z from "zod";
import {
  atMostOneOf,
  count,
  dnsLabel,
  duration,
  exportTo,
  headerName,
  hostName,
  labels,
  oneLine,
  percent,
  portNumber,
  portSelector,
  positiveDuration,
  regex,
  textThat,
} from "./common.ts";

const stringMatch = z
  .object({
    exact: z.string().optional(),
    prefix: z.string().min(1).optional(),
    regex: z.union([z.literal("*"), regex]).optional(),
  })
  .refine(...atMostOneOf("exact", "prefix", "regex"));

const uriMatch = z
  .object({ exact: z.string().optional(), prefix: z.string().optional(), regex: regex.optional() })
  .refine(...atMostOneOf("exact", "prefix", "regex"));

const match = z.object({
  name: z.string().optional(),
  uri: uriMatch.optional(),
  ignoreUriCase: z.boolean().optional(),
  method: stringMatch.optional(),
  authority: stringMatch.optional(),
  scheme: stringMatch.optional(),
  headers: z.record(headerName, stringMatch).optional(),
  withoutHeaders: z.record(headerName, stringMatch).optional(),
  queryParams: z.record(z.string().min(1), stringMatch).optional(),
  port: portNumber.optional(),
  sourceLabels: labels.optional(),
  sourceNamespace: z.string().optional(),
  gateways: z.array(z.string()).optional(),
});

/** Envoy reads `%` as the start of a variable. */
const headerValue = oneLine.refine(
  (text) => !text.replace(/%%|%[A-Z_]+(\(.*?\))?(:\d+)?%/g, "").includes("%"),
  "a lone % starts one of Envoy's variables. Write %% for a percent sign.",
);

const headerOperations = z.object({
  set: z.record(headerName, headerValue).optional(),
  add: z.record(headerName, headerValue).optional(),
  remove: z.array(headerName).optional(),
});
const headers = z.object({ request: headerOperations.optional(), response: headerOperations.optional() });

const weightedDestination = z.object({
  destination: z.object({ host: hostName, subset: dnsLabel.optional(), port: portSelector.optional() }),
  weight: count.max(1_000_000).default(0),
  headers: headers.optional(),
});

const redirect = z.object({
  uri: oneLine.optional(),
  authority: oneLine.optional(),
  scheme: oneLine.optional(),
  port: portNumber.optional(),
  derivePort: z.enum(["FROM_PROTOCOL_DEFAULT", "FROM_REQUEST_PORT"]).optional(),
  redirectCode: z.literal([301, 302, 303, 307, 308]).default(301),
});

const directResponse = z.object({
  status: z.int().min(200).max(599),
  body: z
    .object({ string: z.string().max(1_000_000).optional(), bytes: z.base64().max(1_000_000).optional() })
    .refine(...atMostOneOf("string", "bytes"))
    .optional(),
});

const rewrite = z
  .object({
    uri: oneLine.optional(),
    authority: oneLine.optional(),
    uriRegexRewrite: z.object({ match: regex, rewrite: oneLine.default("") }).optional(),
  })
  .refine(...atMostOneOf("uri", "uriRegexRewrite"));

const RETRY_CONDITIONS = [
  "5xx",
  "gateway-error",
  "reset",
  "reset-before-request",
  "connect-failure",
  "retriable-4xx",
  "refused-stream",
  "retriable-status-codes",
  "retriable-headers",
  "envoy-ratelimited",
  "http3-post-connect-failure",
  "cancelled",
  "deadline-exceeded",
  "internal",
  "resource-exhausted",
  "unavailable",
];

/** Envoy skips a condition that it does not know, without a word. */
const retryOn = textThat(
  (text) => text.split(",").every((part) => /^\s*(\d{3})?\s*$/.test(part) || RETRY_CONDITIONS.includes(part.trim())),
  `status codes or conditions (${RETRY_CONDITIONS.join(", ")}) with commas between them`,
);

const retries = z
  .object({
    attempts: count.default(0),
    perTryTimeout: positiveDuration.optional(),
    retryOn: retryOn.optional(),
    backoff: positiveDuration.optional(),
    retryIgnorePreviousHosts: z.boolean().optional(),
  })
  .refine(
    (policy) => policy.attempts > 0 || !(policy.retryOn || policy.perTryTimeout),
    "nothing is retried, since attempts is 0 or missing. Set attempts, or remove the other fields.",
  );

const percentage = z.object({ value: percent.default(0) }).optional();
const fault = z.object({
  delay: z.object({ fixedDelay: positiveDuration, percentage }).optional(),
  abort: z.object({ httpStatus: z.int().min(200).max(599), percentage }).optional(),
});

const httpRoute = z
  .object({
    name: z.string().default(""),
    match: z.array(match).default([]),
    route: z
      .array(weightedDestination)
      .min(1)
      .refine(
        (route) => route.length <= 1 || route.some(({ weight }) => weight > 0),
        "every weight is 0. Give each destination its share, such as 80 and 20.",
      )
      .optional(),
    redirect: redirect.optional(),
    directResponse: directResponse.optional(),
    rewrite: rewrite.optional(),
    timeout: duration.optional(),
    retries: retries.optional(),
    fault: fault.optional(),
    headers: headers.optional(),
  })
  .refine(...atMostOneOf("route", "redirect", "directResponse"))
  .refine(...atMostOneOf("rewrite", "redirect"))
  .refine(
    (rule) => rule.route ?? rule.redirect ?? rule.directResponse,
    "the rule does nothing. Give it a route, a redirect or a directResponse.",
  );

const isHostOrAddress = (text: string): boolean => isIP(text) !== 0 || hostName.safeParse(text).success;

export const virtualService = z.object({
  spec: z.object({
    hosts: z.array(textThat(isHostOrAddress, "a host such as reviews or *.example.com, with no scheme or port")).min(1),
    gateways: z.array(z.string()).default([]),
    http: z.array(httpRoute).default([]),
    exportTo,
  }),
});

export type HttpRule = z.infer<typeof httpRoute>;
export type HttpMatch = z.infer<typeof match>;
export type StringMatch = z.infer<typeof stringMatch>;
export type HeaderChanges = z.infer<typeof headers>;
export type WeightedDestination = z.infer<typeof weightedDestination>;
