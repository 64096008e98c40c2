import discoveryProto from "../../proto/discovery.proto?codecs";
import { codecsOf } from "./codec.ts";
import type { Any, Status, Struct } from "./standard.ts";

const ADS = "/envoy.service.discovery.v3.AggregatedDiscoveryService";
export const ADS_PATHS = { delta: `${ADS}/DeltaAggregatedResources`, sotw: `${ADS}/StreamAggregatedResources` };

/** Delta xDS, or state of the world. */
export type Variant = keyof typeof ADS_PATHS;

export interface DiscoveryRequest {
  readonly versionInfo: string;
  /** An encoded {@link Node}. Empty after the first request of a stream. */
  readonly node: Uint8Array;
  readonly resourceNames: readonly string[];
  readonly typeUrl: string;
  readonly responseNonce: string;
  readonly errorDetail: Status | null;
}

export interface DiscoveryResponse {
  readonly versionInfo: string;
  readonly resources: readonly Any[];
  readonly typeUrl: string;
  readonly nonce: string;
}

export interface DeltaDiscoveryRequest {
  readonly node: Uint8Array;
  readonly typeUrl: string;
  readonly resourceNamesSubscribe: readonly string[];
  readonly resourceNamesUnsubscribe: readonly string[];
  readonly initialResourceVersions: Readonly<Record<string, string>>;
  readonly responseNonce: string;
  readonly errorDetail: Status | null;
}

export interface DeltaResource {
  readonly name: string;
  readonly version: string;
  readonly resource: Any | null;
}

export interface DeltaDiscoveryResponse {
  readonly systemVersionInfo: string;
  readonly resources: readonly DeltaResource[];
  readonly typeUrl: string;
  readonly nonce: string;
  readonly removedResources: readonly string[];
}

export interface Node {
  readonly id: string;
  readonly cluster: string;
  readonly metadata: Struct | null;
  readonly locality: { readonly region: string; readonly zone: string; readonly subZone: string } | null;
  readonly userAgentName: string;
  readonly userAgentBuildVersion: BuildVersion | null;
}

export interface BuildVersion {
  readonly version: { readonly majorNumber: number; readonly minorNumber: number; readonly patch: number } | null;
  readonly metadata: Struct | null;
}

const codec = codecsOf(discoveryProto);
export const discoveryRequest = codec<DiscoveryRequest>("DiscoveryRequest");
export const discoveryResponse = codec<DiscoveryResponse>("DiscoveryResponse");
export const deltaDiscoveryRequest = codec<DeltaDiscoveryRequest>("DeltaDiscoveryRequest");
export const deltaDiscoveryResponse = codec<DeltaDiscoveryResponse>("DeltaDiscoveryResponse");
export const node = codec<Node>("Node");
