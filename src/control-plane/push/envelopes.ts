import * as discovery from "../../wire/discovery.ts";
import type { Request, Response } from "./session.ts";

export interface Envelopes {
  decode(bytes: Buffer): Request & { readonly node: Uint8Array };
  encode(response: Response): Buffer;
}

const delta: Envelopes = {
  decode(bytes) {
    const request = discovery.deltaDiscoveryRequest.decode(bytes);
    return {
      node: request.node,
      typeUrl: request.typeUrl,
      nonce: request.responseNonce,
      error: request.errorDetail?.message,
      names: request.resourceNamesSubscribe,
      droppedNames: request.resourceNamesUnsubscribe,
      heldNames: Object.keys(request.initialResourceVersions),
    };
  },
  encode({ typeUrl, version, nonce, resources, removedNames }) {
    return discovery.deltaDiscoveryResponse.encode({
      typeUrl,
      nonce,
      systemVersionInfo: version,
      // istiod gives resources no version of their own.
      resources: Array.from(resources, ([name, value]) => ({ name, version: "", resource: { typeUrl, value } })),
      removedResources: removedNames,
    });
  },
};

const sotw: Envelopes = {
  decode(bytes) {
    const { node, typeUrl, responseNonce, errorDetail, resourceNames } = discovery.discoveryRequest.decode(bytes);
    return {
      node,
      typeUrl,
      nonce: responseNonce,
      error: errorDetail?.message,
      names: resourceNames,
      droppedNames: [],
      heldNames: [],
    };
  },
  encode({ typeUrl, version, nonce, resources }) {
    const bodies = Array.from(resources.values(), (value) => ({ typeUrl, value }));
    return discovery.discoveryResponse.encode({ typeUrl, nonce, versionInfo: version, resources: bodies });
  },
};

export const ENVELOPES: Readonly<Record<discovery.Variant, Envelopes>> = { delta, sotw };
