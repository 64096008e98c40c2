import * as z from "zod";
import {
  atMostOneOf,
  count,
  distinct,
  dnsLabel,
  duration,
  exportTo,
  headerName,
  hostName,
  labels,
  percent,
  portSelector,
  positiveDuration,
} from "./common.ts";

const consistentHash = z
  .object({
    httpHeaderName: headerName.optional(),
    httpCookie: z.object({ name: z.string().min(1), path: z.string().optional(), ttl: duration.optional() }).optional(),
    useSourceIp: z.boolean().optional(),
    httpQueryParameterName: z.string().min(1).optional(),
    ringHash: z.object({ minimumRingSize: count.max(8_388_608).optional() }).optional(),
    maglev: z.object({}).optional(),
  })
  .refine(...atMostOneOf("httpHeaderName", "httpCookie", "useSourceIp", "httpQueryParameterName"));

const loadBalancer = z
  .object({
    simple: z.enum(["UNSPECIFIED", "ROUND_ROBIN", "LEAST_REQUEST", "LEAST_CONN", "RANDOM", "PASSTHROUGH"]).optional(),
    consistentHash: consistentHash.optional(),
  })
  .refine(...atMostOneOf("simple", "consistentHash"));

const tcpPool = z.object({
  maxConnections: count.optional(),
  connectTimeout: positiveDuration.optional(),
  idleTimeout: duration.optional(),
  maxConnectionDuration: positiveDuration.optional(),
});

const httpPool = z.object({
  http1MaxPendingRequests: count.optional(),
  http2MaxRequests: count.optional(),
  maxRequestsPerConnection: count.optional(),
  maxRetries: count.optional(),
  maxConcurrentStreams: count.max(2 ** 31 - 1).optional(),
  idleTimeout: duration.optional(),
  h2UpgradePolicy: z.enum(["DEFAULT", "DO_NOT_UPGRADE", "UPGRADE"]).optional(),
  useClientProtocol: z.boolean().optional(),
});

const outlierDetection = z.object({
  consecutive5xxErrors: count.optional(),
  consecutiveGatewayErrors: count.optional(),
  consecutiveLocalOriginFailures: count.optional(),
  splitExternalLocalOriginErrors: z.boolean().optional(),
  interval: positiveDuration.optional(),
  baseEjectionTime: positiveDuration.optional(),
  maxEjectionPercent: percent.int().optional(),
  minHealthPercent: percent.int().optional(),
});

const tls = z
  .object({
    mode: z.enum(["DISABLE", "SIMPLE", "MUTUAL", "ISTIO_MUTUAL"]).default("DISABLE"),
    sni: z.string().optional(),
    subjectAltNames: z.array(z.string().min(1)).optional(),
    caCertificates: z.string().optional(),
    clientCertificate: z.string().optional(),
    privateKey: z.string().optional(),
    insecureSkipVerify: z.boolean().optional(),
  })
  .refine(
    ({ mode, clientCertificate, privateKey }) => mode !== "MUTUAL" || (clientCertificate && privateKey),
    "mode MUTUAL needs clientCertificate and privateKey. For the mesh's own certificates, use ISTIO_MUTUAL.",
  );

const portPolicy = z.object({
  loadBalancer: loadBalancer.optional(),
  connectionPool: z.object({ tcp: tcpPool.optional(), http: httpPool.optional() }).optional(),
  outlierDetection: outlierDetection.optional(),
  tls: tls.optional(),
});

const trafficPolicy = portPolicy.extend({
  portLevelSettings: z.array(portPolicy.extend({ port: portSelector })).optional(),
});

const subset = z.object({ name: dnsLabel, labels: labels.default({}), trafficPolicy: trafficPolicy.optional() });

export const destinationRule = z.object({
  spec: z.object({
    host: hostName,
    trafficPolicy: trafficPolicy.optional(),
    subsets: z
      .array(subset)
      .refine(...distinct("name"))
      .default([]),
    workloadSelector: z.object({ matchLabels: labels.default({}) }).optional(),
    exportTo,
  }),
});

export type ConsistentHash = z.infer<typeof consistentHash>;
export type ClientTls = z.infer<typeof tls>;
export type PortPolicy = z.infer<typeof portPolicy>;
export type TrafficPolicy = z.infer<typeof trafficPolicy>;
export type Subset = z.infer<typeof subset>;
