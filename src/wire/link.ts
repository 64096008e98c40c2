import type { SecureContextOptions } from "node:tls";
import type { KeyedChain } from "../pki/certificate.ts";

/** What a compliance policy allows. */
export type TlsLimits = Pick<SecureContextOptions, "minVersion" | "maxVersion" | "ciphers" | "ecdhCurve">;

/** How one connection to a control plane proves who is at each end. */
export interface LinkCredentials {
  /** Absent for plaintext. */
  readonly tls?: {
    /** PEM. Absent for Node's own roots. */
    readonly roots?: string;
    /** Checked against the server's certificate, and sent as `:authority` and, unless it is an address, as SNI. */
    readonly serverName: string;
    readonly client?: KeyedChain;
    readonly limits?: TlsLimits;
  };
  /** gRPC metadata: `clusterid`, `authorization` and the user's own. */
  readonly headers: Readonly<Record<string, string>>;
}

/** Called for each dial, so that a rotated token, root or certificate applies to the next connection. May throw. */
export type CredentialSource = (address: string) => LinkCredentials;

export const FAILURE_CAUSES = [
  "dns",
  "refused",
  "timeout",
  "tls",
  "unauthenticated",
  "permission-denied",
  "overloaded",
  "silent",
  "closed",
] as const;
export type FailureCause = (typeof FAILURE_CAUSES)[number];
