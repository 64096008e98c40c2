import { deltaDiscoveryRequest, discoveryRequest, type Variant } from "../../wire/discovery.ts";
import type { Request } from "../core/messages.ts";

/** Throws on bytes that are not a request. */
export function readRequest(variant: Variant, bytes: Buffer): Request {
  const decoded = variant === "delta" ? deltaDiscoveryRequest.decode(bytes) : discoveryRequest.decode(bytes);
  const common = {
    typeUrl: decoded.typeUrl,
    // A copy, since the first request of a stream can list every cluster.
    node: decoded.node.length > 0 ? new Uint8Array(decoded.node) : undefined,
    nonce: decoded.responseNonce,
    error: decoded.errorDetail ?? undefined,
  };
  if ("resourceNames" in decoded) return { ...common, names: decoded.resourceNames, version: decoded.versionInfo };
  const { resourceNamesSubscribe: names, resourceNamesUnsubscribe: dropped, initialResourceVersions: held } = decoded;
  return { ...common, names, dropped, held };
}

export function writeRequest(variant: Variant, request: Request): Buffer {
  const { typeUrl, node, nonce, error, names, dropped, held, version } = request;
  const common = { typeUrl, node, responseNonce: nonce || undefined, errorDetail: error };
  if (variant === "sotw")
    return discoveryRequest.encode({ ...common, resourceNames: names, versionInfo: version || undefined });
  return deltaDiscoveryRequest.encode({
    ...common,
    resourceNamesSubscribe: names,
    resourceNamesUnsubscribe: dropped,
    initialResourceVersions: held,
  });
}
