import { generateKeyPair, type KeyObject } from "node:crypto";
import { promisify } from "node:util";

export type KeySpec =
  | { readonly algorithm: "RSA"; readonly bits: number }
  | { readonly algorithm: "ECDSA"; readonly curve: "P-256" | "P-384" };

/** Runs off the main thread: an RSA key takes hundreds of milliseconds. */
export async function generateKey(spec: KeySpec): Promise<KeyObject> {
  const generate = promisify(generateKeyPair);
  const pair =
    spec.algorithm === "RSA"
      ? await generate("rsa", { modulusLength: spec.bits })
      : await generate("ec", { namedCurve: spec.curve });
  return pair.privateKey;
}

/** PKCS#1 or SEC1, as pilot-agent writes keys, unless PKCS#8 is asked for. */
export function keyToPem(key: KeyObject, pkcs8 = false): string {
  const traditional = key.asymmetricKeyType === "rsa" ? "pkcs1" : "sec1";
  return key.export({ format: "pem", type: pkcs8 ? "pkcs8" : traditional }).toString();
}
