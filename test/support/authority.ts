import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { createRoot, issueLeaf } from "../../src/pki/issue.ts";
import { keyToPem } from "../../src/pki/keys.ts";

const DAY_MS = 86_400_000;

const newKey = () => generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;

/** Backdated, as istiod's certificates are. */
const validFor = (lifeMs) => ({ notBeforeMs: Date.now() - 120_000, notAfterMs: Date.now() + lifeMs });

/** A throwaway root, and certificates under it. */
export function createAuthority() {
  const key = newKey();
  const root = createRoot(key, "cluster.local", validFor(30 * DAY_MS));
  const certify = (publicKey, names, lifeMs = DAY_MS) =>
    issueLeaf({ certificate: root, key }, publicKey, names, validFor(lifeMs));
  const issue = (names, lifeMs = DAY_MS) => {
    const leafKey = newKey();
    return { chain: certify(createPublicKey(leafKey), names, lifeMs) + root, key: keyToPem(leafKey) };
  };
  return { root, key, certify, issue };
}
