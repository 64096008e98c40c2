import caProto from "../../proto/ca.proto?codecs";
import { codecsOf } from "./codec.ts";
import type { Struct } from "./standard.ts";

export const CREATE_CERTIFICATE_PATH = "/istio.v1.auth.IstioCertificateService/CreateCertificate";

export interface CertificateRequest {
  readonly csr: string;
  /** In seconds. */
  readonly validityDuration: number;
  readonly metadata: Struct | null;
}

export interface CertificateResponse {
  readonly certChain: readonly string[];
}

const codec = codecsOf(caProto);
export const certificateRequest = codec<CertificateRequest>("CertificateRequest");
export const certificateResponse = codec<CertificateResponse>("CertificateResponse");
