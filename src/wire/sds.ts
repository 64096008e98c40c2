import sdsProto from "../../proto/sds.proto?codecs";
import { codecsOf } from "./codec.ts";
import type { Any } from "./standard.ts";

export const STREAM_SECRETS_PATH = "/envoy.service.secret.v3.SecretDiscoveryService/StreamSecrets";

/** Set one of the two. */
export interface DataSource {
  readonly filename?: string;
  readonly inlineBytes?: Uint8Array;
}

export interface TlsCertificate {
  readonly certificateChain: DataSource;
  readonly privateKey?: DataSource;
  readonly privateKeyProvider?: { readonly providerName: string; readonly typedConfig: Any; readonly fallback?: true };
}

export interface Secret {
  readonly name: string;
  readonly tlsCertificate: TlsCertificate | null;
  readonly validationContext: { readonly trustedCa: DataSource; readonly crl?: DataSource } | null;
}

export interface PrivateKeyMethodConfig {
  readonly privateKey: DataSource;
  readonly pollDelay: { readonly seconds: number; readonly nanos: number };
}

const codec = codecsOf(sdsProto);
export const secret = codec<Secret>("Secret");
export const privateKeyMethodConfig = codec<PrivateKeyMethodConfig>("PrivateKeyMethodConfig");
