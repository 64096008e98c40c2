import pcdsProto from "../../proto/pcds.proto?codecs";
import { codecsOf } from "./codec.ts";

export interface TrustBundle {
  readonly caCertificatesPem: readonly string[];
}

export const trustBundle = codecsOf(pcdsProto)<TrustBundle>("TrustBundle");
