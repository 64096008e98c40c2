// The parts of canonical ProxyConfig JSON that the bootstrap and the checks read. `schema.ts` guarantees these types.

export interface TlsSettings {
  readonly mode?: string | number;
  readonly clientCertificate?: string;
  readonly privateKey?: string;
  readonly caCertificates?: string;
  readonly credentialName?: string;
  readonly subjectAltNames?: readonly string[];
  readonly sni?: string;
  readonly insecureSkipVerify?: boolean;
  readonly caCrl?: string;
}

export interface RemoteService {
  readonly address?: string;
  readonly tlsSettings?: TlsSettings;
  readonly tcpKeepalive?: { readonly probes?: number; readonly time?: string; readonly interval?: string };
}

export interface Tracing {
  readonly zipkin?: { readonly address?: string };
  readonly datadog?: { readonly address?: string };
  readonly lightstep?: object;
  readonly stackdriver?: object;
  readonly openCensusAgent?: object;
  readonly tlsSettings?: TlsSettings;
}

export interface ProxyConfigDocument {
  readonly configPath?: string;
  readonly binaryPath?: string;
  readonly serviceCluster?: string;
  readonly tracingServiceName?: string | number;
  readonly drainDuration?: string;
  readonly terminationDrainDuration?: string;
  readonly discoveryAddress?: string;
  readonly controlPlaneAuthPolicy?: string | number;
  readonly proxyAdminPort?: number;
  readonly statusPort?: number;
  readonly concurrency?: number;
  readonly customConfigFile?: string;
  readonly proxyBootstrapTemplatePath?: string;
  readonly statsdUdpAddress?: string;
  readonly envoyMetricsServiceAddress?: string;
  readonly envoyMetricsService?: RemoteService;
  readonly envoyAccessLogService?: RemoteService;
  readonly tracing?: Tracing;
  readonly proxyMetadata?: Readonly<Record<string, string>>;
  readonly runtimeValues?: Readonly<Record<string, string>>;
  readonly extraStatTags?: readonly string[];
  readonly proxyStatsMatcher?: {
    readonly inclusionPrefixes?: readonly string[];
    readonly inclusionSuffixes?: readonly string[];
    readonly inclusionRegexps?: readonly string[];
  };
  readonly statsCompression?: boolean;
  readonly privateKeyProvider?: Partial<Record<"cryptomb" | "qat", { readonly pollDelay?: string }>>;
  readonly connectionSettings?: Readonly<Record<string, unknown>>;
}
