import { createPublicKey, type KeyObject } from "node:crypto";
import * as der from "./der.ts";

const EXTENSION_REQUEST = "1.2.840.113549.1.9.14";

/** A PKCS#10 request in PEM, shaped like pilot-agent's: an empty organization and one URI. */
export function createCsr(key: KeyObject, identity: string): string {
  const extensions = der.sequence(der.subjectAltNames([identity]));
  const request = der.sequence(
    der.primitive("INTEGER", Buffer.of(0)),
    der.organizationName(""),
    der.publicKeyInfo(createPublicKey(key)),
    der.tagged(0, [der.sequence(der.objectId(EXTENSION_REQUEST), der.set(extensions))]),
  );
  return der.signedPem("CERTIFICATE REQUEST", request, key);
}
