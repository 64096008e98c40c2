// The fields of ProxyConfig in Istio 1.31. The agent acts on few of them, but istiod reads them all from our metadata
// and refuses the stream if one has the wrong type.
import {
  bool,
  boolValue,
  double,
  duration,
  enumOf,
  int32,
  int32Value,
  int64Value,
  listOf,
  mapOf,
  message,
  string,
  uint32,
  type MessageType,
} from "./field-types.ts";

function tlsSettings(): MessageType {
  return message({
    mode: enumOf("DISABLE", "SIMPLE", "MUTUAL", "ISTIO_MUTUAL"),
    clientCertificate: string,
    privateKey: string,
    caCertificates: string,
    credentialName: string,
    subjectAltNames: listOf(string),
    sni: string,
    insecureSkipVerify: boolValue,
    caCrl: string,
  });
}

function tracing(): MessageType {
  const namedValue = message({ name: string, defaultValue: string });
  const customTag = message({}, { literal: message({ value: string }), environment: namedValue, header: namedValue });
  const traceContext = enumOf("UNSPECIFIED", "W3C_TRACE_CONTEXT", "GRPC_BIN", "CLOUD_TRACE_CONTEXT", "B3");
  const tracers = {
    zipkin: message({ address: string }),
    lightstep: message({ address: string, accessToken: string }),
    datadog: message({ address: string }),
    stackdriver: message({
      debug: bool,
      maxNumberOfAttributes: int64Value,
      maxNumberOfAnnotations: int64Value,
      maxNumberOfMessageEvents: int64Value,
    }),
    openCensusAgent: message({ address: string, context: listOf(traceContext) }),
  };
  const common = {
    customTags: mapOf(customTag),
    maxPathTagLength: uint32,
    sampling: double,
    tlsSettings: tlsSettings(),
    enableIstioTags: boolValue,
  };
  return message(common, tracers);
}

function remoteService(): MessageType {
  const tcpKeepalive = message({ probes: uint32, time: duration, interval: duration });
  return message({ address: string, tlsSettings: tlsSettings(), tcpKeepalive });
}

function readinessProbe(): MessageType {
  const timing = {
    initialDelaySeconds: int32,
    timeoutSeconds: int32,
    periodSeconds: int32,
    successThreshold: int32,
    failureThreshold: int32,
  };
  const httpHeaders = listOf(message({ name: string, value: string }));
  return message(timing, {
    httpGet: message({ path: string, port: uint32, host: string, scheme: string, httpHeaders }),
    tcpSocket: message({ host: string, port: uint32 }),
    exec: message({ command: listOf(string) }),
    grpc: message({ port: uint32, service: string }),
  });
}

function clientCertificateForwarding(): ReturnType<typeof enumOf> {
  return enumOf("UNDEFINED", "SANITIZE", "FORWARD_ONLY", "APPEND_FORWARD", "SANITIZE_SET", "ALWAYS_FORWARD_ONLY");
}

function proxyHeaders(): MessageType {
  const canDisable = message({ disabled: boolValue });
  const canEnable = message({ enabled: boolValue });
  return message({
    forwardedClientCert: clientCertificateForwarding(),
    setCurrentClientCertDetails: message({
      subject: boolValue,
      cert: boolValue,
      chain: boolValue,
      dns: boolValue,
      uri: boolValue,
    }),
    requestId: canDisable,
    server: message({ disabled: boolValue, value: string }),
    attemptCount: canDisable,
    envoyDebugHeaders: canDisable,
    metadataExchangeHeaders: message({ mode: enumOf("UNDEFINED", "IN_MESH") }),
    preserveHttp1HeaderCase: boolValue,
    xForwardedHost: canEnable,
    xForwardedPort: canEnable,
  });
}

function connectionSettings(): MessageType {
  return message({
    profile: enumOf("SIDECAR", "EDGE"),
    listenerPerConnectionBufferLimitBytes: int32Value,
    clusterPerConnectionBufferLimitBytes: int32Value,
    httpIdleTimeout: duration,
    httpMaxConnectionDuration: duration,
    httpDrainTimeout: duration,
    httpRequestTimeout: duration,
    httpRequestHeadersTimeout: duration,
    httpStreamIdleTimeout: duration,
    httpMaxStreamDuration: duration,
    httpMaxConcurrentStreams: int32Value,
    http2InitialStreamWindowSize: int32Value,
    http2InitialConnectionWindowSize: int32Value,
    httpHeadersWithUnderscoresAction: enumOf(
      "HEADERS_WITH_UNDERSCORES_UNSPECIFIED",
      "HEADERS_WITH_UNDERSCORES_ALLOW",
      "HEADERS_WITH_UNDERSCORES_REJECT_REQUEST",
      "HEADERS_WITH_UNDERSCORES_DROP_HEADER",
    ),
    httpMergeSlashes: boolValue,
    httpPathWithEscapedSlashesAction: enumOf(
      "PATH_WITH_ESCAPED_SLASHES_UNSPECIFIED",
      "KEEP_UNCHANGED",
      "REJECT_REQUEST",
      "UNESCAPE_AND_REDIRECT",
      "UNESCAPE_AND_FORWARD",
    ),
    listenerConnectionLimit: int32Value,
    globalDownstreamConnectionLimit: int32Value,
  });
}

export function proxyConfigType(): MessageType {
  const keyProvider = message({ pollDelay: duration, fallback: boolValue });
  const fields: MessageType["fields"] = {
    configPath: string,
    binaryPath: string,
    drainDuration: duration,
    discoveryAddress: string,
    discoveryRefreshDelay: duration,
    zipkinAddress: string,
    statsdUdpAddress: string,
    envoyMetricsServiceAddress: string,
    proxyAdminPort: int32,
    availabilityZone: string,
    controlPlaneAuthPolicy: { kind: "enum", numbers: { NONE: 0, MUTUAL_TLS: 1, INHERIT: 1000 } },
    customConfigFile: string,
    statNameLength: int32,
    concurrency: int32Value,
    proxyBootstrapTemplatePath: string,
    interceptionMode: enumOf("REDIRECT", "TPROXY", "NONE"),
    tracing: tracing(),
    sds: message({ enabled: bool, k8sSaJwtPath: string }),
    envoyAccessLogService: remoteService(),
    envoyMetricsService: remoteService(),
    proxyMetadata: mapOf(string),
    runtimeValues: mapOf(string),
    statusPort: int32,
    extraStatTags: listOf(string),
    gatewayTopology: message({
      numTrustedProxies: uint32,
      forwardClientCertDetails: clientCertificateForwarding(),
      proxyProtocol: message({}),
    }),
    terminationDrainDuration: duration,
    meshId: string,
    readinessProbe: readinessProbe(),
    proxyStatsMatcher: message({
      inclusionPrefixes: listOf(string),
      inclusionSuffixes: listOf(string),
      inclusionRegexps: listOf(string),
    }),
    holdApplicationUntilProxyStarts: boolValue,
    caCertificatesPem: listOf(string),
    image: message({ imageType: string }),
    privateKeyProvider: message({}, { cryptomb: keyProvider, qat: keyProvider }),
    proxyHeaders: proxyHeaders(),
    fileFlushInterval: duration,
    fileFlushMinSizeKb: uint32,
    statsCompression: boolValue,
    connectionSettings: connectionSettings(),
  };
  return message(fields, {
    serviceCluster: string,
    tracingServiceName: enumOf("APP_LABEL_AND_NAMESPACE", "CANONICAL_NAME_ONLY", "CANONICAL_NAME_AND_NAMESPACE"),
  });
}
