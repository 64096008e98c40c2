export const TYPE_URL_PREFIX = "type.googleapis.com/";

export const CDS = `${TYPE_URL_PREFIX}envoy.config.cluster.v3.Cluster`;
export const EDS = `${TYPE_URL_PREFIX}envoy.config.endpoint.v3.ClusterLoadAssignment`;
export const LDS = `${TYPE_URL_PREFIX}envoy.config.listener.v3.Listener`;
export const RDS = `${TYPE_URL_PREFIX}envoy.config.route.v3.RouteConfiguration`;
export const SDS = `${TYPE_URL_PREFIX}envoy.extensions.transport_sockets.tls.v3.Secret`;
export const ECDS = `${TYPE_URL_PREFIX}envoy.config.core.v3.TypedExtensionConfig`;
export const WDS = `${TYPE_URL_PREFIX}istio.workload.Workload`;
export const NDS = `${TYPE_URL_PREFIX}istio.networking.nds.v1.NameTable`;
export const PCDS = `${TYPE_URL_PREFIX}istio.mesh.v1alpha1.ProxyConfig`;
export const HEALTH = `${TYPE_URL_PREFIX}istio.v1.HealthInformation`;

const SHORT_NAMES: ReadonlyMap<string, string> = new Map(
  Object.entries({ CDS, EDS, LDS, RDS, SDS, ECDS, WDS, NDS, PCDS }).map(([name, typeUrl]) => [typeUrl, name]),
);

export const KNOWN_TYPE_URLS: readonly string[] = [...SHORT_NAMES.keys()];

/** `CDS`, `LDS` and so on, as istiod's log has them. An unknown type keeps its URL. */
export function shortTypeName(typeUrl: string): string {
  return SHORT_NAMES.get(typeUrl) ?? typeUrl;
}
