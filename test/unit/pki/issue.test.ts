import { createPublicKey, X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { notAfterMs, pemBlocks, spiffeIdOf } from "../../../src/pki/certificate.ts";
import { createCsr } from "../../../src/pki/csr.ts";
import { publicKeyOfCsr } from "../../../src/pki/issue.ts";
import { generateKey } from "../../../src/pki/keys.ts";
import { createAuthority } from "../../support/authority.ts";

const IDENTITY = "spiffe://cluster.local/ns/default/sa/shop";

test.for([
  { algorithm: "RSA", bits: 2048 },
  { algorithm: "ECDSA", curve: "P-256" },
  { algorithm: "ECDSA", curve: "P-384" },
])("a request made with %o becomes a certificate for that key", async (spec) => {
  const [authority, key] = [createAuthority(), await generateKey(spec)];
  const leaf = new X509Certificate(authority.certify(publicKeyOfCsr(createCsr(key, IDENTITY)), [IDENTITY], 3_600_000));
  expect(leaf.checkPrivateKey(key)).toBe(true);
  expect(leaf.checkIssued(new X509Certificate(authority.root))).toBe(true);
  expect(leaf.verify(createPublicKey(authority.key))).toBe(true);
  expect(spiffeIdOf(leaf)).toBe(IDENTITY);
  expect((notAfterMs(leaf) - Date.now()) / 60_000).toBeCloseTo(60, 0);
});

test("a request that was changed after signing is refused", async () => {
  const csr = createCsr(await generateKey({ algorithm: "ECDSA", curve: "P-256" }), IDENTITY);
  const bytes = Buffer.from(csr.replace(/-----.*/g, ""), "base64");
  bytes.write("root", bytes.indexOf("shop"));
  const forged = `-----BEGIN CERTIFICATE REQUEST-----\n${bytes.toString("base64")}\n-----END CERTIFICATE REQUEST-----`;
  expect(() => publicKeyOfCsr(forged)).toThrow("not a correctly signed");
});

test("certificates are found among text, indentation and CRLF", () => {
  const { root } = createAuthority();
  const untidy = `subject=O = cluster.local\n${root}\n# second\n${root}`.replaceAll("\n", "\r\n  ");
  expect(pemBlocks(untidy, "CERTIFICATE")).toEqual([root, root]);
});
